#include "profile/profile.h"

#include <stdatomic.h>
#include <string.h>

#include "base/intern.h"
#include "base/text.h"

struct row_key {
    uint32_t labels_id, stack_id;
};

/* Keys hold pointers into `strings`, so that comparing their bytes compares their text. */
struct kt_profile {
    uint64_t serial;
    struct kt_span span;
    struct kt_timeline timeline;
    struct kt_levels levels;
    struct kt_intern strings, comments, names;
    struct kt_intern frames;     /* struct kt_frame */
    struct kt_intern stacks;     /* frame ids */
    struct kt_intern label_sets; /* struct kt_label, sorted */
    struct kt_intern rows;       /* struct row_key */
    struct kt_intern loss_keys;  /* kind and reason */
    KT_VEC(struct kt_loss) losses;
    KT_VEC(uint32_t) frame_names;
    KT_VEC(struct kt_profile_event) events;
    KT_VEC(double) totals;
    KT_VEC(double) values; /* totals.count for each row */
};

struct kt_profile *kt_profile_new(void)
{
    static _Atomic uint64_t last_serial;
    struct kt_profile *profile = calloc(1, sizeof(*profile));

    if (profile)
        profile->serial = atomic_fetch_add(&last_serial, 1) + 1;
    return profile;
}

void kt_profile_clear(struct kt_profile *profile)
{
    kt_intern_free(&profile->stacks);
    kt_intern_free(&profile->label_sets);
    kt_intern_free(&profile->rows);
    kt_intern_free(&profile->loss_keys);
    kt_vec_free(&profile->losses);
    kt_vec_free(&profile->values);
    kt_vec_free(&profile->events);
    kt_vec_free(&profile->totals);
    kt_intern_free(&profile->comments);
    kt_timeline_free(&profile->timeline);
    kt_levels_free(&profile->levels);
    profile->span = (struct kt_span){0};
}

void kt_profile_free(struct kt_profile *profile)
{
    if (!profile)
        return;
    kt_profile_clear(profile);
    kt_intern_free(&profile->strings);
    kt_intern_free(&profile->names);
    kt_intern_free(&profile->frames);
    kt_vec_free(&profile->frame_names);
    free(profile);
}

uint64_t kt_profile_serial(const struct kt_profile *profile)
{
    return profile->serial;
}

static bool keep_optional(struct kt_profile *profile, const char *text, const char **kept)
{
    if (!text || !*text)
        return true;
    *kept = kt_intern_clean(&profile->strings, text);
    return *kept != NULL;
}

static bool add_column(struct kt_profile *profile, uint32_t *column)
{
    const size_t old = profile->totals.count, rows = kt_intern_count(&profile->rows);

    if (!kt_vec_reserve(&profile->values, rows * (old + 1)) || !kt_vec_push(&profile->totals, 0))
        return false;
    for (size_t row = rows; row--;) {
        double *to = profile->values.items + row * (old + 1);
        memmove(to, profile->values.items + row * old, old * sizeof(*to));
        to[old] = 0;
    }
    *column = (uint32_t)old;
    return true;
}

static uint32_t usual_evidence(const struct kt_profile *profile, const char *name)
{
    uint32_t evidence = KT_NO_COLUMN;

    if (!strcmp(name, "off-cpu") || !strcmp(name, "runnable") || !strcmp(name, "wall"))
        return evidence;
    KT_VEC_EACH (event, &profile->events)
        if (event->columns.samples != KT_NO_COLUMN)
            evidence = event->columns.samples;
    return evidence;
}

int kt_profile_add_event(struct kt_profile *profile, const char *name, const char *unit,
                         bool sampled, uint64_t period, struct kt_event_columns *columns,
                         struct kt_error *err)
{
    size_t index = 0;

