/*
 * Reads the memory of the sampled process. Every read of it goes through this file.
 *
 * BPF can read only the current task's memory. To walk a task that was blocked before the run
 * began, user space runs the stages itself, and keeps copies of that task's pages in its own
 * memory. A read that finds no copy is noted and fails, as do all after it; user space then fetches
 * the pages, and starts the walk again.
 */
#ifndef KT_BPF_SAMPLE_MEMORY_H
#define KT_BPF_SAMPLE_MEMORY_H

#include "sample/scratch.h"

#define STACK_BLOCK 1024
/* Registers are saved just below a return address, and are not always read in order. */
#define STACK_BLOCK_BEHIND 64

/* The address of each range's copy, or 0 for one that cannot be read. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, struct kt_foreign_range);
    __type(value, __u64);
} foreign_copies SEC(".maps");

/* Whether this walk will be started again. What it has found so far must not be remembered. */
static __always_inline bool memory_is_missing(const struct scratch *scratch)
{
    return settings.off_cpu && scratch->foreign && scratch->missed.end;
}

static __always_inline __u64 memory_find_copy(struct scratch *scratch, __u64 address, __u64 size)
{
    if (scratch->missed.end || address >> 56)
        return 0;

    const struct kt_foreign_range range = {address & -KT_STACK_PAGE,
                                           (address + size + KT_STACK_PAGE - 1) & -KT_STACK_PAGE};
    const __u64 *copy = bpf_map_lookup_elem(&foreign_copies, &range);
    if (!copy)
        scratch->missed = range;
    return copy && *copy ? *copy + address % KT_STACK_PAGE : 0;
}

/* What to give bpf_probe_read_user for these bytes. */
static __always_inline const void *user_pointer(struct scratch *scratch, __u64 address, __u64 size)
{
    if (settings.off_cpu && scratch->foreign)
        address = memory_find_copy(scratch, address, size);
    return (const void *)address;
}

/* `size` is a constant. On failure the bytes are zeroed. */
static __always_inline bool user_read(struct scratch *scratch, void *to, __u32 size, __u64 address)
{
    return !bpf_probe_read_user(to, size, user_pointer(scratch, address, size));
}

/* The same for a size that varies. It fails past `room`, which is a constant. */
static __always_inline bool user_read_some(struct scratch *scratch, void *to, __u64 size,
                                           __u64 room, __u64 address)
{
    const void *from = user_pointer(scratch, address, size);

    WALK_PIN(size);
    return size <= room && !bpf_probe_read_user(to, size, from);
}

/* 0 if it cannot be read. */
static __always_inline __u64 user_word(struct scratch *scratch, __u64 address)
{
    __u64 word;

    user_read(scratch, &word, sizeof(word), address);
    return word;
}

/* Fills scratch->page with the part of the stack round `address`, short of the page's end. */
static __always_inline int stack_fetch_here(struct scratch *scratch, __u64 address)
{
    TIME_AS(stack_reads);
    const __u64 in_page = address & (KT_STACK_PAGE - 1) & ~7ULL;
    const __u64 behind = in_page < STACK_BLOCK_BEHIND ? in_page : STACK_BLOCK_BEHIND;
    const __u64 left = KT_STACK_PAGE - in_page + behind;

    scratch->block_start = (address & ~7ULL) - behind;
    scratch->block_size = left < STACK_BLOCK ? left : STACK_BLOCK;
    if (user_read_some(scratch, scratch->page.words, scratch->block_size, STACK_BLOCK,
                       scratch->block_start))
        return 0;
    scratch->block_size = 0;
    return -1;
}

GLOBAL int stack_fetch(struct scratch *scratch, __u64 address)
{
    return scratch ? stack_fetch_here(scratch, address) : -1;
}

static __always_inline __u64 block_word(const struct scratch *scratch, __u64 offset)
{
    return scratch->page.words[offset / 8 % (STACK_BLOCK / 8)];
}

/* Reads an aligned word of the stack. Neighbouring words then cost no further read. */
static __always_inline bool stack_read(struct scratch *scratch, __u64 address, __u64 *word)
{
    if (address - scratch->block_start >= scratch->block_size && stack_fetch(scratch, address))
        return false;
    *word = block_word(scratch, address - scratch->block_start);
    return true;
}

#endif
