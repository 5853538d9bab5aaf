#include "profile/view.h"

#include <math.h>
#include <string.h>

#include "base/intern.h"
#include "base/text.h"
#include "metric/names.h"

/* Whether `name` is the event `wanted` in any spelling, with perhaps modifiers or a rate. */
static bool is_spelling(const char *name, const char *wanted)
{
    struct kt_event_name read;

    kt_event_name_read(&read, name);
    return kt_event_name_find(&read, 1, wanted) == 0;
}

static uint32_t first_weight(const struct kt_profile *profile)
{
    if (!kt_profile_event_count(profile))
        return KT_NO_COLUMN;
    const struct kt_event_columns columns = kt_profile_event(profile, 0)->columns;
    return columns.samples != KT_NO_COLUMN ? columns.samples : columns.total;
}

/* A clock with no one period may join several rates, and another tool's file does not say so. */
static bool has_uneven_periods(const struct kt_profile *profile,
                               const struct kt_profile_event *event)
{
    const double *totals = kt_profile_totals(profile);
    const struct kt_event_columns columns = event->columns;

    if (event->period || columns.samples == KT_NO_COLUMN || strcmp(event->unit, "nanoseconds") != 0)
        return false;
    for (size_t i = 0; i < kt_profile_row_count(profile); i++) {
        const double *values = kt_profile_row(profile, i).values;
        const double even =
            values[columns.samples] * totals[columns.total] / totals[columns.samples];
        if (fabs(values[columns.total] - even) > even / 1000)
            return true;
    }
    return false;
}

uint32_t kt_profile_usual_weight(const struct kt_profile *profile,
                                 const struct kt_profile_event *event)
{
    const bool uneven =
        event->mixed_rates || kt_event_is_weighed(event) || has_uneven_periods(profile, event);

    return uneven || event->columns.samples == KT_NO_COLUMN ? event->columns.total
                                                            : event->columns.samples;
}

/* NULL unless exactly one of the profile's events is `wanted`, whatever its spelling and rate. */
static const struct kt_profile_event *only_spelling(const struct kt_profile *profile,
                                                    const struct kt_profile_event *wanted)
{
    const struct kt_profile_event *found = NULL;
    struct kt_event_name name, other;

    kt_event_name_read(&name, wanted->name);
    for (size_t i = 0; i < kt_profile_event_count(profile); i++) {
        const struct kt_profile_event *event = kt_profile_event(profile, i);
        kt_event_name_read(&other, event->name);
        if (name.excludes != other.excludes || strcmp(name.base, other.base) != 0 ||
            strcmp(name.pmu, other.pmu) != 0 || strcmp(event->unit, wanted->unit) != 0)
            continue;
        if (found)
            return NULL;
        found = event;
    }
    return found;
}

const struct kt_profile_event *kt_profile_same_event(const struct kt_profile *profile,
                                                     const struct kt_profile *owner,
                                                     const struct kt_profile_event *event)
{
    for (size_t i = 0; i < kt_profile_event_count(profile); i++)
        if (!strcmp(kt_profile_event(profile, i)->name, event->name))
            return kt_profile_event(profile, i);
    /* Two spellings in one recording measured the same work twice, and must not be added up. */
    return only_spelling(owner, event) ? only_spelling(profile, event) : NULL;
}

const char *kt_profile_column_unit(const struct kt_profile *profile, uint32_t column)
{
    const struct kt_profile_event *event = kt_profile_column_event(profile, column);

    if (!event || event->columns.samples == column || !strcmp(event->name, "samples"))
        return "samples";
    return event->unit;
}

bool kt_profile_is_gpu_column(const struct kt_profile *profile, uint32_t column)
{
    const struct kt_profile_event *event = kt_profile_column_event(profile, column);

    if (event)
        event = kt_profile_column_event(profile, event->evidence);
    return event && !strcmp(event->name, KT_GPU_SAMPLES);
}

bool kt_profile_is_level(const struct kt_profile *profile, uint32_t column)
{
    const struct kt_profile_event *event = kt_profile_column_event(profile, column);

    return event && kt_event_is_level(event);
}

uint32_t kt_profile_level_column(const struct kt_profile *profile, uint32_t wanted)
{
    if (kt_profile_is_level(profile, wanted))
        return kt_profile_column_event(profile, wanted)->columns.total;
    for (size_t i = 0; i < kt_profile_event_count(profile); i++)
        if (kt_event_is_level(kt_profile_event(profile, i)))
            return kt_profile_event(profile, i)->columns.total;
    return KT_NO_COLUMN;
}

double kt_profile_byte_price(const struct kt_profile *profile, double gib_hour)
{
    return gib_hour / 0x1p30 * (double)kt_profile_measured_ns(profile) / KT_NS_PER_CPU_HOUR;
}

double kt_relative_error(double samples)
{
    return samples > 0 ? 1.96 / sqrt(samples) : 0;
}