    name = kt_intern_clean(&profile->strings, name);
    unit = kt_intern_clean(&profile->strings, unit);
    if (!name || !unit)
        return kt_fail_memory(err);
    while (index < profile->events.count && profile->events.items[index].name != name)
        index++;
    if (index == KT_PROFILE_MAX_EVENTS)
        return kt_fail(err, "a profile holds at most %d events", KT_PROFILE_MAX_EVENTS);
    if (index == profile->events.count) {
        struct kt_profile_event added = {name,
                                         unit,
                                         period,
                                         {.samples = KT_NO_COLUMN},
                                         .evidence = usual_evidence(profile, name)};
        if (!kt_vec_reserve(&profile->events, index + 1) ||
            !add_column(profile, &added.columns.total))
            return kt_fail_memory(err);
        profile->events.items[profile->events.count++] = added;
    }

    struct kt_profile_event *event = &profile->events.items[index];
    if (event->unit != unit)
        return kt_fail(err, "cannot add '%s' in %s to '%s' in %s", name, unit, name, event->unit);
    if (event->period != period) {
        event->period = 0;
        event->mixed_rates = true;
    }
    if (sampled && event->columns.samples == KT_NO_COLUMN) {
        if (!add_column(profile, &event->columns.samples))
            return kt_fail_memory(err);
        event->evidence = event->columns.samples;
    }
    *columns = event->columns;
    return 0;
}

void kt_profile_set_evidence(struct kt_profile *profile, uint32_t total, uint32_t evidence)
{
    KT_VEC_EACH (event, &profile->events)
        if (event->columns.total == total && event->columns.samples == KT_NO_COLUMN)
            event->evidence = evidence;
}

void kt_profile_set_period(struct kt_profile *profile, uint32_t total, uint64_t period)
{
    KT_VEC_EACH (event, &profile->events) {
        if (event->columns.total == total) {
            event->period = period;
            event->mixed_rates = false;
        }
    }
}

void kt_profile_mix_rates(struct kt_profile *profile, uint32_t total)
{
    KT_VEC_EACH (event, &profile->events)
        event->mixed_rates |= event->columns.total == total;
}

void kt_profile_add_multiplexing(struct kt_profile *profile, uint32_t total,
                                 struct kt_multiplexing more)
{
    KT_VEC_EACH (event, &profile->events) {
        struct kt_multiplexing *sum = &event->multiplexing;
        if (event->columns.total == total)
            *sum = (struct kt_multiplexing){sum->enabled_ns + more.enabled_ns,
                                            sum->running_ns + more.running_ns,
                                            KT_MAX(sum->samples_per_turn, more.samples_per_turn)};
    }
}

static bool add_name(struct kt_profile *profile, const struct kt_frame *frame, uint32_t *id)
{
    const bool has_line = kt_frame_is_in_runtime(frame->kind) && frame->source_file;

    if (!has_line && frame->kind != KT_FRAME_KERNEL && !strchr(frame->function, ';'))
        return kt_intern_add(&profile->names, frame->function, strlen(frame->function), id) >= 0;

    KT_AUTO_FREE char *name =
        has_line ? kt_format("%s (%s:%u)", frame->function, frame->source_file, frame->line)
                 : kt_format("%s%s", frame->function, frame->kind == KT_FRAME_KERNEL ? "_[k]" : "");
    if (!name)
        return false;
    for (char *at = name; (at = strchr(at, ';'));)
        *at = ':';
    return kt_intern_add(&profile->names, name, strlen(name), id) >= 0;
}

int kt_profile_add_frame(struct kt_profile *profile, const struct kt_frame *frame, uint32_t *id,
                         struct kt_error *err)
{
    struct kt_frame key;
    uint32_t name_id;

