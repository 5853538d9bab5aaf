#include "profile/cut.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "profile/copy.h"
#include "profile/identity.h"
#include "profile/view.h"

#define USUAL_MOST_SLICES 60
#define MOST_SLICES 100000
#define MOST_SLICED_ROWS 5000000

struct cutter {
    const struct kt_cut *cut;
    const struct kt_filter *grouping;
    struct kt_copy copy;
    struct kt_identities identities; /* only for the key "file" */
    /* Times here count from the profile's start. */
    uint64_t start_unix_ns, from_ns, until_ns, slice_ns;
    int decimals; /* of the key "time" */
    /* The row at hand. */
    struct kt_label labels[KT_PROFILE_MAX_LABELS + 2];
    size_t label_count;
    double dither;
};

static void cutter_free(struct cutter *cutter)
{
    kt_profile_free(cutter->copy.into);
    kt_copy_free(&cutter->copy);
    kt_identities_free(&cutter->identities);
}

static double seconds(uint64_t ns)
{
    return (double)ns / KT_NS_PER_SECOND;
}

static uint64_t nearest_multiple(uint64_t number, uint64_t step)
{
    return (number + step / 2) / step * step;
}

static int check_times(const struct kt_profile *profile, const struct kt_notices *notices,
                       struct kt_error *err)
{
    const struct kt_timeline *timeline = kt_profile_timeline(profile);

    if (!kt_profile_has_times(profile))
        return kt_fail(err, "a source does not say when its samples fell; that takes the .pb.gz "
                            "files of 'ktally record', or several intervals of a store");
    if (kt_profile_level_column(profile, KT_NO_COLUMN) != KT_NO_COLUMN)
        kt_notice(notices, "held memory is a level, and stays whole; in a store, --since and "
                           "--until choose its period");
    if (timeline->blur_ns > timeline->slice_ns)
        kt_notice(notices,
                  "some samples are known only to lie in a span of %.3g s, and are spread "
                  "evenly over it",
                  seconds(timeline->blur_ns));
    return 0;
}

static int choose_range(struct cutter *cutter, const struct kt_notices *notices,
                        struct kt_error *err)
{
    const struct kt_range asked = cutter->cut->range;
    const uint64_t step = kt_profile_timeline(cutter->copy.from)->slice_ns;
    const uint64_t duration = kt_profile_span(cutter->copy.from).duration_ns;

    if (asked.from_ns >= duration)
        return kt_fail(err, "the range begins after the run, which took %.2f s", seconds(duration));
    cutter->from_ns = KT_MIN(nearest_multiple(asked.from_ns, step), (duration - 1) / step * step);
    cutter->until_ns = asked.until_ns && asked.until_ns < duration
                           ? KT_MAX(nearest_multiple(asked.until_ns, step), cutter->from_ns + step)
                           : UINT64_MAX;
    if (cutter->from_ns != asked.from_ns ||
        (cutter->until_ns != UINT64_MAX && cutter->until_ns != asked.until_ns))
        kt_notice(notices, "times are kept to %g s, so the range is %gs..%gs", seconds(step),
                  seconds(cutter->from_ns), seconds(KT_MIN(cutter->until_ns, duration)));
    return 0;
}

static uint64_t usual_slice(uint64_t length_ns, uint64_t blur_ns)
{
    static const uint64_t lengths_ms[] = {10, 100, 1000, 10000, 60000, 600000, 3600000, 86400000};
    size_t i = 0;

    /* An agent's interval of 10 s lasts a little longer than that. */
    while (i + 1 < KT_COUNT_OF(lengths_ms) &&
           lengths_ms[i] * KT_NS_PER_MS < KT_MAX(length_ns / USUAL_MOST_SLICES, blur_ns / 2))
        i++;
    return lengths_ms[i] * KT_NS_PER_MS;
}

static int choose_slice(struct cutter *cutter, uint64_t length_ns, const struct kt_notices *notices,
                        struct kt_error *err)
{
    const struct kt_timeline *timeline = kt_profile_timeline(cutter->copy.from);
    const uint64_t asked = cutter->cut->slice_ns, step = timeline->slice_ns;

    cutter->slice_ns =
        KT_MAX(nearest_multiple(asked ?: usual_slice(length_ns, timeline->blur_ns), step), step);
    if (asked && asked != cutter->slice_ns)
        kt_notice(notices, "times are kept to %g s, so a slice is %g s", seconds(step),
                  seconds(cutter->slice_ns));
    if (length_ns / cutter->slice_ns > MOST_SLICES)
        return kt_fail_usage(err, "that is over %d slices; give a longer --slice, or a --range",
                             MOST_SLICES);
    for (uint64_t unit = KT_NS_PER_SECOND; cutter->slice_ns % unit; unit /= 10)
        cutter->decimals++;
    return 0;
}

static int plan_times(struct cutter *cutter, const struct kt_notices *notices, struct kt_error *err)
{
    const struct kt_span span = kt_profile_span(cutter->copy.from);

    if (check_times(cutter->copy.from, notices, err) || choose_range(cutter, notices, err))
        return -1;

    const uint64_t length = KT_MIN(cutter->until_ns, span.duration_ns) - cutter->from_ns;
    cutter->start_unix_ns = span.start_unix_ns;
    kt_profile_set_span(cutter->copy.into,
                        (struct kt_span){span.start_unix_ns + cutter->from_ns, length});
    return cutter->cut->by_time ? choose_slice(cutter, length, notices, err) : 0;
}

