#include "format/rocm/waves.h"

#include <string.h>

#include "base/hash.h"

#define KEY_SIZE (KT_WAVE_KEY_WORDS * sizeof(uint64_t))
/* Slots are small and rows are not, so few collisions are worth a sparse table. */
#define SLOTS_A_ROW 4

static bool same_key(const uint64_t *a, const uint64_t *b)
{
    uint64_t difference = 0;

    for (size_t i = 0; i < KT_WAVE_KEY_WORDS; i++)
        difference |= a[i] ^ b[i];
    return !difference;
}

static uint32_t *find_slot(const struct kt_wave_table *table, const uint64_t *key, size_t hash)
{
    for (size_t at = hash;; at++) {
        uint32_t *slot = &table->slots[at & (table->slot_count - 1)];
        if (!*slot || same_key(table->rows.items[*slot - 1].key, key))
            return slot;
    }
}

static bool grow(struct kt_wave_table *table)
{
    const size_t slot_count =
        table->slot_count ? 2 * table->slot_count : (size_t)SLOTS_A_ROW * KT_WAVE_BATCH;
    uint32_t *slots = slot_count <= UINT32_MAX ? calloc(slot_count, sizeof(*slots)) : NULL;

    if (!slots)
        return false;
    free(table->slots);
    table->slots = slots;
    table->slot_count = slot_count;
    for (uint32_t i = 0; i < table->rows.count; i++) {
        const uint64_t *key = table->rows.items[i].key;
        *find_slot(table, key, kt_hash(key, KEY_SIZE)) = i + 1;
    }
    return true;
}

static void add_row(struct kt_wave_table *table, const struct kt_wave_row *row, size_t hash)
{
    uint32_t *slot = find_slot(table, row->key, hash);

    if (!*slot) {
        table->rows.items[table->rows.count++] = *row;
        *slot = table->rows.count;
        return;
    }
    struct kt_wave_sums *sums = &table->rows.items[*slot - 1].sums;
    sums->samples += row->sums.samples;
    sums->issued += row->sums.issued;
    sums->stalled += row->sums.stalled;
    sums->low_lanes += row->sums.low_lanes;
    sums->high_lanes += row->sums.high_lanes;
}

bool kt_wave_table_flush(struct kt_wave_table *table)
{
    const size_t count = table->waiting_count, most = table->rows.count + count;
    size_t hashes[KT_WAVE_BATCH];

    if (!kt_vec_reserve(&table->rows, most) ||
        (most * SLOTS_A_ROW > table->slot_count && !grow(table)))
        return false;
    const size_t mask = table->slot_count - 1;
    for (size_t i = 0; i < count; i++) {
        hashes[i] = kt_hash(table->waiting[i].key, KEY_SIZE);
        __builtin_prefetch(&table->slots[hashes[i] & mask]);
    }
    for (size_t i = 0; i < count; i++) {
        const uint32_t slot = table->slots[hashes[i] & mask];
        const struct kt_wave_row *row = &table->rows.items[slot - (slot > 0)];
        __builtin_prefetch(row);
        __builtin_prefetch(&row->sums.high_lanes);
    }
    for (size_t i = 0; i < count; i++)
        add_row(table, &table->waiting[i], hashes[i]);
    table->waiting_count = 0;
    return true;
}

bool kt_wave_table_add(struct kt_wave_table *table, const void *key, struct kt_wave_sums sums)
{
    if (table->waiting_count == KT_WAVE_BATCH && !kt_wave_table_flush(table))
        return false;
    struct kt_wave_row *row = &table->waiting[table->waiting_count++];
    memcpy(row->key, key, KEY_SIZE);
    row->sums = sums;
    return true;
}

void kt_wave_table_free(struct kt_wave_table *table)
{
    kt_vec_free(&table->rows);
    free(table->slots);
}
