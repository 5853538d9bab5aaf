/* A fleet's bill in one query. The server sums the usage of each row of the bill. */
#include <inttypes.h>

#include "fleet/history/bill.h"
#include "fleet/history/query.h"
#include "fleet/sinks/clickhouse.h"

static void put_query(struct kt_query *query, const struct kt_filter *filter, const char *by)
{
    FILE *sql = query->sql;

    fputs("SELECT ", sql);
    if (by) {
        kt_query_label(query, by);
        fputs(" AS label, if(is_cgroup, '', cgroup) AS name, emptyArrayString()", sql);
    } else {
        fputs("materialize('') AS label, cgroup AS name, "
              "argMax(arrayConcat(label_keys, label_values), length(label_keys))",
              sql);
    }
    fprintf(sql,
            ", currency, is_cgroup, max(has_memory), min(has_memory), "
            "max(has(label_keys, '" KT_CLICKHOUSE_MEMORY_UNBILLED "')), sum(cpu_ns), "
            "sum(gib_hours), sum(cost), min(start_ns), max(start_ns + duration_ns), "
            "sumIf(cpu_ns, cost = 0) FROM ktally_usage_v1 FINAL "
            "WHERE start_ns + duration_ns > %" PRIu64,
            filter->since_unix_ns);
    if (filter->until_unix_ns)
        fprintf(sql, " AND start_ns + duration_ns <= %" PRIu64, filter->until_unix_ns);
    kt_query_ended(query, filter->since_unix_ns, filter->until_unix_ns);
    kt_query_where(query, filter, false);
    fputs(" GROUP BY label, name, currency, is_cgroup ORDER BY label, name", sql);
}

/*
 * Reads an array of keys followed by their values, and keeps the cgroup's own labels. Rows in the
 * server may list them in any order, so each is tested alone against the bill's depth. A name
 * shares the fate of the id that it follows.
 */
static struct kt_labels read_labels(struct kt_query *query, const struct kt_bill *bill,
                                    const char *path, struct kt_label own[KT_MAX_WORKLOAD_LABELS])
{
    const size_t count = kt_query_length(query) / 2, length = kt_bill_name_length(bill, path);
    struct kt_label_set all;
    size_t kept = 0;
    bool wanted = false;

    query->rows.failed |= count > KT_COUNT_OF(all.items);
    if (query->rows.failed)
        return (struct kt_labels){0};
    for (size_t i = 0; i < count; i++)
        all.items[i].key = kt_query_string(query);
    for (size_t i = 0; i < count; i++) {
        all.items[i].value = kt_query_string(query);
        if (!kt_workload_key_is_name(all.items[i].key))
            wanted =
                kt_label_varies_on_host(all.items[i].key) &&
                kt_workload_of_ancestor((struct kt_labels){&all.items[i], 1}, path, length).count;
        if (wanted && kept < KT_MAX_WORKLOAD_LABELS)
            own[kept++] = all.items[i];
    }
    return (struct kt_labels){own, kept};
}

static int add_row(struct kt_query *query, struct kt_past_bill *past, struct kt_error *err)
{
    const char *label = kt_query_string(query);
    struct kt_charge charge = {.name = kt_query_string(query)};
    struct kt_label own[KT_MAX_WORKLOAD_LABELS];

    charge.labels = read_labels(query, past->bill, charge.name, own);
    charge.currency = kt_query_string(query);
    charge.is_cgroup = kt_cursor_unsigned(&query->rows, 1);
    charge.has_memory = kt_cursor_unsigned(&query->rows, 1);
    charge.lacks_memory = !kt_cursor_unsigned(&query->rows, 1);
    charge.memory_unbilled = kt_cursor_unsigned(&query->rows, 1);
    charge.cpu_ns = kt_query_u64(query);
    charge.gib_hours = kt_query_real(query);
    charge.cost = kt_query_real(query);
    charge.start_ns = kt_query_u64(query);
    charge.end_ns = kt_query_u64(query);
    charge.unpriced_ns = kt_query_u64(query);
    return kt_query_check(query, err) ? -1 : kt_past_bill_add(past, &charge, label, err);
}

int kt_clickhouse_load_bill(const char *url, const struct kt_filter *filter,
                            struct kt_past_bill *past, struct kt_error *err)
{
    KT_CLEANUP(kt_query_free) struct kt_query query = {0};

    if (kt_past_bill_check_keys(past, filter, err) || kt_query_open(&query, url, err))
        return -1;
    put_query(&query, filter, past->by);
    if (kt_query_run(&query, NULL, err))
        return -1;
    while (kt_query_more(&query))
        if (add_row(&query, past, err))
            return -1;
    return 0;
}
