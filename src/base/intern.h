/*
 * Gives each distinct byte string a dense id, counted from 0 in order of first sight. Keep
 * anything else about a key in a vector under the same index. A zeroed table is empty.
 */
#ifndef KT_BASE_INTERN_H
#define KT_BASE_INTERN_H

#include <stdint.h>

#include "base/vec.h"

struct kt_intern_entry {
    const void *bytes;
    uint32_t size;
    uint32_t hash;
};

struct kt_intern {
    KT_VEC(struct kt_intern_entry) entries;
    uint32_t *slots; /* id + 1, or 0 when free */
    size_t slot_count;
    KT_VEC(char *) chunks;
    char *spare;
    size_t spare_size;
};

/* Returns 1 for a new key, 0 for a known one, and -1 when memory runs out. */
int kt_intern_add(struct kt_intern *table, const void *bytes, size_t size, uint32_t *id);
bool kt_intern_find(const struct kt_intern *table, const void *bytes, size_t size, uint32_t *id);

/* The table's own copy of `text`, or NULL when memory runs out. */
const char *kt_intern_string(struct kt_intern *table, const char *text);

/* The same after kt_clean_text. Give such a table no text that is not clean. */
const char *kt_intern_clean(struct kt_intern *table, const char *text);

void kt_intern_free(struct kt_intern *table);

/* The stored key: aligned to 8, followed by a NUL, and in place until the table is freed. */
static inline const void *kt_intern_bytes(const struct kt_intern *table, uint32_t id)
{
    return table->entries.items[id].bytes;
}

static inline size_t kt_intern_size(const struct kt_intern *table, uint32_t id)
{
    return table->entries.items[id].size;
}

static inline size_t kt_intern_count(const struct kt_intern *table)
{
    return table->entries.count;
}

#endif
