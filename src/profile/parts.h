/* The inside of a profile, for the files that implement profile.h. */
#ifndef KT_PROFILE_PARTS_H
#define KT_PROFILE_PARTS_H

#include "base/intern.h"
#include "profile/gpu.h"
#include "profile/profile.h"

/* Keys hold pointers into `strings`, so that comparing their bytes compares their text. */
struct kt_profile {
    uint64_t serial;
    struct kt_span span;
    KT_VEC(struct kt_span) gaps; /* within the span, in order */
    struct kt_timeline timeline;
    struct kt_levels levels;
    struct kt_gpu_interval gpu_interval;
    struct kt_intern strings, comments, names;
    struct kt_intern frames;     /* struct kt_frame */
    struct kt_intern stacks;     /* frame ids */
    struct kt_intern label_sets; /* struct kt_label, sorted */
    struct kt_intern rows;       /* struct row_key */
    struct kt_intern loss_keys;  /* kind and reason */
    KT_VEC(struct kt_loss) losses;
    KT_VEC(uint32_t) frame_names;
    KT_VEC(struct kt_profile_event) events;
    KT_VEC(double) totals;
    KT_VEC(double) values; /* totals.count for each row */
};

#endif
