/* Encodes intervals as rows. Each row depends on its interval alone, so a repeat replaces itself.
 */
#include "fleet/sinks/clickhouse_rows.h"

#include <string.h>
#include <xxhash.h>

#include "fleet/sinks/clickhouse.h"
#include "fleet/store/usage.h"

/* Stacks and frames known to be in the server. Past this many, they are sent afresh. */
#define MAX_KNOWN 90000
#define MAX_SHARED_FRAMES 8000

#define PLACE "day, time, start_ns, duration_ns, host, cgroup, label_keys, label_values, "

const char *const kt_clickhouse_inserts[KT_CLICKHOUSE_TABLE_COUNT] = {
    "INSERT INTO ktally_usage_v1 (" PLACE "is_cgroup, cpu_ns, gib_hours, has_memory, cost, "
    "currency, events, counts, enabled_ns, running_ns) FORMAT RowBinary",
    "INSERT INTO ktally_frames_v1 (day, id, name, module, file, line, kind) FORMAT RowBinary",
    "INSERT INTO ktally_stacks_v1 (day, id, frames) FORMAT RowBinary",
    "INSERT INTO ktally_samples_v1 (" PLACE "comm, event, event_rank, unit, period, sampled, "
    "stacks, samples, totals, loss_kinds, loss_reasons, loss_counts) FORMAT RowBinary",
};

/* A profile's row, or the sum of those that differ only in their addresses. */
struct entry {
    uint64_t stack;
    uint32_t labels, row;
    int64_t samples, total;
};

/* The entries that share their labels. */
struct group {
    uintptr_t cgroup, comm; /* equal strings of a profile have one address */
    uint32_t first_row;
    const struct entry *first, *end;
};

struct encoder {
    struct kt_map *known;
    struct kt_clickhouse_rows *rows;
    /* Intervals share most of their frames, so they are read into one profile in turn. */
    struct kt_profile *profile;
    KT_VEC(uint64_t) frame_ids;
    /* Of the interval at hand: */
    const struct kt_usage *usage;
    uint64_t end; /* in seconds */
    KT_VEC(uint64_t) stack;
    KT_VEC(struct entry) entries, sums;
    KT_VEC(struct group) groups;
};

static void encoder_free(struct encoder *encoder)
{
    kt_profile_free(encoder->profile);
    kt_vec_free(&encoder->frame_ids);
    kt_vec_free(&encoder->stack);
    kt_vec_free(&encoder->entries);
    kt_vec_free(&encoder->sums);
    kt_vec_free(&encoder->groups);
}

static void put_number(FILE *out, uint64_t number, size_t size)
{
    fwrite_unlocked(&number, size, 1, out);
}

static void put_real(FILE *out, double number)
{
    fwrite_unlocked(&number, sizeof(number), 1, out);
}

static void put_length(FILE *out, uint64_t length)
{
    for (; length >= 0x80; length >>= 7)
        putc_unlocked((int)(length & 0x7f) | 0x80, out);
    putc_unlocked((int)length, out);
}

static void put_string(FILE *out, const char *text)
{
    put_length(out, text ? strlen(text) : 0);
    fputs_unlocked(text ? text : "", out);
}

static bool has_own_column(const struct kt_label *label)
{
    return !strcmp(label->key, "host") || !strcmp(label->key, "cgroup") ||
           !strcmp(label->key, "comm");
}

/*
 * The columns in PLACE. `cgroup` is NULL for a row that is about no cgroup. The table's key has no
 * labels, so rows that differ only in those, such as `wait`, would replace each other. Each such
 * variant therefore starts a nanosecond after the one before, and all end together.
 */
