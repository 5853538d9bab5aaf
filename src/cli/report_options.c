#include "cli/report_options.h"

#include <errno.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/report_sources.h"
#include "metric/price.h"

enum {
    OPTION_CLICKHOUSE = 0x100,
    OPTION_FOCUS,
    OPTION_IGNORE,
    OPTION_RATIO,
    OPTION_DIFF,
    OPTION_PER_SECOND,
    OPTION_BASE_WHERE,
    OPTION_BASE_SINCE,
    OPTION_BASE_UNTIL,
    OPTION_FORMAT,
    OPTION_CALLERS,
    OPTION_CALLEES,
    OPTION_SORT,
    OPTION_SELF,
    OPTION_CPU_HOUR,
};

static const struct argp_option report_options[] = {
    {.doc = "Sources and filters:", .group = 1},
    {"clickhouse", OPTION_CLICKHOUSE, "URL", 0, "Read the fleet's samples from this server", 0},
    {"focus", OPTION_FOCUS, "REGEX", 0, "Keep only stacks with a frame that matches", 0},
    {"ignore", OPTION_IGNORE, "REGEX", 0, "Drop stacks with a frame that matches", 0},
    {.doc = "Ratios:", .group = 2},
    {"ratio", OPTION_RATIO, "EVENT/EVENT", 0, "Divide two events' totals. Repeatable", 0},
    {.doc = "Comparing:", .group = 3},
    {"diff", OPTION_DIFF, "BASE", 0, "Compare with this source, by amount and by share", 0},
    {"per-second", OPTION_PER_SECOND, NULL, 0, "Compare amounts a second, not those of whole runs",
     0},
    {"base-where", OPTION_BASE_WHERE, "KEY=VALUE", 0,
     "Filter the base; without --diff, it comes from the same sources", 0},
    {"base-since", OPTION_BASE_SINCE, "TIME", 0, "Start the base at this time", 0},
    {"base-until", OPTION_BASE_UNTIL, "TIME", 0, "End the base at this time", 0},
    {.doc = "The table of functions:", .group = 4},
    {"format", OPTION_FORMAT, "table|csv|json", 0, "Print in this layout", 0},
    {"callers", OPTION_CALLERS, "FUNCTION", 0, "List what calls this function", 0},
    {"callees", OPTION_CALLEES, "FUNCTION", 0, "List what this function calls", 0},
    {"sort", OPTION_SORT, "self|total|ratio|change", 0, "Order the rows by this", 0},
    {"limit", 'n', "ROWS", 0, "Print this many rows; 0 for all. On a terminal the default is 40",
     0},
    {"self", OPTION_SELF, NULL, 0, "Leave a function's callees out of its ratios", 0},
    {"cpu-hour", OPTION_CPU_HOUR, "PRICE", 0, "Price each function's CPU time", 0},
    {.doc = "Output:", .group = 5},
    {0},
};

static void compile_pattern(const char *option, const char *text, regex_t *pattern,
                            const regex_t **slot)
{
    char cause[128];

    if (*slot)
        cli_usage_error("%s is given twice; join the patterns with '|'", option);
    const int status = regcomp(pattern, text, REG_EXTENDED | REG_NOSUB);
    if (status) {
        regerror(status, pattern, cause, sizeof(cause));
        cli_usage_error("%s: '%s' is not a regular expression: %s", option, text, cause);
    }
    *slot = pattern;
}

static enum kt_function_order parse_order(const char *text)
{
    static const char *const names[] = {[KT_ORDER_SELF] = "self",
                                        [KT_ORDER_TOTAL] = "total",
                                        [KT_ORDER_RATIO] = "ratio",
                                        [KT_ORDER_CHANGE] = "change"};

    for (size_t i = 0; i < KT_COUNT_OF(names); i++)
        if (!strcasecmp(text, names[i]))
            return (enum kt_function_order)i;
    cli_usage_error("--sort: unknown order '%s'; use self, total, ratio or change", text);
}

