/* Chooses the lines of the table of functions, and their order. */
#include <math.h>

#include "base/number.h"
#include "format/functions/writer.h"

/* A smaller share would be printed as 0.00%. */
#define LEAST_SHOWN_SHARE 0.00005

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

int kt_function_list_lines(struct writer *writer, struct kt_error *err)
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

void kt_function_drop_lines(struct writer *writer)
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
