/*
 * The kernel memory that holds unwind tables. It grows a chunk at a time, as tables need it. Each
 * chunk is a map of its own, and user space sees them side by side as one array.
 */
#ifndef KT_COLLECT_SAMPLE_POOL_H
#define KT_COLLECT_SAMPLE_POOL_H

#include "base/vec.h"
#include "collect/loader.h"

/* A zeroed one may be closed. */
struct kt_pool {
    const struct bpf_map *directory; /* of the chunks */
    uint32_t *words;
    KT_VEC(int) chunks;
    _Atomic uint64_t bytes; /* in those; any thread may read it */
};

/* Sizes the directory, before it is loaded. */
void kt_pool_size(struct bpf_map *directory, uint32_t most_words);

/* The pool starts with no chunk. */
int kt_pool_open(struct kt_pool *pool, const struct bpf_map *directory, struct kt_error *err);
void kt_pool_close(struct kt_pool *pool);

/* Makes the first `words` usable. Growing waits some milliseconds for the kernel. */
int kt_pool_reserve(struct kt_pool *pool, uint32_t words, struct kt_error *err);

#endif
