/* The answers that are bills. They add up what `ktally cost` finds in each store, or ClickHouse. */
#include <jansson.h>
#include <math.h>
#include <string.h>

#include "fleet/explorer/answers.h"
#include "format/table.h"

/* The page gets the dearest rows, and one more for all the others. */
#define MAX_PAGE_ROWS 500

/* One row's usage in one step. */
struct cell {
    uint32_t row;
    uint64_t start_ns;
    double cost, cpu_seconds, gib_hours;
};

struct trend {
    struct kt_bill total;
    KT_VEC(struct cell) cells;
    uint32_t *order; /* the rows of `total`, dearest first; a cell's row is a place in this */
    char currency[16];
    uint64_t first_unix_ns, unpriced_ns;
    struct kt_uncounted uncounted;
    bool memory_unbilled, has_ratios;
};

static void trend_free(struct trend *trend)
{
    kt_bill_free(&trend->total);
    kt_vec_free(&trend->cells);
    free(trend->order);
}

static bool add_bill(struct trend *trend, const struct kt_bill *bill, uint64_t start_ns)
{
    KT_VEC_EACH (row, &bill->rows) {
        struct kt_bill_row *sum = kt_bill_row(&trend->total, row->name, row->is_cgroup);
        if (!sum || !kt_vec_push(&trend->cells,
                                 (struct cell){(uint32_t)(sum - trend->total.rows.items), start_ns,
                                               row->cost, row->cpu_seconds, row->gib_hours}))
            return false;
        kt_bill_row_add(sum, row, 0);
    }
    return true;
}

/* `folder` is NULL for ClickHouse. */
static int add_source(struct trend *trend, const struct kt_asking *asking, const char *folder,
                      const char *by, uint64_t step_ns, struct kt_error *err)
{
    const struct kt_filter *filter = &asking->question->filter;
    KT_CLEANUP(kt_bill_free) struct kt_bill bill;
    KT_CLEANUP(kt_past_bill_free)
    struct kt_past_bill past = {&bill, by, asking->archive->prices, .step_ns = step_ns};

    kt_bill_init(&bill, KT_BILL_ANY_DEPTH, 0);
    /* Given the currency so far, a loader refuses any other. */
    memcpy(past.currency, trend->currency, sizeof(past.currency));
    if (folder ? kt_store_load_bill(folder, filter, &asking->notices, &past, err)
               : kt_clickhouse_load_bill(asking->archive->clickhouse, filter, &past, err))
        return -1;
    memcpy(trend->currency, past.currency, sizeof(past.currency));
    if (past.first_unix_ns && (!trend->first_unix_ns || past.first_unix_ns < trend->first_unix_ns))
        trend->first_unix_ns = past.first_unix_ns;
    trend->total.has_memory |= bill.has_memory;
    trend->unpriced_ns += past.unpriced_ns;
    kt_uncounted_add(&trend->uncounted, &past.uncounted);
    trend->memory_unbilled |= past.memory_unbilled;
    trend->has_ratios |= !isnan(kt_efficiency_counted_pct(&past.overall));
    if (!step_ns && !add_bill(trend, &bill, filter->since_unix_ns))
        return kt_fail_memory(err);
    KT_VEC_EACH (step, &past.steps)
        if (!add_bill(trend, &step->bill, step->start_ns))
            return kt_fail_memory(err);
    return 0;
}

static int load(struct trend *trend, const struct kt_asking *asking, const char *by,
                uint64_t step_ns, struct kt_error *err)
{
    const struct kt_archive *archive = asking->archive;

    kt_bill_init(&trend->total, KT_BILL_ANY_DEPTH, 0);
    if (archive->clickhouse)
        return add_source(trend, asking, NULL, by, step_ns, err);
    for (size_t i = 0; i < archive->stores.count; i++)
        if (add_source(trend, asking, archive->stores.folders[i], by, step_ns, err))
            return -1;
    return 0;
}

