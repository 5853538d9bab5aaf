/*
 * Two generations of maps behind one selector. A program enters the gate, learns which generation
 * to write, and leaves; kt_gate_flip switches over and waits for those still inside. Unlike an RCU
 * grace period, that takes microseconds and wakes no CPU. A program that can be preempted must hold
 * that off while it is inside (preempt.h), or the wait lasts until its task runs again.
 */
#ifndef KT_BPF_GATE_H
#define KT_BPF_GATE_H

#include "vmlinux.h"

#include <bpf/bpf_helpers.h>

#include "gate_format.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1); /* kt_gate_size makes it one a CPU */
    __type(key, __u32);
    __type(value, struct gate_slot);
} gate SEC(".maps");

/* Only the fetching form of an atomic add is a memory barrier, and clang picks it by use. */
static __always_inline void gate_add(struct gate_slot *slot, __s64 step)
{
    __u64 before = __sync_fetch_and_add(&slot->inside, step);

    barrier_var(before);
}

/* Sets `generation` to 0 or 1. Unless the result is NULL, it must be given to gate_leave. */
static __always_inline struct gate_slot *gate_enter(__u32 *generation)
{
    const __u32 cpu = bpf_get_smp_processor_id();
    struct gate_slot *slot = bpf_map_lookup_elem(&gate, &cpu);

    if (!slot)
        return NULL;
    gate_add(slot, 1);
    *generation = *(volatile __u64 *)&slot->generation & 1;
    return slot;
}

static __always_inline void gate_leave(struct gate_slot *slot)
{
    gate_add(slot, -1);
}

#endif
