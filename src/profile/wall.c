#include "profile/wall.h"

#include <string.h>

#include "profile/view.h"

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
