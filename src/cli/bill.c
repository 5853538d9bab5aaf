#include "cli/bill.h"

#include <math.h>
#include <string.h>

#include "base/util.h"
#include "host/workload.h"

/* What the whole bill decides about its columns. */
struct page {
    const struct kt_bill *bill;
    const struct cli_bill_style *style;
    struct kt_bill_row total;
    struct kt_efficiency total_efficiency;
    bool for_people; /* who get only the columns that say something */
    bool has_unit, has_container, has_pod, has_name, has_scaled;
    struct kt_table table;
    bool heading; /* the row being added gives the columns, rather than cells */
};

int cli_bill_decimals(double amount)
{
    return amount > 0 ? (int)fmin(fmax(3 - floor(log10(amount)), 2), 15) : 2;
}

static void put_real(struct page *page, struct kt_column column, double value)
{
    if (page->heading)
        kt_table_column(&page->table, column);
    else
        kt_table_real(&page->table, value);
}

static void put_text(struct page *page, const char *name, const char *heading, const char *text)
{
    if (page->heading)
        kt_table_column(&page->table, (struct kt_column){.name = name, .heading = heading});
    else
        kt_table_text(&page->table, *text || page->for_people ? text : NULL);
}

static void put_usage(struct page *page, const struct kt_bill_row *row)
{
    const struct kt_bill_row *total = &page->total;
    const char *currency = page->style->currency;
    char heading[32];

    snprintf(heading, sizeof(heading), "COST%s%s", *currency ? " " : "", currency);
    put_real(page, (struct kt_column){"cpu_seconds", "CPU SECONDS", .decimals = 3},
             row->cpu_seconds);
    if (page->bill->has_memory || !page->for_people)
        put_real(page,
                 (struct kt_column){"gib_hours", "GiB HOURS",
                                    .decimals = cli_bill_decimals(total->gib_hours)},
                 page->bill->has_memory ? row->gib_hours : NAN);
    put_real(page, (struct kt_column){"cost", heading, .decimals = cli_bill_decimals(total->cost)},
             row->cost);
    if (page->for_people)
        put_real(page, (struct kt_column){"share", "SHARE", "%", 1}, 100 * row->cost / total->cost);
    else
        put_text(page, "currency", NULL, currency);
}

static const char *source_of(unsigned requests)
{
    static const char *const words[] = {"", "exact", "estimated", "mixed"};

    return words[requests & (KT_REQUESTS_EXACT | KT_REQUESTS_ESTIMATED)];
}

static void put_unused(struct page *page, const struct kt_bill_row *row)
{
    const struct kt_bill_row *total = &page->total;

    put_real(page, (struct kt_column){"unused_cpu_seconds", "UNUSED CPU", .decimals = 3},
             row->unused.cpu_seconds);
    if (page->bill->has_memory || !page->for_people)
        put_real(page,
                 (struct kt_column){"unused_gib_hours", "UNUSED GiB HOURS",
                                    .decimals = cli_bill_decimals(total->unused.gib_hours)},
                 page->bill->has_memory ? row->unused.gib_hours : NAN);
    put_real(page,
             (struct kt_column){"unused_cost", "UNUSED COST",
                                .decimals = cli_bill_decimals(total->cost)},
             row->unused.cost);
    put_text(page, "requests", "REQUESTS", source_of(row->unused.requests));
}

static void put_events(struct page *page, const struct kt_bill_row *row)
{
    const struct cli_meter *meter = page->style->meter;

    for (size_t i = 0; i < page->bill->event_count; i++) {
        const struct kt_event *event = &meter->tariff.events->events.items[i];
        const double value = row->counts ? cli_meter_event(meter, row, i) : NAN;
        if (page->for_people && i < meter->own_event_count &&
            !kt_prices_find_event(meter->tariff.prices, event->name))
            continue;
        if (!page->heading && event->scale == 1 && value < 0x1p63)
            kt_table_integer(&page->table, llround(value));
        else
            put_real(page, (struct kt_column){event->name, .decimals = 2}, value);
    }
    for (size_t i = 0; i < meter->ratios.count; i++)
        put_real(page, (struct kt_column){meter->ratios.items[i].key, .decimals = 2},
                 row->counts ? cli_meter_ratio(meter, page->bill, row, i) : NAN);
    if (page->for_people ? page->has_scaled : page->bill->event_count > 0)
        put_real(page, (struct kt_column){"counted_pct", "COUNTED", "%", 1},
                 row->counts ? cli_meter_counted_pct(meter, row) : NAN);
}

static void put_efficiency(struct page *page, const struct kt_bill_row *row)
{
    const struct cli_bill_style *style = page->style;
    const struct kt_efficiency *own = row == &page->total
                                          ? &page->total_efficiency
                                          : &style->efficiencies[row - page->bill->rows.items];
    bool any = false;

    for (size_t i = 0; i < KT_EFFICIENCY_RATIOS; i++) {
        if (isnan(kt_efficiency_value(style->overall, i)))
            continue;
        any = true;
        put_real(page, (struct kt_column){kt_efficiency_ratios[i].key, .decimals = 2},
                 kt_efficiency_value(own, i));
    }
    if (any)
        put_real(page, (struct kt_column){"counted_pct", "COUNTED", "%", 1},
                 kt_efficiency_counted_pct(own));
}

static const char *unit_of(const struct page *page, const struct kt_bill_row *row)
{
    return page->for_people ? kt_workload_short_unit(row->labels)
                            : kt_labels_text(row->labels, "unit");
}

