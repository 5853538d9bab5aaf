#include "profile/copy.h"

#include <math.h>
#include <string.h>

#include "profile/gpu.h"
#include "profile/merge.h"
#include "profile/view.h"
#include "profile/wall.h"

const struct kt_profile_event *kt_profile_adopting_event(const struct kt_profile *into,
                                                         const struct kt_profile *from)
{
    if (!kt_profile_is_nameless(from))
        return NULL;
    for (size_t i = 0; i < kt_profile_event_count(into); i++) {
        const struct kt_profile_event *event = kt_profile_event(into, i);
        if (event->columns.samples != KT_NO_COLUMN &&
            !kt_profile_is_gpu_column(into, event->columns.total))
            return event;
    }
    return NULL;
}

static void adopt(struct kt_copy *copy, const struct kt_profile_event *event)
{
    const double *totals = kt_profile_totals(copy->into);

    copy->columns[0] = event->columns.samples;
    copy->columns[1] = event->columns.total;
    copy->adopted_period = totals[event->columns.samples] > 0
                               ? totals[event->columns.total] / totals[event->columns.samples]
                               : (double)event->period;
}

static bool has_amount(const double *values, const struct kt_profile_event *event)
{
    return values[event->columns.total] != 0 ||
           (event->columns.samples != KT_NO_COLUMN && values[event->columns.samples] != 0);
}

static bool any_amount_passes(const struct kt_copy *copy, const struct kt_profile_event *event,
                              kt_row_test *will_copy, void *context)
{
    for (size_t i = 0; i < kt_profile_row_count(copy->from); i++) {
        const struct kt_row row = kt_profile_row(copy->from, i);
        if (has_amount(row.values, event) && (!will_copy || will_copy(context, &row)))
            return true;
    }
    return false;
}

/* Only the rates of sources that add something to the event count as its rates. */
static int copy_event(struct kt_copy *copy, const struct kt_profile_event *event, bool adds,
                      struct kt_error *err)
{
    const struct kt_profile_event *same = kt_profile_same_event(copy->into, copy->from, event);
    const bool sampled = event->columns.samples != KT_NO_COLUMN;
    const bool joins = same && has_amount(kt_profile_totals(copy->into), same);
    const uint64_t period = same && !adds ? same->period : event->period;
    /*
     * Where the kernel chose the periods, those of two recordings have nothing in common. It never
     * chooses a clock's, whose rows themselves show whether they differ.
     */
    const bool mixes = event->mixed_rates || (joins && sampled && !event->period &&
                                              strcmp(event->unit, "nanoseconds") != 0);
    struct kt_event_columns columns;

    if (kt_profile_add_event(copy->into, same ? same->name : event->name, event->unit, sampled,
                             period, &columns, err))
        return -1;
    if (adds && !joins)
        kt_profile_set_period(copy->into, columns.total, period);
    if (adds && mixes)
        kt_profile_mix_rates(copy->into, columns.total);
    kt_profile_add_multiplexing(copy->into, columns.total, event->multiplexing);
    copy->columns[event->columns.total] = columns.total;
    if (sampled)
        copy->columns[event->columns.samples] = columns.samples;
    return 0;
}

static int copy_events(struct kt_copy *copy, kt_row_test *will_copy, void *context,
                       struct kt_error *err)
{
    const size_t count = kt_profile_event_count(copy->from);
    const struct kt_profile_event *adopting = kt_profile_adopting_event(copy->into, copy->from);

    if (adopting) {
        adopt(copy, adopting);
        return 0;
    }
    for (size_t i = 0; i < count; i++) {
        const struct kt_profile_event *event = kt_profile_event(copy->from, i);
        if (copy_event(copy, event, any_amount_passes(copy, event, will_copy, context), err))
            return -1;
    }
    for (size_t i = 0; i < count; i++) {
        const struct kt_profile_event *event = kt_profile_event(copy->from, i);
        kt_profile_set_evidence(copy->into, copy->columns[event->columns.total],
                                event->evidence == KT_NO_COLUMN ? KT_NO_COLUMN
                                                                : copy->columns[event->evidence]);
    }
    return 0;
}

/* GPU runs are counted at the shortest of their intervals, which keeps most counts whole. */
static int align_gpu(struct kt_copy *copy, kt_row_test *will_copy, void *context,
                     struct kt_error *err)
{
    const uint32_t from = kt_profile_gpu_column(copy->from),
                   into = kt_profile_gpu_column(copy->into);
    const struct kt_gpu_interval added = kt_profile_gpu_interval(copy->from);
    const uint64_t held = kt_profile_gpu_interval(copy->into).length;

