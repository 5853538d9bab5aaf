/* When a profile was recorded: its span, and the gaps in that which no source measured. */
#include <string.h>

#include "profile/parts.h"

/* An agent reads the clock afresh for each interval, so they do not quite touch. */
#define SHORTEST_GAP_NS KT_FINEST_SLICE_NS

static uint64_t end_of(struct kt_span span)
{
    return span.start_unix_ns + span.duration_ns;
}

/* Puts a gap at this place in the list, if it is long enough. There must be room. */
static void insert_gap(struct kt_profile *profile, size_t at, uint64_t start, uint64_t end)
{
    struct kt_span *gaps = profile->gaps.items;

    if (end <= start || end - start < SHORTEST_GAP_NS)
        return;
    memmove(gaps + at + 1, gaps + at, (profile->gaps.count++ - at) * sizeof(*gaps));
    gaps[at] = (struct kt_span){start, end - start};
}

/* Takes this time out of the gaps, which may cut one in two. There must be room for one more. */
static void fill(struct kt_profile *profile, uint64_t start, uint64_t end)
{
    struct kt_span *gaps = profile->gaps.items;
    size_t first = 0, past = profile->gaps.count;

    while (first < past) {
        const size_t middle = first + (past - first) / 2;
        if (end_of(gaps[middle]) <= start)
            first = middle + 1;
        else
            past = middle;
    }
    while (past < profile->gaps.count && gaps[past].start_unix_ns < end)
        past++;
    if (first == past || start >= end)
        return;

    const uint64_t from = gaps[first].start_unix_ns, until = end_of(gaps[past - 1]);
    memmove(gaps + first, gaps + past, (profile->gaps.count - past) * sizeof(*gaps));
    profile->gaps.count -= past - first;
    insert_gap(profile, first, end, until);
    insert_gap(profile, first, from, start);
}

/* Widens the span to include this one. What is added is a gap, until it is filled. */
static void widen(struct kt_profile *profile, struct kt_span added)
{
    struct kt_span *span = &profile->span;
    const uint64_t start = KT_MIN(span->start_unix_ns, added.start_unix_ns);
    const uint64_t end = KT_MAX(end_of(*span), end_of(added));

    insert_gap(profile, 0, start, span->start_unix_ns);
    insert_gap(profile, profile->gaps.count, end_of(*span), end);
    *span = (struct kt_span){start, end - start};
}

static int cover(struct kt_profile *profile, struct kt_span span, const struct kt_span *gaps,
                 size_t gap_count, struct kt_error *err)
{
    if (!kt_vec_reserve(&profile->gaps, profile->gaps.count + gap_count + 3))
        return kt_fail_memory(err);
    /* A source that does not say when it ran is taken to begin with the others. */
    if (!span.start_unix_ns) {
        profile->span.duration_ns = KT_MAX(profile->span.duration_ns, span.duration_ns);
        return 0;
    }
    if (!profile->span.start_unix_ns)
        profile->span.start_unix_ns = span.start_unix_ns;
    widen(profile, span);

    uint64_t start = span.start_unix_ns;
    for (size_t i = 0; i < gap_count; i++) {
        fill(profile, start, gaps[i].start_unix_ns);
        start = end_of(gaps[i]);
    }
    fill(profile, start, end_of(span));
    return 0;
}

int kt_profile_cover(struct kt_profile *profile, struct kt_span span, struct kt_error *err)
{
    return cover(profile, span, NULL, 0, err);
}

int kt_profile_cover_like(struct kt_profile *profile, const struct kt_profile *other,
                          struct kt_error *err)
{
    return profile == other
               ? 0
               : cover(profile, other->span, other->gaps.items, other->gaps.count, err);
}

int kt_profile_add_gap(struct kt_profile *profile, struct kt_span gap, struct kt_error *err)
{
    const size_t count = profile->gaps.count;
    const uint64_t earliest =
        count ? end_of(profile->gaps.items[count - 1]) : profile->span.start_unix_ns;

    if (!kt_vec_reserve(&profile->gaps, count + 1))
        return kt_fail_memory(err);
    if (earliest)
        insert_gap(profile, count, KT_MAX(gap.start_unix_ns, earliest),
                   KT_MIN(KT_MIN(end_of(gap), end_of(profile->span)), (uint64_t)INT64_MAX));
    return 0;
}

void kt_profile_set_span(struct kt_profile *profile, struct kt_span span)
{
    const size_t count = profile->gaps.count;

    profile->span = span;
    profile->gaps.count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct kt_span gap = profile->gaps.items[i];
        insert_gap(profile, profile->gaps.count, KT_MAX(gap.start_unix_ns, span.start_unix_ns),
                   KT_MIN(end_of(gap), end_of(span)));
    }
}

struct kt_span kt_profile_span(const struct kt_profile *profile)
{
    return profile->span;
}

const struct kt_span *kt_profile_gaps(const struct kt_profile *profile, size_t *count)
{
    *count = profile->gaps.count;
    return profile->gaps.items;
}

uint64_t kt_profile_measured_ns(const struct kt_profile *profile)
{
    uint64_t measured = profile->span.duration_ns;

    KT_VEC_EACH (gap, &profile->gaps)
        measured -= gap->duration_ns;
    return measured;
}