static void put_place(FILE *out, const struct encoder *encoder, const char *cgroup,
                      const struct kt_label_set *labels, uint64_t variant)
{
    size_t count = 0;

    for (size_t i = 0; i < labels->count; i++)
        count += !has_own_column(&labels->items[i]);
    put_number(out, encoder->end / KT_SECONDS_PER_DAY, 2);
    put_number(out, encoder->end, 4);
    put_number(out, encoder->usage->span.start_unix_ns + variant, 8);
    put_number(out, encoder->usage->span.duration_ns - variant, 8);
    put_string(out, encoder->usage->identity.host);
    put_string(out, cgroup);
    for (int values = 0; values < 2; values++) {
        put_length(out, count);
        for (const struct kt_label *label = labels->items; label < labels->items + labels->count;
             label++)
            if (!has_own_column(label))
                put_string(out, values ? label->value : label->key);
    }
}

/* The four arrays that end a usage row. See KT_CLICKHOUSE_FIGURE. */
static void put_counts(FILE *out, const struct kt_usage *usage, const struct kt_bill_row *row)
{
    const struct {
        const char *name;
        double value;
    } figures[] = {
        {"__extra_cost", row->extra_cost},
        {"__unused_cpu_seconds", row->unused.cpu_seconds},
        {"__unused_gib_hours", row->unused.gib_hours},
        {"__unused_cost", row->unused.cost},
        {"__surcharge", row->unused.surcharge},
        {"__uncounted_cost", row->uncounted.cost},
        {"__uncounted_unknown_seconds", row->uncounted.unknown_seconds},
        {"__requests", row->unused.requests},
        {"__reserved", usage->bill.reserved},
    };
    const char *names[KT_USAGE_MAX_EVENTS + KT_COUNT_OF(figures)];
    uint64_t fields[KT_COUNT_OF(names)][3];
    size_t count = 0;

    for (size_t i = 0; i < usage->bill.event_count; i++) {
        const struct kt_count *one = &row->counts[i];
        if (one->state != KT_COUNT_COUNTED)
            continue;
        memcpy(fields[count], (uint64_t[]){one->value, one->enabled_ns, one->running_ns},
               sizeof(*fields));
        names[count++] = usage->events[i];
    }
    for (size_t i = 0; i < KT_COUNT_OF(figures); i++) {
        if (!figures[i].value)
            continue;
        memcpy(fields[count], (double[]){figures[i].value, 0, 0}, sizeof(*fields));
        names[count++] = figures[i].name;
    }
    put_length(out, count);
    for (size_t i = 0; i < count; i++)
        put_string(out, names[i]);
    for (int field = 0; field < 3; field++) {
        put_length(out, count);
        for (size_t i = 0; i < count; i++)
            put_number(out, fields[i][field], 8);
    }
}

static void put_usage_row(const struct encoder *encoder, const struct kt_bill_row *row)
{
    const struct kt_usage *usage = encoder->usage;
    FILE *out = encoder->rows->tables[KT_TABLE_USAGE].out;
    struct kt_label_set labels;

    kt_label_set_init(&labels, &usage->identity, row->name, row->labels);
    if (usage->memory_priced && !usage->bill.has_memory)
        kt_label_set_add(
            &labels, (struct kt_labels){&(struct kt_label){KT_CLICKHOUSE_MEMORY_UNBILLED, "1"}, 1});
    put_place(out, encoder, row->name, &labels, 0);
    put_number(out, row->is_cgroup, 1);
    put_number(out, kt_usage_cpu_ns(row), 8);
    put_real(out, row->gib_hours);
    put_number(out, usage->bill.has_memory, 1);
    put_real(out, row->cost);
    put_string(out, usage->currency);
    put_counts(out, usage, row);
}

/* Starts a row of frames or stacks, unless the server has it for this day. Days expire alone. */
static bool starts_new_row(struct encoder *encoder, enum kt_clickhouse_table table, uint64_t id)
{
    const uint64_t day = encoder->end / KT_SECONDS_PER_DAY;

    if (kt_map_get(encoder->known, id + day))
        return false;
    if (encoder->known->count >= MAX_KNOWN)
        kt_map_free(encoder->known, NULL);
    /* Without memory the row is only sent more often than it need be. */
    kt_map_put(encoder->known, id + day, encoder->known);
    put_number(encoder->rows->tables[table].out, day, 2);
    put_number(encoder->rows->tables[table].out, id, 8);
    return true;
}

