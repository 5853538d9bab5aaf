/*
 * Writes the table of functions, as text for people or as CSV and JSON. Fields that were added to
 * the last two come after the keys, so that the older ones keep their places.
 */
#include "format/function_table.h"

#include <math.h>
#include <string.h>

#include "base/number.h"

#define FEW_SAMPLES_MARK "~"
#define SCALED_MARK "*"
/* A smaller share would be printed as 0.00%. */
#define LEAST_SHOWN_SHARE 0.00005

/* A function of the profile, of the base, or of both. */
struct line {
    const struct kt_function *function;
    struct kt_estimate first_ratio;
    double time; /* of its slice, or 0 */
    bool ranked;
    double rank, second_rank;
};

/* Each row passes through the same code; the first pass names the columns instead. */
struct writer {
    const struct kt_function_table *options;
    struct kt_functions functions;
    KT_VEC(struct line) lines;
    struct kt_table table;
    bool text, naming, marked_few, marked_scaled, multiplexed;
    double whole;
    size_t left_out; /* rows that the text has no room for, or that would show nothing */
};

static const double no_sums[2 * KT_PROFILE_MAX_EVENTS + KT_DIFF_COLUMN_COUNT];

static void writer_free(struct writer *writer)
{
    kt_functions_free(&writer->functions);
    kt_vec_free(&writer->lines);
    kt_table_free(&writer->table);
}

/* The sums that a diff adds, by enum kt_diff_column, within a function's self or total. */
static const double *compared(const struct kt_function_table *options, const double *sums)
{
    return options->diff ? sums + kt_profile_column_count(options->profile) : no_sums;
}

static double change_in(const struct kt_function_table *options, const double *sums)
{
    return compared(options, sums)[KT_DIFF_AFTER] - compared(options, sums)[KT_DIFF_BEFORE];
}

static struct kt_estimate estimate(const struct kt_function_table *options, size_t formula,
                                   const struct kt_function *function)
{
    return kt_formula_estimate(&options->formulas->formulas.items[formula],
                               options->ratios_of_self ? function->self : function->total);
}

static size_t formula_count(const struct kt_function_table *options)
{
    return options->formulas ? options->formulas->formulas.count : 0;
}

static void rank(const struct kt_function_table *options, struct line *line)
{
    const struct kt_function *function = line->function;

    if (options->time_key)
        line->time = kt_strtod(function->keys[options->time_key - options->view.keys], NULL);
    line->first_ratio = formula_count(options) ? estimate(options, 0, function)
                                               : (struct kt_estimate){.value = NAN};
    line->second_rank =
        options->order == KT_ORDER_CHANGE ? fabs(change_in(options, function->total)) : 0;
    line->ranked = options->order != KT_ORDER_RATIO || line->first_ratio.reliable;
    if (options->order == KT_ORDER_RATIO && line->ranked)
        line->rank = line->first_ratio.value;
    else if (options->order == KT_ORDER_CHANGE)
        line->rank = fabs(change_in(options, options->pivot ? function->total : function->self));
    else
        line->rank =
            options->order == KT_ORDER_TOTAL ? function->total_weight : function->self_weight;
}

static int compare_lines(const void *left_item, const void *right_item)
{
    const struct line *left = left_item, *right = right_item;

    if (left->time != right->time)
        return KT_COMPARE(left->time, right->time);
    if (left->ranked != right->ranked)
        return KT_COMPARE(right->ranked, left->ranked);
    if (left->rank != right->rank)
        return KT_COMPARE(right->rank, left->rank);
    if (left->second_rank != right->second_rank)
        return KT_COMPARE(right->second_rank, left->second_rank);
    if (left->function->total_weight != right->function->total_weight)
        return KT_COMPARE(right->function->total_weight, left->function->total_weight);
    return strcmp(left->function->name, right->function->name);
}

