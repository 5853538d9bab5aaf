/* Finishes, from a copy of the stack, a walk that the kernel side began. */
#ifndef KT_UNWIND_WALKER_H
#define KT_UNWIND_WALKER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "walk_format.h"

struct kt_stack_piece {
    uint64_t address;
    const uint64_t *words;
    size_t word_count;
};

/* All pointers are borrowed. */
struct kt_walker {
    struct kt_walk walk;
    struct kt_listing listing;
    struct kt_weave weave;
    const struct kt_stack_piece *pieces;
    size_t piece_count;
    const struct kt_mapping *mappings;
    size_t mapping_count;
    /*
     * Brings `file` up to date, to any state but KT_TABLE_WANTED, and returns the words that its
     * table_at counts from. They need to last only until the next call.
     */
    const uint32_t *(*find_table)(void *context, struct kt_file_entry *file);
    void *context;
    const uint32_t *words;
};

/* Starts a walk afresh from walk.registers, as the replay of a saved thread does. */
void kt_walker_begin(struct kt_walker *walker);

/* Adds the remaining frames to walk.stack, and sets its end. */
void kt_walker_finish(struct kt_walker *walker);

#endif
