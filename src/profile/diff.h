/*
 * Comparing a profile with a base. It is done in two ways at once: by amount, in the event's own
 * unit, which shows what got slower or faster; and by share, with the base scaled to the profile's
 * total, which shows how the mix changed.
 */
#ifndef KT_PROFILE_DIFF_H
#define KT_PROFILE_DIFF_H

#include "profile/view.h"

struct kt_diff {
    const struct kt_profile *base;          /* borrowed */
    struct kt_view view;                    /* the same keys and the same event, in the base */
    double scale;                           /* makes the base's weights add up to the profile's */
    uint32_t after_column, before_column;   /* the amounts: in the profile, and in the base */
    uint32_t after_samples, before_samples; /* the samples that they rest on, or KT_NO_COLUMN */
    double after_factor, before_factor;     /* 1, or what makes an amount a rate a second */
    bool per_second;
    bool
        unit_is_known; /* false beside folded stacks, which tell neither their event nor its rate */
};

/* Sums over both sides hold the profile's columns, and then these. */
enum kt_diff_column {
    KT_DIFF_SCALED_BASE,
    KT_DIFF_BEFORE,
    KT_DIFF_AFTER,
    KT_DIFF_SQUARED_ERROR, /* of the change, from sampling, as if the sides were independent */
    KT_DIFF_COLUMN_COUNT
};

int kt_diff_init(struct kt_diff *diff, const struct kt_profile *profile, const struct kt_view *view,
                 const struct kt_profile *base, struct kt_error *err);

/* Compares another column of the profile instead, but sets no scale. False if the base lacks it. */
bool kt_diff_move(struct kt_diff *diff, const struct kt_profile *profile, uint32_t column);

/*
 * Divides each side's amounts by its length. Fails if either does not say how long it is.
 * A level stays as it is.
 */
int kt_diff_per_second(struct kt_diff *diff, const struct kt_profile *profile,
                       struct kt_error *err);

/* Adds a row of either side to `sums`, which has one for each kt_diff_column. */
static inline void kt_diff_add(const struct kt_diff *diff, const double *values, bool in_base,
                               double *sums)
{
    if (in_base) {
        sums[KT_DIFF_SCALED_BASE] += values[diff->view.column] * diff->scale;
        sums[KT_DIFF_BEFORE] += values[diff->before_column] * diff->before_factor;
    } else {
        sums[KT_DIFF_AFTER] += values[diff->after_column] * diff->after_factor;
    }

    const uint32_t samples = in_base ? diff->before_samples : diff->after_samples;
    if (samples != KT_NO_COLUMN) {
        const double amount = in_base ? values[diff->before_column] * diff->before_factor
                                      : values[diff->after_column] * diff->after_factor;
        const double error = amount * kt_relative_error(values[samples]);
        sums[KT_DIFF_SQUARED_ERROR] += error * error;
    }
}

/* Such as "10.00 before and 12.00 after (+20.0%), in ms". */
void kt_diff_describe_change(const struct kt_diff *diff, const struct kt_profile *profile,
                             double before, double after, char *text, size_t size);

/* Such as ", in whole runs of 1.00 s and 1.20 s"; empty where the lengths are unknown. */
void kt_diff_describe_lengths(const struct kt_diff *diff, const struct kt_profile *profile,
                              char *text, size_t size);

/* One line for people: the two totals, their change, and how the lengths of the runs count. */
void kt_diff_describe(const struct kt_diff *diff, const struct kt_profile *profile, char *text,
                      size_t size);

#endif