static int list_lines(struct writer *writer, struct kt_error *err)
{
    const struct kt_function_table *options = writer->options;
    const struct kt_function_query query = {&options->view, options->diff, options->scope,
                                            options->pivot, options->grain};
    size_t kept = 0;

    if (kt_functions_query(&writer->functions, options->profile, &query, err))
        return -1;
    KT_VEC_EACH (function, &writer->functions.rows)
        if (!kt_vec_push(&writer->lines, (struct line){.function = function}))
            return kt_fail_memory(err);
    KT_VEC_EACH (line, &writer->lines) {
        rank(options, line);
        if (line->function->total_weight > 0 ||
            compared(options, line->function->total)[KT_DIFF_SCALED_BASE] > 0 ||
            (options->asked_count && !isnan(line->first_ratio.value)))
            writer->lines.items[kept++] = *line;
    }
    writer->lines.count = kept;
    if (kept)
        qsort(writer->lines.items, kept, sizeof(struct line), compare_lines);
    return 0;
}

static bool shows_something(const struct writer *writer, const struct line *line)
{
    const struct kt_function_table *options = writer->options;
    const struct kt_function *function = line->function;
    const double weight = options->needs_self ? function->self_weight : function->total_weight;
    const double base = compared(options, function->total)[KT_DIFF_SCALED_BASE];

    return !writer->text || fmax(weight, base) >= writer->whole * LEAST_SHOWN_SHARE ||
           (options->asked_count && line->first_ratio.reliable);
}

static void drop_lines(struct writer *writer)
{
    const size_t limit = writer->options->limit ?: SIZE_MAX;
    size_t kept = 0, of_this_time = 0;

    KT_VEC_EACH (line, &writer->lines) {
        if (kept && writer->lines.items[kept - 1].time != line->time)
            of_this_time = 0;
        if (shows_something(writer, line) && of_this_time++ < limit)
            writer->lines.items[kept++] = *line;
    }
    writer->left_out = writer->lines.count - kept;
    writer->lines.count = kept;
}

static void put_text(struct writer *writer, const char *name, const char *text)
{
    if (writer->naming)
        kt_table_column(&writer->table, (struct kt_column){.name = name});
    else
        kt_table_text(&writer->table, text);
}

static void put_real(struct writer *writer, struct kt_column column, double value)
{
    if (writer->naming)
        kt_table_column(&writer->table, column);
    else
        kt_table_real(&writer->table, value);
}

static void put_amount(struct writer *writer, struct kt_column column, double value)
{
    if (!writer->naming && value == floor(value) && fabs(value) < 0x1p63)
        kt_table_integer(&writer->table, (int64_t)value);
    else
        put_real(writer, column, value);
}

/* How people are shown a column's amounts. Plain counts have no suffix. */
struct scale {
    const char *suffix;
    double divisor;
};

static struct scale scale_of(const struct kt_profile *profile, uint32_t column)
{
    const char *unit = kt_profile_column_unit(profile, column);

    if (!strcmp(unit, "nanoseconds"))
        return (struct scale){" ms", KT_NS_PER_MS};
    if (strcmp(unit, "bytes") != 0)
        return (struct scale){NULL, 1};

    const double total = kt_profile_totals(profile)[column];
    return total < 0x1p23   ? (struct scale){" KiB", 0x1p10}
           : total < 0x1p36 ? (struct scale){" MiB", 0x1p20}
                            : (struct scale){" GiB", 0x1p30};
}

/* An amount in the unit of the profile's column `like`. */
static void put_like(struct writer *writer, const char *name, const char *heading, uint32_t like,
                     double amount)
{
    const struct kt_profile *profile = writer->options->profile;
    const struct scale scale = scale_of(profile, like);

    if (writer->text && scale.suffix)
        put_real(writer, (struct kt_column){name, heading, scale.suffix, 2},
                 amount / scale.divisor);
    else
        put_amount(writer, (struct kt_column){name, heading, .decimals = 2}, amount);
}

static void put_weight(struct writer *writer, const char *name, double weight)
{
    put_like(writer, name, NULL, writer->options->view.column, weight);
}

static bool is_sampled_size(const struct kt_profile_event *event)
{
    return event && event->columns.samples != KT_NO_COLUMN && !strcmp(event->unit, "bytes");
}

static void put_error(struct writer *writer, const char *name, const double *sums)
{
    const uint32_t column = writer->options->view.column;
    const struct kt_profile_event *event =
        kt_profile_column_event(writer->options->profile, column);

    if (is_sampled_size(event))
        put_like(writer, name, "+/-", column,
                 round(sums[column] * kt_relative_error(sums[event->columns.samples])));
}

