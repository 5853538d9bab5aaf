/* Sorts an interval's rows by cgroup, and names each cgroup's service. */
#include "fleet/sinks/series.h"

#include <ctype.h>

#include "base/text.h"

static int by_cgroup(const void *left, const void *right)
{
    const struct kt_series_row *a = left, *b = right;

    return a->cgroup != b->cgroup ? strcmp(a->cgroup, b->cgroup) : KT_COMPARE(a->index, b->index);
}

int kt_series_read(const struct kt_batch *batch, struct kt_series *series, struct kt_error *err)
{
    char path[PATH_MAX];

    if (!(series->profile = kt_profile_new()))
        return kt_fail_memory(err);
    kt_interval_path(path, batch->folder, batch->intervals, KT_PART_USAGE);
    if (kt_usage_read(path, &series->usage, err) ||
        kt_batch_read_profile(batch, 0, series->profile, err))
        return -1;
    if (!kt_vec_reserve(&series->rows, kt_profile_row_count(series->profile) + 1))
        return kt_fail_memory(err);
    for (uint32_t i = 0; i < kt_profile_row_count(series->profile); i++) {
        const struct kt_row row = kt_profile_row(series->profile, i);
        const char *cgroup = kt_row_label(&row, "cgroup");
        series->rows.items[series->rows.count++] =
            (struct kt_series_row){cgroup ? cgroup : KT_BILL_LOST, i};
    }
    qsort(series->rows.items, series->rows.count, sizeof(*series->rows.items), by_cgroup);
    return 0;
}

void kt_series_free(struct kt_series *series)
{
    kt_profile_free(series->profile);
    kt_usage_free(&series->usage);
    kt_vec_free(&series->rows);
}

size_t kt_series_end(const struct kt_series *series, size_t at)
{
    const char *cgroup = series->rows.items[at].cgroup;

    while (at < series->rows.count && !strcmp(series->rows.items[at].cgroup, cgroup))
        at++;
    return at;
}

bool kt_label_varies_in_cgroup(const char *key)
{
    return !strcmp(key, "comm") || !strcmp(key, "wait") || !strcmp(key, "behind") ||
           !strcmp(key, "memory");
}

/*
 * A service outlives its containers, so its name never holds their ids. Each namespace chooses its
 * own workloads' names, so two of them may choose the same.
 */
static const char *name_service(struct kt_labels labels, char name[KT_SERVICE_NAME_SIZE])
{
    const char *workload = kt_labels_find(labels, "workload");
    const char *space = kt_labels_find(labels, "namespace");
    const char *unit = kt_workload_short_unit(labels);

    if (workload && space) {
        snprintf(name, KT_SERVICE_NAME_SIZE, "%s/%s", space, workload);
        return name;
    }
    if (workload || *unit)
        return workload ? workload : unit;
    if (kt_labels_find(labels, "container") || kt_labels_find(labels, "pod"))
        return "unknown_service";
    return kt_labels_text(labels, "cgroup");
}

void kt_series_labels(const struct kt_series *series, size_t at, struct kt_label_set *labels,
                      char service[KT_SERVICE_NAME_SIZE])
{
    const struct kt_row row = kt_series_row(series, at);
    const char *cgroup = series->rows.items[at].cgroup;

    kt_label_set_init(labels, &series->usage.identity, *cgroup ? cgroup : "/",
                      (struct kt_labels){0});
    for (size_t i = 0; i < row.label_count; i++)
        if (!kt_label_varies_in_cgroup(row.labels[i].key))
            kt_label_set_add(labels, (struct kt_labels){&row.labels[i], 1});

    const struct kt_label name = {
        "service_name", name_service((struct kt_labels){labels->items, labels->count}, service)};
    kt_label_set_add(labels, (struct kt_labels){&name, 1});
}

const char *kt_series_type(const struct kt_profile_event *event, char name[KT_TYPE_NAME_SIZE])
{
    static const struct kt_label usual[] = {{"cpu-clock", "cpu"}, {"resident", "inuse_space"}};
    const char *known = kt_labels_find((struct kt_labels){usual, KT_COUNT_OF(usual)}, event->name);

    snprintf(name, KT_TYPE_NAME_SIZE, "%s", known ? known : event->name);
    for (char *at = name; *at; at++)
        *at = isascii(*at) && isalnum(*at) ? *at : '_';
    return name;
}

bool kt_reply_is_series_limit(const struct kt_reply *reply)
{
    return reply->status == 429 && (strcasestr(reply->body.data, "series limit") ||
                                    strcasestr(reply->body.data, "series_limit"));
}
