#include "fleet/explorer/digest_sum.h"

#include <math.h>

#include "base/cursor.h"

static void part_free(struct kt_digest_part *part)
{
    kt_profile_free(part->profile);
    kt_vec_free(&part->seen);
    kt_vec_free(&part->values);
    kt_vec_free(&part->places);
}

void kt_digest_sum_free(struct kt_digest_sum *sum)
{
    kt_profile_free(sum->result);
    KT_VEC_EACH (part, &sum->parts)
        part_free(part);
    kt_vec_free(&sum->parts);
}

/* What a part's rows share on their way into its profile. */
struct emitter {
    const struct kt_digest_sum *sum;
    const struct kt_digest_part *part;
    struct kt_value values[2 * KT_PROFILE_MAX_EVENTS]; /* by the digest's column */
    double divisors[2 * KT_PROFILE_MAX_EVENTS];        /* likewise: a level's time, or 0 */
    uint32_t *frame_ids;                               /* by the digest's frame: the new id + 1 */
    KT_VEC(uint32_t) stack;
};

static void emitter_free(struct emitter *emitter)
{
    free(emitter->frame_ids);
    kt_vec_free(&emitter->stack);
}

static int emit_stack(struct emitter *emitter, uint32_t stack, struct kt_error *err)
{
    const struct kt_digest *digest = emitter->sum->digest;
    KT_DIGEST_LIST(uint32_t, frames, &digest->stacks, stack);

    if (!kt_vec_reserve(&emitter->stack, frames_count))
        return kt_fail_memory(err);
    emitter->stack.count = frames_count;
    for (size_t i = 0; i < frames_count; i++) {
        uint32_t *known = &emitter->frame_ids[frames[i]], id;
        if (!*known) {
            if (kt_profile_add_frame(emitter->part->profile,
                                     kt_profile_frame(digest->frames, frames[i]), &id, err))
                return -1;
            *known = id + 1;
        }
        emitter->stack.items[i] = *known - 1;
    }
    return 0;
}

static int emit_row(struct emitter *emitter, size_t place, struct kt_error *err)
{
    const struct kt_digest_sum *sum = emitter->sum;
    const struct kt_digest_part *part = emitter->part;
    const struct kt_digest_row *row = kt_intern_bytes(&sum->digest->rows, part->seen.items[place]);
    const size_t width = kt_profile_column_count(part->profile);
    KT_DIGEST_LIST(struct kt_label, labels, &sum->digest->label_sets, row->labels);
    struct kt_label kept[KT_PROFILE_MAX_LABELS];

    if (!kt_filter_passes_labels(sum->filter, labels, labels_count))
        return 0;
    if (emit_stack(emitter, row->stack, err))
        return -1;
    for (size_t column = 0; column < width; column++) {
        const double amount = part->values.items[place * width + column];
        const double covered = emitter->divisors[column];
        /* As in a merge, a level's mean is a whole number, and has at least one sample behind it.
         */
        emitter->values[column].amount = covered > 0 && amount > 0
                                             ? fmax(round(amount / covered), 1)
                                             : amount * (double)sum->stride;
    }

    const struct kt_sample sample = {
        .frames = emitter->stack.items,
        .depth = emitter->stack.count,
        .labels = kept,
        .label_count = kt_filter_keep_labels(
            sum->filter, &(struct kt_row){.labels = labels, .label_count = labels_count}, kept),
        .values = emitter->values,
        .value_count = width};
    return kt_profile_add_sample(part->profile, &sample, err);
}

static bool is_level(const struct kt_digest_event *event)
{
    return kt_event_is_level(&(struct kt_profile_event){event->name, .unit = event->unit});
}

/* How long the host measured this event. Where two agents overlap, the time counts once. */
static double covered_ns(const struct kt_digest_sum *sum, const char *host, const char *name)
{
    uint64_t total = 0, start = UINT64_MAX, end = 0;

    KT_VEC_EACH (part, &sum->parts) {
        KT_DIGEST_LIST(struct kt_digest_event, events, &sum->digest->lists, part->events);
        for (size_t i = 0; part->host == host && i < events_count; i++) {
            if (events[i].name != name)
                continue;
            total += part->covered_ns;
            start = KT_MIN(start, part->span.start_unix_ns);
            end = KT_MAX(end, part->span.start_unix_ns + part->span.duration_ns);
        }
    }
    return (double)KT_MAX(KT_MIN(total, end - start), 1);
}

