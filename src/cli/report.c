/* ktally report: read, merge, filter, compare and convert profiles. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "cli/cli.h"
#include "cli/report_options.h"
#include "cli/report_sources.h"
#include "format/branch_table.h"
#include "format/function_source.h"
#include "format/wait_table.h"
#include "profile/gpu.h"
#include "profile/growth.h"
#include "profile/wall.h"

#define TERMINAL_ROWS 40
#define TERMINAL_ROWS_A_SLICE 3
#define TOLD_GROWTHS 10
#define EXIT_GROWN 3
#define UNEQUAL_LENGTHS 1.05

struct report {
    struct cli_report_options options;
    struct kt_metrics *metrics;
    struct kt_profile *profile, *base;
    struct kt_view view;
    struct kt_diff diff;
    struct kt_formula_list formulas;
    struct kt_cgroup_efficiencies counted;
    size_t asked_count;
    KT_VEC(const char *) table_keys;
    bool has_grown;
};

static void report_free(struct report *report)
{
    kt_formula_list_free(&report->formulas);
    kt_cgroup_efficiencies_free(&report->counted);
    kt_profile_free(report->profile);
    kt_profile_free(report->base);
    kt_vec_free(&report->table_keys);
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

    if (event && event->columns.samples != KT_NO_COLUMN && !kt_event_is_weighed(event) &&
        event->columns.total == report->view.column && !report->options.output.value)
        cli_say("'%s' was sampled at several rates, so the weight is its total, not its samples",
                event->name);
}

/* Only the user knows whether the longer run did the same work more slowly, or more work. */
static void say_lengths(const struct report *report)
{
    const double after = (double)kt_profile_measured_ns(report->profile) / KT_NS_PER_SECOND;
    const double before = (double)kt_profile_measured_ns(report->base) / KT_NS_PER_SECOND;

    if (!report->diff.per_second && !kt_profile_is_level(report->profile, report->view.column) &&
        KT_MIN(before, after) > 0 &&
        KT_MAX(before, after) > UNEQUAL_LENGTHS * KT_MIN(before, after))
        cli_say(
            "the base ran for %.2f s and the profile for %.2f s; whole runs are compared, as for "
            "one job done twice; for two spells of a steady load, add --per-second",
            before, after);
}

static bool is_made_by_cut(const char *key)
{
    return !strcmp(key, KT_TIME_KEY) || !strcmp(key, KT_FILE_KEY);
}

/* A cut needs every label, so the sources are then regrouped only after it. */
static int load(const char *const *sources, size_t count, const struct kt_filter *filter,
                const struct kt_cut *cut, struct kt_profile **profile, struct kt_error *err)
{
    const bool needs_times = cut->by_time || kt_cut_has_range(cut);
    struct kt_filter whole = *filter;

    if (!needs_times && !cut->by_file && !cut->excluded_count)
        return cli_report_load(sources, count, filter, profile, err);
    whole.regroup = false;
    whole.key_count = 0;
    whole.keeps_times |= needs_times;
    if (cli_report_load(sources, count, &whole, profile, err))
        return -1;
    for (size_t i = 0; i < filter->key_count; i++)
        if (!is_made_by_cut(filter->keys[i]) &&
            kt_profile_check_key(*profile, filter->keys[i], err))
            return -1;
    for (size_t i = 0; i < cut->excluded_count; i++) {
        struct kt_error absent;
        if (kt_profile_check_key(*profile, cut->excluded[i].key, &absent))
            cli_say("no sample has the key '%s', so it leaves none out", cut->excluded[i].key);
    }
    return kt_profile_cut(profile, cut, filter, &cli_notices, err);
}

/* Counts the base's GPU samples at the profile's interval. Two parts of one source share theirs. */
static int align_gpu_base(const struct report *report, struct kt_error *err)
{
    const struct kt_gpu_interval interval = kt_profile_gpu_interval(report->profile);

    if (kt_profile_gpu_column(report->profile) == KT_NO_COLUMN ||
        kt_profile_gpu_column(report->base) == KT_NO_COLUMN ||
        (!interval.length && !report->options.base && report->options.sources.count == 1))
        return 0;
    if (kt_profile_check_gpu_intervals(report->base, report->profile, err))
        return -1;
    kt_profile_recount_gpu(report->base, interval.length);
    return 0;
}

