/*
 * Streams the rows of a CSV file whose columns are found by name, as written by a tool or saved
 * again by a spreadsheet: any of four separators, any line ending, title lines and empty rows.
 */
#ifndef KT_FORMAT_ROCM_SHEET_H
#define KT_FORMAT_ROCM_SHEET_H

#include "format/rocm/rocm.h"

#define KT_SHEET_MAX_COLUMNS 8

struct kt_sheet;

struct kt_sheet_layout {
    const char *what;           /* "a kernel trace" */
    const char *const *columns; /* a cell is asked for by its index here */
    size_t column_count;
    int (*check_header)(struct kt_sheet *sheet, void *context);
    int (*read_row)(struct kt_sheet *sheet, void *context);
};

/* The input is from kt_rocm_read_text. `line` is the number of the line at which the stream stands.
 */
int kt_sheet_read(struct kt_rocm_input input, uint64_t line, const struct kt_sheet_layout *layout,
                  void *context, struct kt_error *err);

bool kt_sheet_has(const struct kt_sheet *sheet, size_t column);

/* The current row's cell, trimmed; "" if the file lacks the column. */
const char *kt_sheet_text(const struct kt_sheet *sheet, size_t column);

/* Reads a whole number. One that a spreadsheet has visibly rounded is an error. */
int kt_sheet_number(const struct kt_sheet *sheet, size_t column, uint64_t *value);

/* Fails unless the header has the column. */
int kt_sheet_require(const struct kt_sheet *sheet, size_t column);

/* Sets the error, with the file, the line and the column in front. */
void kt_sheet_error(const struct kt_sheet *sheet, size_t column, const char *format, ...)
    KT_PRINTF(3, 4);
#define kt_sheet_fail(...) (kt_sheet_error(__VA_ARGS__), -1)

#endif
