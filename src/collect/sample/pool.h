/*
 * The kernel memory that holds unwind tables. It grows a chunk at a time, as tables need it. Each
 * chunk is a map of its own, and user space sees them side by side as one array.
 */
#ifndef KT_COLLECT_SAMPLE_POOL_H
#define KT_COLLECT_SAMPLE_POOL_H

#include "base/vec.h"
#include "collect/loader.h"

struct kt_chunk {
    int fd;
    uint32_t *words; /* with its copy of the start of the next */
};

/* A zeroed one may be closed. */
struct kt_pool {
    const struct bpf_map *directory; /* of the chunks */
    const uint32_t *words;
    KT_VEC(struct kt_chunk) chunks;
    _Atomic uint64_t bytes; /* in those; any thread may read it */
};

/* Sizes the directory, before it is loaded. */
void kt_pool_size(struct bpf_map *directory, uint32_t most_words);

/* The pool starts with no chunk. */
int kt_pool_open(struct kt_pool *pool, const struct bpf_map *directory, struct kt_error *err);
void kt_pool_close(struct kt_pool *pool);

/* Makes the first `words` usable. Growing waits some milliseconds for the kernel. */
int kt_pool_reserve(struct kt_pool *pool, uint32_t words, struct kt_error *err);

/* The place must have been reserved. */
void kt_pool_write(const struct kt_pool *pool, uint32_t at, const uint32_t *words, uint32_t count);

#endif
