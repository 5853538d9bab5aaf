/* Reading when a profile's amounts fell. */
#ifndef KT_PROFILE_TIMES_H
#define KT_PROFILE_TIMES_H

#include "profile/profile.h"

typedef int kt_amount_visitor(void *context, struct kt_value value, struct kt_span when,
                              struct kt_error *err);

/* Whether all of its samples are placed more closely than somewhere in its span. */
bool kt_profile_has_times(const struct kt_profile *profile);

/* By column: those that have no times, which are the levels and the sum "wall". */
struct kt_timeless {
    bool columns[2 * KT_PROFILE_MAX_EVENTS];
};

struct kt_timeless kt_profile_timeless(const struct kt_profile *profile);

/*
 * Visits a row's moments, and then the rest of each value, at the profile's whole span. So the
 * amounts add up to the row's. It leaves out the columns that have no times.
 */
int kt_profile_visit_amounts(const struct kt_profile *profile, size_t row,
                             const struct kt_timeless *skipped, kt_amount_visitor *visit,
                             void *context, struct kt_error *err);

#endif
