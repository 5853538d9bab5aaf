#include "fleet/store/ages.h"

#define DOUBT_SECONDS 3600

static time_t seconds_on(clockid_t clock)
{
    return (time_t)(kt_clock_ns(clock) / KT_NS_PER_SECOND);
}

struct kt_clocks kt_clocks_now(void)
{
    return (struct kt_clocks){seconds_on(CLOCK_BOOTTIME), seconds_on(CLOCK_REALTIME)};
}

static time_t date_of_boot(struct kt_clocks moment)
{
    return moment.date - moment.since_boot;
}

struct kt_ages kt_ages_begin(struct kt_catalog *catalog, struct kt_clocks now)
{
    time_t later = now.date;

    KT_VEC_EACH (interval, &catalog->intervals)
        interval->end_at_boot = KT_MIN(interval->end, now.date) - date_of_boot(now);
    for (int level = KT_LEVEL_HOUR; level < KT_LEVEL_COUNT; level++)
        KT_VEC_EACH (entry, &catalog->rollups[level])
            entry->end_at_boot = KT_MIN(entry->latest, now.date) - date_of_boot(now);
    for (size_t i = catalog->intervals.count; i-- && now.date - later < DOUBT_SECONDS;) {
        const time_t end = catalog->intervals.items[i].end;
        if (later - end > DOUBT_SECONDS)
            return (struct kt_ages){now, later - end,
                                    now.since_boot + DOUBT_SECONDS - (now.date - later)};
        later = KT_MIN(later, end);
    }
    return (struct kt_ages){.opened = now};
}

time_t kt_ages_of(const struct kt_ages *ages, time_t end_at_boot, struct kt_clocks now)
{
    const time_t set_back = date_of_boot(ages->opened) - date_of_boot(now);
    const time_t doubted = now.since_boot < ages->doubted_until ? ages->doubted : 0;

    if (end_at_boot < ages->opened.since_boot)
        end_at_boot = KT_MIN(end_at_boot + KT_MAX(set_back, doubted), ages->opened.since_boot);
    return now.since_boot - end_at_boot;
}