static void put_share(struct writer *writer, const char *name, const char *heading, double weight)
{
    put_real(writer, (struct kt_column){name, heading, "%", 2}, 100 * weight / writer->whole);
}

static void put_share_changes(struct writer *writer, const struct kt_function *function)
{
    const double self = compared(writer->options, function->self)[KT_DIFF_SCALED_BASE];
    const double total = compared(writer->options, function->total)[KT_DIFF_SCALED_BASE];

    if (!writer->text) {
        put_weight(writer, "base_self", self);
        put_weight(writer, "base_total", total);
    }
    put_share(writer, "self_change_pct", "self% change", function->self_weight - self);
    put_share(writer, "total_change_pct", "total% change", function->total_weight - total);
}

static void put_changes(struct writer *writer, const struct kt_function *function)
{
    static const char *const names[2][3][2] = {
        {{"self_before", "self before"}, {"self_after", "after"}, {"self_change", "change"}},
        {{"total_before", "total before"}, {"total_after", "after"}, {"total_change", "change"}}};
    const struct kt_function_table *options = writer->options;
    const double *const sums[] = {function->self, function->total};

    for (size_t i = 0; i < KT_COUNT_OF(sums); i++) {
        const double amounts[] = {compared(options, sums[i])[KT_DIFF_BEFORE],
                                  compared(options, sums[i])[KT_DIFF_AFTER],
                                  change_in(options, sums[i])};
        for (size_t j = 0; j < KT_COUNT_OF(amounts); j++)
            put_like(writer, names[i][j][0], names[i][j][1], options->diff->after_column,
                     amounts[j]);
    }
    if (!writer->text)
        put_text(writer, "change_unit",
                 kt_profile_column_unit(options->profile, options->diff->after_column));
}

/* The names and headings of self and total. */
static const char *const cpu_costs[] = {"self_cost", "self cost", "total_cost", "total cost"};
static const char *const memory_costs[] = {"self_memory_cost", "self memory cost",
                                           "total_memory_cost", "total memory cost"};

static void put_costs(struct writer *writer, const struct kt_function *function,
                      const char *const *names, uint32_t column, double price)
{
    const double whole = kt_profile_totals(writer->options->profile)[column] * price;
    const int decimals = whole > 0 ? (int)fmin(fmax(4 - floor(log10(whole)), 2), 12) : 2;

    put_real(writer, (struct kt_column){names[0], names[1], NULL, decimals},
             function->self[column] * price);
    put_real(writer, (struct kt_column){names[2], names[3], NULL, decimals},
             function->total[column] * price);
}

/* Three significant digits, with no exponent for the sizes that people read without one. */
static const char *brief(char text[static 32], double value)
{
    snprintf(text, 32, fabs(value) >= 999 && fabs(value) < 1e9 ? "%.0f" : "%.3g", value);
    return text;
}

static void put_ratio_text(struct writer *writer, const struct kt_formula *formula,
                           struct kt_estimate ratio)
{
    char text[512], value[32], low[32], high[32];

    if (writer->naming) {
        snprintf(text, sizeof(text), "%s%s%s", formula->name, *formula->unit ? ", " : "",
                 formula->unit);
        put_text(writer, text, NULL);
        return;
    }

    const char *mark = ratio.scaled ? SCALED_MARK : "";
    if (isnan(ratio.value))
        snprintf(text, sizeof(text), "n/a");
    else if (!ratio.reliable)
        snprintf(text, sizeof(text), FEW_SAMPLES_MARK "%s%s", brief(value, ratio.value), mark);
    else if (ratio.low == ratio.high)
        brief(text, ratio.value);
    else
        snprintf(text, sizeof(text), "%s%s (%s to %s)", brief(value, ratio.value), mark,
                 brief(low, ratio.low), brief(high, ratio.high));
    writer->marked_few |= *text == *FEW_SAMPLES_MARK;
    writer->marked_scaled |= ratio.scaled;
    put_text(writer, NULL, text);
}

