/* Turns a sample's context into the labels of its row. */
#ifndef KT_COLLECT_SAMPLE_LABELS_H
#define KT_COLLECT_SAMPLE_LABELS_H

#include "base/demangle.h"
#include "base/map.h"
#include "collect/sample/access_names.h"
#include "collect/sample/files.h"

/* Zero it, and set the first four, which are borrowed. */
struct kt_labeller {
    unsigned keys; /* a set of enum kt_key */
    bool workload; /* with the cgroup go its unit, container and the like */
    struct kt_scope *scope;
    struct kt_sources *sources;
    struct kt_map pid_users; /* by pid: the start time of each process that has had it, in order */

    struct kt_label labels[11 + KT_MAX_WORKLOAD_LABELS];
    size_t count;
    char comm[17], pid[32], tid[16], cpu[16], node[KT_NODE_NAME_BYTES];
    char source[KT_SOURCE_NAME_BYTES];
    char variable[KT_MAX_NAME + 1];
    struct kt_cgroup_info cgroup;
};

/* Notes a process, unless `context` is NULL. Note those born before it, before it is labelled. */
int kt_labeller_note(struct kt_labeller *labeller, const struct kt_context *context,
                     struct kt_error *err);

/* Like the next, with only the labels of the context's cgroup. */
void kt_labeller_fill_cgroup(struct kt_labeller *labeller, const struct kt_context *context);

/* Fills `labels` and `count`, until the next call. */
int kt_labeller_fill(struct kt_labeller *labeller, const struct kt_context *context,
                     struct kt_error *err);

/* Adds to what was last filled in. The strings are borrowed. */
void kt_labeller_add(struct kt_labeller *labeller, const char *key, const char *value);

/* Makes the pid that was last filled in "other". */
void kt_labeller_merge_pid(struct kt_labeller *labeller);

/* Forgets who had which pid: for a new profile, and at the end. */
void kt_labeller_reset(struct kt_labeller *labeller);

#endif
