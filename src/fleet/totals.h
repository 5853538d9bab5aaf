/*
 * What the kernel's running total of CPU time was for each cgroup at the counter's last drain.
 *
 * A total can only be read some time after that drain, when it already holds time that the counter
 * will bill. So each reading is followed by another drain, and what the counter has found since is
 * taken off. That is exact if the cgroup was charged nothing between the two drains around the
 * reading. Otherwise it gives bounds, which further readings narrow.
 */
#ifndef KT_FLEET_TOTALS_H
#define KT_FLEET_TOTALS_H

#include "collect/counter.h"

#define KT_NO_PARENT SIZE_MAX

/* Like the kernel's, a total includes the cgroup's descendants. */
struct kt_total {
    uint64_t id;
    size_t parent; /* its index, or KT_NO_PARENT for a target */
    const char *path;
    struct kt_labels labels;
    uint64_t least_ns, most_ns;
};

/* A zeroed one is empty. It owns the paths and the labels. */
struct kt_totals {
    KT_VEC(struct kt_total) cgroups; /* a parent comes before its children */
    uint64_t newest_id;              /* of these, and of their children that found no room */
    struct kt_intern paths, labels;
};

/*
 * Fills a zeroed `totals`, which the caller frees even on failure. `since` is an empty table by
 * cgroup. It gets what the further drains find, which the caller must still bill.
 */
int kt_totals_take(struct kt_totals *totals, const struct kt_scope *scope,
                   struct kt_counter *counter, struct kt_counts *since, struct kt_error *err);
void kt_totals_free(struct kt_totals *totals);

/* The total now, of the cgroup whose folder is open. False if it has none, or has been removed. */
bool kt_total_read(int folder, uint64_t *ns);

#endif
