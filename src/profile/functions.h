/* A profile summed by function: the table behind `report` and the hottest functions. */
#ifndef KT_PROFILE_FUNCTIONS_H
#define KT_PROFILE_FUNCTIONS_H

#include "profile/diff.h"
#include "profile/identity.h"

enum kt_function_scope {
    KT_FUNCTIONS_ALL,
    KT_FUNCTIONS_CALLERS, /* those that call `pivot`, with the samples of those calls */
    KT_FUNCTIONS_CALLEES, /* those that `pivot` calls, likewise */
    KT_FUNCTIONS_PIVOT,   /* only `pivot`, which is of use by line */
};

struct kt_function {
    const char *name; /* the identity's label */
    const struct kt_identity *identity;
    const char **keys;   /* one for each key of the view; NULL where kt_view_key gives NULL */
    const double *self;  /* by column. For a caller: the samples in the pivot itself */
    const double *total; /* by column; a recursive stack counts once */
    double self_weight, total_weight; /* the view's column of each */
};

/* A zeroed table is empty. */
struct kt_functions {
    KT_VEC(struct kt_function) rows; /* by self weight, then total weight, heaviest first */
    KT_VEC(double) sums;
    KT_VEC(const char *) keys;
    struct kt_intern key_values;
    struct kt_identities identities, places; /* the second only for another grain */
};

struct kt_function_query {
    const struct kt_view *view; /* with no keys for one row a function */
    const struct kt_diff *diff; /* if given, both sides are summed, and sums end with its columns */
    enum kt_function_scope scope;
    const char *pivot;   /* for kt_identities_find, or NULL for ALL */
    enum kt_grain grain; /* of the rows; the pivot is always a function */
};

int kt_functions_query(struct kt_functions *functions, const struct kt_profile *profile,
                       const struct kt_function_query *query, struct kt_error *err);

/* The same by function, and with no diff. */
int kt_functions_build(struct kt_functions *functions, const struct kt_profile *profile,
                       const struct kt_view *view, enum kt_function_scope scope, const char *pivot,
                       struct kt_error *err);
void kt_functions_free(struct kt_functions *functions);

#endif
