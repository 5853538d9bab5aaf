/*
 * Sums of wave samples by key. This is the import's inner loop, where cache misses would take most
 * of the time. So each key lies beside its sums, and rows are added in batches whose misses
 * overlap.
 */
#ifndef KT_FORMAT_ROCM_WAVES_H
#define KT_FORMAT_ROCM_WAVES_H

#include <stdint.h>

#include "base/vec.h"

/* A key is any struct of this size that has no padding. */
#define KT_WAVE_KEY_WORDS 5
#define KT_WAVE_BATCH 64

enum kt_wave_state {
    KT_WAVE_UNKNOWN, /* a host trap does not say */
    KT_WAVE_ISSUED,
    KT_WAVE_STALLED,
};

struct kt_wave_sums {
    uint64_t samples, issued, stalled;
    uint64_t low_lanes, high_lanes; /* by half of the mask, since a wave of 32 has no high half */
};

struct kt_wave_row {
    uint64_t key[KT_WAVE_KEY_WORDS];
    struct kt_wave_sums sums;
};

/* A zeroed one is empty. */
struct kt_wave_table {
    KT_VEC(struct kt_wave_row) rows; /* in order of first sight; complete after a flush */
    uint32_t *slots;                 /* a row's index + 1, or 0 when free */
    size_t slot_count;
    struct kt_wave_row waiting[KT_WAVE_BATCH];
    size_t waiting_count;
};

static inline struct kt_wave_sums kt_wave_sample(uint64_t mask, enum kt_wave_state state)
{
    return (struct kt_wave_sums){.samples = 1,
                                 .issued = state == KT_WAVE_ISSUED,
                                 .stalled = state == KT_WAVE_STALLED,
                                 .low_lanes = __builtin_popcount((uint32_t)mask),
                                 .high_lanes = __builtin_popcount(mask >> 32)};
}

/* Both are false when memory runs out. */
bool kt_wave_table_add(struct kt_wave_table *table, const void *key, struct kt_wave_sums sums);
bool kt_wave_table_flush(struct kt_wave_table *table);

void kt_wave_table_free(struct kt_wave_table *table);

#endif