static void put_ratio_fields(struct writer *writer, const char *name, struct kt_estimate ratio)
{
    static const char *const suffixes[] = {"", "_low", "_high", "_reliable", "_scaled"};
    const double values[] = {ratio.value, ratio.low, ratio.high, ratio.reliable, ratio.scaled};
    char field[512] = "";

    for (size_t i = 0; i < KT_COUNT_OF(suffixes) - !writer->multiplexed; i++) {
        if (writer->naming)
            snprintf(field, sizeof(field), "%.400s%s", name, suffixes[i]);
        (i < 3 ? put_real : put_amount)(writer, (struct kt_column){.name = field}, values[i]);
    }
}

/* In CSV and JSON the first ratio asked for is "ratio"; a metric keeps its own name as well. */
static void put_ratios(struct writer *writer, const struct line *line)
{
    const struct kt_function_table *options = writer->options;

    if (options->asked_count && !writer->text)
        put_ratio_fields(writer, "ratio", line->first_ratio);
    for (size_t i = 0; i < formula_count(options); i++) {
        const struct kt_formula *formula = &options->formulas->formulas.items[i];
        const struct kt_estimate ratio =
            i ? estimate(options, i, line->function) : line->first_ratio;
        if (writer->text)
            put_ratio_text(writer, formula, ratio);
        else if (i || !options->asked_count || !strchr(formula->name, '/'))
            put_ratio_fields(writer, formula->name, ratio);
    }
}

/* Names can be very long, so they come last where columns are aligned. */
static void put_line(struct writer *writer, const struct line *line)
{
    static const char *const headings[] = {[KT_FUNCTIONS_ALL] = "function",
                                           [KT_FUNCTIONS_CALLERS] = "caller",
                                           [KT_FUNCTIONS_CALLEES] = "callee",
                                           [KT_FUNCTIONS_PIVOT] = "function"};
    const struct kt_function_table *options = writer->options;
    const struct kt_function *function = line->function;
    const bool by_file = options->grain == KT_GRAIN_FILE;

    if (!writer->text)
        put_text(writer, by_file ? "file" : "function", function->identity->name);
    if (writer->text && options->diff) {
        put_changes(writer, function);
    } else {
        put_weight(writer, "self", function->self_weight);
        if (writer->text)
            put_error(writer, "self_error", function->self);
        put_share(writer, "self_pct", "self%", function->self_weight);
        put_weight(writer, "total", function->total_weight);
        if (writer->text)
            put_error(writer, "total_error", function->total);
        put_share(writer, "total_pct", "total%", function->total_weight);
    }
    if (options->diff)
        put_share_changes(writer, function);
    if (options->cpu_hour)
        put_costs(writer, function, cpu_costs, kt_profile_cpu_column(options->profile),
                  *options->cpu_hour / KT_NS_PER_CPU_HOUR);
    if (options->gib_hour)
        put_costs(writer, function, memory_costs,
                  kt_profile_level_column(options->profile, options->view.column),
                  kt_profile_byte_price(options->profile, *options->gib_hour));
    put_ratios(writer, line);
    for (size_t i = 0; i < options->view.key_count; i++)
        put_text(writer, options->view.keys[i], function->keys ? function->keys[i] : NULL);
    if (writer->text) {
        put_text(writer, by_file && !options->pivot ? "file" : headings[options->scope],
                 function->name);
        return;
    }
    if (options->diff)
        put_changes(writer, function);
    if (options->grain == KT_GRAIN_LINE ||
        (!by_file && !kt_profile_is_nameless(options->profile))) {
        put_text(writer, "file", function->identity->file);
        put_text(writer, "source_file", function->identity->source);
    }
    put_error(writer, "self_error", function->self);
    put_error(writer, "total_error", function->total);
    if (options->grain == KT_GRAIN_LINE)
        put_amount(writer, (struct kt_column){.name = "line"},
                   function->identity->line ? (double)function->identity->line : NAN);
}

