/*
 * The kernel's half of a stack, without unwinding it again. On x86 the kernel looks each frame up
 * in its ORC tables, which is half the cost of a sampled page, and pages come by only a few paths.
 *
 * Unwinding reads nothing from the stack but addresses of code. So two stacks that have the same
 * such words at the same depths have the same frames. Words left over from earlier calls can only
 * make equal stacks look different, and those are unwound as usual.
 */
#ifndef KT_BPF_SAMPLE_KERNEL_RECALL_H
#define KT_BPF_SAMPLE_KERNEL_RECALL_H

#include "sample/state.h"

#define RECALLED_STACKS 8
#define RECALLED_FRAMES 32
#define FINGERPRINT_WORDS 256
#define FINGERPRINT_STRIDE 8

struct recalled_stack {
    __u64 fingerprint, bytes;
    __u64 frames[RECALLED_FRAMES];
};

/* Only on_page_alloc uses it, and a CPU never runs that twice at once. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, RECALLED_STACKS);
    __type(key, __u32);
    __type(value, struct recalled_stack);
} recalled_stacks SEC(".maps");

/* Of the task's kernel stack from `low` to `high`. It is 0 if that is too deep, or no one stack. */
GLOBAL __u64 stack_fingerprint(struct scratch *scratch, __u64 low, __u64 high)
{
    __u64 count = (high - low) / 8 + FINGERPRINT_STRIDE - 1, hash = high - low;

    /* Rounding up reads a little of the saved registers, whose addresses are the user's. */
    count -= count % FINGERPRINT_STRIDE;
    WALK_PIN(count);
    if (!scratch || count > FINGERPRINT_WORDS ||
        bpf_probe_read_kernel(scratch->page.words, 8 * count, (void *)low))
        return 0;
#pragma nounroll
    for (__u64 at = 0; at < count; at += FINGERPRINT_STRIDE) {
#pragma unroll
        for (__u64 i = 0; i < FINGERPRINT_STRIDE; i++) {
            /* All code lies in the top 4 GiB, so the upper half of its address is a mask of ones.
             */
            const __u64 word = scratch->page.words[at + i];
            hash = (hash + (word & -(((word >> 32) + 1) >> 32))) * 0x9e3779b97f4a7c15ULL;
        }
    }
    return hash | 1;
}

/* As bpf_get_stack, for a raw tracepoint, whose context lies on the stack of its caller. */
static __always_inline long recall_kernel_stack(void *ctx, struct task_struct *task,
                                                struct scratch *scratch, __u64 *frames)
{
    const __u64 fingerprint =
        KT_ARM64 ? 0
                 : stack_fingerprint(scratch, scope_address_of(ctx),
                                     scope_address_of((void *)bpf_task_pt_regs(task)));
    const __u32 index = (fingerprint >> 32) % RECALLED_STACKS;
    struct recalled_stack *known =
        fingerprint ? bpf_map_lookup_elem(&recalled_stacks, &index) : NULL;

    if (known && known->fingerprint == fingerprint) {
        __builtin_memcpy(frames, known->frames, sizeof(known->frames));
        return known->bytes;
    }

    const long bytes = bpf_get_stack(ctx, frames, 8 * KT_MAX_KERNEL_FRAMES, 0);
    if (known && bytes > 0 && bytes <= sizeof(known->frames)) {
        known->fingerprint = fingerprint;
        known->bytes = bytes;
        __builtin_memcpy(known->frames, frames, sizeof(known->frames));
    }
    return bytes;
}

#endif
