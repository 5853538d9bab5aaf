/* The hash behind every table in user space. Its values are not stable across releases. */
#ifndef KT_BASE_HASH_H
#define KT_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>
#include <xxhash.h>

static inline uint64_t kt_hash(const void *bytes, size_t size)
{
    return XXH3_64bits(bytes, size);
}

#endif
