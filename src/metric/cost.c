/* Prices each row of counts, and splits a host's price between the rows and its idle time. */
#include "metric/cost.h"

#include <math.h>
#include <string.h>

#include "base/util.h"
#include "event/probe.h"
#include "host/workload.h"

#define SECONDS_PER_HOUR 3600.0
#define BYTES_PER_GIB 0x1p30

/* The prices as they apply to one span. */
struct rates {
    struct kt_prices hourly;              /* only cpu_hour and gib_hour */
    double *events;                       /* of one raw count of each event */
    const struct kt_estimator *estimator; /* it has learnt the span, if any event has a price */
};

static double to_seconds(uint64_t ns)
{
    return (double)ns / KT_NS_PER_SECOND;
}

static bool find_event(const struct kt_event_list *events, const char *name, size_t *index)
{
    for (*index = 0; *index < events->events.count; ++*index) {
        if (!strcmp(events->events.items[*index].name, name))
            return true;
    }
    return false;
}

static bool are_one_event(const struct kt_event *a, const struct kt_event *b)
{
    return a->instances.count && a->instances.count == b->instances.count &&
           !memcmp(&a->instances.items->attr, &b->instances.items->attr,
                   sizeof(struct perf_event_attr));
}

/* The name under which an earlier price has this event, or NULL. */
static const char *priced_before(const struct kt_prices *prices, const struct kt_event_list *events,
                                 const struct kt_event *event)
{
    size_t index;

    KT_VEC_EACH (price, &prices->events) {
        if (!strcmp(price->event, event->name) || !find_event(events, price->event, &index))
            break;
        if (are_one_event(&events->events.items[index], event))
            return price->event;
    }
    return NULL;
}

int kt_prices_add_events(const struct kt_prices *prices, struct kt_event_list *events,
                         struct kt_event_catalog *catalog, struct kt_error *err)
{
    KT_VEC_EACH (price, &prices->events) {
        size_t index;
        if (!find_event(events, price->event, &index) &&
            kt_event_list_parse(events, catalog, price->event, err))
            return -1;
        if (!find_event(events, price->event, &index))
            return kt_fail_usage(err,
                                 "cannot price '%s': give each event its own price, under the "
                                 "name that 'ktally stat' shows for it",
                                 price->event);
        if (events->events.items[index].kind != KT_EVENT_CORE)
            return kt_fail_usage(err, "cannot price '%s': it is not counted for each cgroup",
                                 price->event);

        const char *alias = priced_before(prices, events, &events->events.items[index]);
        if (alias)
            return kt_fail_usage(err, "'%s' and '%s' are one event; price it once", alias,
                                 price->event);
        if (kt_event_try(&events->events.items[index], err))
            return -1;
    }
    return 0;
}

void kt_bill_init(struct kt_bill *bill, unsigned depth, size_t event_count)
{
    *bill = (struct kt_bill){.depth = depth, .event_count = event_count};
}

const char *kt_bill_row_label(const struct kt_bill_row *row)
{
    return *row->name ? row->name : "/";
}

bool kt_bill_row_is_usage(const struct kt_bill_row *row)
{
    return row->is_cgroup || !strcmp(row->name, KT_BILL_LOST);
}

void kt_unused_add(struct kt_unused *sum, const struct kt_unused *part)
{
    sum->cpu_seconds += part->cpu_seconds;
    sum->gib_hours += part->gib_hours;
    sum->cost += part->cost;
    sum->surcharge += part->surcharge;
    sum->requests |= part->requests;
}

void kt_uncounted_add(struct kt_uncounted *sum, const struct kt_uncounted *part)
{
    sum->cost += part->cost;
    sum->unknown_seconds += part->unknown_seconds;
}

void kt_bill_row_add(struct kt_bill_row *sum, const struct kt_bill_row *row, size_t event_count)
{
    sum->cpu_seconds += row->cpu_seconds;
    sum->gib_hours += row->gib_hours;
    sum->cost += row->cost;
    sum->extra_cost += row->extra_cost;
    kt_unused_add(&sum->unused, &row->unused);
    kt_uncounted_add(&sum->uncounted, &row->uncounted);
    for (size_t i = 0; i < event_count; i++)
        kt_count_add(&sum->counts[i], &row->counts[i]);
}

