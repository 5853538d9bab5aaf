#include "cli/meter.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <string.h>

#include "base/number.h"
#include "base/util.h"
#include "cli/cli.h"
#include "cli/pod_options.h"
#include "cli/prices.h"
#include "event/probe.h"
#include "fleet/pods/directory.h"
#include "host/machine.h"

enum {
    DEPTH = 0x520
};

static const struct argp_option option_list[] = {
    {"interval", 'I', "INTERVAL", 0, "Show each interval of this length; a bare number is ms", 0},
    {"depth", DEPTH, "N", 0, "Charge a cgroup more than N levels below the root to its ancestor",
     0},
    {0},
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct cli_meter_options *options = state->input;
    struct kt_error err;
    uint64_t depth;

    switch (key) {
    case ARGP_KEY_INIT:
        options->depth = KT_BILL_ANY_DEPTH;
        state->child_inputs[0] = &options->target;
        state->child_inputs[1] = &options->prices;
        state->child_inputs[2] = &options->events;
        state->child_inputs[3] = &options->pods;
        return 0;
    case 'I':
        cli_check_option(kt_parse_duration(value, KT_NS_PER_MS, &options->interval_ns, &err), "-I",
                         &err);
        return 0;
    case DEPTH:
        cli_check_option(kt_parse_u64(value, 0, PATH_MAX, &depth, &err), "--depth", &err);
        options->depth = (unsigned)depth;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_child children[] = {
    {&cli_target_argp, 0, "Target:", 1},
    {&cli_prices_argp, 0, "Prices:", 2},
    {&cli_events_argp, 0, "Events:", 3},
    {&cli_pods_argp, 0, "Pods and containers:", 4},
    {0},
};

const struct argp cli_meter_argp = {
    .options = option_list, .parser = parse_option, .children = children};

void cli_meter_options_free(struct cli_meter_options *options)
{
    cli_target_free(&options->target);
    cli_events_free(&options->events);
    kt_prices_free(&options->prices);
}

static int choose_events(struct cli_meter *meter, struct cli_meter_options *options,
                         struct kt_error *err)
{
    static const char *const pairs[] = {
        "{cycles,instructions}",
        "{branches,branch-misses}",
        "{cache-references,cache-misses}",
    };
    struct cli_events *events = &options->events;

    if (cli_events_resolve(events, NULL, err))
        return -1;
    for (size_t i = 0; !events->specs.count && i < KT_COUNT_OF(pairs); i++) {
        if (kt_events_can_be_counted(events->catalog, pairs[i]) &&
            kt_event_list_parse(&events->list, events->catalog, pairs[i], err))
            return -1;
    }
    meter->own_event_count = events->specs.count ? 0 : events->list.events.count;
    return kt_prices_add_events(&options->prices, &events->list, events->catalog, err);
}

static bool has_ratio(const struct cli_meter *meter, const char *key)
{
    KT_VEC_EACH (ratio, &meter->ratios) {
        if (!strcmp(ratio->key, key))
            return true;
    }
    return false;
}

static int find_ratios(struct cli_meter *meter, struct kt_error *err)
{
    const size_t count = meter->tariff.events->events.count;

    meter->roles = calloc(count + 1, sizeof(*meter->roles));
    meter->values = calloc(count + 1, sizeof(*meter->values));
    if (!meter->roles || !meter->values)
        return kt_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        meter->roles[i] = kt_ratio_event_of(meter->tariff.events, i);
    for (size_t i = 0; i < count; i++) {
        const char *key = kt_ratio_key(meter->roles, count, i);
        if (key && !has_ratio(meter, key) &&
            !kt_vec_push(&meter->ratios, (struct cli_ratio){key, i}))
            return kt_fail_memory(err);
    }
    return 0;
}

static int follow_pods(struct cli_meter *meter, const struct kt_pod_options *options,
                       struct kt_error *err)
{
    struct kt_scope *scope = cli_run_scope(meter->run);
    struct kt_directory *directory;

    uname(&meter->machine);
    if (options->kubelet.url && !meter->tariff.reserved)
        return kt_fail_usage(err, "--kubelet gives requests, which only --charge reserved bills");
    if (kt_pod_options_check(options, scope, err) ||
        kt_directory_open(options, meter->machine.nodename, &cli_notices, &directory, err) ||
        kt_scope_set_directory(scope, directory, err))
        return -1;
    return meter->tariff.reserved ? kt_reservations_open(scope, &options->kubelet, &cli_notices,
                                                         &meter->reservations, err)
                                  : 0;
}

int cli_meter_open(struct cli_meter *meter, struct cli_meter_options *options, unsigned by,
                   struct kt_error *err)
{
    const struct kt_counter_options counting = {
        .events = &options->events.list, .by = by, .memory = true, .notices = cli_notices};

    *meter = (struct cli_meter){.tariff = {.prices = &options->prices,
                                           .events = counting.events,
                                           .whole_machine = options->target.machine,
                                           .reserved = options->pods.charge == KT_CHARGE_RESERVED,
                                           .memory_bytes = kt_machine_memory_bytes(),
                                           .estimator = &meter->estimator}};
    if (choose_events(meter, options, err) || find_ratios(meter, err) ||
        kt_tariff_check(&meter->tariff, err) || cli_run_open(&options->target, &meter->run, err) ||
        follow_pods(meter, &options->pods, err) ||
        kt_counter_open(cli_run_scope(meter->run), &counting, &meter->counter, err))
        return -1;
    kt_counts_init(&meter->span, by, counting.events->events.count);
    if (meter->reservations)
        kt_reservations_begin(meter->reservations);
    meter->idle_ns = kt_machine_idle_ns();
    return 0;
}

int cli_meter_charge(struct cli_meter *meter, struct kt_bill *bill, struct kt_error *err)
{
    const unsigned by = meter->span.by;
    const uint64_t idle_before = meter->idle_ns, idle_now = kt_machine_idle_ns();

    meter->idle_ns = KT_MAX(idle_before, idle_now);
    kt_counts_free(&meter->span);
    kt_counts_init(&meter->span, by, bill->event_count);
    if (kt_counter_drain(meter->counter, &meter->span, err) ||
        (meter->reservations && kt_reservations_charge(meter->reservations, &meter->span, err)))
        return -1;
    meter->failed_reads += meter->span.failed_reads;
    return kt_bill_charge(bill, &meter->tariff, &meter->span, meter->idle_ns - idle_before, err);
}

/* The longest step of at most a second that divides the interval. */
static uint64_t drain_step(uint64_t interval_ns)
{
    return interval_ns ? interval_ns / ((interval_ns - 1) / KT_NS_PER_SECOND + 1)
                       : KT_NS_PER_SECOND;
}

enum cli_wake cli_meter_poll(const struct cli_meter *meter, uint64_t interval_ns, int fd)
{
    kt_scope_tidy(cli_run_scope(meter->run));
    return cli_run_poll(meter->run, drain_step(interval_ns), fd);
}

bool cli_meter_interval_ends(const struct cli_meter *meter, uint64_t interval_ns, uint64_t *due_ns)
{
    const uint64_t now = cli_run_elapsed_ns(meter->run) + drain_step(interval_ns) / 2;

    if (!interval_ns || now < *due_ns)
        return false;
    *due_ns = (now / interval_ns + 1) * interval_ns;
    return true;
}

double cli_meter_event(const struct cli_meter *meter, const struct kt_bill_row *row, size_t index)
{
    return kt_count_scaled(&row->counts[index]) * meter->tariff.events->events.items[index].scale;
}

double cli_meter_ratio(const struct cli_meter *meter, const struct kt_bill *bill,
                       const struct kt_bill_row *row, size_t index)
{
    const struct cli_ratio *wanted = &meter->ratios.items[index];
    struct kt_ratio found[KT_MAX_RATIOS];

    for (size_t i = 0; i < bill->event_count; i++)
        meter->values[i] = kt_count_scaled(&row->counts[i]);
    const size_t count = kt_ratios_of(meter->roles, meter->values, bill->event_count, wanted->event,
                                      (double)bill->elapsed_ns, found);
    return count && !strcmp(found->key, wanted->key) ? found->value : NAN;
}

double cli_meter_counted_pct(const struct cli_meter *meter, const struct kt_bill_row *row)
{
    double least = NAN;

    for (size_t i = 0; i < meter->tariff.events->events.count; i++) {
        if (row->counts[i].enabled_ns)
            least = fmin(least, 100.0 * (double)row->counts[i].running_ns /
                                    (double)row->counts[i].enabled_ns);
    }
    return least;
}

int cli_meter_close(struct cli_meter *meter)
{
    cli_say_failed_reads(meter->failed_reads);
    if (meter->counter)
        kt_counter_free(meter->counter);
    kt_reservations_free(meter->reservations);
    kt_counts_free(&meter->span);
    kt_estimator_free(&meter->estimator);
    kt_vec_free(&meter->ratios);
    free(meter->roles);
    free(meter->values);
    return cli_run_close(meter->run);
}
