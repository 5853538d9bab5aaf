/* ktally report: read, merge, filter, compare and convert profiles. */
#include <inttypes.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/report_options.h"
#include "cli/report_sources.h"

#define TERMINAL_ROWS 40
#define UNEQUAL_LENGTHS 1.05

struct report {
    struct cli_report_options options;
    struct kt_metrics *metrics;
    struct kt_profile *profile, *base;
    struct kt_view view;
    struct kt_diff diff;
    struct kt_formula_list formulas;
    size_t asked_count;
};

static void report_free(struct report *report)
{
    kt_formula_list_free(&report->formulas);
    kt_profile_free(report->profile);
    kt_profile_free(report->base);
    if (report->metrics)
        kt_metrics_free(report->metrics);
    cli_report_options_free(&report->options);
}

static void say_losses(const struct kt_profile *profile, const char *whose)
{
    for (size_t i = 0; i < kt_profile_loss_count(profile); i++) {
        const struct kt_loss *loss = kt_profile_loss(profile, i);
        cli_say("%s was recorded with %" PRIu64 " %s (%s)", whose, loss->count, loss->kind,
                loss->reason);
    }
    cli_say_scaling(profile);
}

/* Folded stacks and CSV name no unit, so say when it is not the usual one. */
static void say_weight(const struct report *report)
{
    const struct kt_profile_event *event =
        kt_profile_column_event(report->profile, report->view.column);

    if (event && event->columns.samples != KT_NO_COLUMN &&
        event->columns.total == report->view.column && !report->options.output.value)
        cli_say("'%s' was sampled at several rates, so the weight is its total, not its samples",
                event->name);
}

/* Only the user knows whether the longer run did the same work more slowly, or more work. */
static void say_lengths(const struct report *report)
{
    const double after = (double)kt_profile_span(report->profile).duration_ns / KT_NS_PER_SECOND;
    const double before = (double)kt_profile_span(report->base).duration_ns / KT_NS_PER_SECOND;

    if (!report->diff.per_second && KT_MIN(before, after) > 0 &&
        KT_MAX(before, after) > UNEQUAL_LENGTHS * KT_MIN(before, after))
        cli_say(
            "the base ran for %.2f s and the profile for %.2f s; whole runs are compared, as for "
            "one job done twice; for two spells of a steady load, add --per-second",
            before, after);
}

static int load_base(struct report *report, struct kt_error *err)
{
    struct cli_report_options *options = &report->options;

    if (cli_report_load(options->base ? &options->base : options->sources.items,
                        options->base ? 1 : options->sources.count, &options->base_filter.filter,
                        &report->base, err) ||
        kt_diff_init(&report->diff, report->profile, &report->view, report->base, err))
        return kt_fail_within(err, "--diff");
    if (options->per_second && kt_diff_per_second(&report->diff, report->profile, err))
        return kt_fail_within(err, "--per-second");
    say_losses(report->base, "the base");
    say_lengths(report);
    options->output.diff = options->table.diff = &report->diff;
    return 0;
}

static int add_formulas(struct report *report, struct kt_error *err)
{
    if (!kt_profile_event_count(report->profile))
        return 0;
    KT_VEC_EACH (text, &report->options.ratios)
        if (kt_formula_list_parse(&report->formulas, report->profile, *text, err))
            return kt_fail_within(err, "--ratio");
    if (kt_formula_list_add_metrics(&report->formulas, report->profile, report->metrics,
                                    &cli_notices, err))
        return -1;
    report->asked_count = report->formulas.formulas.count;
    if (!report->asked_count)
        return kt_formula_list_add_builtin(&report->formulas, report->profile, err);
    report->options.output.asked_ratios = &report->formulas;
    return 0;
}

/* A wrong name must be refused before any file is replaced. */
static int check_pivot(const struct report *report, const char *pivot, struct kt_error *err)
{
    KT_CLEANUP(kt_identities_free) struct kt_identities identities = {0};
    uint32_t index;

    if (kt_identities_build(&identities, report->profile, report->base, err))
        return -1;
    return kt_identities_find(&identities, pivot, &index, err);
}

static int prepare_table(struct report *report, struct kt_error *err)
{
    struct cli_report_options *options = &report->options;
    struct kt_function_table *table = &options->table;
    const bool terminal = table->format == KT_TABLE_TEXT && isatty(STDOUT_FILENO);

    table->profile = report->profile;
    table->view = report->view;
    table->view.key_count = options->output.by.count;
    table->formulas = &report->formulas;
    table->asked_count = report->asked_count;
    table->colour = cli_wants_colour(stdout);
    if (!options->order_given)
        table->order = kt_function_table_usual_order(table);
    if (!options->limit_given && terminal)
        table->limit = TERMINAL_ROWS;
    if (!kt_profile_event_count(report->profile)) {
        table->cpu_hour = NULL;
        return 0;
    }
    if (table->cpu_hour && kt_profile_cpu_column(report->profile) == KT_NO_COLUMN)
        return kt_fail_usage(err, "--cpu-hour: the profile has no CPU time; record cpu-clock or "
                                  "task-clock, and keep it as .pb.gz");
    if (table->order == KT_ORDER_RATIO && !report->formulas.formulas.count)
        return kt_fail_usage(err, "--sort ratio needs --ratio or -M");
    return table->pivot ? check_pivot(report, table->pivot, err) : 0;
}

static int run(struct report *report, struct kt_error *err)
{
    struct cli_report_options *options = &report->options;
    const bool writes_files = options->output.paths.count;

    if (cli_metrics_open(&options->metrics, &report->metrics, err) ||
        (writes_files && cli_output_open(&options->output, err)) ||
        cli_report_load(options->sources.items, options->sources.count, &options->filter.filter,
                        &report->profile, err) ||
        cli_output_view(&options->output, report->profile, &report->view, err) ||
        (options->compares && load_base(report, err)) || add_formulas(report, err) ||
        prepare_table(report, err))
        return -1;
    /* Not a URL, which may hold a password. */
    if (options->sources.count == 1 && !cli_report_is_url(options->sources.items[0]))
        options->output.title = basename(options->sources.items[0]);
    say_losses(report->profile, "the profile");
    say_weight(report);
    if (!kt_profile_row_count(report->profile))
        cli_say("no samples: the sources have none, or none pass the filters");
    if ((writes_files && cli_output_write(&options->output, report->profile, err)) ||
        (options->wants_table && kt_function_table_write(stdout, &options->table, err)))
        return -1;
    return cli_flush(err);
}

int cli_report(int argc, char **argv)
{
    KT_CLEANUP(report_free) struct report report = {0};
    struct kt_error err;

    cli_report_parse(&report.options, argc, argv);
    return run(&report, &err) ? cli_fail(&err) : 0;
}
