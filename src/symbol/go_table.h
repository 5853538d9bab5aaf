/*
 * The function table (pclntab) that the Go runtime needs and that stripping therefore leaves.
 * It is read in place, through a few small windows.
 */
#ifndef KT_SYMBOL_GO_TABLE_H
#define KT_SYMBOL_GO_TABLE_H

#include "symbol/elf_file.h"

enum kt_go_flag {
    KT_GO_TOP_FRAME = 1, /* nothing calls it */
    KT_GO_WRITES_SP = 2, /* it may switch stacks */
};

struct kt_go_function {
    uint64_t address, end;
    uint64_t name_offset;                             /* in the file */
    uint32_t frame_sizes, file_numbers, line_numbers; /* series, for kt_go_series_start */
    uint32_t unit;
    uint32_t start_line; /* since Go 1.20; else 0 */
    uint8_t flags;
    bool has_flags; /* since Go 1.18 */
};

/* A value that changes along a function's code; it holds from `start` up to `end`. */
struct kt_go_series {
    uint64_t start, end;
    int32_t value;
    uint64_t offset;
};

struct kt_go_table;

bool kt_is_go_file(const struct kt_elf *elf);

/* Borrows `elf`. NULL unless the file has a table from Go 1.16 or newer. Release it with free. */
struct kt_go_table *kt_go_table_open(const struct kt_elf *elf);

/* Functions are in order of address. False past the last. */
bool kt_go_function_by_index(struct kt_go_table *table, uint64_t index,
                             struct kt_go_function *function);
bool kt_go_function_at(struct kt_go_table *table, uint64_t address,
                       struct kt_go_function *function);

struct kt_go_series kt_go_series_start(const struct kt_go_table *table,
                                       const struct kt_go_function *function, uint32_t series);
bool kt_go_series_next(struct kt_go_table *table, struct kt_go_series *series);

/* The line at `address`, or 0, and the offset of its file's name. */
uint32_t kt_go_source(struct kt_go_table *table, const struct kt_go_function *function,
                      uint64_t address, uint64_t *file_name_offset);

#endif
