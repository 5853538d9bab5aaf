/* Turns a profile into a digest's numbers. */
#include "fleet/explorer/digest.h"

#include <math.h>
#include <string.h>

#define MAX_NUMBER_BYTES 10
#define BYTES_PER_KEY 48    /* what an intern table takes beside the key itself */
#define BYTES_PER_FRAME 320 /* with its names */

void kt_digest_free(struct kt_digest *digest)
{
    kt_profile_free(digest->frames);
    kt_intern_free(&digest->stacks);
    kt_intern_free(&digest->labels);
    kt_intern_free(&digest->label_sets);
    kt_intern_free(&digest->rows);
    kt_intern_free(&digest->lists);
    *digest = (struct kt_digest){0};
}

static bool number(struct kt_digest *digest, struct kt_intern *table, const void *key, size_t size,
                   uint32_t *id)
{
    const int added = kt_intern_add(table, key, size, id);

    digest->bytes += added > 0 ? size + BYTES_PER_KEY : 0;
    return added >= 0;
}

static bool keep_events(struct kt_digest *digest, const struct kt_profile *profile,
                        struct kt_digested *interval)
{
    const size_t count = kt_profile_event_count(profile);
    struct kt_digest_event keys[KT_PROFILE_MAX_EVENTS];
    struct kt_multiplexing times[KT_PROFILE_MAX_EVENTS];

    for (size_t i = 0; i < count; i++) {
        const struct kt_profile_event *event = kt_profile_event(profile, i);
        keys[i] = (struct kt_digest_event){kt_intern_string(&digest->lists, event->name),
                                           kt_intern_string(&digest->lists, event->unit),
                                           event->period,
                                           event->columns.total,
                                           event->columns.samples,
                                           event->evidence,
                                           event->mixed_rates};
        times[i] = event->multiplexing;
        if (!keys[i].name || !keys[i].unit)
            return false;
    }
    return number(digest, &digest->lists, keys, count * sizeof(*keys), &interval->events) &&
           number(digest, &digest->lists, times, count * sizeof(*times), &interval->multiplexing);
}

static bool keep_notes(struct kt_digest *digest, const struct kt_profile *profile,
                       struct kt_digested *interval)
{
    KT_AUTO_VEC KT_VEC(struct kt_loss) losses = {0};
    KT_AUTO_VEC KT_VEC(const char *) comments = {0};

    for (size_t i = 0; i < kt_profile_loss_count(profile); i++) {
        struct kt_loss loss = *kt_profile_loss(profile, i);
        loss.kind = kt_intern_string(&digest->lists, loss.kind);
        loss.reason = kt_intern_string(&digest->lists, loss.reason);
        if (!loss.kind || !loss.reason || !kt_vec_push(&losses, loss))
            return false;
    }
    for (size_t i = 0; i < kt_profile_comment_count(profile); i++) {
        const char *comment = kt_intern_string(&digest->lists, kt_profile_comment(profile, i));
        if (!comment || !kt_vec_push(&comments, comment))
            return false;
    }
    return number(digest, &digest->lists, losses.items, losses.count * sizeof(*losses.items),
                  &interval->losses) &&
           number(digest, &digest->lists, comments.items, comments.count * sizeof(*comments.items),
                  &interval->comments);
}

static int keep_frames(struct kt_digest *digest, const struct kt_profile *profile, uint32_t *ids,
                       struct kt_error *err)
{
    const size_t before = kt_profile_frame_count(digest->frames);

    for (uint32_t i = 0; i < kt_profile_frame_count(profile); i++) {
        struct kt_frame frame = *kt_profile_frame(profile, i);
        frame.address = 0;
        frame.line = kt_frame_is_in_runtime(frame.kind) ? frame.line : 0;
        if (kt_profile_add_frame(digest->frames, &frame, &ids[i], err))
            return -1;
    }
    digest->bytes += (kt_profile_frame_count(digest->frames) - before) * BYTES_PER_FRAME;
    return 0;
}

