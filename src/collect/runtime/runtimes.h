/*
 * The sampler's view of runtimes: it loads a runtime's BPF stage when a file first holds one, and
 * names the frames that the stages make. Thread-safe, except where noted.
 */
#ifndef KT_COLLECT_RUNTIME_RUNTIMES_H
#define KT_COLLECT_RUNTIME_RUNTIMES_H

#include "collect/runtime/detect.h"
#include "collect/sample/program.h"

struct kt_runtimes;

/* The arguments must outlive it. `limit` bounds the functions' memory, unless it is 0. NULL when
 * memory runs out. */
struct kt_runtimes *kt_runtimes_new(const struct kt_sample_program *program,
                                    const struct kt_notices *notices, uint64_t limit);
void kt_runtimes_free(struct kt_runtimes *runtimes);

/* Loads the stages of a set of 1 << enum kt_runtime_kind now, and not at their first files. */
void kt_runtimes_load(struct kt_runtimes *runtimes, unsigned kinds);

/*
 * Makes ready for a file, and returns what its entry is to say. The finding need not be trusted. A
 * problem is told once, however many containers have a copy of the file.
 */
struct kt_runtime kt_runtimes_attach(struct kt_runtimes *runtimes, uint32_t file,
                                     const struct kt_runtime_finding *finding, const char *path);
/* Undoes that, for a file whose entry got a kind. */
void kt_runtimes_detach(struct kt_runtimes *runtimes, uint32_t file);

/* What tells, from native frames alone, that a stack runs the code of a file's runtime. */
struct kt_runtime_signs {
    struct kt_range code[KT_EVALUATOR_PARTS + 1]; /* in the file: its evaluator and built-ins */
    bool makes_code;                              /* which lies in no file */
};

struct kt_runtime_signs kt_runtime_signs_of(const struct kt_runtime_finding *finding);
bool kt_runtime_signs_hold(const struct kt_runtime_signs *signs, uint32_t offset);

/* Takes a KT_RECORD_RUNTIME. */
void kt_runtimes_take(struct kt_runtimes *runtimes, const void *record, size_t size);

/*
 * Describes a KT_TAG_RUNTIME frame, which always means the same, or gives a marker. One thread
 * names and sweeps; the strings last until it next does either.
 */
void kt_runtimes_name(struct kt_runtimes *runtimes, uint64_t frame, struct kt_frame *named);

/* Counts as announcing the frame in `epoch`. */
void kt_runtimes_keep(struct kt_runtimes *runtimes, uint64_t frame, uint64_t epoch);

/* Forgets what was last announced before `epoch`, as the dictionary of stacks has. */
void kt_runtimes_sweep(struct kt_runtimes *runtimes, uint64_t epoch);

/* The memory of the announced functions, which a sweep can free; and that of the stages' maps. */
size_t kt_runtimes_bytes(struct kt_runtimes *runtimes);
uint64_t kt_runtimes_map_bytes(struct kt_runtimes *runtimes);

#endif
