/*
 * Memory by the stack that gained it. A sample is added to its row as gained, and kept as a holding
 * until that memory is given back. When user space asks for the level, each holding is added to its
 * row once more, as held.
 */
#ifndef KT_BPF_SAMPLE_HOLDINGS_H
#define KT_BPF_SAMPLE_HOLDINGS_H

#include "sample/entry.h"
#include "sample/rows.h"

/* By a number that enum kt_holding_kind describes. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, __u64);
    __type(value, struct kt_holding);
} holdings SEC(".maps");

/*
 * Each period of a CPU's bytes has one sample, anywhere in it. So no pattern is always met at one
 * point, and yet a steady stream is measured to within one sample.
 */
static __always_inline __u64 samples_before(__u64 position, __u32 period)
{
    const __u64 whole = position / period;
    const __u64 chance = walk_mix(walk_mix(settings.seed, whole), bpf_get_smp_processor_id()) >> 32;

    return whole + (position - whole * period > chance * period >> 32);
}

/* How many samples the next bytes hold. `position` is the count of those before them. */
static __always_inline __u64 samples_in(__s64 *position, __u64 bytes, __u32 period)
{
    const __u64 before = *position;

    *position = before + bytes;
    return samples_before(before + bytes, period) - samples_before(before, period);
}

/* The last step of a sample of memory, whose key is now whole. False if the map is full. */
static __noinline bool holding_begin(struct scratch *scratch)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const bool is_page = scratch->context.event == KT_PAGES_EVENT;
    const __u64 number = scratch->holding.number;
    struct kt_holding holding = {.bytes = scratch->values[KT_MEMORY_GAINED],
                                 .tenant = scratch->context.tenant,
                                 .leader = (__u64)BPF_CORE_READ(task, group_leader),
                                 .start_time = scratch->context.start_time,
                                 .place = scratch->holding.place,
                                 .kind = is_page ? KT_HOLDING_PAGE : KT_HOLDING_HEAP,
                                 .huge = scratch->holding.huge};

    scratch->details.huge = holding.huge;
    if (row_add(scratch, is_page ? KT_PAGES_EVENT : KT_HEAP_EVENT) ||
        scratch->key.user == KT_OVER_SHARE)
        holding.key = scratch->key;
    if (!bpf_map_update_elem(&holdings, &number, &holding, BPF_ANY))
        return true;
    __sync_fetch_and_add(&control.drops[KT_DROP_UNTRACKED_BYTES], holding.bytes);
    return false;
}

/* Adds a holding to one of its row's values. The caller is inside the gate. */
static __noinline void holding_charge(struct scratch *scratch, const struct kt_holding *holding,
                                      bool at_exit)
{
    __builtin_memset(scratch->values, 0, 8 * KT_MEMORY_VALUE_COUNT);
    scratch->values[KT_MEMORY_HELD - 1] = !at_exit;
    scratch->values[KT_MEMORY_HELD] = at_exit ? 0 : holding->bytes;
    scratch->values[KT_MEMORY_HELD_AT_EXIT - 1] = at_exit;
    scratch->values[KT_MEMORY_HELD_AT_EXIT] = at_exit ? holding->bytes : 0;
    scratch->key = holding->key;
    scratch->details = (struct kt_row_details){.huge = holding->huge};
    scratch->context.tenant = holding->tenant;
    row_add_again(scratch, holding->kind == KT_HOLDING_HEAP ? KT_HEAP_EVENT : KT_PAGES_EVENT);
}

#endif
