/* Tells from a stack's frames why a task slept, whether an interrupt woke it, and what a page is
 * for. */
#ifndef KT_COLLECT_SAMPLE_CLUES_H
#define KT_COLLECT_SAMPLE_CLUES_H

#include "base/vec.h"
#include "profile/profile.h"

/* What each frame of one profile says. A zeroed one is empty. */
struct kt_clues {
    uint64_t serial; /* of the profile */
    KT_VEC(uint8_t) by_frame;
};

/* The value of the label "wait" for a sleep under these frames, which come outermost first. */
const char *kt_clues_reason(struct kt_clues *clues, const struct kt_profile *profile,
                            const uint32_t *frames, size_t depth, bool on_disk);

/* Such as "a timer interrupt", if these kernel frames are an interrupt's; else NULL. */
const char *kt_clues_interrupt(struct kt_clues *clues, const struct kt_profile *profile,
                               const uint32_t *frames, size_t depth);

/* Whether a page that was allocated under these frames holds a file's data, or shared memory. */
bool kt_clues_show_page_cache(struct kt_clues *clues, const struct kt_profile *profile,
                              const uint32_t *frames, size_t depth);

#endif
