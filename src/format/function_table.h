/* The table of functions, with their ratios, costs and changes. */
#ifndef KT_FORMAT_FUNCTION_TABLE_H
#define KT_FORMAT_FUNCTION_TABLE_H

#include "format/table.h"
#include "profile/formula.h"
#include "profile/functions.h"

enum kt_function_order {
    KT_ORDER_SELF,
    KT_ORDER_TOTAL,
    KT_ORDER_RATIO,  /* by the first formula; functions with too few samples follow, unranked */
    KT_ORDER_CHANGE, /* by the size of the change in self's amount; in total's, beside a pivot */
};

/* All pointers are borrowed. Only `profile` and `view` must be set. */
struct kt_function_table {
    const struct kt_profile *profile;
    struct kt_view view; /* each of its keys is a column */
    enum kt_table_format format;
    enum kt_function_scope scope;
    const char *pivot;
    enum kt_grain grain;
    const struct kt_formula_list *formulas;
    size_t asked_count;  /* the first formulas, which the user named */
    bool ratios_of_self; /* rather than of a function with all that it calls */
    const struct kt_diff *diff;
    const double *cpu_hour; /* the price; the profile must have a CPU clock */
    const double *gib_hour; /* the price; the profile must have a level */
    enum kt_function_order order;
    const char *const *time_key; /* one of the view's keys, by which rows go first; or NULL */
    size_t limit;                /* of rows, or of those of each time; 0 for none */
    bool needs_self;             /* leaves out the functions that only call others */
    bool colour;
};

/* The order that best shows what the other options ask for. */
enum kt_function_order kt_function_table_usual_order(const struct kt_function_table *options);

/* The caller checks the stream for errors. */
int kt_function_table_write(FILE *out, const struct kt_function_table *options,
                            struct kt_error *err);

#endif