void kt_bill_free(struct kt_bill *bill)
{
    KT_VEC_EACH (row, &bill->rows)
        free(row->counts);
    kt_vec_free(&bill->rows);
    kt_intern_free(&bill->names);
    kt_intern_free(&bill->labels);
    kt_bill_init(bill, bill->depth, bill->event_count);
}

size_t kt_bill_name_length(const struct kt_bill *bill, const char *path)
{
    unsigned depth = bill->depth;
    size_t length = 0;

    while (depth && path[length] && (path[length] != '/' || --depth))
        length++;
    return length;
}

struct kt_bill_row *kt_bill_row(struct kt_bill *bill, const char *name, bool is_cgroup)
{
    /* The other rows' keys include their NUL, so a cgroup called "[idle]" has its own row. */
    const size_t size = is_cgroup ? kt_bill_name_length(bill, name) : strlen(name) + 1;
    uint32_t id;

    if (kt_intern_find(&bill->names, name, size, &id))
        return &bill->rows.items[id];
    KT_AUTO_FREE struct kt_count *counts = calloc(bill->event_count + 1, sizeof(*counts));
    if (!counts || !kt_vec_reserve(&bill->rows, bill->rows.count + 1) ||
        kt_intern_add(&bill->names, name, size, &id) < 0)
        return NULL;
    bill->rows.items[bill->rows.count++] = (struct kt_bill_row){
        .name = kt_intern_bytes(&bill->names, id),
        .is_cgroup = is_cgroup,
        .counts = KT_TAKE(counts),
    };
    return &bill->rows.items[id];
}

struct kt_bill_row *kt_bill_cgroup(struct kt_bill *bill, const char *path, struct kt_labels labels)
{
    struct kt_bill_row *row = kt_bill_row(bill, path, true);

    if (!row || labels.count <= row->labels.count)
        return row;
    labels = kt_workload_of_ancestor(labels, path, strlen(row->name));
    if (labels.count <= row->labels.count)
        return row;
    if (!kt_labels_keep(&bill->labels, &labels))
        return NULL;
    row->labels = labels;
    return row;
}

double kt_usage_cost(const struct kt_prices *prices, double cpu_seconds, double gib_hours)
{
    return cpu_seconds / SECONDS_PER_HOUR * prices->cpu_hour.amount +
           gib_hours * prices->gib_hour.amount;
}

static double memory_hour(const struct kt_tariff *tariff)
{
    return tariff->prices->gib_hour.amount * (double)tariff->memory_bytes / BYTES_PER_GIB;
}

int kt_tariff_check(const struct kt_tariff *tariff, struct kt_error *err)
{
    const struct kt_prices *prices = tariff->prices;

    if (prices->host_hour.given && !prices->cpu_hour.given &&
        memory_hour(tariff) > prices->host_hour.amount)
        return kt_fail_usage(err,
                             "this machine's memory alone costs %g an hour, more than host-hour; "
                             "lower gib-hour",
                             memory_hour(tariff));
    return 0;
}

/* With no price of their own, the CPUs share what the memory leaves of the host's. */
static struct kt_prices hourly_rates(const struct kt_tariff *tariff, int cpu_count)
{
    const struct kt_prices *prices = tariff->prices;
    struct kt_prices rates = {.cpu_hour = prices->cpu_hour, .gib_hour = prices->gib_hour};

    if (prices->host_hour.given && !prices->cpu_hour.given)
        rates.cpu_hour.amount =
            (prices->host_hour.amount - memory_hour(tariff)) / KT_MAX(cpu_count, 1);
    return rates;
}

static int set_event_rates(struct rates *rates, const struct kt_tariff *tariff,
                           const struct kt_counts *span, struct kt_error *err)
{
    KT_VEC_EACH (price, &tariff->prices->events) {
        size_t index;
        bool counted = find_event(tariff->events, price->event, &index);
        KT_VEC_EACH (row, &span->rows)
            counted = counted && row->counts[index].state != KT_COUNT_NOT_SUPPORTED;
        if (!counted)
            return kt_fail(err, "cannot price '%s': this machine does not count it", price->event);
        rates->events[index] = price->amount * tariff->events->events.items[index].scale;
    }
    return 0;
}

static double to_gib_hours(double byte_seconds)
{
    return byte_seconds / BYTES_PER_GIB / SECONDS_PER_HOUR;
}

static bool is_usage(const struct kt_count_row *row)
{
    return row->key.kind == KT_ROW_TASKS || row->key.kind == KT_ROW_LOST;
}

