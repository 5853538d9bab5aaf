/* The mean and the spread of each count over repeated runs, as perf stat -r gives them. */
#ifndef KT_METRIC_REPEATS_H
#define KT_METRIC_REPEATS_H

#include "metric/sheet.h"

/* Of the values so far. */
struct kt_moments {
    double count, mean;
    double squares; /* of their distances from the mean, summed */
};

struct kt_repeated_cell {
    struct kt_moments values;
    double uncounted; /* runs that had the row, but no value */
};

/* A zeroed one is empty. */
struct kt_repeats {
    struct kt_moments seconds;
    struct kt_intern rows;                 /* their names */
    KT_VEC(struct kt_repeated_cell) cells; /* for each row, one an event */
};

void kt_repeats_free(struct kt_repeats *repeats);

/* Takes in one run. All must have the same events. */
int kt_repeats_add(struct kt_repeats *repeats, const struct kt_sheet *run, struct kt_error *err);

/*
 * Turns the sheet of all the runs' counts together into that of their means, with the spreads. A
 * run that lacks a row counts as zero there.
 */
int kt_repeats_average(const struct kt_repeats *repeats, struct kt_sheet *total,
                       struct kt_error *err);

#endif
