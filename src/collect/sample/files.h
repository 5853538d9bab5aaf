/* The files that frames refer to, held open from first sight. Thread-safe, except where noted. */
#ifndef KT_COLLECT_SAMPLE_FILES_H
#define KT_COLLECT_SAMPLE_FILES_H

#include "collect/runtime/runtimes.h"
#include "symbol/module.h"

struct kt_files;

/* The arguments must outlive it. */
int kt_files_open(const struct kt_sample_plan *plan, const struct kt_sample_program *program,
                  struct kt_runtimes *runtimes, struct kt_files **files, struct kt_error *err);
void kt_files_free(struct kt_files *files);

/* Opens an announced file, and tells the kernel side. One thread at a time. */
void kt_files_take(struct kt_files *files, const struct kt_file_record *record, size_t size);

/* What a table is compiled from. */
struct kt_file_source {
    int fd;
    char *path;
};

void kt_file_source_free(struct kt_file_source *source);

/* Brings `entry` up to date by its id. If its table is wanted, fills `source` too. */
void kt_files_refresh(struct kt_files *files, struct kt_file_entry *entry,
                      struct kt_file_source *source);

/* Tells the kernel side where a file's table is, or why it has none. */
void kt_files_publish(struct kt_files *files, uint32_t id, enum kt_table_state state,
                      uint32_t table_at);

/* When a frame or a late walk last needed the file; 0 if it is gone. */
uint64_t kt_files_last_used(struct kt_files *files, uint32_t id);

/* The rest is for the thread that drains. */

/* Valid until the next tidying. */
struct kt_file_names {
    const char *path;
    struct kt_module *module; /* NULL if the file is out of reach, not ELF, or has been changed */
};

const char *kt_files_path(struct kt_files *files, uint32_t id);
struct kt_file_names kt_files_names(struct kt_files *files, uint32_t id);

/* Says that a drained frame lies in the file. */
void kt_files_touch(struct kt_files *files, uint32_t id);

/* Says that a frame in it is still to be named: at one of the next drains, or at the last. */
void kt_files_keep(struct kt_files *files, uint32_t id, bool to_the_end);

/* After a drain: closes files that have long been idle, or that crowd the kernel's map. */
void kt_files_tidy(struct kt_files *files);

#endif
