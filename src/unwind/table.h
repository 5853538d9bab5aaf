/* Compiles a file's call frame information into the table of unwind_format.h. Thread-safe. */
#ifndef KT_UNWIND_TABLE_H
#define KT_UNWIND_TABLE_H

#include <linux/types.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "unwind_format.h"

struct kt_unwind_table {
    uint32_t *words; /* NULL for a file with no rules */
    size_t word_count;
    size_t row_count;
    size_t unsupported_rows;
};

/*
 * `debug_fd` is the file's separate debug file, or -1. Both are borrowed. A malformed file is an
 * error that leaves the table empty.
 */
int kt_unwind_table_compile(int fd, int debug_fd, struct kt_unwind_table *table,
                            struct kt_error *err);
void kt_unwind_table_free(struct kt_unwind_table *table);

#endif
