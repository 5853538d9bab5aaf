/* The perf maps of the processes that run JIT code. */
#ifndef KT_COLLECT_SAMPLE_JITS_H
#define KT_COLLECT_SAMPLE_JITS_H

#include <pthread.h>

#include "base/error.h"
#include "base/map.h"
#include "sample_format.h"

/* Zero it and set `notices`. */
struct kt_jits {
    const struct kt_notices *notices;
    pthread_mutex_t lock;
    struct kt_map by_process;
    uint64_t drain;
};

/* From any thread. */
void kt_jits_take(struct kt_jits *jits, const struct kt_jit_record *record);

/* The rest is for the thread that drains. The name, or NULL, is valid until the next call. */
const char *kt_jits_name(struct kt_jits *jits, uint64_t process, uint64_t address);

/* After a drain. With `forget`, lets go of the processes that have exited. */
void kt_jits_tidy(struct kt_jits *jits, bool forget);
void kt_jits_free(struct kt_jits *jits);

#endif
