/* Adding one profile to another, with the rows filtered and regrouped on the way. */
#ifndef KT_PROFILE_MERGE_H
#define KT_PROFILE_MERGE_H

#include <regex.h>

#include "profile/profile.h"

/* A zeroed filter keeps everything. All pointers are borrowed. */
struct kt_filter {
    /* For each key named here, a row must have one of its values. A cgroup covers those below. */
    const struct kt_label *where;
    size_t where_count;
    uint64_t since_unix_ns, until_unix_ns; /* 0 for no bound */
    const regex_t *focus;                  /* some frame's name must match */
    const regex_t *ignore;                 /* no frame's name may match */
    bool regroup;                          /* keep only the labels in `keys` */
    const char *const *keys;
    size_t key_count;
};

/* A profile counts whole if any of its span lies between the bounds. */
bool kt_filter_covers(const struct kt_filter *filter, struct kt_span span);

/*
 * Adds the events, rows, losses, comments and span of `from`; nothing if the filter, which may be
 * NULL, does not cover its span. Events are matched by name.
 */
int kt_profile_merge(struct kt_profile *into, const struct kt_profile *from,
                     const struct kt_filter *filter, struct kt_error *err);

#endif