    if (from == KT_NO_COLUMN ||
        !any_amount_passes(copy, kt_profile_column_event(copy->from, from), will_copy, context))
        return 0;
    if (into == KT_NO_COLUMN) {
        kt_profile_set_gpu_interval(copy->into, added);
        return 0;
    }
    if (kt_profile_check_gpu_intervals(copy->into, copy->from, err))
        return -1;
    if (added.length < held)
        kt_profile_recount_gpu(copy->into, added.length);
    else if (added.length > held)
        copy->gpu_factor = (double)added.length / (double)held;
    if (added.length != held)
        kt_profile_mix_rates(copy->into, into);
    return 0;
}

static int copy_notes(struct kt_profile *into, const struct kt_profile *from, struct kt_error *err)
{
    if (kt_profile_cover_like(into, from, err))
        return -1;
    for (size_t i = 0; i < kt_profile_loss_count(from); i++) {
        const struct kt_loss *loss = kt_profile_loss(from, i);
        if (kt_profile_add_loss(into, loss->kind, loss->reason, loss->count, err))
            return -1;
    }
    for (size_t i = 0; i < kt_profile_comment_count(from); i++)
        if (kt_profile_add_comment(into, kt_profile_comment(from, i), err))
            return -1;
    return 0;
}

/* A profile without a span could lie anywhere. */
static uint64_t blur_of(const struct kt_profile *profile)
{
    const struct kt_span span = kt_profile_span(profile);

    if (kt_profile_timeline(profile)->slice_ns || !kt_profile_row_count(profile))
        return kt_profile_timeline(profile)->blur_ns;
    return span.start_unix_ns ? span.duration_ns : UINT64_MAX;
}

/* What `into` already holds is placed at its span, before that grows. */
static int start_times(struct kt_profile *into, uint64_t origin_unix_ns, struct kt_error *err)
{
    const struct kt_span span = kt_profile_span(into);
    const uint64_t blur = blur_of(into);
    const struct kt_timeless timeless = kt_profile_timeless(into);

    kt_profile_keep_times(into, span.start_unix_ns ?: origin_unix_ns);
    kt_profile_blur(into, blur);
    for (uint32_t row = 0; row < kt_profile_row_count(into); row++) {
        const double *values = kt_profile_row(into, row).values;
        for (uint32_t column = 0; column < kt_profile_column_count(into); column++)
            if (!timeless.columns[column] &&
                kt_profile_add_moment(into, row, (struct kt_value){column, values[column]}, span,
                                      err))
                return -1;
    }
    return 0;
}

static int prepare_times(struct kt_copy *copy, struct kt_error *err)
{
    const struct kt_timeline *own = kt_profile_timeline(copy->from);
    const uint64_t origin = own->origin_unix_ns ?: kt_profile_span(copy->from).start_unix_ns;

    if (!kt_profile_timeline(copy->into)->slice_ns) {
        if (!origin || !(own->slice_ns || copy->starts_times))
            return 0;
        if (start_times(copy->into, origin, err))
            return -1;
    }
    kt_profile_coarsen(copy->into, own->slice_ns);
    kt_profile_blur(copy->into, blur_of(copy->from));
    return 0;
}

/* `row` and `column` are the source's, and `target` is where their amount goes in `into`. */
static bool add_level(struct kt_profile *into, const struct kt_profile *source,
                      const struct kt_row *row, uint32_t target_row, struct kt_value target)
{
    /* A source that does not say when it was recorded is a host of its own, so that it adds. */
    const char *host =
        kt_profile_span(source).start_unix_ns ? kt_row_label(row, "host") ?: "" : "\n";
    struct kt_level_series *series =
        kt_levels_cover(kt_profile_levels(into), host, target.column, source);

    return series &&
           (target.amount <= 0 || kt_level_add(series, target_row, target.amount, source == into));
}

/* What `into` holds before its first merge is one source, of its present span. */
static bool start_levels(struct kt_profile *into)
{
    for (uint32_t column = 0; column < kt_profile_column_count(into); column++) {
        for (uint32_t i = 0; kt_profile_is_level(into, column) && i < kt_profile_row_count(into);
             i++) {
            const struct kt_row row = kt_profile_row(into, i);
            if (!add_level(into, into, &row, i, (struct kt_value){column, row.values[column]}))
                return false;
        }
    }
    kt_profile_levels(into)->is_started = true;
    return true;
}

/* A host has covered the source's span even if none of its rows is copied. */
static bool cover_levels(struct kt_copy *copy)
{
    for (uint32_t column = 0; column < kt_profile_column_count(copy->from); column++)
        if (kt_profile_is_level(copy->from, column) && !kt_vec_push(&copy->levels, column))
            return false;
    for (size_t i = 0; copy->levels.count && i < kt_profile_row_count(copy->from); i++) {
        const struct kt_row row = kt_profile_row(copy->from, i);
        KT_VEC_EACH (column, &copy->levels)
            if (!add_level(copy->into, copy->from, &row, 0,
                           (struct kt_value){copy->columns[*column], 0}))
                return false;
    }
    return true;
}

