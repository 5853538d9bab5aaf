/* User space's side of bpf/sample/runtime.h: finds interpreters, and names their frames. */
#ifndef KT_COLLECT_SAMPLE_RUNTIME_H
#define KT_COLLECT_SAMPLE_RUNTIME_H

#include "collect/sample/program.h"
#include "symbol/elf_file.h"

struct kt_runtimes;

/* `notices` must outlive it. NULL when memory runs out. */
struct kt_runtimes *kt_runtimes_new(const struct kt_notices *notices);
void kt_runtimes_free(struct kt_runtimes *runtimes);

/* These two may run at the same time as those below, but not as each other. */

/* The interpreter that a newly opened file holds; zeroed for none. */
struct kt_runtime kt_runtimes_detect(struct kt_runtimes *runtimes, const struct kt_elf *elf,
                                     const char *path);
/* Takes a KT_RECORD_RUNTIME. */
void kt_runtimes_take(struct kt_runtimes *runtimes, const void *record, size_t size);

/* Describes a KT_TAG_GUEST frame, which always means the same. The strings last until a sweep. */
void kt_runtimes_name(struct kt_runtimes *runtimes, uint64_t frame, struct kt_frame *named);

/* Counts as announcing the frame in `epoch`. */
void kt_runtimes_keep(struct kt_runtimes *runtimes, uint64_t frame, uint64_t epoch);

/* Forgets what was last announced before `epoch`, as the dictionary of stacks has. */
void kt_runtimes_sweep(struct kt_runtimes *runtimes, uint64_t epoch);

#endif
