/* Keeps the probes of --heap on the allocators that the measured processes use. */
#ifndef KT_COLLECT_SAMPLE_HEAP_H
#define KT_COLLECT_SAMPLE_HEAP_H

#include "base/intern.h"
#include "collect/sample/heap_events.h"

/* A zeroed one has none. */
struct kt_heap_probes {
    struct kt_heap_events events;
    struct kt_intern seen; /* the files that have been looked at */
    size_t allocator_count;
    KT_VEC(struct kt_heap_process) processes; /* that events were opened on; the targets first */
};

/*
 * Probes the files that have come since the last call. The first call also takes those that are
 * likely to come, and fails if the targets have no allocator.
 */
int kt_heap_probes_update(struct kt_heap_probes *probes, const struct kt_sample_plan *plan,
                          const struct kt_sample_program *program, struct kt_error *err);
void kt_heap_probes_free(struct kt_heap_probes *probes);

#endif
