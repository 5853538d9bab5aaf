/* A profile's life and its rows. events.c, frames.c and notes.c have its other parts. */
#include "profile/profile.h"

#include <stdatomic.h>

#include "base/text.h"
#include "profile/parts.h"

struct row_key {
    uint32_t labels_id, stack_id;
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
    kt_vec_free(&profile->gaps);
    profile->span = (struct kt_span){0};
    profile->gpu_interval = (struct kt_gpu_interval){0};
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

const struct kt_timeline *kt_profile_timeline(const struct kt_profile *profile)
{
    return &profile->timeline;
}