static void add_event(struct kt_bill_row *row, const struct kt_count_row *usage,
                      const struct rates *rates, size_t event)
{
    const struct kt_count *count = &usage->counts[event];
    const uint64_t missed_ns = kt_count_missed_ns(count);
    const double seen = (double)count->value;
    const double likely =
        missed_ns ? kt_estimator_guess(rates->estimator, usage, event) : kt_count_scaled(count);
    const double events = isnan(likely) ? seen : fmax(likely, seen);

    /* No time is missed where a row ran nothing that the event applies to. */
    if (isnan(likely))
        row->uncounted.unknown_seconds =
            fmax(row->uncounted.unknown_seconds, to_seconds(missed_ns));
    row->extra_cost += events * rates->events[event];
    row->uncounted.cost += (events - seen) * rates->events[event];
}

/* The row at full prices. Its cost is that of its usage alone, and it borrows the counts. */
static struct kt_bill_row price(const struct kt_count_row *usage, const struct rates *rates,
                                size_t event_count)
{
    struct kt_bill_row row = {.cpu_seconds = to_seconds(usage->cpu_ns),
                              .gib_hours = to_gib_hours(usage->memory_byte_seconds),
                              .unused = {usage->unused_cpu_seconds,
                                         to_gib_hours(usage->unused_byte_seconds),
                                         .requests = usage->requests},
                              .counts = usage->counts};

    row.extra_cost = kt_usage_cost(&rates->hourly, 0, row.gib_hours);
    for (size_t i = 0; i < event_count; i++)
        if (rates->events[i] > 0)
            add_event(&row, usage, rates, i);
    row.cost = kt_usage_cost(&rates->hourly, row.cpu_seconds, 0) + row.extra_cost;
    row.unused.cost = kt_usage_cost(&rates->hourly, row.unused.cpu_seconds, row.unused.gib_hours);
    return row;
}

/* Every span is priced by both rules, so that past usage can be billed by either. */
struct both {
    double by_usage, by_reservation;
};

static void charge(const struct kt_bill *bill, struct kt_bill_row *row, struct both cost)
{
    row->cost = bill->reserved ? cost.by_reservation : cost.by_usage;
    row->unused.surcharge = cost.by_reservation - cost.by_usage;
}

/* `share` is how much of the full prices is charged. */
static bool add_usage(struct kt_bill *bill, const struct kt_count_row *usage,
                      const struct rates *rates, struct both share)
{
    struct kt_bill_row *sum = usage->key.kind == KT_ROW_LOST
                                  ? kt_bill_row(bill, KT_BILL_LOST, false)
                                  : kt_bill_cgroup(bill, usage->key.cgroup, usage->key.labels);
    struct kt_bill_row row = price(usage, rates, bill->event_count);

    if (!sum)
        return false;
    charge(bill, &row,
           (struct both){share.by_usage * row.cost,
                         share.by_reservation * (row.cost + row.unused.cost)});
    row.unused.cost *= share.by_reservation;
    row.uncounted.cost *= bill->reserved ? share.by_reservation : share.by_usage;
    row.extra_cost = bill->reserved ? share.by_reservation * row.extra_cost + row.unused.cost
                                    : share.by_usage * row.extra_cost;
    kt_bill_row_add(sum, &row, bill->event_count);
    return true;
}

static bool add_plain(struct kt_bill *bill, const char *name, double cpu_seconds, struct both cost)
{
    struct kt_bill_row *sum = kt_bill_row(bill, name, false), row = {.cpu_seconds = cpu_seconds};

    charge(bill, &row, cost);
    if (sum)
        kt_bill_row_add(sum, &row, 0);
    return sum;
}

static double idle_share(double idle, double other)
{
    return other > 0 ? idle / (idle + other) : 1;
}

