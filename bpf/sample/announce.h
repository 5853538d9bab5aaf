/* Tells user space, through a ring buffer and as a rule only once, what a hash stands for. */
#ifndef KT_BPF_SAMPLE_ANNOUNCE_H
#define KT_BPF_SAMPLE_ANNOUNCE_H

#include "sample/scratch.h"

#define BPF_RB_AVAIL_DATA 0

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} ring SEC(".maps");

/* The latest announcement for each hash slot. A collision costs a repeat, never a stack. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} seen SEC(".maps");

/* `limit` is the size of the record's type, which the verifier needs to see right here. */
static __always_inline bool output(void *record, __u64 size, __u64 limit, __u64 flags)
{
    WALK_PIN(size);
    return size <= limit && !bpf_ringbuf_output(&ring, record, size, flags);
}

/* Unless it is `urgent`, a record waits for the next drain, or for the ring to fill up. */
static __always_inline bool send(void *record, __u64 size, __u64 limit, bool urgent)
{
    const __u64 flags =
        urgent || bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > settings.wake_ring_bytes
            ? BPF_RB_FORCE_WAKEUP
            : BPF_RB_NO_WAKEUP;

    /* An NMI cannot wait for the ring's lock, so it asks twice. */
    for (int attempt = 0; attempt < 2; attempt++)
        if (output(record, size, limit, flags))
            return true;
    return false;
}

static __always_inline __u64 *seen_slot(__u64 id)
{
    const __u32 slot = (id >> 20) & settings.seen_mask;

    return bpf_map_lookup_elem(&seen, &slot);
}

static __always_inline void warm_seen(__u64 id)
{
    const __u64 *slot = seen_slot(id);

    if (slot)
        warm(slot);
}

/* `id` is a well mixed hash. */
static __always_inline bool was_announced(const struct scratch *scratch, __u64 id)
{
    const __u64 *slot = seen_slot(id);

    return slot && *slot == (id ^ scratch->context.epoch);
}

static __always_inline void mark_announced(const struct scratch *scratch, __u64 id)
{
    __u64 *slot = seen_slot(id);

    if (slot)
        *slot = id ^ scratch->context.epoch;
}

static __always_inline bool announce(const struct scratch *scratch, __u64 id, void *record,
                                     __u64 size, __u64 limit, bool urgent)
{
    if (!send(record, size, limit, urgent))
        return false;
    mark_announced(scratch, id);
    return true;
}

#endif
