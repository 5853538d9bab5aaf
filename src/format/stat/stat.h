/* Sheets of counts in perf stat's three layouts: writing them, and reading saved ones. */
#ifndef KT_FORMAT_STAT_STAT_H
#define KT_FORMAT_STAT_STAT_H

#include <stdio.h>

#include "metric/sheet.h"

enum kt_stat_layout {
    KT_STAT_TABLE,
    KT_STAT_CSV,
    KT_STAT_JSON
};

/* Set the fields up to `notices`, and zero the rest. All pointers are borrowed. */
struct kt_stat_writer {
    FILE *out;
    enum kt_stat_layout layout;
    const char *separator;            /* of CSV */
    const char *title;                /* what was measured, for the table */
    const struct kt_metrics *metrics; /* may be NULL */
    bool labels; /* add unit, container and pod to CSV; the others show those that apply */
    bool colour, group_digits;
    struct kt_notices notices; /* told why a metric is n/a, for which CSV has no field */

    size_t sheets;
    struct kt_intern told;
};

/* The caller checks `out` for errors. */
int kt_stat_write(struct kt_stat_writer *writer, const struct kt_sheet *sheet,
                  struct kt_error *err);
void kt_stat_writer_free(struct kt_stat_writer *writer);

/* The sheet lasts for the call. */
typedef int kt_stat_visitor(const struct kt_sheet *sheet, void *context, struct kt_error *err);

/*
 * Reads saved output in any of the layouts, cutting `text` up in place, and visits a sheet for
 * each run or interval. A bad line fails before the first visit.
 */
int kt_stat_read(char *text, const struct kt_notices *notices, kt_stat_visitor *visit,
                 void *context, struct kt_error *err);

#endif
