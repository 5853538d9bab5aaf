/* What the files that write the table of functions share. */
#ifndef KT_FORMAT_FUNCTIONS_WRITER_H
#define KT_FORMAT_FUNCTIONS_WRITER_H

#include "format/function_table.h"

#define FEW_SAMPLES_MARK "~"
#define SCALED_MARK "*"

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

/* How people are shown a column's amounts. Plain counts have no suffix. */
struct scale {
    const char *suffix;
    double divisor;
};

/* All zeros. */
extern const double kt_function_no_sums[2 * KT_PROFILE_MAX_EVENTS + KT_DIFF_COLUMN_COUNT];

/* Fills `functions`, and `lines` in their order. */
int kt_function_list_lines(struct writer *writer, struct kt_error *err);

/* Leaves out the lines past the limit, and those that would show nothing. It needs `whole`. */
void kt_function_drop_lines(struct writer *writer);

/* Adds a line's cells to `table`, or while `naming` is set, its columns. */
void kt_function_put_line(struct writer *writer, const struct line *line);

struct scale kt_function_scale_of(const struct kt_profile *profile, uint32_t column);

/* The sums that a diff adds, by enum kt_diff_column, within a function's self or total. */
static inline const double *compared(const struct kt_function_table *options, const double *sums)
{
    return options->diff ? sums + kt_profile_column_count(options->profile) : kt_function_no_sums;
}

static inline double change_in(const struct kt_function_table *options, const double *sums)
{
    return compared(options, sums)[KT_DIFF_AFTER] - compared(options, sums)[KT_DIFF_BEFORE];
}

static inline struct kt_estimate estimate(const struct kt_function_table *options, size_t formula,
                                          const struct kt_function *function)
{
    return kt_formula_estimate(&options->formulas->formulas.items[formula],
                               options->ratios_of_self ? function->self : function->total);
}

static inline size_t formula_count(const struct kt_function_table *options)
{
    return options->formulas ? options->formulas->formulas.count : 0;
}

static inline bool is_sampled_size(const struct kt_profile_event *event)
{
    return event && event->columns.samples != KT_NO_COLUMN && !strcmp(event->unit, "bytes");
}

#endif