/* A count stays whole. The row's dither keeps lone samples from all landing at the same place. */
static double amount_before(const struct cutter *cutter, double amount, double share)
{
    return share >= 1 || amount != floor(amount) ? amount * share
                                                 : floor(amount * share + cutter->dither);
}

static int add_piece(struct cutter *cutter, uint64_t from_ns, uint64_t until_ns,
                     struct kt_value value, struct kt_error *err)
{
    struct kt_copy *copy = &cutter->copy;
    char text[32];

    if (cutter->slice_ns) {
        snprintf(text, sizeof(text), "%.*f", cutter->decimals,
                 seconds(from_ns - from_ns % cutter->slice_ns));
        cutter->labels[cutter->label_count] = (struct kt_label){KT_TIME_KEY, text};
    }
    if (kt_copy_aim(copy, cutter->labels, cutter->label_count + (cutter->slice_ns != 0), err))
        return -1;
    if (cutter->slice_ns && copy->row_into >= MOST_SLICED_ROWS)
        return kt_fail_usage(err, "that is over %d rows; give a longer --slice, or a --range",
                             MOST_SLICED_ROWS);
    return kt_copy_value(
        copy, value, (struct kt_span){cutter->start_unix_ns + from_ns, until_ns - from_ns}, err);
}

/* Keeps the part of an amount that lies in the range, in a piece for each slice. */
static int cut_amount(void *context, struct kt_value value, struct kt_span when,
                      struct kt_error *err)
{
    struct cutter *cutter = context;
    const uint64_t start = cutter->start_unix_ns;
    const uint64_t first = when.start_unix_ns > start ? when.start_unix_ns - start : 0;
    const uint64_t length = KT_MAX(when.duration_ns, 1);
    const uint64_t end = KT_MIN(first + length, cutter->until_ns);
    const uint64_t last = kt_profile_span(cutter->copy.from).duration_ns;

    for (uint64_t from = KT_MAX(first, cutter->from_ns), until; from < end; from = until) {
        /* What reaches past the run's end stays in its last slice. */
        until = cutter->slice_ns ? from - from % cutter->slice_ns + cutter->slice_ns : end;
        until = until >= last ? end : KT_MIN(until, end);

        const double amount =
            amount_before(cutter, value.amount, (double)(until - first) / (double)length) -
            amount_before(cutter, value.amount, (double)(from - first) / (double)length);
        if (amount > 0 &&
            add_piece(cutter, from, until, (struct kt_value){value.column, amount}, err))
            return -1;
    }
    return 0;
}

static bool is_excluded(const struct kt_cut *cut, const struct kt_row *row)
{
    for (size_t i = 0; i < cut->excluded_count; i++)
        if (kt_filter_passes_labels(
                &(struct kt_filter){.where = &cut->excluded[i], .where_count = 1}, row->labels,
                row->label_count))
            return true;
    return false;
}

static int cut_row(struct cutter *cutter, size_t index, struct kt_error *err)
{
    const struct kt_row row = kt_profile_row(cutter->copy.from, index);
    const struct kt_identities *files = &cutter->identities;

    if (is_excluded(cutter->cut, &row))
        return 0;
    cutter->label_count = kt_filter_keep_labels(cutter->grouping, &row, cutter->labels);
    if (cutter->cut->by_file && row.depth)
        cutter->labels[cutter->label_count++] = (struct kt_label){
            KT_FILE_KEY,
            files->functions.items[files->of_frame[0][row.frames[row.depth - 1]]].label};
    if (kt_copy_take_row(&cutter->copy, index, err))
        return -1;
    if (!cutter->start_unix_ns)
        return kt_copy_aim(&cutter->copy, cutter->labels, cutter->label_count, err)
                   ?: kt_copy_values(&cutter->copy, err);
    if (kt_copy_has_levels(&cutter->copy) &&
        (kt_copy_aim(&cutter->copy, cutter->labels, cutter->label_count, err) ||
         kt_copy_levels(&cutter->copy, err)))
        return -1;
    cutter->dither = fmod((double)index * 0.6180339887498949 + 0.5, 1);
    return kt_copy_visit(&cutter->copy, cut_amount, cutter, err);
}

int kt_profile_cut(struct kt_profile **profile, const struct kt_cut *cut,
                   const struct kt_filter *grouping, const struct kt_notices *notices,
                   struct kt_error *err)
{
    KT_CLEANUP(cutter_free)
    struct cutter cutter = {cut, grouping, .copy = {.into = kt_profile_new(), .from = *profile}};
    const bool by_times = (cut->by_time || kt_cut_has_range(cut)) && kt_profile_row_count(*profile);

    if (!cutter.copy.into)
        return kt_fail_memory(err);
    if (kt_copy_begin(&cutter.copy, NULL, NULL, err) ||
        (by_times && plan_times(&cutter, notices, err)) ||
        (cut->by_file &&
         kt_identities_build_grain(&cutter.identities, *profile, NULL, KT_GRAIN_FILE, err)))
        return -1;
    for (size_t i = 0; i < kt_profile_row_count(*profile); i++)
        if (cut_row(&cutter, i, err))
            return -1;
    if (kt_copy_end(&cutter.copy, err))
        return -1;
    kt_profile_free(*profile);
    *profile = KT_TAKE(cutter.copy.into);
    return 0;
}
