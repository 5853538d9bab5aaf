/* A fleet's bill in one query. The server sums the usage of each row of the bill. */
#include <inttypes.h>

#include "fleet/history/bill.h"
#include "fleet/history/query.h"
#include "fleet/sinks/clickhouse.h"

#define REQUESTS "toUInt8(" KT_CLICKHOUSE_FIGURE("requests") ")"

/* In the order in which add_row reads them. */
static void put_figures(FILE *sql)
{
    static const char *const figures[] = {KT_CLICKHOUSE_FIGURE("extra_cost"),
                                          KT_CLICKHOUSE_FIGURE("unused_cpu_seconds"),
                                          KT_CLICKHOUSE_FIGURE("unused_gib_hours"),
                                          KT_CLICKHOUSE_FIGURE("unused_cost"),
                                          KT_CLICKHOUSE_FIGURE("surcharge"),
                                          KT_CLICKHOUSE_FIGURE("uncounted_cost"),
                                          KT_CLICKHOUSE_FIGURE("uncounted_unknown_seconds")};

    for (size_t i = 0; i < KT_COUNT_OF(figures); i++)
        fprintf(sql, ", sum(%s)", figures[i]);
    fprintf(sql,
            ", groupBitOr(toUInt8(if(" REQUESTS " = 0 AND has(label_keys, 'pod'), %d, " REQUESTS
            ")))",
            KT_REQUESTS_UNKNOWN);
}

/* An event's running share, or 0 in a row that lacks it. */
static void spell_share(char *text, size_t size, const char *event)
{
    snprintf(text, size,
             "least(running_ns[indexOf(events, '%s')] / "
             "greatest(toFloat64(enabled_ns[indexOf(events, '%s')]), 1), 1)",
             event, event);
}

/* The sums of struct kt_ratio_sums, as kt_efficiency_of makes them for a store. */
static void put_ratio(FILE *sql, const struct kt_efficiency_ratio *ratio)
{
    const char *const events[] = {ratio->numerator, ratio->denominator};
    char shares[2][256];

    for (size_t i = 0; i < 2; i++)
        spell_share(shares[i], sizeof(shares[i]), events[i]);
    for (size_t i = 0; i < 2; i++)
        fprintf(sql, ", sum(if(%s * %s > 0, counts[indexOf(events, '%s')] / %s, 0))", shares[0],
                shares[1], events[i], shares[i]);
    fprintf(sql, ", sum(cpu_ns * least(%s, %s))", shares[0], shares[1]);
}