/* Charges `rest`, the part of the host's price that the target did not pay. */
static bool add_rest(struct kt_bill *bill, const struct kt_tariff *tariff,
                     const struct kt_counts *span, uint64_t idle_ns, struct both rest)
{
    uint64_t used_ns = 0, counted_idle_ns = 0;
    double unused = 0;

    KT_VEC_EACH (row, &span->rows) {
        used_ns += is_usage(row) ? row->cpu_ns : 0;
        counted_idle_ns += row->key.kind == KT_ROW_IDLE ? row->cpu_ns : 0;
        unused += row->unused_cpu_seconds;
    }
    if (tariff->whole_machine)
        return add_plain(bill, KT_BILL_IDLE, to_seconds(counted_idle_ns), rest);

    const double spare =
        fmax(to_seconds(span->elapsed_ns) * span->cpu_count - to_seconds(used_ns), 0);
    const double idle = fmin(to_seconds(idle_ns), spare), other = spare - idle;
    /* Idle time that a pod has paid for is no longer the machine's to bear. */
    const struct both of_idle = {rest.by_usage * idle_share(idle, other),
                                 rest.by_reservation * idle_share(fmax(idle - unused, 0), other)};
    return add_plain(bill, KT_BILL_IDLE, idle, of_idle) &&
           add_plain(bill, KT_BILL_OTHER, other,
                     (struct both){rest.by_usage - of_idle.by_usage,
                                   rest.by_reservation - of_idle.by_reservation});
}

int kt_bill_charge(struct kt_bill *bill, const struct kt_tariff *tariff,
                   const struct kt_counts *span, uint64_t idle_ns, struct kt_error *err)
{
    KT_AUTO_FREE double *event_rates = calloc(span->event_count + 1, sizeof(*event_rates));
    KT_CLEANUP(kt_estimator_free) struct kt_estimator alone = {0};
    struct kt_estimator *estimator = tariff->estimator ? tariff->estimator : &alone;
    struct rates rates = {hourly_rates(tariff, span->cpu_count), event_rates, estimator};
    const struct kt_price host_hour = tariff->prices->host_hour;
    const double host = host_hour.given
                            ? host_hour.amount * to_seconds(span->elapsed_ns) / SECONDS_PER_HOUR
                            : INFINITY;
    struct both asked = {0};

    if (!event_rates)
        return kt_fail_memory(err);
    if (kt_tariff_check(tariff, err) || set_event_rates(&rates, tariff, span, err) ||
        (tariff->prices->events.count && kt_estimator_learn(estimator, span, err)))
        return -1;
    KT_VEC_EACH (usage, &span->rows) {
        if (!is_usage(usage))
            continue;
        const struct kt_bill_row row = price(usage, &rates, span->event_count);
        asked.by_usage += row.cost;
        asked.by_reservation += row.cost + row.unused.cost;
    }

    const struct both share = {asked.by_usage > host ? host / asked.by_usage : 1,
                               asked.by_reservation > host ? host / asked.by_reservation : 1};
    const struct both rest = {fmax(host - asked.by_usage, 0), fmax(host - asked.by_reservation, 0)};
    bill->reserved = tariff->reserved;
    KT_VEC_EACH (row, &span->rows) {
        if (is_usage(row) && !add_usage(bill, row, &rates, share))
            return kt_fail_memory(err);
    }
    if (host_hour.given && !add_rest(bill, tariff, span, idle_ns, rest))
        return kt_fail_memory(err);
    bill->discount += fmax((bill->reserved ? asked.by_reservation : asked.by_usage) - host, 0);
    bill->elapsed_ns += span->elapsed_ns;
    bill->has_memory |= span->has_memory;
    return 0;
}

bool kt_bill_tell_cut(const struct kt_bill *bill, const struct kt_prices *prices,
                      const struct kt_notices *notices)
{
    const double host = prices->host_hour.amount * to_seconds(bill->elapsed_ns) / SECONDS_PER_HOUR;

    /* CPU time lags by up to a tick, so in a short interval it can exceed the machine's alone. */
    if (bill->discount <= host / 100 ||
        !(prices->cpu_hour.given || prices->events.count || bill->reserved))
        return false;
    kt_notice(notices, "%s came to more than host-hour, so costs were cut by %.1f%% to fit",
              bill->reserved ? "requests and usage" : "the other prices",
              100 * bill->discount / (host + bill->discount));
    return true;
}

void kt_uncounted_tell(const struct kt_uncounted *uncounted, const struct kt_notices *notices)
{
    if (uncounted->cost > 0)
        kt_notice(notices,
                  "%.3g of the cost is an estimate, for times when a priced event had no counter",
                  uncounted->cost);
    if (uncounted->unknown_seconds > 0)
        kt_notice(
            notices,
            "the cost lacks priced events for %.3g CPU seconds, in which they were not counted "
            "and could not be estimated",
            uncounted->unknown_seconds);
}
