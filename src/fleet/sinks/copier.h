/* Copies stacks from one profile to another, under other labels and values. */
#ifndef KT_FLEET_COPIER_H
#define KT_FLEET_COPIER_H

#include "base/vec.h"
#include "profile/profile.h"

/* Set the two profiles, which it borrows, and zero the rest. */
struct kt_copier {
    struct kt_profile *into;
    const struct kt_profile *from;
    uint32_t *frame_ids; /* by frame of `from`: its new id + 1 */
    KT_VEC(uint32_t) stack;
};

/* Adds a sample whose frames are those of `from`, below a frame named `root` unless it is NULL. */
int kt_copier_add(struct kt_copier *copier, const char *root, const struct kt_sample *sample,
                  struct kt_error *err);
void kt_copier_free(struct kt_copier *copier);

#endif