    memset(&key, 0, sizeof(key)); /* the padding too */
    key.address = frame->address;
    key.line = frame->line;
    key.start_line = frame->start_line;
    key.kind = frame->kind;
    key.inlined = frame->inlined;
    key.function =
        kt_intern_clean(&profile->strings, *frame->function ? frame->function : "[unknown]");
    if (!key.function || !keep_optional(profile, frame->linkage_name, &key.linkage_name) ||
        !keep_optional(profile, frame->source_file, &key.source_file) ||
        !keep_optional(profile, frame->module_path, &key.module_path) ||
        !keep_optional(profile, frame->build_id, &key.build_id))
        return kt_fail_memory(err);
    if (key.linkage_name == key.function)
        key.linkage_name = NULL;
    if (kt_intern_find(&profile->frames, &key, sizeof(key), id))
        return 0;
    if (!add_name(profile, &key, &name_id) ||
        !kt_vec_reserve(&profile->frame_names, profile->frame_names.count + 1) ||
        kt_intern_add(&profile->frames, &key, sizeof(key), id) < 0)
        return kt_fail_memory(err);
    profile->frame_names.items[profile->frame_names.count++] = name_id;
    return 0;
}

/* Of two labels with one key, the later counts. */
static bool add_label_set(struct kt_profile *profile, const struct kt_label *labels,
                          size_t label_count, uint32_t *id)
{
    struct kt_label sorted[KT_PROFILE_MAX_LABELS];
    size_t count = 0;

    for (size_t i = 0; i < label_count; i++) {
        const struct kt_label label = {kt_intern_clean(&profile->strings, labels[i].key),
                                       kt_intern_clean(&profile->strings, labels[i].value)};
        size_t at = 0;
        if (!label.key || !label.value)
            return false;
        while (at < count && strcmp(sorted[at].key, label.key) < 0)
            at++;
        if (at == count || sorted[at].key != label.key)
            memmove(sorted + at + 1, sorted + at, (count++ - at) * sizeof(label));
        sorted[at] = label;
    }
    return kt_intern_add(&profile->label_sets, count ? sorted : NULL, count * sizeof(*sorted),
                         id) >= 0;
}

int kt_profile_find_row(struct kt_profile *profile, const struct kt_sample *sample, uint32_t *row,
                        struct kt_error *err)
{
    const size_t width = profile->totals.count;
    struct row_key key;

    if (sample->depth > KT_PROFILE_MAX_DEPTH)
        return kt_fail(err, "a stack is deeper than the limit of %d frames", KT_PROFILE_MAX_DEPTH);
    if (sample->label_count > KT_PROFILE_MAX_LABELS)
        return kt_fail(err, "a sample has over %d labels", KT_PROFILE_MAX_LABELS);
    if (!width)
        return kt_fail(err, "a sample came before any event");
    if (!add_label_set(profile, sample->labels, sample->label_count, &key.labels_id) ||
        kt_intern_add(&profile->stacks, sample->frames, sample->depth * sizeof(*sample->frames),
                      &key.stack_id) < 0 ||
        !kt_vec_reserve(&profile->values, (kt_intern_count(&profile->rows) + 1) * width))
        return kt_fail_memory(err);
    const int added = kt_intern_add(&profile->rows, &key, sizeof(key), row);
    if (added < 0)
        return kt_fail_memory(err);
    if (added)
        memset(profile->values.items + *row * width, 0, width * sizeof(double));
    return 0;
}

void kt_profile_add_value(struct kt_profile *profile, uint32_t row, struct kt_value value)
{
    if (value.column == KT_NO_COLUMN)
        return;
    profile->values.items[row * profile->totals.count + value.column] += value.amount;
    profile->totals.items[value.column] += value.amount;
}

int kt_profile_add_moment(struct kt_profile *profile, uint32_t row, struct kt_value value,
                          struct kt_span when, struct kt_error *err)
{
    if (!profile->timeline.slice_ns || !when.start_unix_ns || value.column == KT_NO_COLUMN ||
        value.amount <= 0 ||
        kt_timeline_add(&profile->timeline, row, value.column, value.amount, when))
        return 0;
    return kt_fail_memory(err);
}

int kt_profile_add_sample_at(struct kt_profile *profile, const struct kt_sample *sample,
                             struct kt_span when, struct kt_error *err)
{
    uint32_t row;

    if (kt_profile_find_row(profile, sample, &row, err))
        return -1;
    for (size_t i = 0; i < sample->value_count; i++) {
        kt_profile_add_value(profile, row, sample->values[i]);
        if (kt_profile_add_moment(profile, row, sample->values[i], when, err))
            return -1;
    }
    return 0;
}

