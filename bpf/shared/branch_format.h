/*
 * The CPU's records of the last branches that it took before a sample. Each adds to a row of
 * KT_BRANCH_EVENT, whose key has the target's frame as `leaf`, and the source's in place of `user`.
 * An end that could not be placed is 0.
 */
#ifndef KT_SHARED_BRANCH_FORMAT_H
#define KT_SHARED_BRANCH_FORMAT_H

#include "walk_format.h"

/* Intel keeps up to 32, AMD 16, and Arm 64. */
#define KT_MAX_BRANCH_RECORDS 64

/* struct perf_branch_entry, with its bit fields as one word. */
struct kt_branch_record {
    __u64 from, to;
    __u64 flags;
};

/* A CPU that does not say how it predicted a branch adds to the first alone. */
enum kt_branch_value {
    KT_BRANCH_TAKEN,
    KT_BRANCH_MISPREDICTED,
    KT_BRANCH_PREDICTED,
    KT_BRANCH_VALUE_COUNT,
};

/* AMD also records branches that it ran ahead to and then threw away. */
WALK_INLINE bool kt_branch_is_wrong_path(const struct kt_branch_record *record)
{
    return (record->flags >> 24 & 3) == 1;
}

/* `values` has room for KT_BRANCH_VALUE_COUNT. */
WALK_INLINE void kt_branch_values(const struct kt_branch_record *record, __u64 *values)
{
    values[KT_BRANCH_TAKEN] = 1;
    values[KT_BRANCH_MISPREDICTED] = record->flags & 1;
    values[KT_BRANCH_PREDICTED] = (record->flags & 3) == 2;
}

#endif
