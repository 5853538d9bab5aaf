/* Ratios of a profile's columns, with the uncertainty that sampling leaves in them. */
#ifndef KT_PROFILE_FORMULA_H
#define KT_PROFILE_FORMULA_H

#include "base/vec.h"
#include "metric/metrics.h"
#include "profile/profile.h"

#define KT_FORMULA_MAX_TERMS KT_PROFILE_MAX_EVENTS

/* A formula over columns. It owns its strings and its context, and borrows the profile. */
struct kt_formula {
    char *name;
    char *unit;    /* "" for none */
    char *postfix; /* for pages that evaluate it, such as "$0 $1 /"; may be NULL */
    const struct kt_profile *profile;
    uint32_t columns[KT_FORMULA_MAX_TERMS];
    size_t term_count;
    /* `terms` follows `columns`. NaN where the formula is undefined. */
    double (*evaluate)(const void *context, const double *terms);
    void *context;  /* freed with free() */
    double ceiling; /* what no interval reaches past; 0 for no limit */
};

/* A zeroed list is empty. */
struct kt_formula_list {
    KT_VEC(struct kt_formula) formulas;
};

struct kt_estimate {
    double value;     /* NaN where undefined */
    double low, high; /* the 95% interval; equal to the value where nothing was sampled */
    bool reliable;    /* false with too few samples: show it grey, and do not rank it */
    bool scaled;      /* one of its events was multiplexed */
};

/* Names the formula and takes over its postfix and its context, even on failure. */
int kt_formula_list_add(struct kt_formula_list *list, struct kt_formula *formula, const char *name,
                        const char *unit, struct kt_error *err);

/* Adds "EVENT/EVENT", the quotient of two totals. */
int kt_formula_list_parse(struct kt_formula_list *list, const struct kt_profile *profile,
                          const char *text, struct kt_error *err);

/* Adds each built-in ratio whose events the profile has. */
int kt_formula_list_add_builtin(struct kt_formula_list *list, const struct kt_profile *profile,
                                struct kt_error *err);

/* Adds the selected metrics, which must outlive the list. One with no value is a notice. */
int kt_formula_list_add_metrics(struct kt_formula_list *list, const struct kt_profile *profile,
                                const struct kt_metrics *metrics, const struct kt_notices *notices,
                                struct kt_error *err);
void kt_formula_list_free(struct kt_formula_list *list);

/* How many of an event's samples tell as much as one independent sample; 1 unless multiplexed. */
static inline double kt_clumping(const struct kt_profile_event *event)
{
    return 1 + (1 - kt_counted_share(event)) * event->multiplexing.samples_per_turn;
}

/* `values` has one sum for each of the profile's columns, over any set of its rows. */
struct kt_estimate kt_formula_estimate(const struct kt_formula *formula, const double *values);

#endif
