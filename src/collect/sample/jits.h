/* The processes that run JIT code, as sources of names. The caller holds the sources' lock. */
#ifndef KT_COLLECT_SAMPLE_JITS_H
#define KT_COLLECT_SAMPLE_JITS_H

#include "collect/sample/sources.h"

/* Zero it and set `sources`. */
struct kt_jits {
    struct kt_sources *sources;
    struct kt_map by_process;
    uint64_t active_ns; /* when one was last seen to have a perf map */
};

void kt_jits_take(struct kt_jits *jits, const struct kt_jit_record *record);

/* NULL if the process is unknown. `process` is a context's. */
struct kt_source *kt_jits_find(const struct kt_jits *jits, uint64_t process);

/*
 * When all drains go to one profile, a perf map is kept open until its last names have been asked
 * for. This lets go of those whose processes have ended, or with `all` of every one, and says
 * whether there were any.
 */
bool kt_jits_let_go(struct kt_jits *jits, bool all);

/* Frees those to which nothing has referred since `epoch` began. */
void kt_jits_sweep(struct kt_jits *jits, uint64_t epoch);
void kt_jits_free(struct kt_jits *jits);

#endif
