#include "format/function_table.h"

#include <math.h>
#include <string.h>

#define NS_PER_HOUR 3.6e12
#define FEW_SAMPLES_MARK "~"

/* A function of the profile, of the base, or of both. */
struct line {
    const struct kt_function *function; /* its sums are zero if only the base has it */
    double base_self, base_total;       /* scaled */
    struct kt_estimate first_ratio;
    bool ranked;
    double rank;
};

/* Each row passes through the same code; the first pass names the columns instead. */
struct writer {
    const struct kt_function_table *options;
    struct kt_functions functions, base_functions;
    KT_VEC(struct line) lines;
    struct kt_table table;
    bool text, naming, marked_few;
    double whole;
};

static const double no_sums[2 * KT_PROFILE_MAX_EVENTS];

static void writer_free(struct writer *writer)
{
    kt_functions_free(&writer->functions);
    kt_functions_free(&writer->base_functions);
    kt_vec_free(&writer->lines);
    kt_table_free(&writer->table);
}

/* Numbers a function by its keys and name, which are different pointers in two profiles. */
static int identify(struct kt_intern *seen, const struct kt_function *function, size_t key_count,
                    uint32_t *id)
{
    uint32_t parts[KT_PROFILE_MAX_LABELS + 1];

    for (size_t i = 0; i <= key_count; i++) {
        const char *text = i < key_count ? function->keys[i] : function->name;
        if (kt_intern_add(&seen[0], text, text ? strlen(text) : 0, &parts[i]) < 0)
            return -1;
    }
    return kt_intern_add(&seen[1], parts, (key_count + 1) * sizeof(*parts), id);
}

static bool join_base(struct writer *writer, struct kt_intern *seen)
{
    const size_t key_count = writer->options->view.key_count;
    KT_AUTO_VEC KT_VEC(size_t) line_of = {0};
    uint32_t id;

    for (size_t i = 0; i < writer->lines.count; i++) {
        const int added = identify(seen, writer->lines.items[i].function, key_count, &id);
        if (added < 0 || (added && !kt_vec_push(&line_of, i)))
            return false;
    }
    KT_VEC_EACH (base, &writer->base_functions.rows) {
        const int added = identify(seen, base, key_count, &id);
        if (added < 0 || (added && (!kt_vec_push(&line_of, writer->lines.count) ||
                                    !kt_vec_push(&writer->lines, (struct line){.function = base}))))
            return false;
        if (id >= line_of.count)
            return false;
        struct line *line = &writer->lines.items[line_of.items[id]];
        line->base_self += base->self_weight * writer->options->diff->scale;
        line->base_total += base->total_weight * writer->options->diff->scale;
        *base = (struct kt_function){base->name, base->keys, no_sums, no_sums, 0, 0};
    }
    return true;
}

static int add_base(struct writer *writer, struct kt_error *err)
{
    const struct kt_function_table *options = writer->options;
    struct kt_intern seen[2] = {0};
    struct kt_view view = options->view;

    view.column = options->diff->view.column;
    if (kt_functions_build(&writer->base_functions, options->diff->base, &view, options->scope,
                           options->pivot, err))
        return -1;
    const bool joined = join_base(writer, seen);
    kt_intern_free(&seen[0]);
    kt_intern_free(&seen[1]);
    return joined ? 0 : kt_fail_memory(err);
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

    line->first_ratio = formula_count(options) ? estimate(options, 0, function)
                                               : (struct kt_estimate){.value = NAN};
    line->ranked = options->order != KT_ORDER_RATIO || line->first_ratio.reliable;
    if (options->order == KT_ORDER_RATIO && line->ranked)
        line->rank = line->first_ratio.value;
    else if (options->order == KT_ORDER_CHANGE)
        line->rank = fabs(function->self_weight - line->base_self);
    else
        line->rank =
            options->order == KT_ORDER_TOTAL ? function->total_weight : function->self_weight;
}