/* Finds the profile's columns, and gives it the rest of what the intervals said of their events. */
static void emit_events(struct emitter *emitter)
{
    const struct kt_digest_part *part = emitter->part;
    KT_DIGEST_LIST(struct kt_digest_event, events, &emitter->sum->digest->lists, part->events);

    for (size_t i = 0; i < events_count; i++) {
        const struct kt_event_columns columns = kt_profile_event(part->profile, i)->columns;
        const bool sampled = events[i].samples != KT_NO_COLUMN;
        emitter->values[events[i].total].column = columns.total;
        if (sampled)
            emitter->values[events[i].samples].column = columns.samples;
        if (is_level(&events[i]))
            emitter->divisors[events[i].total] =
                covered_ns(emitter->sum, part->host, events[i].name);
        if (sampled)
            emitter->divisors[events[i].samples] = emitter->divisors[events[i].total];
        /* As in a merge: periods that the kernel chose have nothing in common. */
        if (events[i].mixed_rates || (part->intervals > 1 && sampled && !events[i].period &&
                                      strcmp(events[i].unit, "nanoseconds") != 0))
            kt_profile_mix_rates(part->profile, columns.total);
    }
    for (size_t i = 0; i < events_count; i++)
        kt_profile_set_evidence(part->profile, emitter->values[events[i].total].column,
                                events[i].evidence == KT_NO_COLUMN
                                    ? KT_NO_COLUMN
                                    : emitter->values[events[i].evidence].column);
}

static int finish_part(struct kt_digest_sum *sum, struct kt_digest_part *part, struct kt_error *err)
{
    KT_CLEANUP(emitter_free) struct emitter emitter = {sum, .part = part};

    emitter.frame_ids = calloc(kt_profile_frame_count(sum->digest->frames) + 1, sizeof(uint32_t));
    if (!emitter.frame_ids)
        return kt_fail_memory(err);
    emit_events(&emitter);
    for (size_t place = 0; place < part->seen.count; place++)
        if (emit_row(&emitter, place, err))
            return -1;
    if (sum->result && kt_profile_event_count(sum->result))
        return kt_profile_merge(sum->result, part->profile, NULL, err);

    /* Intervals in which nothing ran have no events, and only their losses need copying. */
    KT_CLEANUP(kt_profile_freep) struct kt_profile *earlier = sum->result;
    sum->result = KT_TAKE(part->profile);
    return earlier ? kt_profile_merge(sum->result, earlier, NULL, err) : 0;
}

static int find_part(struct kt_digest_sum *sum, uint32_t id, struct kt_digest_part **part,
                     struct kt_error *err)
{
    KT_DIGEST_LIST(struct kt_digest_event, events, &sum->digest->lists, id);
    struct kt_event_columns columns;

    KT_VEC_EACH (known, &sum->parts) {
        *part = known;
        if (known->events == id && known->host == sum->host)
            return 0;
    }
    if (!kt_vec_push(&sum->parts, (struct kt_digest_part){id, .host = sum->host}))
        return kt_fail_memory(err);
    *part = &sum->parts.items[sum->parts.count - 1];
    if (!((*part)->profile = kt_profile_new()))
        return kt_fail_memory(err);
    for (size_t i = 0; i < events_count; i++)
        if (kt_profile_add_event((*part)->profile, events[i].name, events[i].unit,
                                 events[i].samples != KT_NO_COLUMN, events[i].period, &columns,
                                 err))
            return -1;
    return 0;
}

