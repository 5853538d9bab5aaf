/* What the pprof reader and writer agree on, and the arena that their messages live in. */
#ifndef KT_FORMAT_PPROF_SHARED_H
#define KT_FORMAT_PPROF_SHARED_H

#include "base/vec.h"
#include "format/pprof.h"
#include "pprof.pb-c.h"

#define KT_PPROF_FORMAT_COMMENT "ktally.format "
#define KT_PPROF_EVENT_COMMENT "ktally.event "
#define KT_PPROF_LOSS_COMMENT "ktally.loss "
#define KT_PPROF_GAP_COMMENT "ktally.gap "
#define KT_PPROF_GPU_COMMENT "ktally.gpu_interval "
#define KT_PPROF_MAX_TYPES (2 * KT_PROFILE_MAX_EVENTS)

/* Many small zeroed blocks, freed together. A zeroed arena is empty. */
struct kt_pprof_arena {
    KT_VEC(char *) chunks;
    char *spare;
    size_t spare_size, total;
    bool exhausted; /* memory ran out, or the total passed 2 GiB */
};

/* `arena` is a struct kt_pprof_arena, untyped to suit protobuf-c. NULL once it is exhausted. */
void *kt_pprof_allocate(void *arena, size_t size);
void kt_pprof_arena_free(struct kt_pprof_arena *arena);

/* Where one sample type's values go. */
struct kt_pprof_column {
    uint32_t column;
    double divisor;
};

/*
 * Adds a message's events, losses, comments and span, and fills one of `columns` for each of its
 * sample types. `strings` is its string table, already checked to cover its types and comments.
 */
int kt_pprof_read_header(const Kt__Pb__Profile *message, const char *const *strings,
                         struct kt_profile *profile, struct kt_pprof_column *columns,
                         struct kt_error *err);

/* Adds the times to a message that has its samples. `columns` are by sample type. */
void kt_pprof_write_times(Kt__Pb__Profile *message, const struct kt_profile *profile,
                          const struct kt_pprof_column *columns, struct kt_pprof_arena *arena);

/* How far a message's times have been read. Zero it to begin. */
struct kt_pprof_times_cursor {
    size_t sample, group, amount;
};

/* For a message that has times. Call the second for each sample, once its values are in `row`. */
int kt_pprof_begin_times(const Kt__Pb__Profile *message, struct kt_profile *profile,
                         struct kt_error *err);
int kt_pprof_read_times(const Kt__Pb__Profile *message, struct kt_pprof_times_cursor *cursor,
                        const struct kt_pprof_column *columns, struct kt_profile *profile,
                        uint32_t row, struct kt_error *err);

#endif
