/*
 * Scaling for multiplexing. When events outnumber the hardware's counters, the kernel gives them
 * turns, and an event is sampled only during its own. Each drain's amounts are therefore multiplied
 * by the time that the event was enabled over the time that it ran. Counts of samples stay as
 * taken.
 */
#ifndef KT_COLLECT_SAMPLE_SCALE_H
#define KT_COLLECT_SAMPLE_SCALE_H

#include "profile/profile.h"

/* For one event. A zeroed scale changes nothing. */
struct kt_scale {
    double extra;                 /* the factor, less 1 */
    double carried;               /* the fraction that rounding has left over so far */
    struct kt_multiplexing times; /* since the last drain */
};

/* The scaled amount, as a whole number. */
static inline double kt_scale_apply(struct kt_scale *scale, uint64_t amount)
{
    const double exact = (double)amount * scale->extra + scale->carried;
    const uint64_t added = (uint64_t)exact;

    scale->carried = exact - (double)added;
    return (double)(amount + added);
}

#endif
