/*
 * The columns of the table of functions, and a line's cell in each. Fields that were added to CSV
 * and JSON come after the keys, so that the older ones keep their places.
 */
#include <math.h>

#include "format/functions/writer.h"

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

struct scale kt_function_scale_of(const struct kt_profile *profile, uint32_t column)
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
    const struct scale scale = kt_function_scale_of(profile, like);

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
    static const char *const errors[] = {"self_change_error", "total_change_error"};
    const double *const sums[] = {function->self, function->total};
    const uint32_t column = options->diff->after_column;
    const bool has_error = options->diff->after_samples != KT_NO_COLUMN &&
                           is_sampled_size(kt_profile_column_event(options->profile, column));

    for (size_t i = 0; i < KT_COUNT_OF(sums); i++) {
        const double amounts[] = {compared(options, sums[i])[KT_DIFF_BEFORE],
                                  compared(options, sums[i])[KT_DIFF_AFTER],
                                  change_in(options, sums[i])};
        for (size_t j = 0; j < KT_COUNT_OF(amounts); j++)
            put_like(writer, names[i][j][0], names[i][j][1], column, amounts[j]);
        if (has_error)
            put_like(writer, errors[i], "+/-", column,
                     round(sqrt(compared(options, sums[i])[KT_DIFF_SQUARED_ERROR])));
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
void kt_function_put_line(struct writer *writer, const struct line *line)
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
