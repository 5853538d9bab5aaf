/* ktally cost: prices each cgroup's usage. */
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/outfile.h"
#include "base/text.h"
#include "base/util.h"
#include "cli/bill.h"
#include "cli/cli.h"
#include "cli/filter_options.h"
#include "cli/prices.h"
#include "fleet/history/history.h"
#include "fleet/store/usage.h"

enum {
    FORMAT = 0x540,
    CLICKHOUSE,
    STORE,
    BY
};

struct options {
    struct cli_meter_options meter;
    enum kt_table_format format;
    bool format_given;
    const char *output;
    const char *clickhouse, *store;
    char *by; /* the lists of all --by options, as one */
    struct kt_bill_keys keys;
    struct cli_filter filter;
};

static const struct argp_option option_list[] = {
    {"format", FORMAT, "FORMAT", 0, "table, csv or json (default: by the ending of -o, or table)",
     0},
    {"output", 'o', "FILE", 0,
     "Write the bill to FILE, or '-' for standard output. Beside a command, the table goes to "
     "standard error",
     0},
    {"by", BY, "KEY[,KEY]", 0,
     "A row for each value of these labels, such as namespace, workload, unit or host", 0},
    {NULL, 0, NULL, 0, "Instead of a target, the usage that agents have recorded:", 5},
    {"clickhouse", CLICKHOUSE, "URL", 0, "A fleet's, from ClickHouse", 0},
    {"store", STORE, "DIR", 0, "One host's, from its agent's store", 0},
    {0},
};

static int add_keys(struct options *options, const char *list, struct kt_error *err)
{
    KT_AUTO_FREE char *earlier = options->by;

    options->by = kt_format("%s%s%s", earlier ? earlier : "", earlier ? "," : "", list);
    return options->by ? kt_bill_keys_parse(&options->keys, options->by, err) : kt_fail_memory(err);
}

/* Any other ending leaves the table. */
static void choose_format(struct options *options)
{
    const char *ending = options->output ? strrchr(options->output, '.') : NULL;
    struct kt_error err;

    if (options->format_given || !ending)
        return;
    if (!strcasecmp(ending, ".html") || !strcasecmp(ending, ".htm"))
        cli_usage_error("a bill is no web page; end -o in .txt, .csv or .json, or browse recorded "
                        "bills with 'ktally serve'");
    kt_table_parse_format(ending + 1, &options->format, &err);
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct options *options = state->input;
    struct kt_error err;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->meter;
        state->child_inputs[1] = &options->filter;
        return 0;
    case CLICKHOUSE:
        options->clickhouse = value;
        return 0;
    case STORE:
        options->store = value;
        return 0;
    case BY:
        cli_check_option(add_keys(options, value, &err), "--by", &err);
        return 0;
    case FORMAT:
        options->format_given = true;
        cli_check_option(kt_table_parse_format(value, &options->format, &err), "--format", &err);
        return 0;
    case 'o':
        options->output = value;
        return 0;
    case ARGP_KEY_END:
        choose_format(options);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    .options = option_list,
    .parser = parse_option,
    .args_doc = "[-- COMMAND [ARG...]]",
    .doc = "Price each cgroup's usage, counted exactly. A row excludes descendants that have their "
           "own row, so the rows add up."
           "\vExamples:\n"
           "  ktally cost --cpu-hour 0.04 -- make -j8\n"
           "  ktally cost -G system.slice --cpu-hour 0.04 --gib-hour 0.005 -d 1m\n"
           "  ktally cost -a --host-hour 1.536 --depth 2 -I 1h --format csv\n"
           "  ktally cost -G kubepods.slice --prices prices.ini -d 10m -o bill.txt\n"
           "  ktally cost --clickhouse http://127.0.0.1:8123 --since 30d --by namespace\n"
           "  ktally cost --store /var/lib/ktally --since 1d -I 1h --charge reserved",
    .children = (const struct argp_child[]){{&cli_meter_argp, 0, NULL, 0},
                                            {&cli_filter_argp, 0, "Which recorded usage:", 6},
                                            {0}},
};

/* Says what a reader of the bill could not see from its rows. */
static void warn_about(const struct kt_bill *bill, const struct kt_prices *prices)
{
    if (!kt_prices_given(prices))
        cli_say("no price was given, so every cost is 0; add --cpu-hour, --host-hour or --prices");
    if (prices->gib_hour.given && !bill->has_memory)
        cli_say(KT_BILL_NO_MEMORY);
}

