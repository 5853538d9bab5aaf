/* The sums: two generations of rows, and a row for each event that takes what finds no room. */
#ifndef KT_BPF_SAMPLE_ROWS_H
#define KT_BPF_SAMPLE_ROWS_H

#include "sample/capture.h"

/* The loader sets the number of rows, and widens them for counters that are read at samples. */
struct rows {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(struct kt_row_key));
    __uint(value_size, 8 * KT_VALUE_READS);
} rows_0 SEC(".maps"), rows_1 SEC(".maps");

static __always_inline void row_add_values(__u64 *row, const struct scratch *scratch)
{
    for (__u32 i = 0; i < KT_VALUE_COUNT && i < KT_VALUE_READS + settings.read_count; i++)
        __sync_fetch_and_add(&row[i], scratch->values[i]);
}

/* Announces the key, or replaces it if that is over the tenant's share. False if the ring is full.
 */
static __always_inline bool row_announce(struct scratch *scratch)
{
    if (share_allows_announcing(scratch))
        return capture_announce(scratch);
    share_overflow(scratch, scratch->context.event);
    return true;
}

/* Returns 0, or 1 + why the values found no row. */
static __always_inline int row_add_in(void *rows, struct scratch *scratch, __u64 event)
{
    __u64 *row = bpf_map_lookup_elem(rows, &scratch->key);

    if (!row) {
        /* A wait was announced when it began. */
        if (event != KT_OFF_CPU_EVENT && !row_announce(scratch))
            return 1 + KT_DROP_RING_FULL;
        if (!share_allows_row(scratch, event))
            share_overflow(scratch, event);
        if (!bpf_map_update_elem(rows, &scratch->key, scratch->values, BPF_NOEXIST))
            return 0;
        row = bpf_map_lookup_elem(rows, &scratch->key); /* another sample may have been first */
        if (!row)
            return 1 + KT_DROP_ROWS_FULL;
    }
    row_add_values(row, scratch);
    return 0;
}

/* Adds scratch->values to the row scratch->key. A key with no context could not be announced.
 * It is not global, because Linux 6.1 takes no global function's argument as a map's key. */
static __noinline int row_add(struct scratch *scratch, __u32 generation, __u64 event)
{
    TIME_AS(row);
    WALK_PIN(event);
    if (event > KT_OFF_CPU_EVENT)
        return 0;

    const int failure = !scratch->key.context ? 1 + KT_DROP_RING_FULL
                        : generation          ? row_add_in(&rows_1, scratch, event)
                                              : row_add_in(&rows_0, scratch, event);
    if (failure) {
        count_drop(failure == 1 + KT_DROP_RING_FULL ? KT_DROP_RING_FULL : KT_DROP_ROWS_FULL);
        row_add_values(control.lost[event], scratch);
    } else if (scratch->key.user == KT_OVER_SHARE) {
        count_drop(KT_DROP_OVER_SHARE);
    }
    return 0;
}

#endif