int kt_profile_add_sample(struct kt_profile *profile, const struct kt_sample *sample,
                          struct kt_error *err)
{
    return kt_profile_add_sample_at(profile, sample, (struct kt_span){0}, err);
}

void kt_profile_keep_times(struct kt_profile *profile, uint64_t origin_unix_ns)
{
    if (!profile->timeline.slice_ns)
        kt_timeline_start(&profile->timeline, origin_unix_ns);
}

void kt_profile_coarsen(struct kt_profile *profile, uint64_t slice_ns)
{
    if (profile->timeline.slice_ns)
        kt_timeline_coarsen(&profile->timeline, slice_ns);
}

void kt_profile_blur(struct kt_profile *profile, uint64_t blur_ns)
{
    profile->timeline.blur_ns = KT_MAX(profile->timeline.blur_ns, blur_ns);
}

void kt_profile_set_sum(struct kt_profile *profile, uint32_t sum, const uint32_t *parts,
                        size_t part_count)
{
    profile->totals.items[sum] = 0;
    for (size_t row = 0; row < kt_profile_row_count(profile); row++) {
        double *values = profile->values.items + row * profile->totals.count;
        values[sum] = 0;
        for (size_t i = 0; i < part_count; i++)
            values[sum] += values[parts[i]];
        profile->totals.items[sum] += values[sum];
    }
}

struct kt_levels *kt_profile_levels(struct kt_profile *profile)
{
    return &profile->levels;
}

int kt_profile_relabel(struct kt_profile *profile, kt_relabeller *relabel, void *context,
                       struct kt_error *err)
{
    struct kt_intern old = profile->label_sets;
    int result = 0;

    profile->label_sets = (struct kt_intern){0};
    for (uint32_t i = 0, id = 0; !result && i < kt_intern_count(&old); i++) {
        struct kt_row row = {.labels = kt_intern_bytes(&old, i),
                             .label_count = kt_intern_size(&old, i) / sizeof(struct kt_label)};
        relabel(&row, context);
        if (row.label_count > KT_PROFILE_MAX_LABELS)
            result = kt_fail(err, "a sample has over %d labels", KT_PROFILE_MAX_LABELS);
        else if (!add_label_set(profile, row.labels, row.label_count, &id))
            result = kt_fail_memory(err);
        else if (id != i)
            result = kt_fail(err, "new labels would merge two rows");
    }
    kt_intern_free(result ? &profile->label_sets : &old);
    if (result)
        profile->label_sets = old;
    return result;
}

int kt_profile_add_loss(struct kt_profile *profile, const char *kind, const char *reason,
                        uint64_t count, struct kt_error *err)
{
    const char *key[] = {kt_intern_clean(&profile->strings, kind),
                         kt_intern_clean(&profile->strings, reason)};
    uint32_t id;

    if (!count)
        return 0;
    if (!key[0] || !key[1] || !kt_vec_reserve(&profile->losses, profile->losses.count + 1) ||
        kt_intern_add(&profile->loss_keys, key, sizeof(key), &id) < 0)
        return kt_fail_memory(err);
    if (id == profile->losses.count)
        profile->losses.items[profile->losses.count++] = (struct kt_loss){key[0], key[1], 0};
    uint64_t *sum = &profile->losses.items[id].count;
    *sum += KT_MIN(count, INT64_MAX - *sum);
    return 0;
}

void kt_profile_cover(struct kt_profile *profile, uint64_t start_unix_ns, uint64_t duration_ns)
{
    struct kt_span *span = &profile->span;

    if (!start_unix_ns || !span->start_unix_ns) {
        span->start_unix_ns += start_unix_ns;
        span->duration_ns = KT_MAX(span->duration_ns, duration_ns);
        return;
    }
    const uint64_t end =
        KT_MAX(span->start_unix_ns + span->duration_ns, start_unix_ns + duration_ns);
    span->start_unix_ns = KT_MIN(span->start_unix_ns, start_unix_ns);
    span->duration_ns = end - span->start_unix_ns;
}

