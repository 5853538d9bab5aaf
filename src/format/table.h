/* Typed rows, written as an aligned table, as CSV that is safe in a spreadsheet, or as JSON lines.
 */
#ifndef KT_FORMAT_TABLE_H
#define KT_FORMAT_TABLE_H

#include <stdint.h>
#include <stdio.h>

#include "base/error.h"
#include "base/intern.h"

enum kt_table_format {
    KT_TABLE_TEXT,
    KT_TABLE_CSV,
    KT_TABLE_JSON,
};

/* CSV and JSON always get the full value; the fields after `name` shape the aligned table. */
struct kt_column {
    const char *name;    /* the CSV heading and the JSON key; one that is taken gets _2 */
    const char *heading; /* NULL for the name */
    const char *suffix;  /* after each number, such as "%"; may be NULL */
    int decimals;        /* of reals */
};

enum kt_cell_kind {
    KT_CELL_NONE, /* "-" for a number in the table, empty in CSV, null in JSON */
    KT_CELL_TEXT,
    KT_CELL_INTEGER,
    KT_CELL_REAL,
};

struct kt_cell {
    enum kt_cell_kind kind;
    union {
        const char *text;
        int64_t integer;
        double real;
    };
};

/* A zeroed table is empty. It copies every string, and cleans it with kt_clean_text. */
struct kt_table {
    KT_VEC(struct kt_column) columns;
    KT_VEC(struct kt_cell) cells;
    struct kt_intern strings;
    bool out_of_memory; /* stays set, and fails kt_table_write */
};

/* Reads "table", "csv" or "json". */
int kt_table_parse_format(const char *text, enum kt_table_format *format, struct kt_error *err);

/* Add every column first, then the cells, row after row. NULL text and NaN add an empty cell. */
void kt_table_column(struct kt_table *table, struct kt_column column);
void kt_table_text(struct kt_table *table, const char *text);
void kt_table_integer(struct kt_table *table, int64_t value);
void kt_table_real(struct kt_table *table, double value);

/* `header` is false for rows that continue earlier ones. The caller checks `out` for errors. */
int kt_table_write(const struct kt_table *table, enum kt_table_format format, bool header,
                   FILE *out, struct kt_error *err);
void kt_table_free(struct kt_table *table);

#endif