/* Addresses and native source lines are left out: they would multiply the fleet's stacks. */
static uint64_t put_frame(struct encoder *encoder, const struct kt_frame *frame)
{
    const bool in_runtime = kt_frame_is_in_runtime(frame->kind);
    const char *texts[] = {frame->function, frame->module_path,
                           in_runtime ? frame->source_file : NULL};
    const uint32_t line = in_runtime ? frame->line : 0;
    FILE *out = encoder->rows->tables[KT_TABLE_FRAMES].out;
    uint64_t id = (uint64_t)frame->kind << 32 | line;

    for (size_t i = 0; i < KT_COUNT_OF(texts); i++)
        id = XXH64(texts[i], texts[i] ? strlen(texts[i]) : 0, id);
    if (starts_new_row(encoder, KT_TABLE_FRAMES, id)) {
        for (size_t i = 0; i < KT_COUNT_OF(texts); i++)
            put_string(out, texts[i]);
        put_number(out, line, 4);
        put_string(out, kt_frame_kinds[frame->kind].name);
    }
    return id;
}

static uint64_t put_stack(struct encoder *encoder, const struct kt_row *row)
{
    FILE *out = encoder->rows->tables[KT_TABLE_STACKS].out;

    for (size_t i = 0; i < row->depth; i++)
        encoder->stack.items[i] = encoder->frame_ids.items[row->frames[i]];
    const uint64_t id = XXH64(encoder->stack.items, row->depth * sizeof(uint64_t), 1);
    if (starts_new_row(encoder, KT_TABLE_STACKS, id)) {
        put_length(out, row->depth);
        fwrite_unlocked(encoder->stack.items, sizeof(uint64_t), row->depth, out);
    }
    return id;
}

static int by_labels_and_stack(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;

    return a->labels != b->labels ? KT_COMPARE(a->labels, b->labels)
                                  : KT_COMPARE(a->stack, b->stack);
}

static bool list_entries(struct encoder *encoder)
{
    const size_t frames = kt_profile_frame_count(encoder->profile);
    const size_t rows = kt_profile_row_count(encoder->profile);

    if (!kt_vec_reserve(&encoder->frame_ids, frames) ||
        !kt_vec_reserve(&encoder->entries, rows + 1) || !kt_vec_reserve(&encoder->sums, rows))
        return false;
    for (uint32_t i = encoder->frame_ids.count; i < frames; i++)
        encoder->frame_ids.items[i] = put_frame(encoder, kt_profile_frame(encoder->profile, i));
    encoder->frame_ids.count = frames;
    for (uint32_t i = 0; i < rows; i++) {
        const struct kt_row row = kt_profile_row(encoder->profile, i);
        if (!kt_vec_reserve(&encoder->stack, row.depth + 1))
            return false;
        encoder->entries.items[i] =
            (struct entry){.stack = put_stack(encoder, &row), .labels = row.labels_id, .row = i};
    }
    encoder->entries.count = rows;
    qsort(encoder->entries.items, rows, sizeof(struct entry), by_labels_and_stack);
    return true;
}

static void sum_entries(struct encoder *encoder, const struct kt_event_columns *columns,
                        const struct entry *first, const struct entry *end)
{
    struct entry *sums = encoder->sums.items;
    size_t count = 0;

    for (const struct entry *entry = first; entry < end; entry++) {
        const double *values = kt_profile_row(encoder->profile, entry->row).values;
        const int64_t samples =
            columns->samples == KT_NO_COLUMN ? 0 : (int64_t)values[columns->samples];
        if (!samples && !values[columns->total])
            continue;
        if (!count || sums[count - 1].stack != entry->stack)
            sums[count++] = *entry;
        sums[count - 1].samples += samples;
        sums[count - 1].total += (int64_t)values[columns->total];
    }
    encoder->sums.count = count;
}

