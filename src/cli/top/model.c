#include "cli/top/model.h"

#include <math.h>
#include <signal.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "base/util.h"
#include "cli/cli.h"

#define BY_PROCESS (KT_BY_CGROUP | KT_BY_PID)

static bool add_column(struct cli_top *top, const char *key, enum cli_top_quantity quantity,
                       size_t index)
{
    return kt_vec_push(&top->columns, (struct cli_top_column){key, quantity, index});
}

static int add_columns(struct cli_top *top, struct kt_error *err)
{
    const struct kt_event_list *events = top->meter.tariff.events;
    bool added =
        add_column(top, "cpu", CLI_TOP_CPU, 0) && add_column(top, "memory", CLI_TOP_MEMORY, 0) &&
        (!kt_prices_given(&top->options->prices) || add_column(top, "cost", CLI_TOP_COST, 0)) &&
        (!top->meter.tariff.reserved || add_column(top, "unused", CLI_TOP_UNUSED, 0));

    for (size_t i = 0; top->wait_sampler && i < CLI_TOP_TROUBLES; i++)
        added = added && add_column(top, cli_top_reasons[i], CLI_TOP_WAIT, i);
    for (size_t i = 0; i < top->meter.ratios.count; i++)
        added = added && add_column(top, top->meter.ratios.items[i].key, CLI_TOP_RATIO, i);
    for (size_t i = top->meter.own_event_count; i < events->events.count; i++)
        added = added && add_column(top, events->events.items[i].name, CLI_TOP_EVENT, i);
    return added ? 0 : kt_fail_memory(err);
}

static int choose_sort(struct cli_top *top, const char *key, struct kt_error *err)
{
    char keys[512] = "";

    for (top->sort = 0; top->sort < top->columns.count; top->sort++) {
        const char *known = top->columns.items[top->sort].key;
        if (!strcasecmp(known, key))
            return 0;
        kt_list_name(keys, sizeof(keys), known);
    }
    return kt_fail_usage(err, "cannot sort by '%s'; these options give only %s", key, keys);
}

/* The sampler's threads inherit the mask. */
int cli_top_open_sampler(struct cli_top *top, struct kt_sampler_options options,
                         struct kt_sampler **sampler, struct kt_error *err)
{
    sigset_t terminal, original;

    if (!top->clock.events.count &&
        kt_event_list_parse(&top->clock, top->options->events.catalog, "cpu-clock", err))
        return -1;
    options.events = &top->clock;
    options.keys = KT_KEY_CGROUP;
    options.notices = cli_notices;
    sigemptyset(&terminal);
    sigaddset(&terminal, SIGWINCH);
    sigaddset(&terminal, SIGTSTP);
    pthread_sigmask(SIG_BLOCK, &terminal, &original);
    const int result = kt_sampler_open(cli_run_scope(top->meter.run), &options, sampler, err);
    pthread_sigmask(SIG_SETMASK, &original, NULL);
    return result;
}

int cli_top_open(struct cli_top *top, struct cli_meter_options *options, const char *sort,
                 bool off_cpu, struct kt_error *err)
{
    /* Its stacks are never shown, so they are made as cheap as they can be. */
    const struct kt_sampler_options waits = {.frequency = 1,
                                             .off_cpu = true,
                                             .samples_waits = true,
                                             .no_wait_stacks = true,
                                             .frame_pointers_only = true,
                                             .no_inline = true};

    top->options = options;
    if (cli_meter_open(&top->meter, options, BY_PROCESS, err) ||
        (off_cpu && cli_top_open_sampler(top, waits, &top->wait_sampler, err)))
        return -1;
    const size_t event_count = top->meter.span.event_count;
    kt_bill_init(&top->next_bill, options->depth, event_count);
    kt_counts_init(&top->next_processes, BY_PROCESS, event_count);
    return add_columns(top, err) || choose_sort(top, sort, err) ? -1 : 0;
}

bool cli_top_shows(const struct cli_top *top, const struct cli_top_column *column)
{
    return column->quantity != CLI_TOP_MEMORY || top->bill.has_memory;
}