static int load_base(struct report *report, struct kt_error *err)
{
    struct cli_report_options *options = &report->options;

    if (load(options->base ? &options->base : options->sources.items,
             options->base ? 1 : options->sources.count, &options->base_filter.filter,
             &options->base_cut, &report->base, err) ||
        kt_profile_derive_wall(report->base, err) || align_gpu_base(report, err) ||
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

/* Cgroups' ratios go only with a flame graph of all their samples, and it can do without them. */
static void load_counted(struct report *report)
{
    struct cli_report_options *options = &report->options;
    struct kt_error err;

    if (!cli_output_has_flame(&options->output) || options->compares ||
        options->cut.excluded_count || kt_cut_has_range(&options->cut))
        return;
    if (cli_report_load_counted(options->sources.items, options->sources.count,
                                &options->filter.filter, kt_profile_span(report->profile),
                                &report->counted, &err))
        cli_say("the flame graph has no counted ratios: %s", err.message);
    else
        options->output.counted = &report->counted;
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

/* In the table, "file" is what a row stands for, unless that is a line. */
static int choose_table_keys(struct report *report, struct kt_error *err)
{
    struct kt_function_table *table = &report->options.table;

    if (!kt_vec_reserve(&report->table_keys, report->options.output.by.count))
        return kt_fail_memory(err);
    KT_VEC_EACH (key, &report->options.output.by) {
        if (!strcmp(*key, KT_FILE_KEY) && table->grain == KT_GRAIN_FUNCTION) {
            table->grain = KT_GRAIN_FILE;
            continue;
        }
        if (!strcmp(*key, KT_TIME_KEY))
            table->time_key = &report->table_keys.items[report->table_keys.count];
        report->table_keys.items[report->table_keys.count++] = *key;
    }
    table->view.keys = report->table_keys.items;
    table->view.key_count = report->table_keys.count;
    return 0;
}

static int prepare_table(struct report *report, struct kt_error *err)
{
    struct cli_report_options *options = &report->options;
    struct kt_function_table *table = &options->table;
    const bool terminal = table->format == KT_TABLE_TEXT && isatty(STDOUT_FILENO);

    table->profile = report->profile;
    table->view = report->view;
    if (choose_table_keys(report, err))
        return -1;
    table->formulas = &report->formulas;
    table->asked_count = report->asked_count;
    table->colour = cli_wants_colour(stdout);
    if (!options->order_given)
        table->order = kt_function_table_usual_order(table);
    if (!options->limit_given && terminal)
        table->limit = table->time_key ? TERMINAL_ROWS_A_SLICE : TERMINAL_ROWS;
    if (!kt_profile_event_count(report->profile)) {
        table->cpu_hour = table->gib_hour = NULL;
        return 0;
    }
    if (table->cpu_hour && kt_profile_cpu_column(report->profile) == KT_NO_COLUMN)
        return kt_fail_usage(err, "--cpu-hour: the profile has no CPU time; record cpu-clock or "
                                  "task-clock, and keep it as .pb.gz");
    if (table->gib_hour && kt_profile_level_column(report->profile, KT_NO_COLUMN) == KT_NO_COLUMN)
        return kt_fail_usage(err, "--gib-hour: the profile has neither 'resident' nor 'heap'");
    if (table->order == KT_ORDER_RATIO && !report->formulas.formulas.count)
        return kt_fail_usage(err, "--sort ratio needs --ratio or -M");
    return table->pivot ? check_pivot(report, table->pivot, err) : 0;
}

static int print_table(const struct report *report, struct kt_error *err)
{
    const struct kt_function_table *table = &report->options.table;
    const struct kt_function_source source = {report->profile, report->view.column, table->pivot,
                                              report->options.source_folder, &cli_notices};

    if (report->options.lists_waits)
        return kt_wait_table_write(
            stdout,
            &(struct kt_wait_table){report->profile, &report->view, table->format, table->limit},
            err);
    if (report->options.lists_branches) {
        struct kt_branch_table branches = {report->profile, report->view, table->format,
                                           table->limit};
        if (!report->options.output.by_given)
            branches.view.key_count = 0;
        return kt_branch_table_write(stdout, &branches, err);
    }
    if (table->scope == KT_FUNCTIONS_PIVOT && table->format == KT_TABLE_TEXT)
        return kt_function_source_write(stdout, &source, err);
    return kt_function_table_write(stdout, table, err);
}

static void say_growth(const struct report *report, const struct kt_growth *growth)
{
    const struct kt_function *function = growth->function;
    char change[128], keys[256] = "";

    for (size_t i = 0; function && i < report->table_keys.count; i++)
        kt_list_name(keys, sizeof(keys), function->keys[i]);
    kt_diff_describe_change(&report->diff, report->profile, growth->before, growth->after, change,
                            sizeof(change));
    if (function)
        cli_say("'%.300s' grew%s%s, %s its callees: %s", function->name, *keys ? " in " : "", keys,
                growth->is_self ? "without" : "with", change);
    else
        cli_say("the total grew: %s", change);
}

static int judge_growth(struct report *report, struct kt_error *err)
{
    KT_CLEANUP(kt_growths_free) struct kt_growths growths = {0};
    const double limit = report->options.growth_limit;

    if (kt_growths_find(&growths, report->profile, &report->options.table.view, &report->diff,
                        limit, err))
        return -1;
    for (size_t i = 0; i < KT_MIN(growths.found.count, TOLD_GROWTHS); i++)
        say_growth(report, &growths.found.items[i]);
    report->has_grown = growths.found.count;
    cli_say("--fail-over: %zu cost%s grew by more than %g%%, beyond the sampling noise",
            growths.found.count, growths.found.count == 1 ? "" : "s", 100 * limit);
    return 0;
}

static int run(struct report *report, struct kt_error *err)
{
    struct cli_report_options *options = &report->options;
    const bool writes_files = options->output.paths.count;

    if (cli_metrics_open(&options->metrics, &report->metrics, err) ||
        (writes_files && cli_output_open(&options->output, err)) ||
        load(options->sources.items, options->sources.count, &options->filter.filter, &options->cut,
             &report->profile, err) ||
        cli_output_view(&options->output, report->profile, &report->view, err) ||
        (options->compares && load_base(report, err)) || add_formulas(report, err) ||
        prepare_table(report, err))
        return -1;
    /* Not a URL, which may hold a password. */
    if (options->sources.count == 1 && !cli_report_is_url(options->sources.items[0]))
        options->output.title = basename(options->sources.items[0]);
    load_counted(report);
    say_losses(report->profile, "the profile");
    say_weight(report);
    if (!kt_profile_row_count(report->profile))
        cli_say("no samples: the sources have none, or none pass the filters");
    if ((writes_files && cli_output_write(&options->output, report->profile, err)) ||
        (options->wants_table && print_table(report, err)) || cli_flush(err))
        return -1;
    return options->can_fail ? judge_growth(report, err) : 0;
}

int cli_report(int argc, char **argv)
{
    KT_CLEANUP(report_free) struct report report = {0};
    struct kt_error err;

    cli_report_parse(&report.options, argc, argv);
    return run(&report, &err) ? cli_fail(&err) : report.has_grown ? EXIT_GROWN : 0;
}
