/* Adding one profile to another, with the rows filtered and regrouped on the way. */
#ifndef KT_PROFILE_MERGE_H
#define KT_PROFILE_MERGE_H

#include <regex.h>

#include "profile/profile.h"

/* A zeroed filter keeps everything. All pointers are borrowed. */
struct kt_filter {
    /*
     * For each key named here, a row must have one of its values. A cgroup covers those below. For
     * any other key, the empty value covers the rows that lack it.
     */
    const struct kt_label *where;
    size_t where_count;
    uint64_t since_unix_ns, until_unix_ns; /* 0 for no bound */
    const regex_t *focus;                  /* some frame's name must match */
    const regex_t *ignore;                 /* no frame's name may match */
    bool regroup;                          /* keep only the labels in `keys` */
    const char *const *keys;
    size_t key_count;
    bool keeps_times; /* places a source that has no times at its span, even if none has any */
};

/* A profile counts whole if any of its span lies between the bounds. */
bool kt_filter_covers(const struct kt_filter *filter, struct kt_span span);

bool kt_filter_passes_labels(const struct kt_filter *filter, const struct kt_label *labels,
                             size_t count);

/* Fills `kept` with the row's labels that regrouping leaves, and returns how many. */
size_t kt_filter_keep_labels(const struct kt_filter *filter, const struct kt_row *row,
                             struct kt_label *kept);

/*
 * The sampled event of `into` that a merge would add the counts of `from` to, or NULL. That is
 * only for folded stacks, which name no event; each count adds the event's mean period too.
 */
const struct kt_profile_event *kt_profile_adopting_event(const struct kt_profile *into,
                                                         const struct kt_profile *from);

/*
 * Adds the events, rows, losses, comments and span of `from`; nothing if the filter, which may be
 * NULL, does not cover its span. Events are matched as by kt_profile_same_event. Times are
 * matched by the clock.
 */
int kt_profile_merge(struct kt_profile *into, const struct kt_profile *from,
                     const struct kt_filter *filter, struct kt_error *err);

#endif
