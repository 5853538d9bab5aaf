/*
 * Says where a sample's time goes, since no profiler can see into this interrupt. TIME_AS(part)
 * charges the rest of its block to that part, less any parts inside. It is compiled in only with
 * -DKT_STOPWATCH, for `make bench-phases`.
 */
#ifndef KT_BPF_SAMPLE_STOPWATCH_H
#define KT_BPF_SAMPLE_STOPWATCH_H

#ifdef KT_STOPWATCH

#include "vmlinux.h"

#include <bpf/bpf_helpers.h>

struct stopwatch_part {
    __u64 ns, turns;
};

struct stopwatch_parts {
    struct stopwatch_part outside, nothing, task, kernel_stack, mappings, stack_reads, rule_search,
        frames, interpreter, hand_over, announcing, row;
};

#define STOPWATCH_PARTS (sizeof(struct stopwatch_parts) / sizeof(struct stopwatch_part))

struct stopwatch {
    __u64 since, current;
    struct stopwatch_parts parts;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct stopwatch);
} stopwatch SEC(".maps");

/* Returns the part that was running. */
static __always_inline __u64 stopwatch_turn(__u64 next)
{
    const __u32 zero = 0;
    struct stopwatch *watch = bpf_map_lookup_elem(&stopwatch, &zero);

    if (!watch || watch->current >= STOPWATCH_PARTS)
        return 0;

    const __u64 current = watch->current, now = bpf_ktime_get_ns();
    struct stopwatch_part *part = &watch->parts.outside + current;
    part->ns += now - watch->since;
    part->turns++;
    watch->since = now;
    watch->current = next;
    return current;
}

static __always_inline void stopwatch_turn_back(const __u64 *outer)
{
    stopwatch_turn(*outer);
}

#define TIME_AS(part)                                                                              \
    __attribute__((cleanup(stopwatch_turn_back), unused)) const __u64 outer_part = stopwatch_turn( \
        __builtin_offsetof(struct stopwatch_parts, part) / sizeof(struct stopwatch_part))

#else
#define TIME_AS(part) (void)0
#endif

#endif
