/* Turns a sample's context into the labels of its row. */
#ifndef KT_COLLECT_SAMPLE_LABELS_H
#define KT_COLLECT_SAMPLE_LABELS_H

#include "base/map.h"
#include "collect/sample/files.h"

/* Zero it, and set the first four, which are borrowed. */
struct kt_labeller {
    unsigned keys; /* a set of enum kt_key */
    bool workload; /* with the cgroup go its unit, container and the like */
    struct kt_scope *scope;
    struct kt_files *files;
    struct kt_map pid_users; /* by pid: the start time of each process that has had it */

    struct kt_label labels[6 + KT_MAX_WORKLOAD_LABELS];
    size_t count;
    char comm[17], pid[32], tid[16], cpu[16];
    struct kt_cgroup_info cgroup;
};

/* Fills `labels` and `count`, until the next call. */
int kt_labeller_fill(struct kt_labeller *labeller, const struct kt_context *context,
                     struct kt_error *err);

/* Forgets who had which pid: for a new profile, and at the end. */
void kt_labeller_reset(struct kt_labeller *labeller);

#endif
