/*
 * The pool of unwind tables that the kernel side walks. Tables are compiled when a walk first needs
 * them, and the longest unused make room. For one thread.
 */
#ifndef KT_COLLECT_SAMPLE_TABLES_H
#define KT_COLLECT_SAMPLE_TABLES_H

#include "collect/sample/files.h"

struct kt_table_block {
    uint32_t at, words; /* in the pool */
    uint32_t file;
};

/* Set the pointers, which are borrowed, and zero the rest. */
struct kt_tables {
    const struct kt_sample_plan *plan;
    const struct kt_sample_program *program;
    struct kt_files *files;
    KT_VEC(struct kt_table_block) blocks; /* in order of place */
    bool hurried; /* compile nothing: a table that is not there stays wanted */
    unsigned notices_given;
};

/* Makes sure of the file's table, and returns the pool. `context` is the kt_tables. */
const uint32_t *kt_tables_require(void *context, struct kt_file_entry *file);
void kt_tables_free(struct kt_tables *tables);

#endif
