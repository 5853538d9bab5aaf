/*
 * Says where the probes of --heap go in a file. Any file that defines malloc is taken for an
 * allocator: libc, musl, jemalloc, tcmalloc or a program.
 */
#ifndef KT_COLLECT_SAMPLE_ALLOCATOR_H
#define KT_COLLECT_SAMPLE_ALLOCATOR_H

#include <linux/types.h>
#include <stdint.h>

#include "base/error.h"
#include "base/vec.h"
#include "holding_format.h"

struct kt_allocator_site {
    uint64_t offset; /* in the file */
    enum kt_heap_probe probe;
};

struct kt_allocator {
    KT_VEC(struct kt_allocator_site) sites;
};

/* Finds none in a file that is no allocator. It fails only when memory runs out. */
int kt_allocator_read(struct kt_allocator *allocator, const char *path, struct kt_error *err);
void kt_allocator_free(struct kt_allocator *allocator);

#endif