static int compare_lines(const void *left_item, const void *right_item)
{
    const struct line *left = left_item, *right = right_item;

    if (left->ranked != right->ranked)
        return KT_COMPARE(right->ranked, left->ranked);
    if (left->rank != right->rank)
        return KT_COMPARE(right->rank, left->rank);
    if (left->function->total_weight != right->function->total_weight)
        return KT_COMPARE(right->function->total_weight, left->function->total_weight);
    return strcmp(left->function->name, right->function->name);
}

static int list_lines(struct writer *writer, struct kt_error *err)
{
    const struct kt_function_table *options = writer->options;
    size_t kept = 0;

    if (kt_functions_build(&writer->functions, options->profile, &options->view, options->scope,
                           options->pivot, err))
        return -1;
    KT_VEC_EACH (function, &writer->functions.rows)
        if (!kt_vec_push(&writer->lines, (struct line){.function = function}))
            return kt_fail_memory(err);
    if (options->diff && add_base(writer, err))
        return -1;
    KT_VEC_EACH (line, &writer->lines) {
        rank(options, line);
        if (line->function->total_weight > 0 || line->base_total > 0 ||
            (options->asked_count && !isnan(line->first_ratio.value)))
            writer->lines.items[kept++] = *line;
    }
    writer->lines.count = kept;
    if (kept)
        qsort(writer->lines.items, kept, sizeof(struct line), compare_lines);
    return 0;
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
    if (!writer->naming && value == floor(value) && value < 0x1p63)
        kt_table_integer(&writer->table, (int64_t)value);
    else
        put_real(writer, column, value);
}

static void put_weight(struct writer *writer, const char *name, double weight)
{
    const struct kt_function_table *options = writer->options;

    if (writer->text &&
        !strcmp(kt_profile_column_unit(options->profile, options->view.column), "nanoseconds"))
        put_real(writer, (struct kt_column){name, NULL, " ms", 2}, weight / KT_NS_PER_MS);
    else
        put_amount(writer, (struct kt_column){name, .decimals = 2}, weight);
}

static void put_share(struct writer *writer, const char *name, const char *heading, double weight)
{
    put_real(writer, (struct kt_column){name, heading, "%", 2}, 100 * weight / writer->whole);
}

static void put_changes(struct writer *writer, const struct line *line)
{
    if (!writer->text) {
        put_weight(writer, "base_self", line->base_self);
        put_weight(writer, "base_total", line->base_total);
    }
    put_share(writer, "self_change_pct", "self change",
              line->function->self_weight - line->base_self);
    put_share(writer, "total_change_pct", "total change",
              line->function->total_weight - line->base_total);
}

