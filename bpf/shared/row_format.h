/* What tells one row of sums from another. */
#ifndef KT_SHARED_ROW_FORMAT_H
#define KT_SHARED_ROW_FORMAT_H

#include "walk_format.h"

/* In place of a user stack: the row takes all that was over the share of the tenant in `leaf`. */
#define KT_OVER_SHARE 1

/* Who ran, and where. */
struct kt_row_key {
    __u64 context;
    __u64 leaf;   /* a frame, kept apart because most leaves are new while their callers are not */
    __u64 user;   /* a stack's id, or 0 */
    __u64 kernel; /* the same */
};

#define KT_SLICE_NS 10000000ULL

/* What only some runs tell rows apart by. The fields that more runs need come first. */
struct kt_row_details {
    __u32 first_slice, last_slice; /* when, in KT_SLICE_NS from the run's start */
    union {
        __u64 huge;   /* sampled memory is part of a huge page */
        __u64 behind; /* the cgroup that had the CPU while a task was queued, or 0 */
    };
    __u64 on_disk;           /* the kernel says that a sleep was for a disk */
    struct kt_row_key waker; /* who ended a sleep; a context of 0 if that is not known */
};

/* The kernel keeps the first settings.key_words of it. The rest are 0. */
struct kt_whole_key {
    struct kt_row_key row;
    struct kt_row_details details;
};

#endif