uint32_t kt_profile_cpu_column(const struct kt_profile *profile)
{
    for (size_t i = 0; i < kt_profile_event_count(profile); i++) {
        const struct kt_profile_event *event = kt_profile_event(profile, i);
        if (is_spelling(event->name, "cpu-clock") || is_spelling(event->name, "task-clock"))
            return event->columns.total;
    }
    return KT_NO_COLUMN;
}

static uint32_t find_alias(const struct kt_profile *profile, const char *name)
{
    const uint32_t first = first_weight(profile);

    if (!strcmp(name, "samples") && !strcmp(kt_profile_column_unit(profile, first), "samples"))
        return first;
    return strcmp(name, "cpu") ? KT_NO_COLUMN : kt_profile_cpu_column(profile);
}

int kt_profile_find_column(const struct kt_profile *profile, const char *name, uint32_t *column,
                           struct kt_error *err)
{
    char known[512] = "";
    size_t matches = 0;

    *column = find_alias(profile, name);
    const bool aliased = *column != KT_NO_COLUMN;
    for (size_t i = 0; i < kt_profile_event_count(profile); i++) {
        const struct kt_profile_event *event = kt_profile_event(profile, i);
        if (!strcmp(event->name, name)) {
            *column = event->columns.total;
            return 0;
        }
        if (!aliased && is_spelling(event->name, name)) {
            *column = event->columns.total;
            matches++;
        }
        kt_list_name(known, sizeof(known), event->name);
    }
    if (aliased || matches == 1)
        return 0;
    if (!matches && !strcmp(name, "wall"))
        return kt_fail_usage(
            err, "'wall' needs a recording of a CPU clock with --off-cpu; the profile has %s",
            *known ? known : "no event");
    if (!matches && !strcmp(name, KT_WEIGHT_VALUE))
        return kt_fail_usage(err, "'%s' needs a recording with --mem-latency; the profile has %s",
                             name, *known ? known : "no event");
    return kt_fail_usage(err, "the profile has %s event '%s'; it has %s",
                         matches ? "more than one" : "no", name, *known ? known : "none");
}

int kt_profile_check_key(const struct kt_profile *profile, const char *key, struct kt_error *err)
{
    KT_CLEANUP(kt_intern_free) struct kt_intern seen = {0};
    char known[512] = "";
    uint32_t id;

    for (size_t i = 0; i < kt_profile_row_count(profile); i++) {
        const struct kt_row row = kt_profile_row(profile, i);
        if (kt_row_label(&row, key))
            return 0;
        for (const struct kt_label *label = row.labels; label < row.labels + row.label_count;
             label++)
            if (kt_intern_add(&seen, &label->key, sizeof(label->key), &id) > 0)
                kt_list_name(known, sizeof(known), label->key);
    }
    if (!kt_profile_row_count(profile))
        return 0;
    if (kt_profile_is_nameless(profile) && !*known)
        return kt_fail_usage(err,
                             "no sample has the key '%s': folded stacks hold keys as frames; "
                             "match those with --focus, or record to .pb.gz",
                             key);

    const bool on_request = !strcmp(key, "tid") || !strcmp(key, "cpu") || !strcmp(key, "data") ||
                            !strcmp(key, "source") || !strcmp(key, "node");
    const bool of_waits = !strcmp(key, "wait") || !strcmp(key, "behind");
    return kt_fail_usage(err, "no sample has the key '%s' (keys here: %s)%s%s", key,
                         *known ? known : "none",
                         on_request ? "; record with --by "
                         : of_waits ? "; record with --off-cpu"
                                    : "",
                         on_request ? key : "");
}

int kt_view_init(struct kt_view *view, const struct kt_profile *profile, const char *const *keys,
                 size_t key_count, const char *value, struct kt_error *err)
{
    static const char *const usual_keys[] = {"comm"};

    *view = (struct kt_view){keys ? keys : usual_keys, keys ? key_count : 1, !keys, KT_NO_COLUMN,
                             .chosen = value != NULL};
    if (!kt_profile_event_count(profile))
        return 0;
    if (!value) {
        view->column = kt_profile_usual_weight(profile, kt_profile_event(profile, 0));
        return 0;
    }
    return kt_profile_find_column(profile, value, &view->column, err);
}

const char *kt_view_key(const struct kt_view *view, const struct kt_row *row, size_t index)
{
    const char *value = kt_row_label(row, view->keys[index]);

    if (!value)
        return view->keys_optional ? NULL : "[none]";
    if (!*value)
        return strcmp(view->keys[index], "cgroup") ? "[none]" : "/";
    return value;
}

bool kt_profile_is_nameless(const struct kt_profile *profile)
{
    return kt_profile_column_count(profile) == 1 &&
           !strcmp(kt_profile_event(profile, 0)->name, "samples");
}
