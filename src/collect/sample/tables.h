/* The pool of unwind tables that the kernel side walks. The caller holds the sources' lock. */
#ifndef KT_COLLECT_SAMPLE_TABLES_H
#define KT_COLLECT_SAMPLE_TABLES_H

#include "collect/sample/program.h"

struct kt_table_block {
    uint32_t at, words;
};

/* Set the first two, and zero the rest. */
struct kt_tables {
    struct kt_sample_program *program;
    uint32_t pool_words;
    KT_VEC(struct kt_table_block) blocks; /* in order of place */
};

/* Whether a search of this table, which a parser sent, stays inside it. */
bool kt_table_is_sound(const uint32_t *words, size_t count);

/* Copies a table into the first gap that fits. False if there is none. */
bool kt_tables_place(struct kt_tables *tables, const uint32_t *words, size_t count, uint32_t *at);

/* The kernel side must have been told that the table is gone. */
void kt_tables_release(struct kt_tables *tables, uint32_t at);
void kt_tables_free(struct kt_tables *tables);

#endif
