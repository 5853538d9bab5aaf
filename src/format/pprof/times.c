/*
 * The moments of a profile, in a field that other tools pass over. One sample for each moment, with
 * a label for its time, would repeat the stack and make the file several times as large.
 *
 * A sample's moments are taken in groups, each with one start and one length. A group has an amount
 * for each timed type of which the sample has any left. Each is stored as its difference from a
 * guess, which is nearly always right, so that gzip leaves little more than the starts.
 */
#include <math.h>
#include <string.h>

#include "format/pprof/shared.h"

#define FARTHEST_NS ((int64_t)1 << 61)

/* What is left of a sample's values, by timed type. */
struct rest {
    int64_t amounts[KT_PPROF_MAX_TYPES];
    int64_t lead_amount, lead_rest; /* of the group's first type; the rest is 0 before that */
    bool is_last_group;
};

/* The last group takes all. In the others, each type keeps in step with the first. */
static int64_t guess(const struct rest *rest, size_t type)
{
    if (!rest->lead_rest)
        return rest->is_last_group ? rest->amounts[type] : 0;
    return (int64_t)((__int128)rest->amounts[type] * rest->lead_amount / rest->lead_rest);
}

static void take(struct rest *rest, size_t type, int64_t amount)
{
    if (!rest->lead_rest) {
        rest->lead_amount = amount;
        rest->lead_rest = rest->amounts[type];
    }
    rest->amounts[type] -= amount;
}

static void begin_sample(struct rest *rest, const Kt__Pb__Times *times,
                         const Kt__Pb__Sample *sample)
{
    for (size_t i = 0; i < times->n_types; i++)
        rest->amounts[i] = sample->values[times->types[i]];
}

static void begin_group(struct rest *rest, bool is_last)
{
    rest->is_last_group = is_last;
    rest->lead_rest = 0;
}

static void write_sample(Kt__Pb__Times *times, const Kt__Pb__Sample *sample,
                         const struct kt_moments *moments, const struct kt_pprof_column *columns)
{
    const size_t groups_before = times->n_starts;
    struct rest rest;
    int64_t last_first = 0;

    begin_sample(&rest, times, sample);
    for (uint32_t first = 0, end; first < moments->count; first = end) {
        const struct kt_moment *group = &moments->items[first];
        end = kt_moments_group_end(moments, first);
        times->starts[times->n_starts++] = group->first - last_first;
        times->lengths[times->n_lengths++] = (uint32_t)((int64_t)group->end - group->first);
        last_first = group->first;
        begin_group(&rest, end == moments->count);
        for (size_t i = 0; i < times->n_types; i++) {
            const struct kt_pprof_column *column = &columns[times->types[i]];
            int64_t amount = 0;
            if (!rest.amounts[i])
                continue;
            for (size_t at = first; at < end; at++)
                if (moments->items[at].column == column->column)
                    amount = llround(moments->items[at].amount * column->divisor);
            amount = KT_MIN(amount, rest.amounts[i]);
            times->amounts[times->n_amounts++] = amount - guess(&rest, i);
            take(&rest, i, amount);
        }
    }
    times->counts[times->n_counts++] = (uint32_t)(times->n_starts - groups_before);
}

/* Lists the types that have moments, and returns the most moments that one row has. */
static uint32_t list_types(Kt__Pb__Times *times, const struct kt_timeline *timeline,
                           const struct kt_pprof_column *columns, size_t type_count)
{
    bool timed[KT_PPROF_MAX_TYPES] = {false};
    uint32_t most = 0;

    KT_VEC_EACH (row, &timeline->rows) {
        most = KT_MAX(most, row->count);
        KT_VEC_EACH (moment, row)
            timed[moment->column] = true;
    }
    for (uint32_t type = 0; type < type_count; type++)
        if (timed[columns[type].column])
            times->types[times->n_types++] = type;
    return most;
}

