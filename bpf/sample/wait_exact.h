/* The scheduler's programs where every wait is measured: a stack is taken as its thread leaves. */
#ifndef KT_BPF_SAMPLE_WAIT_EXACT_H
#define KT_BPF_SAMPLE_WAIT_EXACT_H

#include "sample/entry.h"
#include "sample/waits.h"

/* Returns true if the current task's stack is to be taken now. */
static __always_inline bool wait_leave(struct scratch *scratch, struct kt_thread *thread,
                                       bool measured, bool preempted, __u64 now)
{
    struct task_struct *task = bpf_get_current_task_btf();

    thread_settle(scratch, thread, task, now);
    if (!measured || task->__state & TASK_DEAD) {
        const __u64 context = thread->sample.context ? 0 : wait_announce_task(scratch, task);
        thread_charge_running(scratch, thread, context, now);
        thread_forget(thread, task->pid);
        return false;
    }
    thread->on_disk = waits_for_disk(task);
    thread_enter(thread, task, preempted || !task->__state ? KT_THREAD_RUNNABLE : KT_THREAD_ASLEEP);
    return true;
}

/* A raw tracepoint, since user space can run the stages of that type itself, for blocked tasks. */
SEC("raw_tp/sched_switch")
int BPF_PROG(on_switch, bool preempted, void *unused, struct task_struct *next)
{
    struct task_struct *previous = bpf_get_current_task_btf();
    struct kt_sample_cpu *cpu = this_cpu();

    if (!cpu || !control.waits.following)
        return 0;

    const __u64 began = switch_timing_begin(cpu), now = bpf_ktime_get_ns();
    const bool measured = is_measured(previous);
    struct kt_thread *leaving =
        measured ? thread_of_current(previous, cpu) : thread_of(previous->pid);
    turn_end(now);
    cpu->switched_ns = now;
    cpu->running_tid = BPF_CORE_READ(next, pid);

    struct kt_thread *arriving = thread_of(cpu->running_tid);
    /* Else the compiler joins the two pointers with an "or", which the verifier refuses. */
    __u64 leaves = leaving != NULL;
    WALK_PIN(leaves);
    struct scratch *scratch = leaves || arriving ? switch_stage_begin(ctx, cpu, began) : NULL;
    if (!scratch) {
        switch_timing_end(cpu, began);
        return 0;
    }
    if (arriving)
        wait_end(scratch, arriving, next, now);
    if (leaving && wait_leave(scratch, leaving, measured, preempted, now)) {
        const struct occasion occasion = {.event = KT_OFF_CPU_EVENT, .pc = ~0ULL};
        scratch->waiter = previous->pid;
        scratch->is_waker = false;
        capture_begin(ctx, previous, scratch, &occasion);
        bpf_tail_call(ctx, &raw_stages, KT_RUNTIME_NONE);
    }
    switch_stage_end(ctx, cpu, scratch);
    return 0;
}

/*
 * This runs in the waker, or in an interrupt that has hit any task. User space tells which from the
 * kernel's stack, so that is taken even of a task that is not measured.
 */
SEC("raw_tp/sched_waking")
int BPF_PROG(on_waking, struct task_struct *sleeper)
{
    struct task_struct *waker = bpf_get_current_task_btf();
    const __u32 tid = BPF_CORE_READ(sleeper, pid);
    struct kt_sample_cpu *cpu = this_cpu();

    if (!cpu || !control.waits.following || tid == waker->pid || !thread_of(tid))
        return 0;

    struct scratch *scratch = switch_stage_begin(ctx, cpu, switch_timing_begin(cpu));
    if (!scratch)
        return 0;

    const struct occasion occasion = {
        .event = KT_OFF_CPU_EVENT, .pc = ~0ULL, .kernel_only = !is_measured(waker)};
    scratch->waiter = tid;
    scratch->is_waker = true;
    capture_begin(ctx, waker, scratch, &occasion);
    bpf_tail_call(ctx, &raw_stages, KT_RUNTIME_NONE);
    switch_stage_end(ctx, cpu, scratch);
    return 0;
}

/* Gives the stack that a leaving or a waking task was found in to the thread that waits. */
static __always_inline void wait_keep_stack(struct scratch *scratch)
{
    if (!row_announce(scratch))
        scratch->key.context = 0;

    struct kt_thread *thread = thread_of(scratch->waiter);
    if (thread && scratch->is_waker)
        thread->waker = scratch->key;
    else if (thread)
        thread->wait = scratch->key;
}

#endif
