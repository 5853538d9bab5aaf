/*
 * The loop over an interpreter's chain of frames. Include it after runtime/stage.h.
 *
 * With the kernel's defences against speculation, a call costs about as much as a frame that has a
 * shortcut. So several frames share one.
 */
#ifndef KT_BPF_RUNTIME_CHAIN_H
#define KT_BPF_RUNTIME_CHAIN_H

#define CHAIN_RUN 8

/* The runtime defines this. It takes one frame, and is false when the chain has ended. */
static __always_inline bool chain_step(struct scratch *scratch, struct work *work);

GLOBAL int chain_run(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work)
        return 0;
#pragma nounroll
    for (int i = 0; i < CHAIN_RUN; i++)
        if (!chain_step(scratch, work))
            return 0;
    return 1;
}

static long chain_next_run(__u32 index, struct context *context)
{
    return chain_run(context->scratch, context->work) ? 0 : 1;
}

static __always_inline void chain_follow(struct scratch *scratch, struct work *work,
                                         __u32 max_steps)
{
    struct context context = {scratch, work};

    bpf_loop(max_steps / CHAIN_RUN, chain_next_run, &context, 0);
}

#endif
