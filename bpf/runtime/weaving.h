/*
 * Weaves a listing into the stack, in a runtime's stage. As in chain.h, several steps share a call.
 */
#ifndef KT_BPF_RUNTIME_WEAVING_H
#define KT_BPF_RUNTIME_WEAVING_H

#include "sample/scratch.h"

#define WALKER struct scratch
#include "weave_steps.h"

#define COUNTED_AT_ONCE 8
#define WEAVING_RUN 8

static long weaving_count_calls(__u32 index, struct scratch **pointer)
{
    struct scratch *scratch = *pointer;

#pragma unroll
    for (__u64 i = 0; i < COUNTED_AT_ONCE; i++)
        if (COUNTED_AT_ONCE * (__u64)index + i < scratch->walk.stack.depth)
            weave_count_call(scratch, COUNTED_AT_ONCE * (__u64)index + i);
    return 0;
}

GLOBAL int weaving_run(struct scratch *scratch)
{
    if (!scratch)
        return 0;
#pragma nounroll
    for (int i = 0; i < WEAVING_RUN; i++)
        if (!weave_step(scratch))
            return 0;
    return 1;
}

static long weaving_next_run(__u32 index, struct scratch **pointer)
{
    return weaving_run(*pointer) ? 0 : 1;
}

/* It leaves the listing empty. */
GLOBAL int weaving_do(struct scratch *scratch)
{
    if (!scratch)
        return 0;

    struct scratch *pointer = scratch;
    weave_begin(scratch);
    if (scratch->listing.calls) {
        bpf_loop((scratch->walk.stack.depth + COUNTED_AT_ONCE - 1) / COUNTED_AT_ONCE,
                 weaving_count_calls, &pointer, 0);
        weave_align(scratch);
    }
    bpf_loop((KT_MAX_FRAMES + KT_MAX_LISTED_FRAMES) / WEAVING_RUN + 1, weaving_next_run, &pointer,
             0);
    weave_end(scratch);
    scratch->listing.count = 0;

    __u64 size = 8 * (__u64)scratch->weave.depth;
    WALK_PIN(size);
    if (size <= sizeof(scratch->walk.stack.frames))
        bpf_probe_read_kernel(scratch->walk.stack.frames, size, scratch->weave.frames);
    return 0;
}

#endif
