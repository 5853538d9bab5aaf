#include "profile/merge.h"

#include <math.h>
#include <string.h>

#include "base/vec.h"
#include "host/cgroup.h"
#include "profile/view.h"

enum name_match {
    MATCH_KNOWN = 1 << 0,
    MATCH_FOCUS = 1 << 1,
    MATCH_IGNORE = 1 << 2,
};

struct merge {
    struct kt_profile *into;
    const struct kt_profile *from;
    const struct kt_filter *filter;
    struct kt_value values[2 * KT_PROFILE_MAX_EVENTS]; /* by column of `from` */
    uint32_t *frame_ids;                               /* by frame of `from`: its new id + 1 */
    uint8_t *matches;                                  /* by name of `from` */
    KT_VEC(uint32_t) stack;
    double adopted_period; /* of the event that takes in folded counts, or 0 */
};

static void merge_free(struct merge *merge)
{
    free(merge->frame_ids);
    free(merge->matches);
    kt_vec_free(&merge->stack);
}

bool kt_filter_covers(const struct kt_filter *filter, struct kt_span span)
{
    return span.start_unix_ns + KT_MAX(span.duration_ns, 1) > filter->since_unix_ns &&
           (!filter->until_unix_ns || span.start_unix_ns < filter->until_unix_ns);
}

static bool label_matches(const struct kt_label *wanted, const char *value)
{
    if (!strcmp(wanted->key, "cgroup"))
        return kt_cgroup_path_below(value, wanted->value) != NULL;
    return !strcmp(wanted->value, value);
}

bool kt_filter_passes_labels(const struct kt_filter *filter, const struct kt_label *labels,
                             size_t count)
{
    const struct kt_row row = {.labels = labels, .label_count = count};

    for (size_t i = 0; i < filter->where_count; i++) {
        const char *key = filter->where[i].key, *value = kt_row_label(&row, key);
        bool passed = false;
        for (size_t j = 0; value && !passed && j < filter->where_count; j++)
            passed = !strcmp(filter->where[j].key, key) && label_matches(&filter->where[j], value);
        if (!passed)
            return false;
    }
    return true;
}

static bool pattern_matches(const regex_t *pattern, const char *name)
{
    return pattern && !regexec(pattern, name, 0, NULL, 0);
}

static bool frames_pass(struct merge *merge, const struct kt_row *row)
{
    const struct kt_filter *filter = merge->filter;
    unsigned seen = 0;

    if (!filter->focus && !filter->ignore)
        return true;
    for (size_t i = 0; i < row->depth; i++) {
        const uint32_t id = kt_profile_frame_name_id(merge->from, row->frames[i]);
        const char *name = kt_profile_name(merge->from, id);
        if (!merge->matches[id])
            merge->matches[id] = MATCH_KNOWN |
                                 (pattern_matches(filter->focus, name) ? MATCH_FOCUS : 0) |
                                 (pattern_matches(filter->ignore, name) ? MATCH_IGNORE : 0);
        seen |= merge->matches[id];
    }
    return !(seen & MATCH_IGNORE) && (!filter->focus || (seen & MATCH_FOCUS));
}

static bool row_passes(struct merge *merge, const struct kt_row *row)
{
    return kt_filter_passes_labels(merge->filter, row->labels, row->label_count) &&
           frames_pass(merge, row);
}

static bool keeps_key(const struct kt_filter *filter, const char *key)
{
    for (size_t i = 0; i < filter->key_count; i++)
        if (!strcmp(filter->keys[i], key))
            return true;
    return !filter->regroup;
}

static int merge_row(struct merge *merge, const struct kt_row *row, struct kt_error *err)
{
    struct kt_label labels[KT_PROFILE_MAX_LABELS];
    struct kt_sample sample = {.depth = row->depth,
                               .labels = labels,
                               .values = merge->values,
                               .value_count = kt_profile_column_count(merge->from)};

    if (!kt_vec_reserve(&merge->stack, row->depth))
        return kt_fail_memory(err);
    sample.frames = merge->stack.items;
    for (size_t i = 0; i < row->depth; i++) {
        uint32_t *known = &merge->frame_ids[row->frames[i]];
        if (!*known) {
            if (kt_profile_add_frame(merge->into, kt_profile_frame(merge->from, row->frames[i]),
                                     known, err))
                return -1;
            ++*known;
        }
        merge->stack.items[i] = *known - 1;
    }
    for (size_t i = 0; i < row->label_count; i++)
        if (keeps_key(merge->filter, row->labels[i].key))
            labels[sample.label_count++] = row->labels[i];
    for (size_t i = 0; i < sample.value_count; i++)
        merge->values[i].amount = row->values[i];
    if (merge->adopted_period > 0)
        merge->values[sample.value_count++].amount = round(row->values[0] * merge->adopted_period);
    return kt_profile_add_sample(merge->into, &sample, err);
}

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