void kt_profile_set_span(struct kt_profile *profile, struct kt_span span)
{
    profile->span = span;
}

int kt_profile_add_comment(struct kt_profile *profile, const char *text, struct kt_error *err)
{
    return kt_intern_clean(&profile->comments, text) ? 0 : kt_fail_memory(err);
}

size_t kt_profile_event_count(const struct kt_profile *profile)
{
    return profile->events.count;
}

const struct kt_profile_event *kt_profile_event(const struct kt_profile *profile, size_t index)
{
    return &profile->events.items[index];
}

size_t kt_profile_column_count(const struct kt_profile *profile)
{
    return profile->totals.count;
}

const double *kt_profile_totals(const struct kt_profile *profile)
{
    return profile->totals.items;
}

const struct kt_profile_event *kt_profile_column_event(const struct kt_profile *profile,
                                                       uint32_t column)
{
    KT_VEC_EACH (event, &profile->events)
        if (column != KT_NO_COLUMN &&
            (event->columns.total == column || event->columns.samples == column))
            return event;
    return NULL;
}

size_t kt_profile_row_count(const struct kt_profile *profile)
{
    return kt_intern_count(&profile->rows);
}

struct kt_row kt_profile_row(const struct kt_profile *profile, size_t index)
{
    const struct row_key *key = kt_intern_bytes(&profile->rows, (uint32_t)index);

    return (struct kt_row){
        .frames = kt_intern_bytes(&profile->stacks, key->stack_id),
        .depth = kt_intern_size(&profile->stacks, key->stack_id) / sizeof(uint32_t),
        .labels = kt_intern_bytes(&profile->label_sets, key->labels_id),
        .label_count =
            kt_intern_size(&profile->label_sets, key->labels_id) / sizeof(struct kt_label),
        .values = profile->values.items + index * profile->totals.count,
        .stack_id = key->stack_id,
        .labels_id = key->labels_id,
    };
}

size_t kt_profile_stack_count(const struct kt_profile *profile)
{
    return kt_intern_count(&profile->stacks);
}

const char *kt_row_label(const struct kt_row *row, const char *key)
{
    for (size_t i = 0; i < row->label_count; i++)
        if (!strcmp(row->labels[i].key, key))
            return row->labels[i].value;
    return NULL;
}

size_t kt_profile_frame_count(const struct kt_profile *profile)
{
    return kt_intern_count(&profile->frames);
}

const struct kt_frame *kt_profile_frame(const struct kt_profile *profile, uint32_t id)
{
    return kt_intern_bytes(&profile->frames, id);
}

size_t kt_profile_name_count(const struct kt_profile *profile)
{
    return kt_intern_count(&profile->names);
}

const char *kt_profile_name(const struct kt_profile *profile, uint32_t name_id)
{
    return kt_intern_bytes(&profile->names, name_id);
}

uint32_t kt_profile_frame_name_id(const struct kt_profile *profile, uint32_t frame_id)
{
    return profile->frame_names.items[frame_id];
}

const char *kt_profile_frame_name(const struct kt_profile *profile, uint32_t frame_id)
{
    return kt_profile_name(profile, kt_profile_frame_name_id(profile, frame_id));
}

size_t kt_profile_loss_count(const struct kt_profile *profile)
{
    return profile->losses.count;
}

const struct kt_loss *kt_profile_loss(const struct kt_profile *profile, size_t index)
{
    return &profile->losses.items[index];
}

size_t kt_profile_comment_count(const struct kt_profile *profile)
{
    return kt_intern_count(&profile->comments);
}

const char *kt_profile_comment(const struct kt_profile *profile, size_t index)
{
    return kt_intern_bytes(&profile->comments, (uint32_t)index);
}

struct kt_span kt_profile_span(const struct kt_profile *profile)
{
    return profile->span;
}

const struct kt_timeline *kt_profile_timeline(const struct kt_profile *profile)
{
    return &profile->timeline;
}
