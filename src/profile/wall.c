#include "profile/wall.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "profile/timeline.h"
#include "profile/view.h"

#define WEIGHT_COMMENT "ktally.wait_weight {\"name\":\"%s\",\"ns\":"
#define UNWEIGHED_COMMENT "ktally.unweighed_waits"

static uint32_t time_column(const struct kt_profile *profile, const char *name)
{
    for (size_t i = 0; i < kt_profile_event_count(profile); i++) {
        const struct kt_profile_event *event = kt_profile_event(profile, i);
        if (!strcmp(event->name, name) && !strcmp(event->unit, "nanoseconds"))
            return event->columns.total;
    }
    return KT_NO_COLUMN;
}

static bool find_parts(const struct kt_profile *profile, uint32_t *parts)
{
    return (parts[KT_STATE_ASLEEP] = time_column(profile, "off-cpu")) != KT_NO_COLUMN &&
           (parts[KT_STATE_RUNNABLE] = time_column(profile, "runnable")) != KT_NO_COLUMN &&
           (parts[KT_STATE_RUNNING] = kt_profile_cpu_column(profile)) != KT_NO_COLUMN;
}

struct kt_wall kt_profile_wall(const struct kt_profile *profile)
{
    struct kt_wall wall = {.column = KT_NO_COLUMN};

    if (find_parts(profile, wall.parts))
        wall.column = time_column(profile, "wall");
    return wall;
}

int kt_profile_derive_wall(struct kt_profile *profile, struct kt_error *err)
{
    uint32_t parts[KT_STATE_COUNT];
    struct kt_event_columns columns;

    if (!find_parts(profile, parts))
        return 0;
    if (kt_profile_add_event(profile, "wall", "nanoseconds", false, 0, &columns, err))
        return -1;
    kt_profile_set_sum(profile, columns.total, parts, KT_STATE_COUNT);
    return 0;
}

int kt_profile_note_wait_weight(struct kt_profile *profile, const char *name, uint64_t weight_ns,
                                struct kt_error *err)
{
    uint64_t step = 1;
    char text[96];

    /* Rounded up to three bits, so that a month of intervals merges into a few comments. */
    while (weight_ns / step >= 8)
        step *= 2;
    snprintf(text, sizeof(text), WEIGHT_COMMENT "%" PRIu64 "}", name,
             (weight_ns + step - 1) / step * step);
    return kt_profile_add_comment(profile, text, err);
}

/* A filter may keep only rows of the coarsest source, so the largest weight counts. */
static double noted_weight(const struct kt_profile *profile, const char *name)
{
    const struct kt_timeline *times = kt_profile_timeline(profile);
    char prefix[64];
    const size_t length = (size_t)snprintf(prefix, sizeof(prefix), WEIGHT_COMMENT, name);
    /* Only `record` knows when each wait fell, and it is exact. fmax passes over a NaN. */
    double most = times->slice_ns && !times->blur_ns ? 0 : NAN;

    for (size_t i = 0; i < kt_profile_comment_count(profile); i++) {
        const char *text = kt_profile_comment(profile, i);
        if (!strcmp(text, UNWEIGHED_COMMENT))
            return NAN;
        if (!strncmp(text, prefix, length))
            most = fmax(most, (double)strtoull(text + length, NULL, 10));
    }
    return most;
}

int kt_profile_merge_wait_weights(struct kt_profile *into, const struct kt_profile *from,
                                  struct kt_error *err)
{
    static const char *const names[] = {"off-cpu", "runnable"};

    for (size_t i = 0; i < KT_COUNT_OF(names); i++) {
        const bool into_known = !isnan(noted_weight(into, names[i]));
        const struct kt_profile *unknown = into_known ? from : into;
        const uint32_t column = time_column(unknown, names[i]);
        if (column != KT_NO_COLUMN && kt_profile_totals(unknown)[column] > 0 &&
            into_known == (bool)isnan(noted_weight(from, names[i])))
            return kt_profile_add_comment(into, UNWEIGHED_COMMENT, err);
    }
    return 0;
}

double kt_profile_wait_weight(const struct kt_profile *profile, uint32_t column)
{
    const char *name = kt_profile_column_event(profile, column)->name;

    if (!strcmp(name, "off-cpu") || !strcmp(name, "runnable"))
        return noted_weight(profile, name);
    if (strcmp(name, "wall") != 0 || column != kt_profile_wall(profile).column)
        return 0;

    const double waits = fmax(noted_weight(profile, "off-cpu"), noted_weight(profile, "runnable"));
    const struct kt_profile_event *cpu =
        kt_profile_column_event(profile, kt_profile_cpu_column(profile));
    const double *totals = kt_profile_totals(profile);

    /* Beside exact waits, the time on a CPU is exact too. */
    if (waits > 0 && cpu->evidence != KT_NO_COLUMN && totals[cpu->evidence] > 0)
        return fmax(waits, totals[cpu->columns.total] / totals[cpu->evidence]);
    return waits;
}
