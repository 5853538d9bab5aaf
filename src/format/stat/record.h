/* One count of saved perf stat output, and the readers of each layout's lines. */
#ifndef KT_FORMAT_STAT_RECORD_H
#define KT_FORMAT_STAT_RECORD_H

#include "format/stat/stat.h"

/* Its strings are kept in the reader's table; those that do not apply are NULL. */
struct kt_stat_record {
    const char *stamp, *place_kind, *place, *task, *cgroup, *event, *unit;
    int cpus;
    double count; /* in `unit` */
    struct kt_sheet_cell cell;
    double cpus_utilized; /* perf's own figure beside a clock, or 0 */
};

enum kt_stat_outcome {
    KT_STAT_BAD = -1, /* it is meant as a count, and the error says what is wrong */
    KT_STAT_COUNT,
    KT_STAT_DERIVED, /* only a figure of perf's */
    KT_STAT_FOREIGN, /* such as the measured program's own output */
};

struct kt_stat_reader {
    struct kt_intern strings;
    char separator;
    bool has_headings; /* they mark where a table is, so any words may name a task there */
    bool out_of_memory;
    struct kt_error *err;
};

enum kt_stat_outcome kt_stat_read_table(struct kt_stat_reader *reader, const char *line,
                                        struct kt_stat_record *record);
enum kt_stat_outcome kt_stat_read_csv(struct kt_stat_reader *reader, const char *line,
                                      struct kt_stat_record *record);
enum kt_stat_outcome kt_stat_read_json(struct kt_stat_reader *reader, const char *line,
                                       struct kt_stat_record *record);

/* The table's copy of `length` bytes; "" when memory runs out, which the reader notes. */
const char *kt_stat_keep(struct kt_stat_reader *reader, const char *text, size_t length);

/* A number with a decimal point or comma, and no other separator. NaN if it is none. */
double kt_stat_decimal(const char *text);

/* The same with marks between the thousands. */
double kt_stat_grouped(const char *text);

/* Sets the count and its state from text in any locale. Set the unit first. */
int kt_stat_set_count(struct kt_stat_reader *reader, struct kt_stat_record *record,
                      const char *text);

/* Seconds with nine decimals, or "summary". */
bool kt_stat_is_stamp(const char *text);

/* "cpu" for CPU3, "core" for S0-D0-C1 and so on; NULL for anything else. */
const char *kt_stat_place_kind(const char *text);

/* Whether it begins as a count does: with a digit, a sign before one, or "<not". */
bool kt_stat_begins_count(const char *text);

/* Whether it ends as COMM-PID does. */
bool kt_stat_is_thread(const char *text);

#endif
