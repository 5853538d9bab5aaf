/* Memory over time, from the memory controller of cgroup v2 or v1. */
#ifndef KT_COLLECT_COUNT_MEMORY_H
#define KT_COLLECT_COUNT_MEMORY_H

#include "collect/scope.h"
#include "metric/counts.h"

/* A zeroed one has seen nothing yet. */
struct kt_count_memory {
    struct kt_counts held; /* at the last look: each cgroup's own bytes, as for one second */
    uint64_t next_look_ns;
};

/*
 * Looks at the target's cgroups, unless that has been too costly of late, and charges `counts`
 * for the `span_ns` since the last call. Each cgroup pays for what its descendants do not hold.
 */
int kt_count_memory_charge(struct kt_count_memory *memory, const struct kt_scope *scope,
                           uint64_t span_ns, struct kt_counts *counts, struct kt_error *err);
void kt_count_memory_free(struct kt_count_memory *memory);

/* The bytes of the cgroup with this folder, and of its descendants. False, and 0, if it has no
 * figure. */
bool kt_memory_of_cgroup(int folder, uint64_t *bytes);

#endif