static struct kt_price rate_of(double cost, double hours)
{
    return cost > 0 && hours > 0 ? (struct kt_price){true, cost / hours} : (struct kt_price){0};
}

int kt_find_rates(const struct kt_asking *asking, struct kt_rates *rates, struct kt_error *err)
{
    const struct kt_asking quiet = {asking->archive, .question = asking->question};
    KT_CLEANUP(trend_free) struct trend trend = {0};
    double cpu_cost = 0, cpu_hours = 0, memory_cost = 0, gib_hours = 0;

    /* No usage has this label, so idle time keeps its own row and all the rest shares one. */
    if (load(&trend, &quiet, "__none", 0, err))
        return -1;
    KT_VEC_EACH (row, &trend.total.rows) {
        if (!kt_bill_row_is_usage(row) && strcmp(row->name, KT_BILL_NO_LABEL) != 0)
            continue;
        cpu_cost += row->cost - row->extra_cost;
        cpu_hours += row->cpu_seconds / 3600;
        memory_cost += row->extra_cost - row->unused.cost;
        gib_hours += row->gib_hours;
    }
    rates->cpu_hour = rate_of(cpu_cost, cpu_hours);
    rates->gib_hour = asking->archive->prices->gib_hour.given ? asking->archive->prices->gib_hour
                                                              : rate_of(memory_cost, gib_hours);
    rates->first_unix_ns = trend.first_unix_ns;
    rates->has_ratios = trend.has_ratios;
    memcpy(rates->currency, trend.currency, sizeof(rates->currency));
    return 0;
}

static int compare_rows(const void *left, const void *right, void *rows)
{
    const struct kt_bill_row *a = (struct kt_bill_row *)rows + *(const uint32_t *)left;
    const struct kt_bill_row *b = (struct kt_bill_row *)rows + *(const uint32_t *)right;

    if (a->cost != b->cost)
        return KT_COMPARE(b->cost, a->cost);
    if (a->cpu_seconds != b->cpu_seconds)
        return KT_COMPARE(b->cpu_seconds, a->cpu_seconds);
    return strcmp(a->name, b->name);
}

static int compare_cells(const void *left, const void *right)
{
    const struct cell *a = left, *b = right;

    return a->row != b->row ? KT_COMPARE(a->row, b->row) : KT_COMPARE(a->start_ns, b->start_ns);
}

/* Sorts the cells by the rank of their rows and then by time. Ranks past `last` become that one. */
static bool rank(struct trend *trend, uint32_t last)
{
    const size_t count = trend->total.rows.count;
    KT_AUTO_FREE uint32_t *ranks = calloc(count + 1, sizeof(*ranks));
    struct cell *cells = trend->cells.items;
    size_t kept = 0;

    if (!ranks || !(trend->order = calloc(count + 1, sizeof(*trend->order))))
        return false;
    for (uint32_t i = 0; i < count; i++)
        trend->order[i] = i;
    qsort_r(trend->order, count, sizeof(*trend->order), compare_rows, trend->total.rows.items);
    for (uint32_t i = 0; i < count; i++)
        ranks[trend->order[i]] = KT_MIN(i, last);
    KT_VEC_EACH (cell, &trend->cells)
        cell->row = ranks[cell->row];
    if (cells)
        qsort(cells, trend->cells.count, sizeof(*cells), compare_cells);
    KT_VEC_EACH (cell, &trend->cells) {
        if (!kept || compare_cells(&cells[kept - 1], cell)) {
            cells[kept++] = *cell;
            continue;
        }
        cells[kept - 1].cost += cell->cost;
        cells[kept - 1].cpu_seconds += cell->cpu_seconds;
        cells[kept - 1].gib_hours += cell->gib_hours;
    }
    trend->cells.count = kept;
    return true;
}

