/* A profile summed by function: the table behind `report` and the hottest functions. */
#ifndef KT_PROFILE_FUNCTIONS_H
#define KT_PROFILE_FUNCTIONS_H

#include "base/intern.h"
#include "profile/view.h"

enum kt_function_scope {
    KT_FUNCTIONS_ALL,
    KT_FUNCTIONS_CALLERS, /* those that call `pivot`, with the samples of those calls */
    KT_FUNCTIONS_CALLEES, /* those that `pivot` calls, likewise */
};

struct kt_function {
    const char *name;    /* the profile's */
    const char **keys;   /* one for each key of the view; NULL where kt_view_key gives NULL */
    const double *self;  /* by column. For a caller: the samples in the pivot itself */
    const double *total; /* by column; a recursive stack counts once */
    double self_weight, total_weight; /* the view's column of each */
};

/* Borrows the profile. A zeroed table is empty. */
struct kt_functions {
    KT_VEC(struct kt_function) rows; /* by self weight, then total weight, heaviest first */
    KT_VEC(double) sums;
    KT_VEC(const char *) keys;
};

/* Give a view with no keys for one row a function. `pivot` is a frame's name, or NULL for ALL. */
int kt_functions_build(struct kt_functions *functions, const struct kt_profile *profile,
                       const struct kt_view *view, enum kt_function_scope scope, const char *pivot,
                       struct kt_error *err);
void kt_functions_free(struct kt_functions *functions);

#endif
