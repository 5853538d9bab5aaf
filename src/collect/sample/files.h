/*
 * The files that frames refer to. An announced file is found by an opener and examined by a parser,
 * and its unwind table is compiled when a walk first needs it. After each step the kernel side is
 * told. The caller holds the sources' lock.
 */
#ifndef KT_COLLECT_SAMPLE_FILES_H
#define KT_COLLECT_SAMPLE_FILES_H

#include "collect/runtime/expect.h"
#include "collect/runtime/runtimes.h"
#include "collect/sample/program.h"
#include "collect/sample/sources.h"

struct kt_files;

/* The arguments must outlive it. */
int kt_files_open(struct kt_sources *sources, struct kt_sample_program *program,
                  struct kt_runtimes *runtimes, struct kt_files **files, struct kt_error *err);
void kt_files_free(struct kt_files *files);

void kt_files_take(struct kt_files *files, const struct kt_file_record *record, size_t size);

/*
 * Takes a file that has yet to be sampled, and waits until it is ready to give a
 * runtime's frames, or until the time. Returns whether it holds a runtime.
 */
bool kt_files_prepare(struct kt_files *files, const struct kt_expected_file *expected,
                      uint64_t until_ns);

/* NULL if the file is unknown. The other calls accept that too. */
struct kt_source *kt_files_find(const struct kt_sources *sources, uint32_t id);
const char *kt_file_path(const struct kt_source *source);
const char *kt_file_build_id(const struct kt_source *source);

/* Tells the user, once, if the file has no names because it was never reached. */
void kt_file_tell_if_unreached(struct kt_source *source);

/*
 * Whether a user stack runs a runtime's code but has none of its frames, because the runtime's file
 * was not ready at `taken_ns`, by the monotonic clock. `leaf` is 0 if it is among the callers.
 */
bool kt_files_missed_runtime(const struct kt_files *files, const uint64_t *callers, size_t depth,
                             uint64_t leaf, uint64_t taken_ns);

/*
 * Brings `entry` up to date by its id, and returns the pool. If the state is still KT_TABLE_WANTED,
 * the table is on its way.
 */
const uint32_t *kt_files_require_table(struct kt_files *files, struct kt_file_entry *entry);

/* After a drain: takes files that have long been idle out of the kernel's map. */
void kt_files_tidy(struct kt_files *files);

/* How many are out of the kernel's map, and wait for a sweep. */
size_t kt_files_retired(const struct kt_files *files);

/* Frees those of them to which nothing has referred since `epoch` began. */
void kt_files_sweep(struct kt_files *files, uint64_t epoch);

#endif
