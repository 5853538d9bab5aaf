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
    OPTION_GIB_HOUR,
    OPTION_RANGE,
    OPTION_BASE_RANGE,
    OPTION_SLICE,
    OPTION_FAIL_OVER,
    OPTION_LINES,
    OPTION_WAITS,
    OPTION_BRANCHES,
    OPTION_SOURCE,
    OPTION_SOURCE_DIR,
    OPTION_STDIO,
};

static const struct argp_option report_options[] = {
    {.doc = "Sources and filters:", .group = 1},
    {"input", 'i', "SOURCE", 0, "Read this source, as if it stood alone among the options", 0},
    {"clickhouse", OPTION_CLICKHOUSE, "URL", 0, "Read the fleet's samples from this server", 0},
    {"focus", OPTION_FOCUS, "REGEX", 0, "Keep only stacks with a frame that matches", 0},
    {"ignore", OPTION_IGNORE, "REGEX", 0, "Drop stacks with a frame that matches", 0},
    {"range", OPTION_RANGE, "FROM..TO", 0, "Keep this part of the run, such as 4s..4.3s", 0},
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
    {"base-range", OPTION_BASE_RANGE, "FROM..TO", 0, "Keep this part of the base's run", 0},
    {"fail-over", OPTION_FAIL_OVER, "PERCENT", 0,
     "Exit with status 3 if a cost grew by more than this, beyond the sampling noise", 0},
    {.doc = "The table of functions:", .group = 4},
    {"format", OPTION_FORMAT, "table|csv|json", 0, "Print in this layout", 0},
    {"callers", OPTION_CALLERS, "FUNCTION", 0, "List what calls this function", 0},
    {"callees", OPTION_CALLEES, "FUNCTION", 0, "List what this function calls", 0},
    {"lines", OPTION_LINES, NULL, 0, "Give each source line a row", 0},
    {"waits", OPTION_WAITS, NULL, 0, "List the waits instead, with their reasons and causes", 0},
    {"branches", OPTION_BRANCHES, NULL, 0,
     "List the recorded branches instead; '--value mispredicted' orders them by that", 0},
    {"source", OPTION_SOURCE, "FUNCTION", 0, "Print this function's source, with its weights", 0},
    {"source-dir", OPTION_SOURCE_DIR, "DIR", 0, "Look for its source files in this folder", 0},
    {"stdio", OPTION_STDIO, NULL, 0, "Print the table, also beside -o", 0},
    {"sort", OPTION_SORT, "self|total|ratio|change", 0, "Order the rows by this", 0},
    {"limit", 'n', "ROWS", 0, "Print this many rows; 0 for all. On a terminal the default is 40",
     0},
    {"self", OPTION_SELF, NULL, 0, "Leave a function's callees out of its ratios", 0},
    {"cpu-hour", OPTION_CPU_HOUR, "PRICE", 0, "Price each function's CPU time", 0},
    {"gib-hour", OPTION_GIB_HOUR, "PRICE", 0, "Price the memory that each function holds", 0},
    {.doc = "Output:", .group = 5},
    {"slice", OPTION_SLICE, "DURATION", 0, "The length of each slice of --by time", 0},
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

/* Zero is no duration, but it is a place to start from. */
static uint64_t parse_offset(const char *option, const char *text)
{
    const size_t zeros = strspn(text, "0.");
    struct kt_error err;
    uint64_t ns = 0;

    if (*text && !(zeros && strspn(text + zeros, "umshd") == strlen(text + zeros)))
        cli_check_option(kt_parse_duration(text, KT_NS_PER_SECOND, &ns, &err), option, &err);
    return ns;
}

static struct kt_range parse_range(const char *option, char *text)
{
    char *dots = strstr(text, "..");

    if (!dots)
        cli_usage_error("%s: '%s' is not FROM..TO; write one like 4s..4.3s, 10s.. or ..500ms",
                        option, text);
    *dots = '\0';

    const struct kt_range range = {parse_offset(option, text), parse_offset(option, dots + 2)};
    if (dots[2] && range.until_ns <= range.from_ns)
        cli_usage_error("%s: '%s' is not before '%s'", option, *text ? text : "0", dots + 2);
    return range;
}

static double parse_percent(const char *text)
{
    char *end;
    const double percent = kt_strtod(text, &end);

    if (end == text || (*end && strcmp(end, "%") != 0) || !(percent >= 0 && percent < 1e9))
        cli_usage_error("--fail-over: '%s' is not a percentage, such as 10", text);
    return percent / 100;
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
    case OPTION_SOURCE:
        if (table->pivot)
            cli_usage_error("give one --callers, --callees or --source at a time");
        table->scope = key == OPTION_CALLERS   ? KT_FUNCTIONS_CALLERS
                       : key == OPTION_CALLEES ? KT_FUNCTIONS_CALLEES
                                               : KT_FUNCTIONS_PIVOT;
        table->pivot = text;
        table->grain = key == OPTION_SOURCE ? KT_GRAIN_LINE : table->grain;
        break;
    case OPTION_LINES:
        table->grain = KT_GRAIN_LINE;
        break;
    case OPTION_WAITS:
        options->lists_waits = true;
        break;
    case OPTION_BRANCHES:
        options->lists_branches = true;
        break;
    case OPTION_SOURCE_DIR:
        options->source_folder = text;
        break;
    case OPTION_STDIO:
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
    case OPTION_GIB_HOUR:
        cli_check_option(kt_price_parse(text, &options->gib_hour, &err), "--gib-hour", &err);
        options->output.gib_hour = table->gib_hour = &options->gib_hour;
        break;
    case OPTION_CPU_HOUR:
        cli_check_option(kt_price_parse(text, &options->cpu_hour, &err), "--cpu-hour", &err);
        options->output.cpu_hour = table->cpu_hour = &options->cpu_hour;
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
    case OPTION_FAIL_OVER:
        options->growth_limit = parse_percent(text);
        options->can_fail = true;
        return 0;
    case OPTION_BASE_RANGE:
        options->base_cut.range = parse_range("--base-range", text);
        break;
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
    struct kt_error err;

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
    case OPTION_RANGE:
        options->cut.range = parse_range("--range", text);
        return 0;
    case OPTION_SLICE:
        cli_check_option(kt_parse_duration(text, KT_NS_PER_SECOND, &options->cut.slice_ns, &err),
                         "--slice", &err);
        return 0;
    case 'i':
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

/* Whether one of the first labels of either kind has the key. */
static bool names_key(const struct cli_filter *filter, size_t labels, size_t excluded,
                      const char *key)
{
    return kt_row_label(&(struct kt_row){.labels = filter->labels.items, .label_count = labels},
                        key) ||
           kt_row_label(&(struct kt_row){.labels = filter->excluded.items, .label_count = excluded},
                        key);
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

    const size_t own_excluded = base->excluded.count;
    KT_VEC_EACH (label, &options->filter.labels)
        if (!names_key(base, own.where_count, own_excluded, label->key))
            cli_filter_add_label(base, *label);
    KT_VEC_EACH (label, &options->filter.excluded)
        if (!names_key(base, own.where_count, own_excluded, label->key) &&
            !kt_vec_push(&base->excluded, *label))
            cli_usage_error("out of memory");
}

static bool has_key(const struct cli_output *output, const char *wanted)
{
    KT_VEC_EACH (key, &output->by)
        if (!strcmp(*key, wanted))
            return true;
    return false;
}

static void complete_cuts(struct cli_report_options *options)
{
    const struct kt_range base_range = options->base_cut.range;

    options->cut.by_time = has_key(&options->output, KT_TIME_KEY);
    options->cut.by_file = has_key(&options->output, KT_FILE_KEY);
    options->cut.excluded = options->filter.excluded.items;
    options->cut.excluded_count = options->filter.excluded.count;
    options->base_cut = options->cut;
    options->base_cut.range = base_range;
    options->base_cut.excluded = options->base_filter.excluded.items;
    options->base_cut.excluded_count = options->base_filter.excluded.count;
}

static void check_options(const struct cli_report_options *options)
{
    if (options->table.order == KT_ORDER_CHANGE && !options->compares)
        cli_usage_error("--sort change needs --diff");
    if (options->per_second && !options->compares)
        cli_usage_error("--per-second needs --diff");
    if (options->can_fail && !options->compares)
        cli_usage_error("--fail-over needs --diff");
    if (options->table.grain == KT_GRAIN_LINE && options->compares)
        cli_usage_error("lines move between versions, so --lines and --source take no --diff");
    if (options->lists_waits &&
        (options->compares || options->table.pivot || options->table.grain != KT_GRAIN_FUNCTION))
        cli_usage_error("--waits takes no --diff, --callers, --callees, --lines or --source");
    if (options->lists_branches &&
        (options->lists_waits || options->compares || options->table.pivot || options->order_given))
        cli_usage_error(
            "--branches takes no --waits, --diff, --callers, --callees, --source or --sort");
    if (options->source_folder && options->table.scope != KT_FUNCTIONS_PIVOT)
        cli_usage_error("--source-dir needs --source");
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
        "  ktally report --range 4s..4.3s --lines\n"
        "  ktally report --value wall --where 'wait!=poll' -o wall.html\n"
        "  ktally report after.pb.gz --diff before.pb.gz --fail-over 10\n"
        "  ktally report /var/lib/ktally --since 10m --by cgroup --cpu-hour 0.04",
        .children = children};
    struct kt_filter *filter = &options->filter.filter;

    options->filter.can_exclude = options->base_filter.can_exclude = true;
    options->output.by_help = "Tell stacks apart by any label, such as comm (the default), pid or "
                              "cgroup; by time; by file, the program or library; or 'none'";
    cli_parse(&parser, argc, argv, options);
    check_options(options);
    if (!options->sources.count && access(CLI_USUAL_PROFILE, F_OK))
        cli_usage_error("name a profile to read: there is no " CLI_USUAL_PROFILE " here");
    if (!options->sources.count && !kt_vec_push(&options->sources, CLI_USUAL_PROFILE))
        cli_usage_error("out of memory");
    options->wants_table |= !options->output.paths.count;
    if (options->cut.slice_ns && !has_key(&options->output, KT_TIME_KEY)) {
        options->output.by_given = true;
        if (!kt_vec_push(&options->output.by, KT_TIME_KEY))
            cli_usage_error("out of memory");
    }
    KT_VEC_EACH (path, &options->output.paths)
        filter->keeps_times |= kt_ends_with(*path, ".html") && !options->compares;
    filter->regroup = options->output.by_given && !options->lists_waits;
    filter->keys = options->output.by.items;
    filter->key_count = options->output.by.count;
    complete_base_filter(options);
    complete_cuts(options);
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
