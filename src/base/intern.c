#include "base/intern.h"

#include <string.h>

#include "base/hash.h"
#include "base/text.h"
#include "base/util.h"

static uint32_t *find_slot(const struct kt_intern *table, const void *bytes, size_t size,
                           uint32_t hash)
{
    const size_t mask = table->slot_count - 1;

    for (size_t at = hash & mask;; at = (at + 1) & mask) {
        if (!table->slots[at])
            return &table->slots[at];
        const struct kt_intern_entry *entry = &table->entries.items[table->slots[at] - 1];
        if (entry->hash == hash && entry->size == size &&
            (!size || !memcmp(entry->bytes, bytes, size)))
            return &table->slots[at];
    }
}

static bool grow_slots(struct kt_intern *table)
{
    const size_t slot_count = table->slot_count ? table->slot_count * 2 : 16;
    uint32_t *slots = calloc(slot_count, sizeof(*slots));

    if (!slots)
        return false;
    for (size_t id = 0; id < table->entries.count; id++) {
        size_t at = table->entries.items[id].hash & (slot_count - 1);
        while (slots[at])
            at = (at + 1) & (slot_count - 1);
        slots[at] = (uint32_t)id + 1;
    }
    free(table->slots);
    table->slots = slots;
    table->slot_count = slot_count;
    return true;
}

static const void *store(struct kt_intern *table, const void *bytes, size_t size)
{
    const size_t padded = (size + 8) & ~(size_t)7;

    if (padded > table->spare_size) {
        const size_t usual = (size_t)512 << KT_MIN(table->chunks.count, 8);
        const size_t chunk_size = KT_MAX(padded, usual);
        char *chunk = malloc(chunk_size);
        if (!chunk || !kt_vec_push(&table->chunks, chunk)) {
            free(chunk);
            return NULL;
        }
        table->spare = chunk;
        table->spare_size = chunk_size;
    }
    char *copy = table->spare;
    if (size)
        memcpy(copy, bytes, size);
    copy[size] = '\0';
    table->spare += padded;
    table->spare_size -= padded;
    return copy;
}

int kt_intern_add(struct kt_intern *table, const void *bytes, size_t size, uint32_t *id)
{
    if (size >= UINT32_MAX || table->entries.count >= UINT32_MAX - 1)
        return -1;
    if (table->entries.count * 2 >= table->slot_count && !grow_slots(table))
        return -1;

    const uint32_t hash = (uint32_t)kt_hash(bytes, size);
    uint32_t *slot = find_slot(table, bytes, size, hash);
    const bool added = !*slot;
    if (added) {
        const struct kt_intern_entry entry = {store(table, bytes, size), (uint32_t)size, hash};
        if (!entry.bytes || !kt_vec_push(&table->entries, entry))
            return -1;
        *slot = (uint32_t)table->entries.count;
    }
    *id = *slot - 1;
    return added;
}

bool kt_intern_find(const struct kt_intern *table, const void *bytes, size_t size, uint32_t *id)
{
    if (!table->slot_count)
        return false;
    const uint32_t slot = *find_slot(table, bytes, size, (uint32_t)kt_hash(bytes, size));
    if (slot)
        *id = slot - 1;
    return slot != 0;
}

const char *kt_intern_string(struct kt_intern *table, const char *text)
{
    uint32_t id;

    return kt_intern_add(table, text, strlen(text), &id) < 0 ? NULL : kt_intern_bytes(table, id);
}

const char *kt_intern_clean(struct kt_intern *table, const char *text)
{
    uint32_t id;

    if (kt_intern_find(table, text, strlen(text), &id))
        return kt_intern_bytes(table, id);
    KT_AUTO_FREE char *copy = kt_clean_copy(text);
    return copy ? kt_intern_string(table, copy) : NULL;
}

void kt_intern_free(struct kt_intern *table)
{
    KT_VEC_EACH (chunk, &table->chunks)
        free(*chunk);
    kt_vec_free(&table->chunks);
    kt_vec_free(&table->entries);
    free(table->slots);
    *table = (struct kt_intern){0};
}
