#include "fleet/history/history.h"

#include <errno.h>
#include <inttypes.h>

#include "fleet/history/query.h"
#include "fleet/sinks/clickhouse.h"
#include "fleet/store/usage.h"

/* Usage that goes to one row: of one cgroup in one interval, or a sum of those. */
struct item {
    struct kt_bill_row row;
    const char *label; /* its value of the label that the bill goes by; NULL or empty for none */
    const char *currency;
    bool has_memory;
    uint64_t start_ns, end_ns, unpriced_ns;
};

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

static int check_keys(const struct kt_filter *filter, const struct kt_past_bill *past,
                      struct kt_error *err)
{
    bool by_comm = past->by && !strcmp(past->by, "comm");

    for (size_t i = 0; i < filter->where_count; i++)
        by_comm |= !strcmp(filter->where[i].key, "comm");
    return by_comm ? kt_fail_usage(err, "usage is kept for each cgroup, not for each comm") : 0;
}

static int note_currency(struct kt_past_bill *past, const char *currency, struct kt_error *err)
{
    if (*currency && *past->currency && strcmp(currency, past->currency) != 0)
        return kt_fail(err,
                       "costs in %s and in %s do not add up; choose hosts with --where, or give "
                       "new prices",
                       past->currency, currency);
    if (*currency)
        snprintf(past->currency, sizeof(past->currency), "%s", currency);
    return 0;
}

/* Without the label, [idle] and its like keep their own rows rather than hide among cgroups. */
static struct kt_bill_row *row_for(const struct kt_past_bill *past, const struct item *item)
{
    if (item->label && *item->label)
        return kt_bill_row(past->bill, item->label, true);
    if (past->by && item->row.is_cgroup)
        return kt_bill_row(past->bill, KT_BILL_NO_LABEL, false);
    if (!item->row.is_cgroup)
        return kt_bill_row(past->bill, item->row.name, false);

    struct kt_workload workload;
    kt_workload_of_path(&workload, item->row.name);
    return kt_bill_cgroup(past->bill, item->row.name, kt_workload_labels(&workload));
}

static int add_item(struct kt_past_bill *past, const struct item *item, struct kt_error *err)
{
    const struct kt_bill_row *part = &item->row;
    const bool anew = kt_prices_given(past->prices), used = kt_bill_row_is_usage(part);

    if (note_currency(past, anew ? past->prices->currency : item->currency, err))
        return -1;
    struct kt_bill_row *row = row_for(past, item);
    if (!row)
        return kt_fail_memory(err);
    /* A host's row bears the cost of its idle time, which is still no CPU time that it used. */
    const uint64_t cpu_ns = used || !row->is_cgroup ? kt_usage_cpu_ns(part) : 0;
    /* Through whole nanoseconds, so that the order of adding does not matter. */
    row->cpu_seconds = (double)(kt_usage_cpu_ns(row) + cpu_ns) / KT_NS_PER_SECOND;
    row->gib_hours += part->gib_hours;
    if (!anew)
        row->cost += part->cost;
    else if (used)
        row->cost += kt_usage_cost(past->prices, part->cpu_seconds, part->gib_hours);

    past->bill->has_memory |= item->has_memory;
    past->unpriced_ns += used && !anew ? item->unpriced_ns : 0;
    past->first_unix_ns =
        past->last_unix_ns ? KT_MIN(past->first_unix_ns, item->start_ns) : item->start_ns;
    past->last_unix_ns = KT_MAX(past->last_unix_ns, item->end_ns);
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
        kt_label_set_init(&labels, &usage->identity, row->name, row->labels);
        const struct item item = {.row = *row,
                                  .label = past->by ? kt_label_set_find(&labels, past->by) : NULL,
                                  .currency = usage->currency,
                                  .has_memory = usage->bill.has_memory,
                                  .start_ns = usage->span.start_unix_ns,
                                  .end_ns = end,
                                  .unpriced_ns = row->cost ? 0 : kt_usage_cpu_ns(row)};
        if (kt_filter_passes_labels(filter, labels.items, labels.count) &&
            add_item(past, &item, err))
            return -1;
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

static void read_item(struct kt_query *query, struct item *item)
{
    item->label = kt_query_string(query);
    item->row.name = kt_query_string(query);
    item->currency = kt_query_string(query);
    item->row.is_cgroup = kt_cursor_unsigned(&query->rows, 1);
    item->has_memory = kt_cursor_unsigned(&query->rows, 1);
    item->row.cpu_seconds = (double)kt_query_u64(query) / KT_NS_PER_SECOND;
    item->row.gib_hours = kt_query_real(query);
    item->row.cost = kt_query_real(query);
    item->start_ns = kt_query_u64(query);
    item->end_ns = kt_query_u64(query);
    item->unpriced_ns = kt_query_u64(query);
}

static int load_items(struct kt_query *query, const struct kt_filter *filter,
                      struct kt_past_bill *past, struct kt_error *err)
{
    fputs("SELECT ", query->sql);
    if (past->by) {
        kt_query_label(query, past->by);
        fputs(" AS label, if(is_cgroup, '', cgroup)", query->sql);
    } else {
        fputs("materialize('') AS label, cgroup", query->sql);
    }
    fputs(" AS name, currency, is_cgroup, max(has_memory), sum(cpu_ns), sum(gib_hours), sum(cost), "
          "min(start_ns), max(start_ns + duration_ns), sumIf(cpu_ns, cost = 0)",
          query->sql);
    put_usage_source(query, filter);
    fputs(" GROUP BY label, name, currency, is_cgroup ORDER BY label, name", query->sql);
    if (kt_query_run(query, NULL, err))
        return -1;
    while (kt_query_more(query)) {
        struct item item = {0};
        read_item(query, &item);
        if (kt_query_check(query, err) || add_item(past, &item, err))
            return -1;
    }
    return 0;
}

int kt_clickhouse_load_bill(const char *url, const struct kt_filter *filter,
                            struct kt_past_bill *past, struct kt_error *err)
{
    KT_CLEANUP(kt_query_free) struct kt_query query = {0};

    if (check_keys(filter, past, err) || kt_query_open(&query, url, err))
        return -1;
    return load_items(&query, filter, past, err);
}