static int load_ranked(struct trend *trend, const struct kt_asking *asking, uint32_t last,
                       struct kt_error *err)
{
    if (load(trend, asking, asking->question->by, asking->question->step_ns, err))
        return -1;
    if (trend->unpriced_ns)
        kt_notice(&asking->notices,
                  "agents charged nothing for %.3f of these CPU seconds; give 'ktally serve' a "
                  "price with --cpu-hour",
                  (double)trend->unpriced_ns / KT_NS_PER_SECOND);
    kt_uncounted_tell(&trend->uncounted, &asking->notices);
    if (trend->memory_unbilled)
        kt_notice(&asking->notices, "memory has a price, but was not always measured");
    return rank(trend, last) ? 0 : kt_fail_memory(err);
}

/* `value` is what `where` takes to choose the row, or null if nothing does. */
static json_t *describe_row(const struct trend *trend, uint32_t place)
{
    const struct kt_bill_row *row = &trend->total.rows.items[trend->order[place]];
    const size_t left = trend->total.rows.count - place;

    if (place == MAX_PAGE_ROWS && left > 1)
        return json_pack("{so sn s[]}", "name", json_sprintf("[%zu more]", left), "value", "steps");
    return json_pack("{ss ss? s[]}", "name", kt_bill_row_label(row), "value",
                     row->is_cgroup                         ? row->name
                     : !strcmp(row->name, KT_BILL_NO_LABEL) ? ""
                                                            : NULL,
                     "steps");
}

int kt_answer_usage(const struct kt_asking *asking, struct kt_error *err)
{
    KT_CLEANUP(trend_free) struct trend trend = {0};
    json_auto_t *rows = json_array();
    int failed = 0;

    if (load_ranked(&trend, asking, MAX_PAGE_ROWS, err))
        return -1;
    KT_VEC_EACH (cell, &trend.cells) {
        if (cell->row == json_array_size(rows))
            failed |= json_array_append_new(rows, describe_row(&trend, cell->row));
        failed |= json_array_append_new(json_object_get(json_array_get(rows, cell->row), "steps"),
                                        json_pack("[Ifff]",
                                                  (json_int_t)(cell->start_ns / KT_NS_PER_SECOND),
                                                  cell->cost, cell->cpu_seconds, cell->gib_hours));
    }

    json_auto_t *answer =
        json_pack("{ss sb sb sO}", "currency", trend.currency, "has_memory", trend.total.has_memory,
                  "is_cut", trend.total.rows.count > MAX_PAGE_ROWS + 1, "rows", rows);
    if (failed || !answer)
        return kt_fail_memory(err);
    json_dumpf(answer, asking->out, JSON_COMPACT | JSON_REAL_PRECISION(12));
    return 0;
}

int kt_answer_usage_csv(const struct kt_asking *asking, struct kt_error *err)
{
    const struct kt_question *question = asking->question;
    const char *const names[] = {"cpu_seconds", "gib_hours", "cost", "currency",
                                 question->by ? question->by : "cgroup"};
    KT_CLEANUP(trend_free) struct trend trend = {0};
    KT_CLEANUP(kt_table_free) struct kt_table table = {0};
    char start[KT_TIME_TEXT_SIZE];

    if (load_ranked(&trend, asking, UINT32_MAX, err))
        return -1;
    if (question->step_ns)
        kt_table_column(&table, (struct kt_column){.name = "start"});
    for (size_t i = 0; i < KT_COUNT_OF(names); i++)
        kt_table_column(&table, (struct kt_column){.name = names[i]});
    KT_VEC_EACH (cell, &trend.cells) {
        if (question->step_ns)
            kt_table_text(&table, kt_spell_time(start, cell->start_ns));
        kt_table_real(&table, cell->cpu_seconds);
        kt_table_real(&table, trend.total.has_memory ? cell->gib_hours : NAN);
        kt_table_real(&table, cell->cost);
        kt_table_text(&table, *trend.currency ? trend.currency : NULL);
        kt_table_text(&table, kt_bill_row_label(&trend.total.rows.items[trend.order[cell->row]]));
    }
    return kt_table_write(&table, KT_TABLE_CSV, true, asking->out, err);
}
