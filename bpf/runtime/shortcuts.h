/*
 * Names a frame without reading the process's memory.
 *
 * A frame on a stack is only a few addresses, and memory is reused, so as a rule it takes some
 * reads to prove that they still mean the same function. But a runtime can reuse that memory only
 * after something that it counts, such as a garbage collection or a compilation. The time between
 * two of those is an era. A shortcut leads from the addresses straight to the finished frame, and
 * holds for the era in which it was made.
 */
#ifndef KT_BPF_RUNTIME_SHORTCUTS_H
#define KT_BPF_RUNTIME_SHORTCUTS_H

#include "sample/memory.h"

#define SHORTCUT_COUNT 16384
#define SHORTCUT_SLOT_BIT 40 /* the bits of a key from this one up choose its slot */
/* No frame of a runtime has this bit, so a shortcut may say something more with it. */
#define SHORTCUT_FLAG (1ULL << 62)
#define NO_ERA 0

/* CPUs write without a lock. The check makes a half-written shortcut read as a missing one. */
struct shortcut {
    __u64 check, frame;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, SHORTCUT_COUNT);
    __type(key, __u32);
    __type(value, struct shortcut);
} shortcuts SEC(".maps");

/*
 * `count` is the runtime's, and `owner` tells apart those who each keep one in a process. An era
 * also ends with the epoch, since user space may then forget functions.
 */
static __always_inline __u64 era_of(const struct scratch *scratch, __u64 owner, __u64 count)
{
    if (settings.off_cpu && scratch->foreign)
        return NO_ERA;
    return walk_mix(walk_mix(walk_mix(0, scratch->context.epoch), owner), count);
}

/* A key leaves the era out, so that a new shortcut takes the place of its own outdated one. */
static __always_inline __u64 shortcut_key(const struct scratch *scratch, __u64 first, __u64 second)
{
    return walk_mix(walk_mix(scratch->context.process, first), second);
}

static __always_inline volatile struct shortcut *shortcut_slot(__u64 key)
{
    const __u32 slot = (key >> SHORTCUT_SLOT_BIT) % SHORTCUT_COUNT;

    return bpf_map_lookup_elem(&shortcuts, &slot);
}

/* 0 if there is none. */
static __always_inline __u64 shortcut_get(__u64 era, __u64 key)
{
    const volatile struct shortcut *slot = shortcut_slot(key);

    if (!slot)
        return 0;

    const __u64 frame = slot->frame;
    return slot->check == (key ^ era ^ frame) ? frame : 0;
}

static __always_inline void shortcut_put(__u64 era, __u64 key, __u64 frame)
{
    volatile struct shortcut *slot = shortcut_slot(key);

    if (!slot || era == NO_ERA || KT_FRAME_FUNCTION(frame) == KT_UNKNOWN_FUNCTION)
        return;
    slot->frame = frame;
    slot->check = key ^ era ^ frame;
}

#endif