static void put_query(struct kt_query *query, const struct kt_filter *filter,
                      const struct kt_bill_keys *keys, uint64_t step_ns)
{
    FILE *sql = query->sql;
    bool by_cgroup = !keys->count;

    fputs("SELECT ", sql);
    for (size_t i = 0; i < keys->count; i++) {
        by_cgroup |= !strcmp(keys->items[i], "cgroup");
        fputs("toString(", sql);
        kt_query_label(query, keys->items[i]);
        fprintf(sql, ") AS key%zu, ", i);
    }
    fprintf(sql,
            "%s AS name, %s, currency, is_cgroup, " KT_CLICKHOUSE_FIGURE(
                "reserved") " > 0 AS reserved, max(has_memory), min(has_memory), "
                            "max(has(label_keys, '" KT_CLICKHOUSE_MEMORY_UNBILLED
                            "')), sum(cpu_ns), "
                            "sum(gib_hours), sum(cost), min(start_ns), max(start_ns + duration_ns) "
                            "AS end_ns, "
                            "sumIf(cpu_ns, cost = 0)",
            by_cgroup ? "cgroup" : "if(is_cgroup, '', cgroup)",
            keys->count ? "emptyArrayString()"
                        : "argMax(arrayConcat(label_keys, label_values), length(label_keys))");
    put_figures(sql);
    for (size_t i = 0; i < KT_EFFICIENCY_RATIOS; i++)
        put_ratio(sql, &kt_efficiency_ratios[i]);
    fprintf(sql, " FROM ktally_usage_v1 FINAL WHERE start_ns + duration_ns > %" PRIu64,
            filter->since_unix_ns);
    if (filter->until_unix_ns)
        fprintf(sql, " AND start_ns + duration_ns <= %" PRIu64, filter->until_unix_ns);
    kt_query_ended(query, filter->since_unix_ns, filter->until_unix_ns);
    kt_query_where(query, filter, false);
    fputs(" GROUP BY name, currency, is_cgroup, reserved", sql);
    for (size_t i = 0; i < keys->count; i++)
        fprintf(sql, ", key%zu", i);
    if (step_ns)
        fprintf(sql, ", intDiv(start_ns + duration_ns - 1, %" PRIu64 ")", step_ns);
    fputs(" ORDER BY end_ns, name", sql);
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

static int add_row(struct kt_query *query, const struct kt_bill_keys *keys,
                   struct kt_past_bill *past, struct kt_error *err)
{
    struct kt_label wanted[KT_MAX_BILL_KEYS], own[KT_MAX_WORKLOAD_LABELS];
    struct kt_charge charge = {0};

    for (size_t i = 0; i < keys->count; i++)
        wanted[i] = (struct kt_label){keys->items[i], kt_query_string(query)};
    charge.name = kt_query_string(query);
    charge.labels = read_labels(query, past->bill, charge.name, own);
    charge.currency = kt_query_string(query);
    charge.is_cgroup = kt_cursor_unsigned(&query->rows, 1);
    charge.reserved = kt_cursor_unsigned(&query->rows, 1);
    charge.has_memory = kt_cursor_unsigned(&query->rows, 1);
    charge.lacks_memory = !kt_cursor_unsigned(&query->rows, 1);
    charge.memory_unbilled = kt_cursor_unsigned(&query->rows, 1);
    charge.cpu_ns = kt_query_u64(query);
    charge.gib_hours = kt_query_real(query);
    charge.cost = kt_query_real(query);
    charge.start_ns = kt_query_u64(query);
    charge.end_ns = kt_query_u64(query);
    charge.unpriced_ns = kt_query_u64(query);
    charge.extra_cost = kt_query_real(query);
    charge.unused.cpu_seconds = kt_query_real(query);
    charge.unused.gib_hours = kt_query_real(query);
    charge.unused.cost = kt_query_real(query);
    charge.unused.surcharge = kt_query_real(query);
    charge.uncounted.cost = kt_query_real(query);
    charge.uncounted.unknown_seconds = kt_query_real(query);
    charge.unused.requests = kt_cursor_unsigned(&query->rows, 1);

    struct kt_efficiency efficiency = {.cpu_ns = (double)charge.cpu_ns};
    for (size_t i = 0; i < KT_EFFICIENCY_RATIOS; i++) {
        efficiency.ratios[i].numerator = kt_query_real(query);
        efficiency.ratios[i].denominator = kt_query_real(query);
        efficiency.ratios[i].counted_ns = kt_query_real(query);
    }
    if (kt_query_check(query, err))
        return -1;
    return kt_past_bill_add(past, keys, &charge, (struct kt_labels){wanted, keys->count},
                            &efficiency, err);
}

int kt_clickhouse_load_bill(const char *url, const struct kt_filter *filter,
                            struct kt_past_bill *past, struct kt_error *err)
{
    KT_CLEANUP(kt_query_free) struct kt_query query = {0};
    struct kt_bill_keys keys;

    if (kt_past_bill_read_keys(past, filter, &keys, err) || kt_query_open(&query, url, err))
        return -1;
    put_query(&query, filter, &keys, past->step_ns);
    if (kt_query_run(&query, NULL, err))
        return -1;
    while (kt_query_more(&query))
        if (add_row(&query, &keys, past, err))
            return -1;
    return 0;
}
