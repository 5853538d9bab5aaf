/*
 * The value "wall": CPU, off-CPU and runnable time together. It is worked out, never measured. Also
 * what a sample stands for, in it and in the waits.
 */
#ifndef KT_PROFILE_WALL_H
#define KT_PROFILE_WALL_H

#include "profile/profile.h"

enum kt_state {
    KT_STATE_RUNNING,
    KT_STATE_ASLEEP,
    KT_STATE_RUNNABLE,
    KT_STATE_COUNT
};

struct kt_wall {
    uint32_t column; /* KT_NO_COLUMN unless the profile has wall and all of its parts */
    uint32_t parts[KT_STATE_COUNT];
};

struct kt_wall kt_profile_wall(const struct kt_profile *profile);

/* Adds the value, or brings it up to date. It does nothing to a profile that lacks a part. */
int kt_profile_derive_wall(struct kt_profile *profile, struct kt_error *err);

/*
 * Says the most that one sample of "off-cpu" or "runnable" stands for, or 0 if the value is exact.
 * This is kept in a comment, which files and merges carry along and no sink sends.
 */
int kt_profile_note_wait_weight(struct kt_profile *profile, const char *name, uint64_t weight_ns,
                                struct kt_error *err);

/*
 * Comes before a merge. If only one side says how its waits were sampled, it notes that those of
 * `into` have no known weight, lest the other side's be taken for theirs.
 */
int kt_profile_merge_wait_weights(struct kt_profile *into, const struct kt_profile *from,
                                  struct kt_error *err);

/*
 * The most that was noted for a column of waits, or for any part of "wall". It is 0 for exact waits
 * and for other columns, and NaN if the profile does not say.
 */
double kt_profile_wait_weight(const struct kt_profile *profile, uint32_t column);

#endif