static void put_costs(struct writer *writer, const struct kt_function *function)
{
    const struct kt_profile *profile = writer->options->profile;
    const uint32_t column = kt_profile_cpu_column(profile);
    const double price = *writer->options->cpu_hour / NS_PER_HOUR;
    const double whole = kt_profile_totals(profile)[column] * price;
    const int decimals = whole > 0 ? (int)fmin(fmax(4 - floor(log10(whole)), 2), 12) : 2;

    put_real(writer, (struct kt_column){"self_cost", "self cost", NULL, decimals},
             function->self[column] * price);
    put_real(writer, (struct kt_column){"total_cost", "total cost", NULL, decimals},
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
    if (isnan(ratio.value))
        snprintf(text, sizeof(text), "n/a");
    else if (!ratio.reliable)
        snprintf(text, sizeof(text), FEW_SAMPLES_MARK "%s", brief(value, ratio.value));
    else if (ratio.low == ratio.high)
        brief(text, ratio.value);
    else
        snprintf(text, sizeof(text), "%s (%s to %s)", brief(value, ratio.value),
                 brief(low, ratio.low), brief(high, ratio.high));
    writer->marked_few |= *text == *FEW_SAMPLES_MARK;
    put_text(writer, NULL, text);
}

static void put_ratio_fields(struct writer *writer, const char *name, struct kt_estimate ratio)
{
    static const char *const suffixes[] = {"", "_low", "_high", "_reliable"};
    const double values[] = {ratio.value, ratio.low, ratio.high, ratio.reliable};
    char field[512] = "";

    for (size_t i = 0; i < KT_COUNT_OF(suffixes); i++) {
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
                                           [KT_FUNCTIONS_CALLEES] = "callee"};
    const struct kt_function_table *options = writer->options;
    const struct kt_function *function = line->function;

    if (!writer->text)
        put_text(writer, "function", function->name);
    put_weight(writer, "self", function->self_weight);
    put_share(writer, "self_pct", "self%", function->self_weight);
    put_weight(writer, "total", function->total_weight);
    put_share(writer, "total_pct", "total%", function->total_weight);
    if (options->diff)
        put_changes(writer, line);
    if (options->cpu_hour)
        put_costs(writer, function);
    put_ratios(writer, line);
    for (size_t i = 0; i < options->view.key_count; i++)
        put_text(writer, options->view.keys[i], function->keys ? function->keys[i] : NULL);
    if (writer->text)
        put_text(writer, headings[options->scope], function->name);
}

static void print_totals(FILE *out, const struct kt_profile *profile)
{
    const double *totals = kt_profile_totals(profile);

    for (size_t i = 0; i < kt_profile_event_count(profile); i++) {
        const struct kt_profile_event *event = kt_profile_event(profile, i);
        const double total = totals[event->columns.total];
        if (!strcmp(event->unit, "nanoseconds"))
            fprintf(out, "%s: %.2f ms", event->name, total / KT_NS_PER_MS);
        else if (!strcmp(event->unit, "count"))
            fprintf(out, "%s: %.15g", event->name, total);
        else
            fprintf(out, "%s: %.15g %s", event->name, total, event->unit);
        if (event->columns.samples != KT_NO_COLUMN)
            fprintf(out, " in %.15g samples", totals[event->columns.samples]);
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

static int print_text(FILE *out, const struct writer *writer, size_t shown, struct kt_error *err)
{
    const struct kt_function_table *options = writer->options;
    const struct kt_profile_event *event =
        kt_profile_column_event(options->profile, options->view.column);

    print_totals(out, options->profile);
    if (event && kt_profile_event_count(options->profile) > 1)
        fprintf(out, "Self and total are %s%s.\n",
                options->view.column == event->columns.samples ? "samples of " : "", event->name);
    fputs(event ? "\n" : "", out);
    if (print_rows(out, writer, err))
        return -1;
    if (shown < writer->lines.count)
        fprintf(out, "... and %zu more\n", writer->lines.count - shown);
    if (formula_count(options))
        fprintf(out, "\nRatios %s callees; brackets hold 95%% intervals.%s\n",
                options->ratios_of_self ? "leave out" : "include",
                writer->marked_few ? " " FEW_SAMPLES_MARK " marks too few samples." : "");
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
    static const struct kt_function nothing = {.self = no_sums, .total = no_sums};
    KT_CLEANUP(writer_free)
    struct writer writer = {options, .text = options->format == KT_TABLE_TEXT, .naming = true};

    if (list_lines(&writer, err))
        return -1;
    if (options->view.column != KT_NO_COLUMN)
        writer.whole = kt_profile_totals(options->profile)[options->view.column];
    put_line(&writer, &(struct line){.function = &nothing});
    writer.naming = false;

    const size_t shown =
        options->limit ? KT_MIN(options->limit, writer.lines.count) : writer.lines.count;
    for (size_t i = 0; i < shown; i++)
        put_line(&writer, &writer.lines.items[i]);
    if (writer.text)
        return print_text(out, &writer, shown, err);
    return kt_table_write(&writer.table, options->format, true, out, err);
}