static void warn_about_requests(unsigned requests)
{
    if (!requests)
        cli_say("no pod ran or requested anything, so only usage is charged");
    if (requests & KT_REQUESTS_ESTIMATED)
        cli_say("some requests are estimates from cgroups, which mostly lack those for memory; "
                "--kubelet gives exact ones");
    if (requests & KT_REQUESTS_UNKNOWN)
        cli_say("some pods are charged only for their usage, since no request was recorded with "
                "it: their agent was restarting, or was an older one");
}

static int write_grouped(const struct kt_bill *bill, const struct cli_bill_style *style, FILE *out,
                         struct kt_error *err)
{
    KT_CLEANUP(kt_bill_free) struct kt_bill grouped = {0};

    if (style->by->count && kt_bill_regroup(bill, style->by, &grouped, err))
        return -1;
    return cli_bill_write(style->by->count ? &grouped : bill, style, out, err);
}

static int print_bills(struct cli_meter *meter, const struct options *options, FILE *out,
                       struct kt_error *err)
{
    struct cli_bill_style style = {options->format, options->meter.prices.currency, meter,
                                   .by = &options->keys};
    KT_CLEANUP(kt_bill_free) struct kt_bill bill;
    uint64_t due_ns = options->meter.interval_ns;
    struct kt_uncounted uncounted = {0};
    unsigned requests = 0;

    kt_bill_init(&bill, options->meter.depth, meter->span.event_count);
    for (bool running = true; running;) {
        running = cli_meter_poll(meter, options->meter.interval_ns, -1) == CLI_WAKE_TICK;
        const bool due =
            !running || cli_meter_interval_ends(meter, options->meter.interval_ns, &due_ns);
        style.interval_end_ns = options->meter.interval_ns ? cli_run_elapsed_ns(meter->run) : 0;
        if (cli_meter_charge(meter, &bill, err))
            return -1;
        if (!due)
            continue;
        if (!style.continues)
            warn_about(&bill, &options->meter.prices);
        kt_bill_tell_cut(&bill, &options->meter.prices, &cli_notices);
        KT_VEC_EACH (row, &bill.rows) {
            requests |= row->unused.requests;
            kt_uncounted_add(&uncounted, &row->uncounted);
        }
        if (write_grouped(&bill, &style, out, err))
            return -1;
        if (fflush(out))
            return kt_fail_errno(err, errno, "cannot write '%s'", options->output);
        style.continues = true;
        kt_bill_free(&bill);
    }
    if (meter->tariff.reserved)
        warn_about_requests(requests);
    kt_uncounted_tell(&uncounted, &cli_notices);
    return 0;
}

static int bill_target(struct options *options, struct kt_outfile *file)
{
    struct cli_meter meter;
    struct kt_error err;
    const bool failed = cli_meter_open(&meter, &options->meter, KT_BY_CGROUP, &err) ||
                        cli_run_start(meter.run, &err) ||
                        print_bills(&meter, options, file->stream, &err) ||
                        kt_outfile_commit(file, &err);
    const int status = cli_meter_close(&meter);

    return failed ? cli_fail(&err) : status;
}

static bool has_label(const struct kt_bill *bill, size_t key_index)
{
    KT_VEC_EACH (row, &bill->rows) {
        if (row->is_cgroup && strcmp(row->labels.items[key_index].value, KT_BILL_NO_LABEL) != 0)
            return true;
    }
    return false;
}

static void warn_about_keys(const struct kt_past_bill *past, const struct kt_bill_keys *keys)
{
    for (size_t i = 0; i < keys->count; i++) {
        bool found = has_label(past->bill, i);
        KT_VEC_EACH (step, &past->steps)
            found = found || has_label(&step->bill, i);
        if (!found)
            cli_say("none of it has the label '%s'", keys->items[i]);
    }
}

/* A store forgets and agents stop, so the usage may span less time than was asked for. */
static void describe_history(const struct kt_past_bill *past, const struct kt_bill_keys *keys)
{
    char first[KT_TIME_TEXT_SIZE], last[KT_TIME_TEXT_SIZE];

    if (!past->bill->rows.count && !past->steps.count) {
        cli_say("no recorded usage matches; check --since, --until and --where");
        return;
    }
    cli_say("this usage was recorded from %s to %s", kt_spell_time(first, past->first_unix_ns),
            kt_spell_time(last, past->last_unix_ns));
    warn_about_keys(past, keys);
    if (past->bill->reserved)
        warn_about_requests(past->requests);
    if (past->unpriced_ns)
        cli_say("agents charged nothing for %.3f of its CPU seconds; price it with --cpu-hour",
                (double)past->unpriced_ns / KT_NS_PER_SECOND);
    kt_uncounted_tell(&past->uncounted, &cli_notices);
    if (past->memory_unbilled && past->bill->has_memory)
        cli_say("memory is not in this bill for some hosts or times: an agent was restarting, or "
                "its cgroups lacked the memory controller");
    else if (past->memory_unbilled)
        cli_say(KT_BILL_NO_MEMORY);
}

