/*
 * The tracepoint of one system call is followed through raw_syscalls, which serves them all. From
 * Linux 7.2 a task can be preempted inside a program on the former, and until it is back the kernel
 * skips that program for every other task of its CPU. Nothing preempts a program on the latter.
 */
#ifndef KT_BPF_SAMPLE_SYSCALLS_H
#define KT_BPF_SAMPLE_SYSCALLS_H

#include "descriptors.h"
#include "sample/state.h"
#include "trace.h"

/* The KT_SYSCALL of the tracepoint that the caller has open as `fd`; 0 if it is of another kind. */
static __always_inline __u32 syscall_of_descriptor(__u64 fd)
{
    if (!bpf_core_type_exists(struct syscall_metadata))
        return 0;

    struct file___private *file = file_of_descriptor(fd);
    struct perf_event *event = BPF_CORE_READ(file, private_data);
    struct trace_event_call *tracepoint = BPF_CORE_READ(event, tp_event);
    struct syscall_metadata *call = BPF_CORE_READ(tracepoint, data);
    const bool leaving = BPF_CORE_READ(call, exit_event) == tracepoint;

    if (!tracepoint || (!leaving && BPF_CORE_READ(call, enter_event) != tracepoint))
        return 0;
    return KT_SYSCALL(BPF_CORE_READ(call, syscall_nr), leaving);
}

/* The sampled event that this hit of raw_syscalls is, or KT_MAX_SAMPLED_EVENTS for none. */
static __always_inline __u64 syscall_event(struct raw_syscall_record *record)
{
    const __u64 call = KT_SYSCALL(record->number, bpf_get_attach_cookie(record));

#pragma nounroll
    for (__u64 event = 0; event < KT_MAX_SAMPLED_EVENTS && event < settings.event_count; event++)
        if (call && control.syscalls[event] == call)
            return in_32_bit_syscall(bpf_get_current_task_btf()) ? KT_MAX_SAMPLED_EVENTS : event;
    return KT_MAX_SAMPLED_EVENTS;
}

#endif