static int add_notes(struct kt_profile *profile, const struct kt_digest_sum *sum,
                     const struct kt_digested *interval, struct kt_error *err)
{
    const struct kt_intern *lists = &sum->digest->lists;
    KT_DIGEST_LIST(struct kt_multiplexing, times, lists, interval->multiplexing);
    KT_DIGEST_LIST(struct kt_loss, losses, lists, interval->losses);
    KT_DIGEST_LIST(char *const, comments, lists, interval->comments);

    if (kt_profile_cover(profile, interval->span, err))
        return -1;
    for (size_t i = 0; i < times_count; i++)
        kt_profile_add_multiplexing(profile, kt_profile_event(profile, i)->columns.total, times[i]);
    for (size_t i = 0; i < losses_count; i++)
        if (kt_profile_add_loss(profile, losses[i].kind, losses[i].reason,
                                sum->stride * losses[i].count, err))
            return -1;
    for (size_t i = 0; i < comments_count; i++)
        if (kt_profile_add_comment(profile, comments[i], err))
            return -1;
    return 0;
}

/* Undoes put_amount of digest.c. */
static double take_amount(struct kt_cursor *cursor)
{
    const uint64_t code = kt_cursor_leb128(cursor, false);
    double amount = (double)(code >> 1);

    if (code == 1)
        memcpy(&amount, &(uint64_t){kt_cursor_unsigned(cursor, sizeof(amount))}, sizeof(amount));
    return amount;
}

static bool add_rows(struct kt_digest_part *part, const struct kt_digest *digest,
                     const struct kt_digested *interval)
{
    const size_t width = kt_profile_column_count(part->profile);
    const size_t row_count = kt_intern_count(&digest->rows);
    KT_DIGEST_LIST(struct kt_digest_event, events, &digest->lists, part->events);
    double weights[2 * KT_PROFILE_MAX_EVENTS] = {0};

    for (size_t i = 0; i < events_count; i++) {
        weights[events[i].total] = is_level(&events[i]) ? (double)interval->span.duration_ns : 1;
        if (events[i].samples != KT_NO_COLUMN)
            weights[events[i].samples] = weights[events[i].total];
    }
    if (!kt_vec_reserve(&part->places, row_count))
        return false;
    while (part->places.count < row_count)
        part->places.items[part->places.count++] = 0;
    for (struct kt_cursor rows = {interval->rows.data, .size = interval->rows.size};
         kt_cursor_left(&rows);) {
        const uint32_t row = (uint32_t)kt_cursor_leb128(&rows, false);
        uint32_t *place = &part->places.items[row];
        if (!*place) {
            if (!kt_vec_push(&part->seen, row) ||
                !kt_vec_reserve(&part->values, part->seen.count * width))
                return false;
            *place = (uint32_t)part->seen.count;
            memset(part->values.items + (*place - 1) * width, 0, width * sizeof(double));
        }
        for (size_t column = 0; column < width; column++)
            part->values.items[(*place - 1) * width + column] +=
                weights[column] * take_amount(&rows);
    }
    return true;
}

int kt_digest_sum_add(struct kt_digest_sum *sum, const struct kt_digested *interval,
                      struct kt_error *err)
{
    struct kt_digest_part *part;

    sum->host = interval->host ? interval->host : sum->host;
    if (find_part(sum, interval->events, &part, err) ||
        add_notes(part->profile, sum, interval, err))
        return -1;
    part->intervals++;
    part->covered_ns += interval->span.duration_ns;
    part->span = kt_profile_span(part->profile);
    return add_rows(part, sum->digest, interval) ? 0 : kt_fail_memory(err);
}

int kt_digest_sum_finish(struct kt_digest_sum *sum, struct kt_profile **profile,
                         struct kt_error *err)
{
    struct kt_profile *first = sum->parts.count ? sum->parts.items[0].profile : NULL;

    /* Parts that all cover the same time simply add up in a merge, even in their levels. */
    KT_VEC_EACH (part, &sum->parts)
        if (kt_profile_cover_like(first, part->profile, err))
            return -1;
    /* An estimate stands for the intervals that it passed over. */
    if (first && sum->stride > 1 && kt_profile_cover(first, kt_profile_span(first), err))
        return -1;
    KT_VEC_EACH (part, &sum->parts)
        if (kt_profile_cover_like(part->profile, first, err))
            return -1;
    KT_VEC_EACH (part, &sum->parts)
        if (finish_part(sum, part, err))
            return -1;
    *profile = sum->result ? KT_TAKE(sum->result) : kt_profile_new();
    return *profile ? 0 : kt_fail_memory(err);
}
