/* The inside of the sampler's files, for files.c and files_runtimes.c. */
#ifndef KT_COLLECT_SAMPLE_FILES_STATE_H
#define KT_COLLECT_SAMPLE_FILES_STATE_H

#include "collect/sample/files.h"
#include "collect/sample/tables.h"

struct file {
    struct kt_source source;
    struct kt_files *files;
    struct kt_file_entry entry; /* `state` is the table's, and publish() derives what is told */
    uint64_t identity;          /* 0 for one that was only expected, until it is found */
    char *path;
    struct kt_file_stamp stamp;
    struct kt_runtime_signs signs;
    uint64_t staged_ns;     /* since when samples have had its runtime's frames; or 0 */
    uint32_t table_words;   /* in the pool */
    uint32_t pid;           /* that last announced it */
    uint64_t finder_tenant; /* the same */
    bool passed_over;       /* an announcement came while it was being looked for */
    bool examined, compiling;
    bool unreached; /* the last search for it failed */
    bool retired;   /* from the kernel's map; if it is sampled again, it gets a new id */
    bool told;
    char why_unreached[96];
};

struct kt_files {
    struct kt_sources *sources;
    const struct kt_sample_program *program;
    struct kt_runtimes *runtimes;
    struct kt_tables tables;
    struct kt_map by_id;
    size_t retired_count;
    uint64_t staged_ns;           /* the latest of any file */
    uint64_t last_id, checked_id; /* the latest ids as of the last drain, and the one before */
};

#endif
