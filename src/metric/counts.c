/* The table of counts: finding a row by its key, adding spans, and summing up the cgroup tree. */
#include "metric/counts.h"

#include <math.h>
#include <string.h>

#include "base/util.h"
#include "host/workload.h"

#define BY_TASK (KT_BY_PID | KT_BY_TID)

void kt_counts_init(struct kt_counts *counts, unsigned by, size_t event_count)
{
    *counts = (struct kt_counts){.by = by, .event_count = event_count};
}

void kt_counts_free(struct kt_counts *counts)
{
    KT_VEC_EACH (row, &counts->rows)
        free(row->counts);
    kt_vec_free(&counts->rows);
    kt_intern_free(&counts->strings);
    kt_intern_free(&counts->labels);
    kt_intern_free(&counts->keys);
    kt_counts_init(counts, counts->by, counts->event_count);
}

static bool own_string(struct kt_counts *counts, const char *text, const char **owned)
{
    *owned = text ? kt_intern_string(&counts->strings, text) : NULL;
    return !text || *owned;
}

/* Keeps what `counts->by` tells apart, in bytes that can be hashed: the padding is zero too. */
static bool reduce_key(struct kt_counts *counts, const struct kt_count_key *key,
                       struct kt_count_key *reduced)
{
    const unsigned by = counts->by;

    memset(reduced, 0, sizeof(*reduced));
    reduced->kind = key->kind;
    if (by & BY_TASK) {
        reduced->pid = key->pid;
        reduced->started = key->started;
    }
    if (by & KT_BY_TID)
        reduced->tid = key->tid;
    if (by & KT_BY_CPU)
        reduced->cpu = key->cpu;
    if (by & KT_BY_CORE) {
        reduced->die = key->die;
        reduced->core = key->core;
    }
    if (by & (KT_BY_CORE | KT_BY_SOCKET) || key->kind == KT_ROW_UNCORE)
        reduced->socket = key->socket;
    return own_string(counts, by & KT_BY_CGROUP ? key->cgroup : NULL, &reduced->cgroup) &&
           own_string(counts, by & (BY_TASK | KT_BY_COMM) ? key->comm : NULL, &reduced->comm);
}

struct kt_count_row *kt_counts_row(struct kt_counts *counts, const struct kt_count_key *key)
{
    struct kt_count_row row = {0};
    uint32_t id;

    if (!reduce_key(counts, key, &row.key))
        return NULL;
    struct kt_labels labels = row.key.cgroup ? key->labels : (struct kt_labels){0};
    if (kt_intern_find(&counts->keys, &row.key, sizeof(row.key), &id)) {
        struct kt_count_row *known = &counts->rows.items[id];
        /* The kubelet names a container only after it has started. */
        if (labels.count <= known->key.labels.count)
            return known;
        if (!kt_labels_keep(&counts->labels, &labels))
            return NULL;
        known->key.labels = labels;
        return known;
    }

    row.counts = calloc(KT_MAX(counts->event_count, 1), sizeof(*row.counts));
    if (!row.counts || !kt_labels_keep(&counts->labels, &labels) ||
        !kt_vec_reserve(&counts->rows, counts->rows.count + 1) ||
        kt_intern_add(&counts->keys, &row.key, sizeof(row.key), &id) < 0) {
        free(row.counts);
        return NULL;
    }
    row.key.labels = labels;
    counts->rows.items[counts->rows.count++] = row;
    return &counts->rows.items[id];
}

void kt_count_add(struct kt_count *sum, const struct kt_count *part)
{
    sum->value += part->value;
    sum->enabled_ns += part->enabled_ns;
    sum->running_ns += part->running_ns;
    if (sum->state != KT_COUNT_COUNTED && part->state != KT_COUNT_NOT_COUNTED)
        sum->state = part->state;
}

static int add_row(struct kt_counts *counts, const struct kt_count_key *key,
                   const struct kt_count_row *part, struct kt_error *err)
{
    struct kt_count_row *sum = kt_counts_row(counts, key);

    if (!sum)
        return kt_fail_memory(err);
    sum->cpu_ns += part->cpu_ns;
    sum->memory_byte_seconds += part->memory_byte_seconds;
    sum->unused_cpu_seconds += part->unused_cpu_seconds;
    sum->unused_byte_seconds += part->unused_byte_seconds;
    sum->requests |= part->requests;
    for (size_t i = 0; i < counts->event_count; i++)
        kt_count_add(&sum->counts[i], &part->counts[i]);
    return 0;
}

static void add_span(struct kt_counts *total, const struct kt_counts *span)
{
    if (!total->start_unix_ns)
        total->start_unix_ns = span->start_unix_ns;
    total->elapsed_ns += span->elapsed_ns;
    total->cpu_count = KT_MAX(total->cpu_count, span->cpu_count);
    total->has_memory |= span->has_memory;
    total->failed_reads += span->failed_reads;
}

int kt_counts_add(struct kt_counts *total, const struct kt_counts *span, struct kt_error *err)
{
    if (total->event_count != span->event_count)
        return kt_fail(err, "cannot add counts of %zu events to counts of %zu", span->event_count,
                       total->event_count);
    add_span(total, span);
    KT_VEC_EACH (row, &span->rows)
        if (add_row(total, &row->key, row, err))
            return -1;
    return 0;
}

static int add_to_ancestors(struct kt_counts *tree, const struct kt_count_row *row,
                            struct kt_error *err)
{
    KT_AUTO_FREE char *path = strdup(row->key.cgroup);
    struct kt_count_key key = row->key;

    if (!path)
        return kt_fail_memory(err);
    key.cgroup = path;
    while (*path) {
        char *slash = strrchr(path, '/');
        char *end = slash ? slash : path;
        key.labels = kt_workload_of_ancestor(key.labels, path, end - path);
        *end = '\0';
        if (add_row(tree, &key, row, err))
            return -1;
    }
    return 0;
}

int kt_counts_roll_up(const struct kt_counts *leaves, struct kt_counts *tree, struct kt_error *err)
{
    kt_counts_init(tree, leaves->by, leaves->event_count);
    add_span(tree, leaves);
    KT_VEC_EACH (row, &leaves->rows) {
        if (add_row(tree, &row->key, row, err))
            return -1;
        if (row->key.kind == KT_ROW_TASKS && row->key.cgroup && add_to_ancestors(tree, row, err))
            return -1;
    }
    return 0;
}

double kt_count_scaled(const struct kt_count *count)
{
    if (count->state != KT_COUNT_COUNTED)
        return NAN;
    if (!count->running_ns || count->running_ns >= count->enabled_ns)
        return (double)count->value;
    return (double)count->value * ((double)count->enabled_ns / (double)count->running_ns);
}
