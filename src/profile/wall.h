/* The value "wall": CPU, off-CPU and runnable time together. It is worked out, never measured. */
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

#endif