/* The row for one event and the entries that share their labels. */
static void put_samples_row(struct encoder *encoder, size_t rank, const struct entry *first,
                            const struct entry *end, uint64_t variant)
{
    const struct kt_profile_event *event = kt_profile_event(encoder->profile, rank);
    const struct kt_row row = kt_profile_row(encoder->profile, first->row);
    struct kt_label_set labels;
    FILE *out = encoder->rows->tables[KT_TABLE_SAMPLES].out;

    sum_entries(encoder, &event->columns, first, end);
    if (!encoder->sums.count)
        return;
    kt_label_set_init(&labels, &encoder->usage->identity, NULL, (struct kt_labels){0});
    kt_label_set_add(&labels, (struct kt_labels){row.labels, row.label_count});
    put_place(out, encoder, kt_row_label(&row, "cgroup"), &labels, variant);
    put_string(out, kt_row_label(&row, "comm"));
    put_string(out, event->name);
    put_number(out, rank, 1);
    put_string(out, event->unit);
    put_number(out, event->period, 8);
    put_number(out, event->columns.samples != KT_NO_COLUMN, 1);
    for (int field = 0; field < 3; field++) {
        put_length(out, encoder->sums.count);
        KT_VEC_EACH (sum, &encoder->sums)
            put_number(out, (uint64_t[]){sum->stack, sum->samples, sum->total}[field], 8);
    }
    put_number(out, 0, 3); /* three empty arrays of losses */
}

static void put_losses_row(const struct encoder *encoder)
{
    /* Zeros from `comm` to `totals`: empty strings and arrays are one zero byte each. */
    static const char blank[1 + 1 + 1 + 1 + 8 + 1 + 3];
    const size_t count = kt_profile_loss_count(encoder->profile);
    FILE *out = encoder->rows->tables[KT_TABLE_SAMPLES].out;
    struct kt_label_set labels;

    kt_label_set_init(&labels, &encoder->usage->identity, NULL, (struct kt_labels){0});
    put_place(out, encoder, NULL, &labels, 0);
    fwrite_unlocked(blank, sizeof(blank), 1, out);
    put_length(out, count);
    for (size_t i = 0; i < count; i++)
        put_string(out, kt_profile_loss(encoder->profile, i)->kind);
    put_length(out, count);
    for (size_t i = 0; i < count; i++)
        put_string(out, kt_profile_loss(encoder->profile, i)->reason);
    put_length(out, count);
    for (size_t i = 0; i < count; i++)
        put_number(out, kt_profile_loss(encoder->profile, i)->count, 8);
}

/* Frames are stored for each day, so a new day starts with none. */
static int empty_profile(struct encoder *encoder, uint64_t end, struct kt_error *err)
{
    if (encoder->profile && encoder->frame_ids.count < MAX_SHARED_FRAMES &&
        end / KT_SECONDS_PER_DAY == encoder->end / KT_SECONDS_PER_DAY) {
        kt_profile_clear(encoder->profile);
    } else {
        kt_profile_free(encoder->profile);
        encoder->profile = kt_profile_new();
        encoder->frame_ids.count = 0;
    }
    encoder->end = end;
    return encoder->profile ? 0 : kt_fail_memory(err);
}

/* The variants of one key come in the order of the interval's file, whatever the batch. */
static int by_place(const void *left, const void *right)
{
    const struct group *a = left, *b = right;

    if (a->cgroup != b->cgroup || a->comm != b->comm)
        return a->cgroup != b->cgroup ? KT_COMPARE(a->cgroup, b->cgroup)
                                      : KT_COMPARE(a->comm, b->comm);
    return KT_COMPARE(a->first_row, b->first_row);
}

