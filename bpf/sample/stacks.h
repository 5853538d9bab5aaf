/* Gives a stack its id, and tells user space only the frames that it lacks. */
#ifndef KT_BPF_SAMPLE_STACKS_H
#define KT_BPF_SAMPLE_STACKS_H

#include "sample/state.h"

#define STACK_HEADER_SIZE __builtin_offsetof(struct kt_stack, frames)
#define WARMED_BRANCHES 4

enum stack_half {
    USER_HALF,
    KERNEL_HALF,
};

/* The kernel's half has room for fewer frames than its type says. */
static __always_inline struct kt_stack *stack_of(struct scratch *scratch, __u64 half)
{
    return half == KERNEL_HALF ? (struct kt_stack *)scratch->kernel_stack : &scratch->walk.stack;
}

/* The hash stays in a register for this many frames, and they share one call. */
#define HASHED_AT_ONCE 32

static long stack_hash_frames(__u32 index, struct kt_stack **pointer)
{
    struct kt_stack *stack = *pointer;
    const __u64 skip = stack->skip & 1, *frames = &stack->frames[skip];
    __u64 at = stack->depth - skip - HASHED_AT_ONCE * (__u64)index, id = stack->id;

#pragma nounroll
    for (int i = 0; i < HASHED_AT_ONCE; i++) {
        at--;
        WALK_PIN(at);
        if (at >= KT_MAX_FRAMES)
            break;
        id = walk_mix(id, frames[at]);
    }
    stack->id = id;
    return 0;
}

/* Starts to fetch what stack_announce will look at first. */
static __always_inline void stack_warm_seen(const struct kt_stack *stack)
{
    const __u64 *frames = &stack->frames[stack->skip & 1];
    __u64 id = stack->id;

#pragma nounroll
    for (__u64 i = 0; i < WARMED_BRANCHES; i++) {
        warm_seen(id);
        id = kt_stack_retract(id, frames[i]);
    }
}

GLOBAL int stack_hash(struct scratch *scratch, __u64 half)
{
    if (!scratch)
        return 0;

    struct kt_stack *stack = stack_of(scratch, half);
    stack->id = kt_stack_root(stack->end);
    bpf_loop((__u32)(stack->depth - stack->skip + HASHED_AT_ONCE - 1) / HASHED_AT_ONCE,
             stack_hash_frames, &stack, 0);
    stack_warm_seen(stack);
    return 0;
}

/*
 * Returns 1, or 0 if the ring is full. It cuts the stack down to the frames that it sends, so call
 * it last.
 */
GLOBAL int stack_announce(struct scratch *scratch, __u64 half)
{
    if (!scratch)
        return 0;

    struct kt_stack *stack = stack_of(scratch, half);
    const __u64 *frames = &stack->frames[stack->skip & 1];
    __u64 id = stack->id, unknown = 0;

    if (was_announced(scratch, id))
        return 1;
#pragma nounroll
    while (unknown < KT_STACK_BRANCHES && unknown + stack->skip < stack->depth) {
        id = kt_stack_retract(id, frames[unknown++]);
        if (was_announced(scratch, id))
            stack->depth = stack->skip + unknown;
    }
    stack->type = KT_RECORD_STACK;
    if (!announce(scratch, stack->id, stack, STACK_HEADER_SIZE + 8 * stack->depth, sizeof(*stack),
                  false))
        return 0;
    id = stack->id;
#pragma nounroll
    for (__u64 i = 0; i < KT_STACK_BRANCHES - 1 && i + 1 < unknown; i++) {
        id = kt_stack_retract(id, frames[i]);
        mark_announced(scratch, id);
    }
    return 1;
}

#endif
