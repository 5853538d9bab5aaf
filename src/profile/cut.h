/* Cutting a profile by time, and by what only a whole row can tell: the steps after a merge. */
#ifndef KT_PROFILE_CUT_H
#define KT_PROFILE_CUT_H

#include "profile/merge.h"

#define KT_TIME_KEY "time"
#define KT_FILE_KEY "file"

/* Durations from the profile's start. `until_ns` is 0 for its end. */
struct kt_range {
    uint64_t from_ns, until_ns;
};

/* A zeroed cut keeps everything. */
struct kt_cut {
    const struct kt_label *excluded; /* a row with any of these labels is left out; borrowed */
    size_t excluded_count;
    struct kt_range range;
    bool by_file, by_time; /* give each row the key of its innermost frame's file, or its slice's */
    uint64_t slice_ns;     /* 0 for a length that suits the range */
};

static inline bool kt_cut_has_range(const struct kt_cut *cut)
{
    return cut->range.from_ns || cut->range.until_ns;
}

/*
 * Replaces `*profile` with what the cut keeps of it, and then keeps only the labels that `grouping`
 * does. Notices tell where the profile's times are coarser than the cut asks for.
 */
int kt_profile_cut(struct kt_profile **profile, const struct kt_cut *cut,
                   const struct kt_filter *grouping, const struct kt_notices *notices,
                   struct kt_error *err);

#endif
