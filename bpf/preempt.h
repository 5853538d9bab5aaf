/*
 * From Linux 7.0 a tracepoint's program can be preempted, unless the kernel holds a spin lock
 * around the tracepoint. Another task then runs on the same CPU in the middle of it, for as long as
 * the scheduler likes. Code that uses a CPU's own state, or that user space waits for, goes between
 * preempt_hold and preempt_release. Interrupts and NMIs still come.
 */
#ifndef KT_BPF_PREEMPT_H
#define KT_BPF_PREEMPT_H

#include "vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "kernel_call_format.h"

/*
 * The verifier gained this field when it began to allow global functions between the two calls, in
 * Linux 6.15. Older kernels preempt no tracepoint's program, and drop the calls as dead code.
 */
struct bpf_subprog_info {
    bool might_sleep;
} __attribute__((preserve_access_index));

static __always_inline bool preempt_can_hold(void)
{
    return bpf_core_field_exists(((struct bpf_subprog_info *)0)->might_sleep);
}

static __always_inline void preempt_hold(void)
{
    if (preempt_can_hold())
        ((void (*)(void))KT_KERNEL_CALL_HELPER(KT_CALL_PREEMPT_DISABLE))();
}

static __always_inline void preempt_release(void)
{
    if (preempt_can_hold())
        ((void (*)(void))KT_KERNEL_CALL_HELPER(KT_CALL_PREEMPT_ENABLE))();
}

#endif