static bool list_groups(struct encoder *encoder)
{
    const struct entry *entry = encoder->entries.items, *last = entry + encoder->entries.count;

    for (encoder->groups.count = 0; entry < last;) {
        const struct kt_row row = kt_profile_row(encoder->profile, entry->row);
        struct group group = {(uintptr_t)kt_row_label(&row, "cgroup"),
                              (uintptr_t)kt_row_label(&row, "comm"), entry->row, .first = entry};
        for (; entry < last && entry->labels == group.first->labels; entry++)
            group.first_row = KT_MIN(group.first_row, entry->row);
        group.end = entry;
        if (!kt_vec_push(&encoder->groups, group))
            return false;
    }
    if (encoder->groups.count)
        qsort(encoder->groups.items, encoder->groups.count, sizeof(struct group), by_place);
    return true;
}

static int put_profile(struct encoder *encoder, struct kt_error *err)
{
    uint64_t variant = 0;

    put_losses_row(encoder);
    if (!list_entries(encoder) || !list_groups(encoder))
        return kt_fail_memory(err);
    KT_VEC_EACH (group, &encoder->groups) {
        const bool same_key = group > encoder->groups.items && group->cgroup == group[-1].cgroup &&
                              group->comm == group[-1].comm;
        variant = same_key ? variant + 1 : 0;
        for (size_t rank = 0; rank < kt_profile_event_count(encoder->profile); rank++)
            put_samples_row(encoder, rank, group->first, group->end, variant);
    }
    return 0;
}

/* A damaged profile fails a batch, so that its interval is tried alone. Then the usage still goes.
 */
static int encode_parts(struct encoder *encoder, const struct kt_batch *batch, size_t index,
                        struct kt_error *err)
{
    const struct kt_span span = encoder->usage->span;

    if (empty_profile(encoder, (span.start_unix_ns + span.duration_ns) / KT_NS_PER_SECOND, err))
        return -1;
    KT_VEC_EACH (row, &encoder->usage->bill.rows)
        put_usage_row(encoder, row);
    if (!batch->intervals[index].blocks[KT_PART_PROFILE])
        return 0;
    if (!kt_batch_read_profile(batch, index, encoder->profile, err))
        return put_profile(encoder, err);
    encoder->rows->profile_is_lost = batch->count == 1 && kt_local_failure(err) == KT_REFUSED;
    encoder->rows->loss = *err;
    return encoder->rows->profile_is_lost ? 0 : -1;
}

static int encode_interval(struct encoder *encoder, const struct kt_batch *batch, size_t index,
                           struct kt_error *err)
{
    KT_CLEANUP(kt_usage_free) struct kt_usage usage = {0};
    char path[PATH_MAX];

    kt_interval_path(path, batch->folder, &batch->intervals[index], KT_PART_USAGE);
    if (kt_usage_read(path, &usage, err))
        return -1;
    encoder->usage = &usage;
    const int result = encode_parts(encoder, batch, index, err);
    encoder->usage = NULL;
    return result;
}

int kt_clickhouse_encode(const struct kt_batch *batch, struct kt_map *known,
                         struct kt_clickhouse_rows *rows, struct kt_error *err)
{
    KT_CLEANUP(encoder_free) struct encoder encoder = {.known = known, .rows = rows};

    for (int table = 0; table < KT_CLICKHOUSE_TABLE_COUNT; table++)
        if (kt_buffer_open(&rows->tables[table], err))
            return -1;
    for (size_t i = 0; i < batch->count; i++)
        if (encode_interval(&encoder, batch, i, err))
            return -1;
    for (int table = 0; table < KT_CLICKHOUSE_TABLE_COUNT; table++)
        if (kt_buffer_flush(&rows->tables[table], err))
            return -1;
    return 0;
}

void kt_clickhouse_rows_free(struct kt_clickhouse_rows *rows)
{
    for (int table = 0; table < KT_CLICKHOUSE_TABLE_COUNT; table++)
        kt_buffer_free(&rows->tables[table]);
}
