/* The sums: two generations of rows, and a row for each event that takes what finds no room. */
#ifndef KT_BPF_SAMPLE_ROWS_H
#define KT_BPF_SAMPLE_ROWS_H

#include "sample/capture.h"

/* A third of the slots stay free, so a row is as good as certain to find one in so many tries. */
#define ROW_TRIES 48

/*
 * An open hash table for each generation, which the loader sizes. Few samples share a row, so most
 * add one; here that touches one cache line, and calls nothing.
 */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, 8);
} rows SEC(".maps");

/* A record here asks user space to take the rows early. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} bell SEC(".maps");

static __always_inline void row_add_values(__u64 *sums, const struct scratch *scratch)
{
#pragma nounroll
    for (__u32 i = 0; i < KT_VALUE_COUNT && i < settings.value_words; i++)
        __sync_fetch_and_add(&sums[i], scratch->values[i]);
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

#define ROW_KEY_WORDS (sizeof(struct kt_whole_key) / 8)

/* Keys are told apart by this alone, as stacks are. It is never 0. */
static __always_inline __u64 row_hash(const struct scratch *scratch)
{
    const __u64 *key = (const __u64 *)&scratch->key;
    __u64 hash = settings.seed;

#pragma unroll
    for (__u32 i = 0; i < ROW_KEY_WORDS; i++)
        if (i < settings.key_words)
            hash = walk_mix(hash, key[i]);
    return hash | 1;
}

/* Makes a free slot the row of scratch->key. Another sample may be first, and take it for its own.
 */
static __always_inline void row_claim(__u64 *row, __u64 hash, const struct scratch *scratch,
                                      __u64 *count)
{
    const __u64 *key = (const __u64 *)&scratch->key;

    if (__sync_val_compare_and_swap(row, 0, hash))
        return;
#pragma unroll
    for (__u32 i = 0; i < ROW_KEY_WORDS; i++)
        if (i < settings.key_words)
            row[1 + i] = key[i];

    __u64 rows_now = __sync_fetch_and_add(count, 1) + 1;
    if (settings.bell_rows && !(rows_now % settings.bell_rows))
        bpf_ringbuf_output(&bell, &rows_now, sizeof(rows_now), BPF_RB_FORCE_WAKEUP);
}

enum row_outcome {
    ROW_ADDED,
    ROW_ABSENT,
    ROW_TAKEN, /* the slot is another key's */
};

/* Adds the values in the slot of this try, which it claims if it is free and `may_claim`. */
GLOBAL int row_try(struct scratch *scratch, __u64 hash, __u64 attempt, __u64 may_claim)
{
    if (!scratch)
        return ROW_ABSENT;

    const __u64 generation = scratch->generation & 1;
    const __u32 slot = (walk_mix(hash, attempt) >> 32) * settings.row_slots >> 32;
    const __u32 index = generation * settings.row_slots + slot;
    __u64 *row = bpf_map_lookup_elem(&rows, &index), *count = &control.row_counts[generation];

    if (!row)
        return ROW_ABSENT;
    if (!*(volatile __u64 *)row) {
        if (!may_claim || *count >= settings.most_rows)
            return ROW_ABSENT;
        row_claim(row, hash, scratch, count);
    }
    if (*(volatile __u64 *)row != hash)
        return ROW_TAKEN;
    row_add_values(row + 1 + settings.key_words, scratch);
    return ROW_ADDED;
}

/* True if the values have been added. */
GLOBAL int row_seek(struct scratch *scratch, __u64 may_claim)
{
    if (!scratch)
        return false;

    const __u64 hash = row_hash(scratch);
#pragma nounroll
    for (__u64 attempt = 0; attempt < ROW_TRIES; attempt++) {
        const int outcome = row_try(scratch, hash, attempt, may_claim);
        if (outcome != ROW_TAKEN)
            return outcome == ROW_ADDED;
    }
    return false;
}

/* Returns 0, or 1 + why the values found no row. */
static __always_inline int row_place(struct scratch *scratch, __u64 event, bool announced)
{
    if (row_seek(scratch, false))
        return 0;
    if (!announced && !row_announce(scratch))
        return 1 + KT_DROP_RING_FULL;
    if (!share_allows_row(scratch, event))
        share_overflow(scratch, event);
    return row_seek(scratch, true) ? 0 : 1 + KT_DROP_ROWS_FULL;
}

static __always_inline bool row_add_as(struct scratch *scratch, __u64 event, bool announced)
{
    TIME_AS(row);
    WALK_PIN(event);
    if (event >= KT_EVENT_KINDS)
        return false;

    const int failure =
        scratch->key.context ? row_place(scratch, event, announced) : 1 + KT_DROP_RING_FULL;
    if (failure) {
        count_drop(failure == 1 + KT_DROP_RING_FULL ? KT_DROP_RING_FULL : KT_DROP_ROWS_FULL);
        row_add_values(control.lost[event], scratch);
    } else if (scratch->key.user == KT_OVER_SHARE) {
        count_drop(KT_DROP_OVER_SHARE);
    }
    return !failure && scratch->key.user != KT_OVER_SHARE;
}

/*
 * Adds scratch->values to the row scratch->key, in scratch->generation, and returns whether that
 * row took them.
 */
static __noinline bool row_add(struct scratch *scratch, __u64 event)
{
    return row_add_as(scratch, event, false);
}

/*
 * The same for a key that was announced earlier, and has no context if that failed. Announcing
 * takes three levels of calls, which this one's callers cannot spare.
 */
static __noinline bool row_add_again(struct scratch *scratch, __u64 event)
{
    return row_add_as(scratch, event, true);
}

#endif