/* Every step gets the same columns. */
static int write_steps(struct kt_past_bill *past, struct cli_bill_style style, FILE *out,
                       struct kt_error *err)
{
    char start[KT_TIME_TEXT_SIZE] = "", end[KT_TIME_TEXT_SIZE] = "";

    style.start = start;
    style.end = end;
    KT_VEC_EACH (step, &past->steps) {
        kt_spell_time(start, step->start_ns);
        kt_spell_time(end, step->start_ns + past->step_ns);
        step->bill.has_memory = past->bill->has_memory;
        step->bill.reserved = past->bill->reserved;
        style.efficiencies = step->efficiencies.items;
        if (cli_bill_write(&step->bill, &style, out, err))
            return -1;
        style.continues = true;
    }
    return style.continues ? 0 : cli_bill_write(past->bill, &style, out, err);
}

static int bill_history(const struct options *options, struct kt_outfile *file)
{
    const struct kt_filter *filter = &options->filter.filter;
    KT_CLEANUP(kt_bill_free) struct kt_bill bill;
    KT_CLEANUP(kt_past_bill_free)
    struct kt_past_bill past = {&bill, options->by, &options->meter.prices,
                                options->meter.pods.charge, .step_ns = options->meter.interval_ns};
    struct cli_bill_style style = {options->format, past.currency, .by = &options->keys,
                                   .overall = &past.overall};
    struct kt_error err;

    kt_bill_init(&bill, options->meter.depth, 0);
    if (options->store ? kt_store_load_bill(options->store, filter, &cli_notices, &past, &err)
                       : kt_clickhouse_load_bill(options->clickhouse, filter, &past, &err))
        return cli_fail(&err);
    describe_history(&past, &options->keys);
    style.efficiencies = past.efficiencies.items;
    if ((past.step_ns ? write_steps(&past, style, file->stream, &err)
                      : cli_bill_write(&bill, &style, file->stream, &err)) ||
        kt_outfile_commit(file, &err))
        return cli_fail(&err);
    return 0;
}

static void check_usage(const struct options *options)
{
    const struct cli_meter_options *meter = &options->meter;
    const struct kt_filter *filter = &options->filter.filter;

    if (options->keys.count && meter->depth != KT_BILL_ANY_DEPTH)
        cli_usage_error("--depth folds cgroups, so it does not go with --by %s", options->by);
    if (!options->clickhouse && !options->store) {
        if (filter->where_count || filter->since_unix_ns || filter->until_unix_ns)
            cli_usage_error("--where, --since and --until need --clickhouse or --store");
        for (size_t i = 0; i < options->keys.count; i++)
            if (!kt_workload_has_key(options->keys.items[i]) &&
                strcmp(options->keys.items[i], "cgroup") != 0)
                cli_usage_error("a target has no label '%s'; use cgroup, unit, container, pod, "
                                "namespace, pod_name, container_name or workload",
                                options->keys.items[i]);
        return;
    }
    if (options->clickhouse && options->store)
        cli_usage_error("give either --clickhouse or --store, not both");
    if (cli_target_given(&meter->target) || meter->target.duration_ns ||
        meter->events.specs.count || meter->pods.kubelet.url)
        cli_usage_error("a target, -d, -e and --kubelet are for measuring; choose recorded usage "
                        "with --where, --since and --until");
    if (meter->interval_ns % KT_NS_PER_SECOND)
        cli_usage_error("a trend's steps are whole seconds; write -I 1h, or -I 1d");
    cli_prices_check_anew(&meter->prices);
}

int cli_cost(int argc, char **argv)
{
    struct options options = {0};
    KT_CLEANUP(kt_outfile_discard) struct kt_outfile file = {0};
    struct kt_error err;

    cli_parse(&parser, argc, argv, &options);
    check_usage(&options);
    if (!options.output)
        options.output =
            cli_target_usual_output(&options.meter.target, options.format == KT_TABLE_TEXT);
    const int status = kt_outfile_open(&file, options.output, &err) ? cli_fail(&err)
                       : options.clickhouse || options.store        ? bill_history(&options, &file)
                                                                    : bill_target(&options, &file);
    free(options.by);
    cli_filter_free(&options.filter);
    cli_meter_options_free(&options.meter);
    return status;
}
