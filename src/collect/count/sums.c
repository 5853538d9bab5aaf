#include "collect/count/sums.h"

#include "base/util.h"

static struct kt_count whole(uint64_t value, uint64_t ns)
{
    return (struct kt_count){value, ns, ns, KT_COUNT_COUNTED};
}

static struct kt_count from_slot(const struct kt_count_event *state, const struct count_row *row)
{
    const struct count_sum *sum = &row->sums[state->slot];
    struct kt_count count = {.value = sum->value, .enabled_ns = row->wall_ns - sum->absent_ns};

    count.running_ns = count.enabled_ns - sum->off_ns;
    if (state->running_ns < state->enabled_ns)
        count.running_ns = (uint64_t)((double)count.running_ns * (double)state->running_ns /
                                      (double)state->enabled_ns);
    count.state = count.running_ns || count.value ? KT_COUNT_COUNTED : KT_COUNT_NOT_COUNTED;
    return count;
}

/* Ticks say only how the exact time divides. With none it is user time, as in getrusage. */
static uint64_t system_ns(const struct count_times *times)
{
    if (!times->system_ns)
        return 0;
    const double share = (double)times->system_ns / (double)(times->system_ns + times->user_ns);
    return (uint64_t)(share * (double)times->run_ns);
}

struct kt_count kt_count_of(const struct kt_count_event *state, const struct count_row *row)
{
    switch (state->source) {
    case KT_SOURCE_SLOT:
        return state->opened ? from_slot(state, row) : (struct kt_count){0};
    case KT_SOURCE_WALL_TIME:
        return whole(row->wall_ns, row->wall_ns);
    case KT_SOURCE_SWITCHES:
        return whole(row->switches, row->wall_ns);
    case KT_SOURCE_USER_TIME:
        return whole(row->times.run_ns - system_ns(&row->times), row->wall_ns);
    case KT_SOURCE_SYSTEM_TIME:
        return whole(system_ns(&row->times), row->wall_ns);
    default:
        return (struct kt_count){0};
    }
}

struct kt_count kt_count_census_part(const struct count_row *row, bool partial)
{
    return (struct kt_count){.enabled_ns = partial ? row->times.run_ns : 0};
}

struct kt_count kt_count_programs_part(const struct kt_count_event *state,
                                       const struct count_row *row, bool partial)
{
    struct kt_count count = from_slot(state, row);

    if (partial) {
        const double off = (double)(count.enabled_ns - count.running_ns);
        count.running_ns =
            (uint64_t)((double)row->times.run_ns * (1 - off / (double)KT_MAX(row->wall_ns, 1)));
        count.enabled_ns = 0;
    }
    return count;
}