double cli_top_value(const struct cli_top *top, const struct cli_top_column *column,
                     const struct kt_bill_row *row)
{
    const double seconds = (double)top->bill.elapsed_ns / KT_NS_PER_SECOND, hours = seconds / 3600;

    switch (column->quantity) {
    case CLI_TOP_CPU:
        return 100 * row->cpu_seconds / seconds;
    case CLI_TOP_MEMORY:
        return row->is_cgroup ? 1024 * row->gib_hours / hours : NAN;
    case CLI_TOP_COST:
        return row->cost / hours;
    case CLI_TOP_UNUSED:
        return row->unused.requests ? 100 * row->unused.cpu_seconds / seconds : NAN;
    case CLI_TOP_WAIT:
        return row->is_cgroup ? cli_top_waited(&top->waits, row->name, column->index) : NAN;
    case CLI_TOP_RATIO:
        return cli_meter_ratio(&top->meter, &top->bill, row, column->index);
    default:
        return cli_meter_event(&top->meter, row, column->index) / seconds;
    }
}

static int compare_lines(const void *left, const void *right)
{
    const struct cli_top_line *a = left, *b = right;

    if (a->row->is_cgroup != b->row->is_cgroup)
        return b->row->is_cgroup - a->row->is_cgroup;
    return a->rank != b->rank ? KT_COMPARE(b->rank, a->rank) : strcmp(a->row->name, b->row->name);
}

static const struct kt_bill_row *followed_row(const struct cli_top *top)
{
    return top->follows && top->lines.count ? top->lines.items[top->selected].row : NULL;
}

static void sort_lines(struct cli_top *top, const struct kt_bill_row *followed)
{
    KT_VEC_EACH (line, &top->lines) {
        const double value = cli_top_value(top, &top->columns.items[top->sort], line->row);
        line->rank = isnan(value) ? -INFINITY : top->ascending ? -value : value;
    }
    if (top->lines.count)
        qsort(top->lines.items, top->lines.count, sizeof(*top->lines.items), compare_lines);
    top->selected = top->lines.count ? KT_MIN(top->selected, top->lines.count - 1) : 0;
    for (size_t i = 0; followed && i < top->lines.count; i++) {
        if (!strcmp(top->lines.items[i].row->name, followed->name))
            top->selected = i;
    }
}

void cli_top_sort(struct cli_top *top)
{
    sort_lines(top, followed_row(top));
}

static int publish_interval(struct cli_top *top, struct kt_error *err)
{
    const struct kt_bill_row *followed = followed_row(top);
    struct kt_bill shown = top->bill;

    cli_top_waits_free(&top->waits);
    top->waits = top->next_waits;
    top->next_waits = (struct cli_top_waits){0};
    if (cli_top_waits_finish(&top->waits, &top->next_bill, &top->next_waits, err))
        return -1;
    if (!kt_vec_reserve(&top->lines, top->next_bill.rows.count))
        return kt_fail_memory(err);
    top->bill = top->next_bill;
    kt_bill_init(&top->next_bill, top->bill.depth, top->bill.event_count);

    kt_counts_free(&top->processes);
    top->processes = top->next_processes;
    kt_counts_init(&top->next_processes, BY_PROCESS, top->bill.event_count);

    top->lines.count = top->bill.rows.count;
    for (size_t i = 0; i < top->lines.count; i++)
        top->lines.items[i].row = &top->bill.rows.items[i];
    sort_lines(top, followed);
    kt_bill_free(&shown);
    return 0;
}

static int take_waits(struct cli_top *top, struct kt_error *err)
{
    KT_CLEANUP(kt_profile_freep) struct kt_profile *drained = kt_profile_new();

    if (!drained)
        return kt_fail_memory(err);
    if (kt_sampler_drain(top->wait_sampler, drained, err))
        return -1;
    return cli_top_waits_add(&top->next_waits, drained, &top->next_bill, err);
}

int cli_top_update(struct cli_top *top, bool publish, struct kt_error *err)
{
    if (cli_meter_charge(&top->meter, &top->next_bill, err) ||
        kt_counts_add(&top->next_processes, &top->meter.span, err) ||
        (top->wait_sampler && take_waits(top, err)) || cli_top_sample(top, err))
        return -1;
    return publish ? publish_interval(top, err) : 0;
}

int cli_top_close(struct cli_top *top)
{
    cli_top_leave(top);
    kt_sampler_freep(&top->wait_sampler);
    kt_event_list_free(&top->clock);
    cli_top_waits_free(&top->waits);
    cli_top_waits_free(&top->next_waits);
    kt_vec_free(&top->columns);
    kt_vec_free(&top->lines);
    kt_bill_free(&top->bill);
    kt_bill_free(&top->next_bill);
    kt_counts_free(&top->processes);
    kt_counts_free(&top->next_processes);
    return cli_meter_close(&top->meter);
}
