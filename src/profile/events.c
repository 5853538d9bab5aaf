/* A profile's events, and the columns that hold their values. */
#include "base/text.h"
#include "profile/parts.h"

static bool add_column(struct kt_profile *profile, uint32_t *column)
{
    const size_t old = profile->totals.count, rows = kt_intern_count(&profile->rows);

    if (!kt_vec_reserve(&profile->values, rows * (old + 1)) || !kt_vec_push(&profile->totals, 0))
        return false;
    for (size_t row = rows; row--;) {
        double *to = profile->values.items + row * (old + 1);
        memmove(to, profile->values.items + row * old, old * sizeof(*to));
        to[old] = 0;
    }
    *column = (uint32_t)old;
    return true;
}

static uint32_t usual_evidence(const struct kt_profile *profile, const char *name)
{
    uint32_t evidence = KT_NO_COLUMN;

    if (!strcmp(name, "off-cpu") || !strcmp(name, "runnable") || !strcmp(name, "wall"))
        return evidence;
    KT_VEC_EACH (event, &profile->events)
        if (event->columns.samples != KT_NO_COLUMN)
            evidence = event->columns.samples;
    return evidence;
}

int kt_profile_add_event(struct kt_profile *profile, const char *name, const char *unit,
                         bool sampled, uint64_t period, struct kt_event_columns *columns,
                         struct kt_error *err)
{
    size_t index = 0;

    name = kt_intern_clean(&profile->strings, name);
    unit = kt_intern_clean(&profile->strings, unit);
    if (!name || !unit)
        return kt_fail_memory(err);
    while (index < profile->events.count && profile->events.items[index].name != name)
        index++;
    if (index == KT_PROFILE_MAX_EVENTS)
        return kt_fail(err, "a profile holds at most %d events", KT_PROFILE_MAX_EVENTS);
    if (index == profile->events.count) {
        struct kt_profile_event added = {name,
                                         unit,
                                         period,
                                         {.samples = KT_NO_COLUMN},
                                         .evidence = usual_evidence(profile, name)};
        if (!kt_vec_reserve(&profile->events, index + 1) ||
            !add_column(profile, &added.columns.total))
            return kt_fail_memory(err);
        profile->events.items[profile->events.count++] = added;
    }

    struct kt_profile_event *event = &profile->events.items[index];
    if (event->unit != unit)
        return kt_fail(err, "cannot add '%s' in %s to '%s' in %s", name, unit, name, event->unit);
    if (event->period != period) {
        event->period = 0;
        event->mixed_rates = true;
    }
    if (sampled && event->columns.samples == KT_NO_COLUMN) {
        if (!add_column(profile, &event->columns.samples))
            return kt_fail_memory(err);
        event->evidence = event->columns.samples;
    }
    *columns = event->columns;
    return 0;
}

void kt_profile_set_evidence(struct kt_profile *profile, uint32_t total, uint32_t evidence)
{
    KT_VEC_EACH (event, &profile->events)
        if (event->columns.total == total && event->columns.samples == KT_NO_COLUMN)
            event->evidence = evidence;
}

void kt_profile_set_period(struct kt_profile *profile, uint32_t total, uint64_t period)
{
    KT_VEC_EACH (event, &profile->events) {
        if (event->columns.total == total) {
            event->period = period;
            event->mixed_rates = false;
        }
    }
}

void kt_profile_mix_rates(struct kt_profile *profile, uint32_t total)
{
    KT_VEC_EACH (event, &profile->events)
        event->mixed_rates |= event->columns.total == total;
}

void kt_profile_add_multiplexing(struct kt_profile *profile, uint32_t total,
                                 struct kt_multiplexing more)
{
    KT_VEC_EACH (event, &profile->events) {
        struct kt_multiplexing *sum = &event->multiplexing;
        if (event->columns.total == total)
            *sum = (struct kt_multiplexing){sum->enabled_ns + more.enabled_ns,
                                            sum->running_ns + more.running_ns,
                                            KT_MAX(sum->samples_per_turn, more.samples_per_turn)};
    }
}

size_t kt_profile_event_count(const struct kt_profile *profile)
{
    return profile->events.count;
}

const struct kt_profile_event *kt_profile_event(const struct kt_profile *profile, size_t index)
{
    return &profile->events.items[index];
}

size_t kt_profile_column_count(const struct kt_profile *profile)
{
    return profile->totals.count;
}

const double *kt_profile_totals(const struct kt_profile *profile)
{
    return profile->totals.items;
}

const struct kt_profile_event *kt_profile_column_event(const struct kt_profile *profile,
                                                       uint32_t column)
{
    KT_VEC_EACH (event, &profile->events)
        if (column != KT_NO_COLUMN &&
            (event->columns.total == column || event->columns.samples == column))
            return event;
    return NULL;
}