int kt_copy_begin(struct kt_copy *copy, kt_row_test *will_copy, void *context, struct kt_error *err)
{
    copy->frame_ids = calloc(kt_profile_frame_count(copy->from) + 1, sizeof(*copy->frame_ids));
    if (!copy->frame_ids ||
        (!kt_profile_levels(copy->into)->is_started && !start_levels(copy->into)))
        return kt_fail_memory(err);
    copy->timeless = kt_profile_timeless(copy->from);
    if (kt_profile_merge_wait_weights(copy->into, copy->from, err) ||
        align_gpu(copy, will_copy, context, err) || prepare_times(copy, err) ||
        copy_events(copy, will_copy, context, err))
        return -1;
    return cover_levels(copy) ? copy_notes(copy->into, copy->from, err) : kt_fail_memory(err);
}

int kt_copy_take_row(struct kt_copy *copy, size_t index, struct kt_error *err)
{
    copy->row_from = index;
    copy->stack.count = 0;
    return kt_vec_reserve(&copy->stack, kt_profile_row(copy->from, index).depth)
               ? 0
               : kt_fail_memory(err);
}

int kt_copy_aim(struct kt_copy *copy, const struct kt_label *labels, size_t count,
                struct kt_error *err)
{
    const struct kt_row row = kt_profile_row(copy->from, copy->row_from);

    /* Frames are carried over only now, so that a row of which nothing is kept leaves none. */
    for (; copy->stack.count < row.depth; copy->stack.count++) {
        const uint32_t frame = row.frames[copy->stack.count];
        uint32_t *known = &copy->frame_ids[frame];
        if (!*known) {
            if (kt_profile_add_frame(copy->into, kt_profile_frame(copy->from, frame), known, err))
                return -1;
            ++*known;
        }
        copy->stack.items[copy->stack.count] = *known - 1;
    }

    const struct kt_sample sample = {copy->stack.items, row.depth, labels, .label_count = count};
    return kt_profile_find_row(copy->into, &sample, &copy->row_into, err);
}

static int add(struct kt_copy *copy, struct kt_value value, struct kt_span when,
               struct kt_error *err)
{
    kt_profile_add_value(copy->into, copy->row_into, value);
    return kt_profile_add_moment(copy->into, copy->row_into, value, when, err);
}

int kt_copy_value(struct kt_copy *copy, struct kt_value value, struct kt_span when,
                  struct kt_error *err)
{
    if (copy->gpu_factor > 0 && kt_profile_is_gpu_total(copy->from, value.column))
        value.amount *= copy->gpu_factor;
    if (copy->adopted_period > 0 &&
        add(copy, (struct kt_value){copy->columns[1], round(value.amount * copy->adopted_period)},
            when, err))
        return -1;
    return add(copy, (struct kt_value){copy->columns[value.column], value.amount}, when, err);
}

static int copy_amount(void *copy, struct kt_value value, struct kt_span when, struct kt_error *err)
{
    return kt_copy_value(copy, value, when, err);
}

int kt_copy_visit(const struct kt_copy *copy, kt_amount_visitor *visit, void *context,
                  struct kt_error *err)
{
    return kt_profile_visit_amounts(copy->from, copy->row_from, &copy->timeless, visit, context,
                                    err);
}

bool kt_copy_has_levels(const struct kt_copy *copy)
{
    KT_VEC_EACH (column, &copy->levels)
        if (kt_profile_row(copy->from, copy->row_from).values[*column] > 0)
            return true;
    return false;
}

int kt_copy_levels(struct kt_copy *copy, struct kt_error *err)
{
    const struct kt_row row = kt_profile_row(copy->from, copy->row_from);

    KT_VEC_EACH (column, &copy->levels)
        if (row.values[*column] > 0 &&
            !add_level(copy->into, copy->from, &row, copy->row_into,
                       (struct kt_value){copy->columns[*column], row.values[*column]}))
            return kt_fail_memory(err);
    return 0;
}

int kt_copy_values(struct kt_copy *copy, struct kt_error *err)
{
    return kt_copy_levels(copy, err) ?: kt_copy_visit(copy, copy_amount, copy, err);
}

int kt_copy_end(struct kt_copy *copy, struct kt_error *err)
{
    kt_levels_settle(kt_profile_levels(copy->into), copy->into);
    return kt_profile_wall(copy->into).column == KT_NO_COLUMN
               ? 0
               : kt_profile_derive_wall(copy->into, err);
}

void kt_copy_free(struct kt_copy *copy)
{
    free(copy->frame_ids);
    kt_vec_free(&copy->stack);
    kt_vec_free(&copy->levels);
}