static void adopt(struct merge *merge, const struct kt_profile_event *event)
{
    const double *totals = kt_profile_totals(merge->into);

    merge->values[0].column = event->columns.samples;
    merge->values[1].column = event->columns.total;
    merge->adopted_period = totals[event->columns.samples] > 0
                                ? totals[event->columns.total] / totals[event->columns.samples]
                                : (double)event->period;
}

static bool has_amount(const double *values, const struct kt_profile_event *event)
{
    return values[event->columns.total] != 0 ||
           (event->columns.samples != KT_NO_COLUMN && values[event->columns.samples] != 0);
}

static bool any_amount_passes(struct merge *merge, const struct kt_profile_event *event)
{
    for (size_t i = 0; i < kt_profile_row_count(merge->from); i++) {
        const struct kt_row row = kt_profile_row(merge->from, i);
        if (has_amount(row.values, event) && row_passes(merge, &row))
            return true;
    }
    return false;
}

/* Only the rates of sources that add something to the event count as its rates. */
static int merge_event(struct merge *merge, const struct kt_profile_event *event,
                       struct kt_error *err)
{
    const struct kt_profile_event *same = kt_profile_same_event(merge->into, merge->from, event);
    const bool sampled = event->columns.samples != KT_NO_COLUMN;
    const bool adds = any_amount_passes(merge, event);
    const bool joins = same && has_amount(kt_profile_totals(merge->into), same);
    const uint64_t period = same && !adds ? same->period : event->period;
    /*
     * Where the kernel chose the periods, those of two recordings have nothing in common. It never
     * chooses a clock's, whose rows themselves show whether they differ.
     */
    const bool mixes = event->mixed_rates || (joins && sampled && !event->period &&
                                              strcmp(event->unit, "nanoseconds") != 0);
    struct kt_event_columns columns;

    if (kt_profile_add_event(merge->into, same ? same->name : event->name, event->unit, sampled,
                             period, &columns, err))
        return -1;
    if (adds && !joins)
        kt_profile_set_period(merge->into, columns.total, period);
    if (adds && mixes)
        kt_profile_mix_rates(merge->into, columns.total);
    kt_profile_add_multiplexing(merge->into, columns.total, event->multiplexing);
    merge->values[event->columns.total].column = columns.total;
    if (sampled)
        merge->values[event->columns.samples].column = columns.samples;
    return 0;
}

static int merge_events(struct merge *merge, struct kt_error *err)
{
    const size_t count = kt_profile_event_count(merge->from);
    const struct kt_profile_event *adopting = kt_profile_adopting_event(merge->into, merge->from);

    if (adopting) {
        adopt(merge, adopting);
        return 0;
    }
    for (size_t i = 0; i < count; i++)
        if (merge_event(merge, kt_profile_event(merge->from, i), err))
            return -1;
    for (size_t i = 0; i < count; i++) {
        const struct kt_profile_event *event = kt_profile_event(merge->from, i);
        kt_profile_set_evidence(
            merge->into, merge->values[event->columns.total].column,
            event->evidence == KT_NO_COLUMN ? KT_NO_COLUMN : merge->values[event->evidence].column);
    }
    return 0;
}

static int merge_notes(struct kt_profile *into, const struct kt_profile *from, struct kt_error *err)
{
    const struct kt_span span = kt_profile_span(from);

    kt_profile_cover(into, span.start_unix_ns, span.duration_ns);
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

int kt_profile_merge(struct kt_profile *into, const struct kt_profile *from,
                     const struct kt_filter *filter, struct kt_error *err)
{
    static const struct kt_filter everything;
    KT_CLEANUP(merge_free)
    struct merge merge = {into, from, .filter = filter ? filter : &everything};

    if (!kt_filter_covers(merge.filter, kt_profile_span(from)))
        return 0;
    merge.frame_ids = calloc(kt_profile_frame_count(from) + 1, sizeof(*merge.frame_ids));
    merge.matches = calloc(kt_profile_name_count(from) + 1, sizeof(*merge.matches));
    if (!merge.frame_ids || !merge.matches)
        return kt_fail_memory(err);
    if (merge_events(&merge, err) || merge_notes(into, from, err))
        return -1;
    for (size_t i = 0; i < kt_profile_row_count(from); i++) {
        const struct kt_row row = kt_profile_row(from, i);
        if (row_passes(&merge, &row) && merge_row(&merge, &row, err))
            return -1;
    }
    return 0;
}
