/* Finding the costs that grew between a base and a profile by more than sampling noise explains. */
#ifndef KT_PROFILE_GROWTH_H
#define KT_PROFILE_GROWTH_H

#include "profile/functions.h"

struct kt_growth {
    const struct kt_function *function; /* NULL for the whole profile */
    bool is_self;                       /* rather than the function with all that it calls */
    double before, after;               /* in the unit of the diff's amounts */
};

/* A zeroed list is empty. */
struct kt_growths {
    KT_VEC(struct kt_growth) found; /* the whole, then self, then totals; each by its size */
    struct kt_functions functions;
};

/* `limit` is the growth that is allowed, such as 0.1 for a tenth. */
int kt_growths_find(struct kt_growths *growths, const struct kt_profile *profile,
                    const struct kt_view *view, const struct kt_diff *diff, double limit,
                    struct kt_error *err);
void kt_growths_free(struct kt_growths *growths);

#endif