static bool keep_labels(struct kt_digest *digest, const struct kt_row *row, uint32_t *id)
{
    struct kt_labels labels = {row->labels, row->label_count};

    return kt_labels_keep(&digest->labels, &labels) &&
           number(digest, &digest->label_sets, labels.items, labels.count * sizeof(*labels.items),
                  id);
}

static uint8_t *put_number(uint8_t *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

/* A whole number is written as its double. Any other follows a 1, as it lies in memory. */
static uint8_t *put_amount(uint8_t *at, double amount)
{
    if (amount < 0x1p53 && amount == floor(amount))
        return put_number(at, 2 * (uint64_t)amount);
    return mempcpy(put_number(at, 1), &amount, sizeof(amount));
}

static bool keep_rows(struct kt_digest *digest, const struct kt_profile *profile,
                      const uint32_t *frame_ids, struct kt_bytes *rows)
{
    const size_t count = kt_profile_row_count(profile), width = kt_profile_column_count(profile);
    KT_AUTO_FREE uint8_t *bytes = malloc(count * (width + 1) * MAX_NUMBER_BYTES + 1);
    KT_AUTO_VEC KT_VEC(uint32_t) stack = {0};
    KT_AUTO_VEC KT_VEC(uint32_t) label_ids = {0};
    uint8_t *at = bytes;

    for (size_t i = 0; bytes && i < count; i++) {
        const struct kt_row row = kt_profile_row(profile, i);
        struct kt_digest_row key;
        uint32_t id;

        /* A profile numbers its sets of labels in order of first sight. */
        if (row.labels_id < label_ids.count)
            key.labels = label_ids.items[row.labels_id];
        else if (!keep_labels(digest, &row, &key.labels) ||
                 (row.labels_id == label_ids.count && !kt_vec_push(&label_ids, key.labels)))
            return false;
        if (!kt_vec_reserve(&stack, row.depth))
            return false;
        for (size_t depth = 0; depth < row.depth; depth++)
            stack.items[depth] = frame_ids[row.frames[depth]];
        if (!number(digest, &digest->stacks, stack.items, row.depth * sizeof(id), &key.stack) ||
            !number(digest, &digest->rows, &key, sizeof(key), &id))
            return false;
        at = put_number(at, id);
        for (size_t column = 0; column < width; column++)
            at = put_amount(at, row.values[column]);
    }
    if (!bytes || !(rows->data = malloc(at - bytes + 1)))
        return false;
    rows->size = at - bytes;
    memcpy(rows->data, bytes, rows->size);
    digest->bytes += rows->size + sizeof(struct kt_digested) + BYTES_PER_KEY;
    return true;
}

int kt_digest_add(struct kt_digest *digest, const struct kt_profile *profile,
                  struct kt_digested *interval, struct kt_error *err)
{
    KT_AUTO_FREE uint32_t *frame_ids =
        calloc(kt_profile_frame_count(profile) + 1, sizeof(*frame_ids));

    *interval = (struct kt_digested){.span = kt_profile_span(profile)};
    if (!frame_ids || (!digest->frames && !(digest->frames = kt_profile_new())))
        return kt_fail_memory(err);
    if (kt_profile_row_count(profile)) {
        const struct kt_row row = kt_profile_row(profile, 0);
        const struct kt_labels labels = {row.labels, row.label_count};
        if (!(interval->host = kt_intern_string(&digest->lists, kt_labels_text(labels, "host"))))
            return kt_fail_memory(err);
    }
    if (keep_frames(digest, profile, frame_ids, err))
        return -1;
    if (!keep_events(digest, profile, interval) || !keep_notes(digest, profile, interval) ||
        !keep_rows(digest, profile, frame_ids, &interval->rows))
        return kt_fail_memory(err);
    return 0;
}

bool kt_digest_list_keys(const struct kt_digest *digest, struct kt_intern *keys)
{
    for (uint32_t id = 0; id < kt_intern_count(&digest->label_sets); id++) {
        KT_DIGEST_LIST(struct kt_label, labels, &digest->label_sets, id);
        for (size_t i = 0; i < labels_count; i++)
            if (!kt_intern_string(keys, labels[i].key))
                return false;
    }
    return true;
}
