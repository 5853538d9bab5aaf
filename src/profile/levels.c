#include "profile/levels.h"

#include <math.h>

#include "profile/profile.h"

static uint64_t end_of(struct kt_span span)
{
    return span.start_unix_ns + span.duration_ns;
}

/* Sources mostly come in order, so the search begins at the last span. */
static bool add_span(struct kt_level_series *series, struct kt_span span)
{
    size_t end = series->spans.count, first;

    if (!kt_vec_reserve(&series->spans, end + 1))
        return false;

    struct kt_span *spans = series->spans.items;
    while (end && spans[end - 1].start_unix_ns > end_of(span))
        end--;
    for (first = end; first && end_of(spans[first - 1]) >= span.start_unix_ns; first--) {
        const uint64_t start = KT_MIN(span.start_unix_ns, spans[first - 1].start_unix_ns);
        span = (struct kt_span){start, KT_MAX(end_of(span), end_of(spans[first - 1])) - start};
    }
    memmove(spans + first + 1, spans + end, (series->spans.count - end) * sizeof(*spans));
    spans[first] = span;
    series->spans.count = series->spans.count + 1 - (end - first);
    return true;
}

/* A source that does not say when it was recorded lasts alike with all others that do not. */
static bool add_source(struct kt_level_series *series, const struct kt_profile *source)
{
    const struct kt_span span = kt_profile_span(source);
    uint64_t start = span.start_unix_ns;
    size_t count;
    const struct kt_span *gaps = kt_profile_gaps(source, &count);

    series->source = source;
    series->source_ns = start ? kt_profile_measured_ns(source) : 0;
    if (!series->source_ns) {
        series->source_ns = 1;
        return add_span(series, (struct kt_span){start, 1});
    }
    for (size_t i = 0; i < count; start = end_of(gaps[i++]))
        if (!add_span(series, (struct kt_span){start, gaps[i].start_unix_ns - start}))
            return false;
    return add_span(series, (struct kt_span){start, end_of(span) - start});
}

struct kt_level_series *kt_levels_cover(struct kt_levels *levels, const char *host, uint32_t column,
                                        const struct kt_profile *source)
{
    uint32_t key[] = {0, column}, id;

    if (kt_intern_add(&levels->hosts, host, strlen(host), &key[0]) < 0 ||
        !kt_vec_reserve(&levels->series, levels->series.count + 1) ||
        kt_intern_add(&levels->keys, key, sizeof(key), &id) < 0)
        return NULL;
    if (id == levels->series.count)
        levels->series.items[levels->series.count++] = (struct kt_level_series){.column = column};

    struct kt_level_series *series = &levels->series.items[id];
    return series->source == source || add_source(series, source) ? series : NULL;
}

bool kt_level_add(struct kt_level_series *series, uint32_t row, double amount, bool is_shown)
{
    uint32_t id;

    if (!kt_vec_reserve(&series->parts, series->parts.count + 1) ||
        kt_intern_add(&series->rows, &row, sizeof(row), &id) < 0)
        return false;
    if (id == series->parts.count)
        series->parts.items[series->parts.count++] = (struct kt_level_part){0};
    series->parts.items[id].amount_ns += amount * (double)series->source_ns;
    series->parts.items[id].shown += is_shown ? amount : 0;
    return true;
}

/* The same pages are sampled again in each interval, so samples have a mean too, but at least 1. */
static void settle(struct kt_level_series *series, struct kt_profile *profile)
{
    const uint32_t column = series->column;
    const double least = kt_profile_column_event(profile, column)->columns.samples == column;
    double covered_ns = 0;

    KT_VEC_EACH (span, &series->spans)
        covered_ns += (double)span->duration_ns;
    for (uint32_t id = 0; id < series->parts.count; id++) {
        struct kt_level_part *part = &series->parts.items[id];
        const double mean = fmax(round(part->amount_ns / covered_ns), least);
        kt_profile_add_value(profile, *(const uint32_t *)kt_intern_bytes(&series->rows, id),
                             (struct kt_value){column, mean - part->shown});
        part->shown = mean;
    }
    series->source = NULL;
}

void kt_levels_settle(struct kt_levels *levels, struct kt_profile *profile)
{
    KT_VEC_EACH (series, &levels->series)
        if (series->source)
            settle(series, profile);
}

void kt_levels_free(struct kt_levels *levels)
{
    KT_VEC_EACH (series, &levels->series) {
        kt_vec_free(&series->spans);
        kt_intern_free(&series->rows);
        kt_vec_free(&series->parts);
    }
    kt_vec_free(&levels->series);
    kt_intern_free(&levels->hosts);
    kt_intern_free(&levels->keys);
    levels->is_started = false;
}
