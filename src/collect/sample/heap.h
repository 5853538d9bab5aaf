/* Puts the probes of --heap on the allocators that processes use. Other processes are not slowed.
 */
#ifndef KT_COLLECT_SAMPLE_HEAP_H
#define KT_COLLECT_SAMPLE_HEAP_H

#include "base/intern.h"
#include "collect/sample/program.h"

/* A zeroed one has none. */
struct kt_heap_probes {
    struct kt_intern seen; /* each process, with each of its files that has been looked at */
    KT_VEC(struct bpf_link *) links;
};

/*
 * Probes the files that have come since the last call. The first call takes those that a command is
 * about to load, and fails if no allocator is among them.
 */
int kt_heap_probes_update(struct kt_heap_probes *probes, const struct kt_sample_plan *plan,
                          const struct kt_sample_program *program, struct kt_error *err);
void kt_heap_probes_free(struct kt_heap_probes *probes);

#endif