void kt_pprof_write_times(Kt__Pb__Profile *message, const struct kt_profile *profile,
                          const struct kt_pprof_column *columns, struct kt_pprof_arena *arena)
{
    const struct kt_timeline *timeline = kt_profile_timeline(profile);
    Kt__Pb__Times *times = kt_pprof_allocate(arena, sizeof(*times));
    uint32_t *types = kt_pprof_allocate(arena, message->n_types * sizeof(*types));
    KT_AUTO_VEC KT_VEC(int64_t) amounts = {0}; /* grown as needed, then left to the arena */

    if (!times || !types)
        return;
    *times = (Kt__Pb__Times)KT__PB__TIMES__INIT;
    times->origin_ns = timeline->origin_unix_ns;
    times->slice_ns = timeline->slice_ns;
    times->blur_ns = timeline->blur_ns;
    times->types = types;

    const uint32_t most = list_types(times, timeline, columns, message->n_types);
    struct kt_moments sorted = {.items = kt_pprof_allocate(arena, most * sizeof(*sorted.items))};
    times->counts = kt_pprof_allocate(arena, message->n_samples * sizeof(*times->counts));
    times->starts = kt_pprof_allocate(arena, timeline->count * sizeof(*times->starts));
    times->lengths = kt_pprof_allocate(arena, timeline->count * sizeof(*times->lengths));
    for (size_t i = 0; i < message->n_samples && !arena->exhausted; i++) {
        const struct kt_moments moments = kt_timeline_row(timeline, i);
        sorted.count = moments.count;
        if (moments.count)
            memcpy(sorted.items, moments.items, moments.count * sizeof(*moments.items));
        kt_moments_compact(&sorted);
        arena->exhausted |=
            !kt_vec_reserve(&amounts, times->n_amounts + sorted.count * times->n_types);
        times->amounts = amounts.items;
        if (!arena->exhausted)
            write_sample(times, message->samples[i], &sorted, columns);
    }
    if (kt_vec_push(&arena->chunks, (char *)amounts.items))
        amounts.items = NULL;
    else
        arena->exhausted = true;
    message->times = times;
}

static int fail_corrupt(struct kt_error *err)
{
    return kt_fail(err, "it is corrupt: its times do not fit its samples");
}

int kt_pprof_begin_times(const Kt__Pb__Profile *message, struct kt_profile *profile,
                         struct kt_error *err)
{
    const Kt__Pb__Times *times = message->times;

    if (times->n_counts != message->n_samples || times->n_starts != times->n_lengths ||
        times->n_types > message->n_types || !times->slice_ns || times->slice_ns > FARTHEST_NS)
        return fail_corrupt(err);
    for (size_t i = 0; i < times->n_types; i++)
        if (times->types[i] >= message->n_types || (i && times->types[i] <= times->types[i - 1]))
            return fail_corrupt(err);
    kt_profile_keep_times(profile, times->origin_ns);
    kt_profile_coarsen(profile, times->slice_ns);
    kt_profile_blur(profile, times->blur_ns);
    return 0;
}

/* False unless the group lies within reach of the origin. */
static bool read_span(const Kt__Pb__Times *times, size_t group, int64_t *first,
                      struct kt_span *when)
{
    const int64_t farthest = FARTHEST_NS / (int64_t)times->slice_ns;

    if (__builtin_add_overflow(*first, times->starts[group], first) || *first < -farthest ||
        *first > farthest - times->lengths[group])
        return false;
    *when = (struct kt_span){times->origin_ns + (uint64_t)*first * times->slice_ns,
                             times->lengths[group] * times->slice_ns};
    return true;
}

int kt_pprof_read_times(const Kt__Pb__Profile *message, struct kt_pprof_times_cursor *cursor,
                        const struct kt_pprof_column *columns, struct kt_profile *profile,
                        uint32_t row, struct kt_error *err)
{
    const Kt__Pb__Times *times = message->times;
    const size_t end = cursor->group + times->counts[cursor->sample];
    struct rest rest;
    int64_t first = 0, amount;
    struct kt_span when;

    begin_sample(&rest, times, message->samples[cursor->sample++]);
    for (; cursor->group < end; cursor->group++) {
        if (cursor->group >= times->n_starts || !read_span(times, cursor->group, &first, &when))
            return fail_corrupt(err);
        begin_group(&rest, cursor->group + 1 == end);
        for (size_t i = 0; i < times->n_types; i++) {
            const struct kt_pprof_column *column = &columns[times->types[i]];
            if (!rest.amounts[i])
                continue;
            if (cursor->amount == times->n_amounts ||
                __builtin_add_overflow(guess(&rest, i), times->amounts[cursor->amount++],
                                       &amount) ||
                amount < 0 || amount > rest.amounts[i])
                return fail_corrupt(err);
            take(&rest, i, amount);
            if (kt_profile_add_moment(
                    profile, row,
                    (struct kt_value){column->column, (double)amount / column->divisor}, when, err))
                return -1;
        }
    }
    return 0;
}
