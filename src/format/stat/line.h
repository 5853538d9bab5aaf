/* One line of stat's output, and the layouts that write it. */
#ifndef KT_FORMAT_STAT_LINE_H
#define KT_FORMAT_STAT_LINE_H

#include "format/stat/stat.h"

/* A built-in ratio, or one of the user's metrics. */
struct kt_stat_figure {
    double value;     /* NaN for n/a */
    const char *unit; /* a ratio's label */
    const char *name; /* NULL for a ratio */
    const char *groups;
    const char *why; /* of n/a */
    bool percent;
    int decimals; /* of a ratio */
    enum kt_grade grade;
};

/* A count, a figure, or both. */
struct kt_stat_line {
    const struct kt_sheet *sheet;
    const struct kt_sheet_row *row;
    const struct kt_sheet_event *event; /* NULL without a count, as is `cell` */
    const struct kt_sheet_cell *cell;
    double count; /* in the event's unit */
    double running;
    const struct kt_stat_figure *figure; /* may be NULL */
};

/* The widest of each of a table's columns. */
struct kt_stat_widths {
    int place, task, unit, event, cgroup, workload[3];
};

/* "<not counted>" or "<not supported>" where the line has no count, or else NULL. */
static inline const char *kt_stat_no_count(const struct kt_stat_line *line)
{
    if (line->cell->state == KT_COUNT_COUNTED)
        return NULL;
    return line->cell->state == KT_COUNT_NOT_SUPPORTED ? "<not supported>" : "<not counted>";
}

static inline int kt_stat_decimals(const struct kt_sheet_event *event)
{
    return event->scale == (double)(int64_t)event->scale ? 0 : 2;
}

/* A LIKWID name already ends in its unit. */
bool kt_stat_shows_unit(const struct kt_stat_figure *figure);

void kt_stat_table_begin(const struct kt_stat_writer *writer, const struct kt_sheet *sheet,
                         struct kt_stat_widths *widths);
void kt_stat_table_line(const struct kt_stat_writer *writer, const struct kt_stat_line *line,
                        const struct kt_stat_widths *widths);
void kt_stat_table_end(const struct kt_stat_writer *writer, const struct kt_sheet *sheet);

void kt_stat_csv_line(const struct kt_stat_writer *writer, const struct kt_stat_line *line);

/* False when memory runs out. */
bool kt_stat_json_line(const struct kt_stat_writer *writer, const struct kt_stat_line *line);

#endif