static error_t parse_table_option(struct cli_report_options *options, int key, const char *text)
{
    struct kt_function_table *table = &options->table;
    struct kt_error err;
    uint64_t limit = 0;

    switch (key) {
    case OPTION_FORMAT:
        cli_check_option(kt_table_parse_format(text, &table->format, &err), "--format", &err);
        break;
    case OPTION_CALLERS:
    case OPTION_CALLEES:
        if (table->pivot)
            cli_usage_error("give one --callers or --callees at a time");
        table->scope = key == OPTION_CALLERS ? KT_FUNCTIONS_CALLERS : KT_FUNCTIONS_CALLEES;
        table->pivot = text;
        break;
    case OPTION_SORT:
        table->order = parse_order(text);
        options->order_given = true;
        break;
    case 'n':
        cli_check_option(kt_parse_u64(text, 0, UINT32_MAX, &limit, &err), "--limit", &err);
        table->limit = limit;
        options->limit_given = true;
        break;
    case OPTION_SELF:
        table->ratios_of_self = true;
        break;
    case OPTION_CPU_HOUR:
        cli_check_option(kt_price_parse(text, &options->cpu_hour, &err), "--cpu-hour", &err);
        table->cpu_hour = &options->cpu_hour;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    options->wants_table = true;
    return 0;
}

static error_t parse_base_option(struct cli_report_options *options, int key, char *text)
{
    switch (key) {
    case OPTION_DIFF:
        if (options->base)
            cli_usage_error("--diff is given twice; merge the bases into one file first");
        options->base = text;
        break;
    case OPTION_PER_SECOND:
        options->per_second = true;
        return 0;
    case OPTION_BASE_WHERE:
        cli_filter_add_where(&options->base_filter, "--base-where", text);
        break;
    case OPTION_BASE_SINCE:
        options->base_filter.filter.since_unix_ns = cli_parse_time("--base-since", text);
        break;
    case OPTION_BASE_UNTIL:
        options->base_filter.filter.until_unix_ns = cli_parse_time("--base-until", text);
        break;
    default:
        return parse_table_option(options, key, text);
    }
    options->compares = true;
    return 0;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct cli_report_options *options = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->filter;
        state->child_inputs[1] = &options->metrics;
        state->child_inputs[2] = &options->output;
        return 0;
    case OPTION_CLICKHOUSE:
        if (!cli_report_is_url(text))
            cli_usage_error("--clickhouse: the URL must start with http:// or https://");
        return kt_vec_push(&options->sources, text) ? 0 : ENOMEM;
    case ARGP_KEY_ARG:
        return kt_vec_push(&options->sources, text) ? 0 : ENOMEM;
    case OPTION_FOCUS:
        compile_pattern("--focus", text, &options->focus, &options->filter.filter.focus);
        return 0;
    case OPTION_IGNORE:
        compile_pattern("--ignore", text, &options->ignore, &options->filter.filter.ignore);
        return 0;
    case OPTION_RATIO:
        return kt_vec_push(&options->ratios, text) ? 0 : ENOMEM;
    default:
        return parse_base_option(options, key, text);
    }
}

/* The base is filtered like the profile, except where the --base options say otherwise. */
static void complete_base_filter(struct cli_report_options *options)
{
    struct cli_filter *base = &options->base_filter;
    const struct kt_filter own = base->filter;

    base->filter = options->filter.filter;
    if (options->base || own.since_unix_ns || own.until_unix_ns) {
        base->filter.since_unix_ns = own.since_unix_ns;
        base->filter.until_unix_ns = own.until_unix_ns;
    }
    base->filter.where = own.where;
    base->filter.where_count = own.where_count;
    KT_VEC_EACH (label, &options->filter.labels) {
        const struct kt_row given = {.labels = base->labels.items, .label_count = own.where_count};
        if (!kt_row_label(&given, label->key))
            cli_filter_add_label(base, *label);
    }
}

static void check_options(const struct cli_report_options *options)
{
    if (options->table.order == KT_ORDER_CHANGE && !options->compares)
        cli_usage_error("--sort change needs --diff");
    if (options->per_second && !options->compares)
        cli_usage_error("--per-second needs --diff");
    KT_VEC_EACH (path, &options->output.paths) {
        if (options->wants_table && cli_output_is_standard(*path))
            cli_usage_error("'-o -' and the table's options both want standard output; drop one");
        if (options->compares && kt_ends_with(*path, ".pb.gz"))
            cli_usage_error("'%s' cannot hold a comparison; write .html, .svg or .folded", *path);
    }
}

void cli_report_parse(struct cli_report_options *options, int argc, char **argv)
{
    static const struct argp_child children[] = {{&cli_filter_argp, .group = 1},
                                                 {&cli_metric_argp, .group = 2},
                                                 {&cli_output_argp, .group = 5},
                                                 {0}};
    static const struct argp parser = {
        report_options, parse_option, "[SOURCE...]",
        "Read, merge, filter, compare and convert profiles. A source is a pprof or folded file, "
        "'-', or an agent's store folder; the default is ktally.pb.gz. With no -o, print a table "
        "of functions."
        "\vExamples:\n"
        "  ktally report a.pb.gz b.pb.gz -o flame.html\n"
        "  ktally report --callers malloc\n"
        "  ktally report --ratio page-faults/cpu-clock --format json\n"
        "  ktally report after.pb.gz --diff before.pb.gz\n"
        "  ktally report /var/lib/ktally --since 10m --by cgroup --cpu-hour 0.04",
        .children = children};
    struct kt_filter *filter = &options->filter.filter;

    cli_parse(&parser, argc, argv, options);
    check_options(options);
    if (!options->sources.count && access(CLI_USUAL_PROFILE, F_OK))
        cli_usage_error("name a profile to read: there is no " CLI_USUAL_PROFILE " here");
    if (!options->sources.count && !kt_vec_push(&options->sources, CLI_USUAL_PROFILE))
        cli_usage_error("out of memory");
    options->wants_table |= !options->output.paths.count;
    filter->regroup = options->output.by_given;
    filter->keys = options->output.by.items;
    filter->key_count = options->output.by.count;
    complete_base_filter(options);
}

void cli_report_options_free(struct cli_report_options *options)
{
    if (options->filter.filter.focus)
        regfree(&options->focus);
    if (options->filter.filter.ignore)
        regfree(&options->ignore);
    kt_vec_free(&options->sources);
    kt_vec_free(&options->ratios);
    cli_filter_free(&options->filter);
    cli_filter_free(&options->base_filter);
    cli_metric_options_free(&options->metrics);
    cli_output_free(&options->output);
}
