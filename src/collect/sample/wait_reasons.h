/* Tells from a stack's frames why a task slept, and whether an interrupt woke it. */
#ifndef KT_COLLECT_SAMPLE_WAIT_REASONS_H
#define KT_COLLECT_SAMPLE_WAIT_REASONS_H

#include "base/vec.h"
#include "profile/profile.h"

/* What each frame of one profile says. A zeroed one is empty. */
struct kt_wait_reasons {
    uint64_t serial; /* of the profile */
    KT_VEC(uint8_t) by_frame;
};

/* The value of the label "wait" for a sleep under these frames, which come outermost first. */
const char *kt_wait_reason(struct kt_wait_reasons *reasons, const struct kt_profile *profile,
                           const uint32_t *frames, size_t depth, bool on_disk);

/* Such as "a timer interrupt", if these kernel frames are an interrupt's; else NULL. */
const char *kt_wait_interrupt(struct kt_wait_reasons *reasons, const struct kt_profile *profile,
                              const uint32_t *frames, size_t depth);

#endif