/* People get an id only where there is no name for it. */
static const char *id_of(const struct page *page, const struct kt_bill_row *row, const char *key,
                         const char *name_key)
{
    return page->for_people && kt_labels_find(row->labels, name_key)
               ? ""
               : kt_labels_text(row->labels, key);
}

static void put_workload(struct page *page, const struct kt_bill_row *row)
{
    static const char *const names[] = {"namespace", "pod_name", "container_name", "workload"};
    const char *container = id_of(page, row, "container", "container_name");
    char short_id[KT_SHORT_CONTAINER_ID + 1], name[1024];

    snprintf(short_id, sizeof(short_id), "%.*s", KT_SHORT_CONTAINER_ID, container);
    kt_workload_full_name(row->labels, name, sizeof(name));
    if (page->has_name && page->for_people)
        put_text(page, "full_name", "NAME", name);
    if (page->has_unit || !page->for_people)
        put_text(page, "unit", "UNIT", unit_of(page, row));
    if (page->has_container || !page->for_people)
        put_text(page, "container", "CONTAINER", page->for_people ? short_id : container);
    if (page->has_pod || !page->for_people)
        put_text(page, "pod", "POD", id_of(page, row, "pod", "pod_name"));
    for (size_t i = 0; i < KT_COUNT_OF(names) && !page->for_people; i++)
        put_text(page, names[i], NULL, kt_labels_text(row->labels, names[i]));
}

static void put_keys(struct page *page, const struct kt_bill_row *row)
{
    const struct kt_bill_keys *by = page->style->by;

    for (size_t i = 0; i < by->count; i++)
        put_text(page, by->items[i], NULL,
                 row != &page->total ? row->labels.items[i].value
                 : i                 ? ""
                                     : row->name);
}

static void put_row(struct page *page, const struct kt_bill_row *row)
{
    const struct cli_bill_style *style = page->style;
    const bool by_cgroup = !style->by->count;

    if (style->interval_end_ns)
        put_real(page, (struct kt_column){"interval", "TIME", .decimals = 3},
                 (double)style->interval_end_ns / KT_NS_PER_SECOND);
    if (style->start)
        put_text(page, "start", "START", style->start);
    if (style->end && !page->for_people)
        put_text(page, "end", NULL, style->end);
    if (!page->for_people && by_cgroup)
        put_text(page, "cgroup", NULL, kt_bill_row_label(row));
    put_usage(page, row);
    if (page->bill->reserved)
        put_unused(page, row);
    /* They come later, so that a label called "cost" does not take that field's name. */
    if (!page->for_people)
        put_keys(page, row);
    if (style->meter && !page->for_people)
        put_real(page, (struct kt_column){.name = "elapsed_seconds"},
                 (double)page->bill->elapsed_ns / KT_NS_PER_SECOND);
    if (style->meter)
        put_events(page, row);
    if (style->overall)
        put_efficiency(page, row);
    if (by_cgroup)
        put_workload(page, row);
    /* A container's path can be longer than a terminal is wide. */
    if (page->for_people && by_cgroup)
        put_text(page, "name", "CGROUP", kt_bill_row_label(row));
    if (page->for_people)
        put_keys(page, row);
}

static void survey(struct page *page, const struct kt_bill_row *row)
{
    page->has_unit |= *unit_of(page, row) != 0;
    page->has_container |= *id_of(page, row, "container", "container_name") != 0;
    page->has_pod |= *id_of(page, row, "pod", "pod_name") != 0;
    page->has_name |= kt_workload_full_name(row->labels, (char[2]){0}, 2);
    page->has_scaled |=
        page->style->meter && cli_meter_counted_pct(page->style->meter, row) < 99.95;
    kt_bill_row_add(&page->total, row, 0);
    if (page->style->overall)
        kt_efficiency_add(&page->total_efficiency,
                          &page->style->efficiencies[row - page->bill->rows.items]);
}

static int compare_rows(const void *left, const void *right, void *rows)
{
    const struct kt_bill_row *a = (const struct kt_bill_row *)rows + *(const size_t *)left;
    const struct kt_bill_row *b = (const struct kt_bill_row *)rows + *(const size_t *)right;

    if (a->is_cgroup != b->is_cgroup)
        return b->is_cgroup - a->is_cgroup;
    if (a->cost != b->cost)
        return KT_COMPARE(b->cost, a->cost);
    if (a->cpu_seconds != b->cpu_seconds)
        return KT_COMPARE(b->cpu_seconds, a->cpu_seconds);
    return strcmp(a->name, b->name);
}

int cli_bill_write(const struct kt_bill *bill, const struct cli_bill_style *style, FILE *out,
                   struct kt_error *err)
{
    KT_AUTO_FREE size_t *order = calloc(bill->rows.count + 1, sizeof(*order));
    struct page page = {.bill = bill,
                        .style = style,
                        .total = {.name = "[total]"},
                        .for_people = style->format == KT_TABLE_TEXT,
                        .heading = true};

    if (!order)
        return kt_fail_memory(err);
    for (size_t i = 0; i < bill->rows.count; i++) {
        order[i] = i;
        survey(&page, &bill->rows.items[i]);
    }
    qsort_r(order, bill->rows.count, sizeof(*order), compare_rows, bill->rows.items);

    put_row(&page, &page.total);
    page.heading = false;
    for (size_t i = 0; i < bill->rows.count; i++)
        put_row(&page, &bill->rows.items[order[i]]);
    if (page.for_people)
        put_row(&page, &page.total);
    if (page.for_people && style->continues)
        fputc('\n', out);

    const int result =
        kt_table_write(&page.table, style->format, page.for_people || !style->continues, out, err);
    kt_table_free(&page.table);
    return result;
}
