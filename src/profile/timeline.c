#include "profile/timeline.h"

#define USUAL_ALLOWANCE 400000

void kt_timeline_start(struct kt_timeline *timeline, uint64_t origin_unix_ns)
{
    *timeline =
        (struct kt_timeline){origin_unix_ns, KT_FINEST_SLICE_NS, .allowance = USUAL_ALLOWANCE};
}

void kt_timeline_free(struct kt_timeline *timeline)
{
    KT_VEC_EACH (row, &timeline->rows)
        free(row->items);
    kt_vec_free(&timeline->rows);
    *timeline = (struct kt_timeline){0};
}

static int64_t divide_down(int64_t number, int64_t divisor)
{
    return number / divisor - (number % divisor < 0);
}

static int64_t divide_nearest(int64_t number, int64_t divisor)
{
    return divide_down(number, divisor) +
           (number - divide_down(number, divisor) * divisor >= (divisor + 1) / 2);
}

struct slices {
    int64_t first, end;
};

/* Each end goes to the nearest edge. What lies between two edges goes where its middle is. */
static struct slices slices_of(int64_t from, int64_t until, int64_t width)
{
    const struct slices rounded = {divide_nearest(from, width), divide_nearest(until, width)};
    const int64_t middle = divide_down(from + (until - from) / 2, width);

    return rounded.end > rounded.first ? rounded : (struct slices){middle, middle + 1};
}

static int compare_moments(const void *left_item, const void *right_item)
{
    const struct kt_moment *left = left_item, *right = right_item;

    return KT_COMPARE(left->first, right->first)
               ?: KT_COMPARE(left->end, right->end) ?: KT_COMPARE(left->column, right->column);
}

void kt_moments_compact(struct kt_moments *moments)
{
    uint32_t last = 0;

    if (moments->count < 2)
        return;
    qsort(moments->items, moments->count, sizeof(*moments->items), compare_moments);
    for (uint32_t i = 1; i < moments->count; i++) {
        if (compare_moments(&moments->items[last], &moments->items[i]))
            moments->items[++last] = moments->items[i];
        else
            moments->items[last].amount += moments->items[i].amount;
    }
    moments->count = last + 1;
}

uint32_t kt_moments_group_end(const struct kt_moments *moments, uint32_t first)
{
    const struct kt_moment *items = moments->items;
    uint32_t end = first + 1;

    while (end < moments->count && items[end].first == items[first].first &&
           items[end].end == items[first].end)
        end++;
    return end;
}

static bool resize(struct kt_moments *moments, uint32_t capacity)
{
    struct kt_moment *items = reallocarray(moments->items, capacity, sizeof(*items));

    if (items)
        *moments = (struct kt_moments){items, moments->count, capacity};
    return items != NULL;
}

static size_t count_columns(const struct kt_moments *moments)
{
    uint64_t seen = 0; /* columns 64 apart count as one, which only makes the slices coarser */

    for (uint32_t i = 0; i < moments->count; i++)
        seen |= 1ULL << moments->items[i].column % 64;
    return (size_t)__builtin_popcountll(seen);
}

/* Makes the slices `factor` times as long, and gives back the memory that this saves. */
static void compact(struct kt_timeline *timeline, int64_t factor)
{
    timeline->slice_ns *= (uint64_t)factor;
    timeline->count = timeline->value_count = 0;
    KT_VEC_EACH (row, &timeline->rows) {
        for (uint32_t i = 0; factor > 1 && i < row->count; i++) {
            const struct slices slices = slices_of(row->items[i].first, row->items[i].end, factor);
            row->items[i].first = (int32_t)slices.first;
            row->items[i].end = (int32_t)slices.end;
        }
        kt_moments_compact(row);
        if (row->count && row->count < row->capacity / 2)
            resize(row, row->count);
        timeline->count += row->count;
        timeline->value_count += count_columns(row);
    }
}

/* Each length is a multiple of the one before, so a sample never moves out of its true slice. */
static void double_or_quintuple(struct kt_timeline *timeline)
{
    uint64_t leading = timeline->slice_ns;

    while (leading % 10 == 0)
        leading /= 10;
    compact(timeline, leading == 1 ? 2 : 5);
}

/* About three years. With longer slices, times would overflow. */
#define LONGEST_SLICE_NS (100000000 * KT_NS_PER_SECOND)

void kt_timeline_coarsen(struct kt_timeline *timeline, uint64_t slice_ns)
{
    while (timeline->slice_ns < KT_MIN(slice_ns, LONGEST_SLICE_NS))
        double_or_quintuple(timeline);
}

static size_t budget(const struct kt_timeline *timeline)
{
    return timeline->allowance + 2 * timeline->value_count;
}

/* It acts at half as much again as the budget, so that its cost for each moment is constant. */
static void keep_to_budget(struct kt_timeline *timeline)
{
    if (timeline->count < budget(timeline) + budget(timeline) / 2)
        return;
    compact(timeline, 1);
    while (timeline->count > budget(timeline) && timeline->slice_ns < LONGEST_SLICE_NS)
        double_or_quintuple(timeline);
}

/* Files can hold any time, so it is kept to about 70 years on either side. */
static int64_t since_origin(const struct kt_timeline *timeline, uint64_t unix_ns)
{
    const uint64_t origin = timeline->origin_unix_ns, farthest = 1ULL << 61;

    return unix_ns >= origin ? (int64_t)KT_MIN(unix_ns - origin, farthest)
                             : -(int64_t)KT_MIN(origin - unix_ns, farthest);
}

static struct slices place(struct kt_timeline *timeline, struct kt_span when)
{
    const int64_t from = since_origin(timeline, when.start_unix_ns);
    const int64_t until = since_origin(timeline, when.start_unix_ns + when.duration_ns);

    for (;; double_or_quintuple(timeline)) {
        const struct slices slices =
            slices_of(from, KT_MAX(from, until), (int64_t)timeline->slice_ns);
        if (slices.first >= INT32_MIN && slices.end <= INT32_MAX)
            return slices;
    }
}

bool kt_timeline_add(struct kt_timeline *timeline, uint32_t row, uint32_t column, double amount,
                     struct kt_span when)
{
    keep_to_budget(timeline);
    while (timeline->rows.count <= row)
        if (!kt_vec_push(&timeline->rows, (struct kt_moments){0}))
            return false;

    const struct slices slices = place(timeline, when);
    struct kt_moments *moments = &timeline->rows.items[row];
    if (moments->count == moments->capacity && !resize(moments, moments->count * 3 / 2 + 2))
        return false;
    moments->items[moments->count++] =
        (struct kt_moment){(int32_t)slices.first, (int32_t)slices.end, column, amount};
    timeline->count++;
    return true;
}

int64_t kt_timeline_nearest(const struct kt_timeline *timeline, uint64_t unix_ns)
{
    return divide_nearest(since_origin(timeline, unix_ns), (int64_t)timeline->slice_ns);
}

struct kt_span kt_timeline_span(const struct kt_timeline *timeline, int64_t first, int64_t end)
{
    return (struct kt_span){timeline->origin_unix_ns + (uint64_t)first * timeline->slice_ns,
                            (uint64_t)(end - first) * timeline->slice_ns};
}
