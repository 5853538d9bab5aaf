#include "fleet/history.h"

#include <errno.h>
#include <inttypes.h>

#include "fleet/clickhouse.h"
#include "fleet/query.h"
#include "fleet/usage.h"

#define NO_LABEL "[none]"

static void interval_list_free(struct kt_interval_list *list)
{
    kt_vec_free(&list->intervals);
}

void kt_path_list_free(struct kt_path_list *list)
{
    KT_VEC_EACH (path, &list->paths)
        free(*path);
    kt_vec_free(&list->paths);
}

/* A name gives only an interval's end, so the files of one more day are opened to be sure. */
static int list_part(const char *folder, const struct kt_filter *filter, enum kt_part part,
                     struct kt_path_list *list, struct kt_error *err)
{
    const time_t since = (time_t)(filter->since_unix_ns / KT_NS_PER_SECOND);
    const time_t until = (time_t)(filter->until_unix_ns / KT_NS_PER_SECOND) +
                         (part == KT_PART_PROFILE ? KT_SECONDS_PER_DAY : 0);
    KT_CLEANUP(interval_list_free) struct kt_interval_list found = {0};
    char path[PATH_MAX];

    if (kt_store_scan(folder, &found, err))
        return -1;
    if (!found.intervals.count)
        return kt_fail(err,
                       "'%s' holds no interval from an agent; give an agent's --store, once "
                       "its first interval is over",
                       folder);
    KT_VEC_EACH (interval, &found.intervals) {
        if (interval->end < since || (filter->until_unix_ns && interval->end > until))
            continue;
        char *copy = strdup(kt_interval_path(path, folder, interval, part));
        if (!copy || !kt_vec_push(&list->paths, copy)) {
            free(copy);
            return kt_fail_memory(err);
        }
    }
    return 0;
}

int kt_store_list(const char *folder, const struct kt_filter *filter, struct kt_path_list *list,
                  struct kt_error *err)
{
    return list_part(folder, filter, KT_PART_PROFILE, list, err);
}

static bool is_by_cgroup(const struct kt_past_bill *past)
{
    return !past->by || !strcmp(past->by, "cgroup");
}

static int check_keys(const struct kt_filter *filter, const struct kt_past_bill *past,
                      struct kt_error *err)
{
    bool by_comm = past->by && !strcmp(past->by, "comm");

    for (size_t i = 0; i < filter->where_count; i++)
        by_comm |= !strcmp(filter->where[i].key, "comm");
    return by_comm ? kt_fail_usage(err, "usage is kept for each cgroup, not for each comm") : 0;
}

/* `item` is named by its cgroup, or by its value of the label that the bill goes by. */
static int add_item(struct kt_past_bill *past, const struct kt_bill_row *item, const char *currency,
                    struct kt_error *err)
{
    const bool by_cgroup = is_by_cgroup(past);

    if (*currency && *past->currency && strcmp(currency, past->currency) != 0)
        return kt_fail(err, "costs in %s and in %s do not add up; choose hosts with --where",
                       past->currency, currency);
    if (*currency)
        snprintf(past->currency, sizeof(past->currency), "%s", currency);
    struct kt_bill_row *row = kt_bill_row(
        past->bill, by_cgroup || *item->name ? item->name : NO_LABEL, by_cgroup && item->is_cgroup);
    if (!row)
        return kt_fail_memory(err);
    /* Through whole nanoseconds, so that the order of adding does not matter. */
    row->cpu_seconds = (double)(kt_usage_cpu_ns(row) + kt_usage_cpu_ns(item)) / KT_NS_PER_SECOND;
    row->gib_hours += item->gib_hours;
    row->cost += item->cost;
    return 0;
}

static int add_usage(struct kt_past_bill *past, const struct kt_filter *filter,
                     const struct kt_usage *usage, struct kt_error *err)
{
    const uint64_t end = usage->span.start_unix_ns + usage->span.duration_ns;
    struct kt_label_set labels;

    if (end <= filter->since_unix_ns || (filter->until_unix_ns && end > filter->until_unix_ns))
        return 0;
    KT_VEC_EACH (row, &usage->bill.rows) {
        struct kt_bill_row item = *row;
        kt_label_set_init(&labels, &usage->identity, row->name);
        if (!kt_filter_passes_labels(filter, labels.items, labels.count))
            continue;
        item.name = kt_label_set_find(&labels, past->by ? past->by : "cgroup");
        item.name = item.name ? item.name : "";
        if (add_item(past, &item, usage->currency, err))
            return -1;
        past->bill->has_memory |= usage->bill.has_memory;
    }
    return 0;
}

int kt_store_load_bill(const char *folder, const struct kt_filter *filter,
                       struct kt_past_bill *past, struct kt_error *err)
{
    KT_CLEANUP(kt_path_list_free) struct kt_path_list list = {0};

    if (check_keys(filter, past, err) || list_part(folder, filter, KT_PART_USAGE, &list, err))
        return -1;
    KT_VEC_EACH (path, &list.paths) {
        KT_CLEANUP(kt_usage_free) struct kt_usage usage = {0};
        if (!kt_usage_read(*path, &usage, err)) {
            if (add_usage(past, filter, &usage, err))
                return -1;
        } else if (!access(*path, F_OK) || errno != ENOENT) {
            return -1;
        }
    }
    return 0;
}

static void put_usage_source(struct kt_query *query, const struct kt_filter *filter)
{
    fprintf(query->sql, " FROM ktally_usage_v1 FINAL WHERE start_ns + duration_ns > %" PRIu64,
            filter->since_unix_ns);
    if (filter->until_unix_ns)
        fprintf(query->sql, " AND start_ns + duration_ns <= %" PRIu64, filter->until_unix_ns);
    kt_query_ended(query, filter->since_unix_ns, filter->until_unix_ns);
    kt_query_where(query, filter, false);
}

static int load_items(struct kt_query *query, const struct kt_filter *filter,
                      struct kt_past_bill *past, struct kt_error *err)
{
    fputs("SELECT ", query->sql);
    kt_query_label(query, past->by ? past->by : "cgroup");
    fputs(" AS name, currency, is_cgroup, max(has_memory), sum(cpu_ns), sum(gib_hours), sum(cost)",
          query->sql);
    put_usage_source(query, filter);
    fputs(" GROUP BY name, currency, is_cgroup ORDER BY name", query->sql);
    if (kt_query_run(query, NULL, err))
        return -1;
    while (kt_query_more(query)) {
        struct kt_bill_row item = {.name = kt_query_string(query)};
        const char *currency = kt_query_string(query);
        item.is_cgroup = kt_cursor_unsigned(&query->rows, 1);
        past->bill->has_memory |= kt_cursor_unsigned(&query->rows, 1);
        item.cpu_seconds = (double)kt_query_u64(query) / KT_NS_PER_SECOND;
        item.gib_hours = kt_query_real(query);
        item.cost = kt_query_real(query);
        if (kt_query_check(query, err) || add_item(past, &item, currency, err))
            return -1;
    }
    return 0;
}

int kt_clickhouse_load_bill(const char *url, const struct kt_filter *filter,
                            struct kt_past_bill *past, struct kt_error *err)
{
    KT_CLEANUP(kt_query_free) struct kt_query query = {0};

    if (check_keys(filter, past, err) || kt_query_open(&query, url, err) ||
        load_items(&query, filter, past, err))
        return -1;
    return 0;
}
