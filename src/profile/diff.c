/* Finds the columns of a profile and of its base that can be compared. */
#include "profile/diff.h"

#include <stdio.h>
#include <string.h>

static int match_columns(struct kt_diff *diff, const struct kt_profile *profile,
                         const struct kt_view *view, struct kt_error *err)
{
    const struct kt_profile_event *event = kt_profile_column_event(profile, view->column);

    diff->after_column = view->column;
    diff->after_samples = diff->before_samples = KT_NO_COLUMN;
    if (!diff->unit_is_known) {
        /* Folded counts are taken as samples. */
        if (!view->chosen &&
            (kt_profile_find_column(profile, "samples", &diff->after_column, err) ||
             kt_profile_find_column(diff->base, "samples", &diff->before_column, err))) {
            diff->after_column = view->column;
            diff->before_column = diff->view.column;
        }
        return 0;
    }
    if (kt_profile_find_column(diff->base, event->name, &diff->before_column, err))
        return kt_fail_within(err, "in the base");

    const struct kt_profile_event *before =
        kt_profile_column_event(diff->base, diff->before_column);
    if (strcmp(before->unit, event->unit) != 0)
        return kt_fail(err, "the base has '%s' in %s, and the profile in %s", event->name,
                       before->unit, event->unit);
    diff->view.column = diff->before_column;
    if (view->column == event->columns.samples && view->chosen &&
        before->columns.samples != KT_NO_COLUMN) {
        diff->view.column = diff->before_column = before->columns.samples;
        return 0;
    }
    if (view->column == event->columns.samples)
        diff->view.column = kt_profile_usual_weight(diff->base, before);
    diff->after_column = event->columns.total;
    diff->after_samples = event->columns.samples;
    diff->before_samples = before->columns.samples;
    return 0;
}

int kt_diff_init(struct kt_diff *diff, const struct kt_profile *profile, const struct kt_view *view,
                 const struct kt_profile *base, struct kt_error *err)
{
    const struct kt_profile_event *event = kt_profile_column_event(profile, view->column);

    if (!event || !kt_profile_event_count(base))
        return kt_fail(err, "the %s has no samples to compare", event ? "base" : "profile");
    *diff = (struct kt_diff){.base = base,
                             .view = *view,
                             .after_factor = 1,
                             .before_factor = 1,
                             .unit_is_known =
                                 !kt_profile_is_nameless(profile) && !kt_profile_is_nameless(base)};
    diff->view.column = diff->before_column =
        kt_profile_usual_weight(base, kt_profile_event(base, 0));
    if (match_columns(diff, profile, view, err))
        return -1;

    const double total = kt_profile_totals(profile)[view->column];
    const double base_total = kt_profile_totals(base)[diff->view.column];
    if (total <= 0 || base_total <= 0)
        return kt_fail(err, "the %s has no '%s' to compare", total > 0 ? "base" : "profile",
                       event->name);
    diff->scale = total / base_total;
    return 0;
}

bool kt_diff_move(struct kt_diff *diff, const struct kt_profile *profile, uint32_t column)
{
    struct kt_error absent;

    return diff->unit_is_known &&
           !match_columns(diff, profile, &(struct kt_view){.column = column}, &absent);
}

static double seconds_of(const struct kt_profile *profile)
{
    return (double)kt_profile_measured_ns(profile) / KT_NS_PER_SECOND;
}

int kt_diff_per_second(struct kt_diff *diff, const struct kt_profile *profile, struct kt_error *err)
{
    if (kt_profile_is_level(profile, diff->after_column))
        return 0;
    if (seconds_of(profile) <= 0 || seconds_of(diff->base) <= 0)
        return kt_fail(err, "the %s does not say how long it ran; record to .pb.gz",
                       seconds_of(profile) > 0 ? "base" : "profile");
    diff->after_factor = 1 / seconds_of(profile);
    diff->before_factor = 1 / seconds_of(diff->base);
    diff->per_second = true;
    return 0;
}

void kt_diff_describe_change(const struct kt_diff *diff, const struct kt_profile *profile,
                             double before, double after, char *text, size_t size)
{
    const char *unit = kt_profile_column_unit(profile, diff->after_column);
    const bool is_time = !strcmp(unit, "nanoseconds");
    const bool is_size = !strcmp(unit, "bytes");
    const double divisor = is_time ? KT_NS_PER_MS : is_size ? 0x1p20 : 1;
    const int decimals = is_time || is_size || diff->per_second ? 2 : 0;
    char percent[32] = "new";

    if (before > 0)
        snprintf(percent, sizeof(percent), "%+.1f%%", 100 * (after - before) / before);
    snprintf(text, size, "%.*f before and %.*f after (%s), in %s", decimals, before / divisor,
             decimals, after / divisor, percent,
             is_time                 ? "ms"
             : is_size               ? "MiB"
             : strcmp(unit, "count") ? unit
                                     : "events");
}

void kt_diff_describe_lengths(const struct kt_diff *diff, const struct kt_profile *profile,
                              char *text, size_t size)
{
    *text = '\0';
    if (seconds_of(profile) > 0 && seconds_of(diff->base) > 0)
        snprintf(text, size, ", %s runs of %.2f s and %.2f s",
                 diff->per_second ? "a second of" : "in whole", seconds_of(diff->base),
                 seconds_of(profile));
}

void kt_diff_describe(const struct kt_diff *diff, const struct kt_profile *profile, char *text,
                      size_t size)
{
    const double before = kt_profile_totals(diff->base)[diff->before_column] * diff->before_factor;
    const double after = kt_profile_totals(profile)[diff->after_column] * diff->after_factor;

    kt_diff_describe_change(diff, profile, before, after, text, size);
    kt_diff_describe_lengths(diff, profile, text + strlen(text), size - strlen(text));
}
