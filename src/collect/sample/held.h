/*
 * Rows on their way from the kernel to a profile. A row is ready once its stacks are in the
 * dictionary and the parsers have answered for its frames. Asking for those answers is also what
 * keeps alive all that the row refers to. One thread at a time.
 */
#ifndef KT_COLLECT_SAMPLE_HELD_H
#define KT_COLLECT_SAMPLE_HELD_H

#include "collect/sample/namer.h"

struct kt_held_key {
    struct kt_row_key row;
    struct kt_row_details details;
    /* With JIT frames: the time since which its samples were taken. 0 stands for any time. */
    uint64_t from_ns;
};

struct kt_held_row {
    uint64_t since_ns; /* since when its samples were taken */
    bool ready;
};

/* Set `width`, the number of values in a row, and zero the rest. */
struct kt_held_rows {
    size_t width;
    struct kt_intern keys;
    KT_VEC(struct kt_held_row) rows;
    KT_VEC(uint64_t) values;
};

/* A key, looked up. A half that the sample lacks is NULL. */
struct kt_resolved {
    const struct kt_context *context;
    const struct kt_known_stack *user, *kernel;
    uint64_t user_leaf, kernel_leaf;
    struct kt_known_stack halves[2];
};

/* Adds the values to the row with this key, which is then not ready. */
int kt_held_add(struct kt_held_rows *held, const struct kt_held_key *key, const uint64_t *values,
                uint64_t since_ns, struct kt_error *err);
void kt_held_free(struct kt_held_rows *held);

static inline const struct kt_held_key *kt_held_key(const struct kt_held_rows *held, size_t index)
{
    return kt_intern_bytes(&held->keys, (uint32_t)index);
}

static inline const uint64_t *kt_held_values(const struct kt_held_rows *held, size_t index)
{
    return held->values.items + index * held->width;
}

/* About the memory that each takes. */
size_t kt_held_row_bytes(const struct kt_held_rows *held);

/* False if the dictionary lacks a part of it. */
bool kt_row_resolve(struct kt_dictionary *dictionary, const struct kt_row_key *key,
                    struct kt_resolved *row);
size_t kt_row_user_depth(const struct kt_resolved *row);
/* Counted from the innermost. */
uint64_t kt_row_user_frame(const struct kt_resolved *row, size_t index);

/* Pushes the user frames onto the namer's stack. JIT frames get their names as of `from_ns`. */
int kt_row_push_user(const struct kt_resolved *row, struct kt_namer *namer, uint64_t from_ns,
                     struct kt_error *err);

/* In place of a key's time: its JIT frames are not to be named yet. */
#define KT_NOT_YET UINT64_MAX

/* Keeps what the key refers to, asks for the names that it lacks, and says whether it is ready. */
bool kt_row_ask(struct kt_namer *namer, const struct kt_held_key *key, struct kt_resolved *row);

/* Does so for the rows that were not ready, and returns how many still are not. */
size_t kt_held_ask(struct kt_held_rows *held, struct kt_namer *namer, struct kt_resolved *scratch);

#endif