static void print_totals(FILE *out, const struct kt_profile *profile)
{
    const double *totals = kt_profile_totals(profile);

    for (size_t i = 0; i < kt_profile_event_count(profile); i++) {
        const struct kt_profile_event *event = kt_profile_event(profile, i);
        const double total = totals[event->columns.total];
        const struct scale scale = scale_of(profile, event->columns.total);
        if (scale.suffix)
            fprintf(out, "%s: %.2f%s", event->name, total / scale.divisor, scale.suffix);
        else if (!strcmp(event->unit, "count"))
            fprintf(out, "%s: %.15g", event->name, total);
        else
            fprintf(out, "%s: %.15g %s", event->name, total, event->unit);
        if (is_sampled_size(event))
            fprintf(out, " +/- %.1f%%", 100 * kt_relative_error(totals[event->columns.samples]));
        if (event->columns.samples != KT_NO_COLUMN)
            fprintf(out, " in %.15g samples", totals[event->columns.samples]);
        if (kt_counted_share(event) < 1)
            fprintf(out, " (scaled: counted %.1f%% of the time)", 100 * kt_counted_share(event));
        fputc('\n', out);
    }
}

static int print_rows(FILE *out, const struct writer *writer, struct kt_error *err)
{
    KT_AUTO_FREE char *text = NULL;
    size_t size, number = 0;
    FILE *memory = open_memstream(&text, &size);

    if (!memory)
        return kt_fail_memory(err);
    const int result = kt_table_write(&writer->table, KT_TABLE_TEXT, true, memory, err);
    if (fclose(memory) || result)
        return kt_fail_memory(err);
    for (char *rest = text, *row; (row = strsep(&rest, "\n")) && rest; number++) {
        const bool grey = writer->options->colour && writer->options->asked_count && number &&
                          !writer->lines.items[number - 1].first_ratio.reliable;
        fprintf(out, "%s%s%s\n", grey ? "\033[2m" : "", row, grey ? "\033[0m" : "");
    }
    return 0;
}

static int print_text(FILE *out, const struct writer *writer, struct kt_error *err)
{
    const struct kt_function_table *options = writer->options;
    const struct kt_profile_event *event =
        kt_profile_column_event(options->profile, options->view.column);

    print_totals(out, options->profile);
    if (options->diff) {
        char change[256];
        kt_diff_describe(options->diff, options->profile, change, sizeof(change));
        fprintf(out, "Change in %s: %s\n", event->name, change);
    } else if (event && kt_profile_event_count(options->profile) > 1) {
        fprintf(out, "Self and total are %s%s.\n",
                options->view.column == event->columns.samples ? "samples of " : "", event->name);
    }
    fputs(event ? "\n" : "", out);
    if (print_rows(out, writer, err))
        return -1;
    if (writer->left_out)
        fprintf(out, "... and %zu more\n", writer->left_out);
    if (formula_count(options))
        fprintf(out, "\nRatios %s callees; brackets hold 95%% intervals.%s%s\n",
                options->ratios_of_self ? "leave out" : "include",
                writer->marked_few ? " " FEW_SAMPLES_MARK " marks too few samples." : "",
                writer->marked_scaled ? " " SCALED_MARK " marks events that were multiplexed."
                                      : "");
    return 0;
}

enum kt_function_order kt_function_table_usual_order(const struct kt_function_table *options)
{
    if (options->asked_count)
        return KT_ORDER_RATIO;
    if (options->diff)
        return KT_ORDER_CHANGE;
    /* A GPU's stacks end in instructions, so its kernels and lines have no self weight. */
    if (options->pivot || kt_profile_is_gpu_column(options->profile, options->view.column))
        return KT_ORDER_TOTAL;
    return KT_ORDER_SELF;
}

int kt_function_table_write(FILE *out, const struct kt_function_table *options,
                            struct kt_error *err)
{
    static const struct kt_identity nobody;
    static const struct kt_function nothing = {
        .identity = &nobody, .self = no_sums, .total = no_sums};
    KT_CLEANUP(writer_free)
    struct writer writer = {options, .text = options->format == KT_TABLE_TEXT, .naming = true};

    if (list_lines(&writer, err))
        return -1;
    if (options->view.column != KT_NO_COLUMN)
        writer.whole = kt_profile_totals(options->profile)[options->view.column];
    for (size_t i = 0; i < kt_profile_event_count(options->profile); i++)
        writer.multiplexed |= kt_counted_share(kt_profile_event(options->profile, i)) < 1;
    drop_lines(&writer);
    put_line(&writer, &(struct line){.function = &nothing});
    writer.naming = false;
    KT_VEC_EACH (line, &writer.lines)
        put_line(&writer, line);
    if (writer.text)
        return print_text(out, &writer, err);
    return kt_table_write(&writer.table, options->format, true, out, err);
}
