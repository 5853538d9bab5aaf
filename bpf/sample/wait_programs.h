/* The programs of --off-cpu that serve both exact and sampled waits. */
#ifndef KT_BPF_SAMPLE_WAIT_PROGRAMS_H
#define KT_BPF_SAMPLE_WAIT_PROGRAMS_H

#include "sample/blocked.h"
#include "sample/wait_exact.h"
#include "sample/wait_sampled.h"

static __always_inline __u64 wait_now(__u64 clock)
{
    return settings.samples_waits ? tick_time(clock) : bpf_ktime_get_ns();
}

/* The last step of a wait's sample, whose key is now whole. */
static __always_inline void wait_take_stack(struct scratch *scratch)
{
    if (scratch->foreign)
        blocked_end_walk(scratch);
    else if (settings.samples_waits)
        row_add(scratch, KT_OFF_CPU_EVENT);
    else
        wait_keep_stack(scratch);
}

static __always_inline void wait_wake(struct task_struct *task, __u64 clock)
{
    struct kt_thread *thread = thread_of(task->pid);

    if (!thread || thread->state == KT_THREAD_RUNNABLE)
        return;
    /* Where waits are sampled, it may have left unnoticed. */
    if (thread->state == KT_THREAD_RUNNING && (!settings.samples_waits || is_on_cpu(task))) {
        thread->waker = (struct kt_row_key){0};
        return;
    }
    __sync_fetch_and_add(&thread->asleep_ns, thread_take_span(thread, wait_now(clock)));
    if (settings.samples_waits)
        thread->on_disk = waits_for_disk(task);
    thread_enter(thread, task, KT_THREAD_RUNNABLE);
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(on_wakeup, struct task_struct *task)
{
    const __u64 clock = settings.samples_waits ? scheduler_clock(task) : 0;
    struct kt_sample_cpu *cpu = this_cpu();

    if (!cpu || !control.waits.following)
        return 0;

    const __u64 began = switch_timing_begin(cpu);
    if (!settings.samples_waits || has_ticked_since_arrival(task, clock))
        wait_wake(task, clock);
    switch_timing_end(cpu, began);
    return 0;
}

/* A thread's first wait is for a CPU, and it has no stack of its own yet. */
SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(on_birth, struct task_struct *task)
{
    struct kt_sample_cpu *cpu = this_cpu();

    if (!cpu || !control.waits.following)
        return 0;

    /* The id's last user may have ended unnoticed. */
    struct kt_thread *thread = thread_of(task->pid);
    if (thread)
        thread_forget(thread, task->pid);
    if (!is_measured(task))
        return 0;
    thread = thread_follow(task, KT_THREAD_RUNNABLE, wait_now(scheduler_clock(task)));

    struct scratch *scratch =
        thread && !settings.samples_waits ? switch_stage_begin(ctx, cpu, 0) : NULL;
    if (scratch) {
        thread->wait = (struct kt_row_key){.context = wait_announce_task(scratch, task),
                                           .leaf = KT_WAIT_STARTING};
        switch_stage_end(ctx, cpu, scratch);
    }
    return 0;
}

/* What is known of a thread from before a turn still holds only if it has not run since. */
static __always_inline void thread_resume(struct kt_thread *thread, struct task_struct *task)
{
    const bool has_run = is_on_cpu(task) || task->se.sum_exec_runtime != thread->ran_ns;

    thread->since_ns = control.waits.turn_ns;
    thread->asleep_ns = 0;
    if (has_run)
        thread->wait.context = 0;
    thread_enter(thread, task, thread->wait.context ? blocked_state(task) : KT_THREAD_RUNNING);
}

/*
 * The loader runs the remaining programs itself. This one begins to follow the threads that are not
 * known yet, and lists those whose stacks are wanted as struct kt_blocked_task.
 */
SEC("iter/task")
int find_blocked(struct bpf_iter__task *ctx)
{
    const __u64 clock = scheduler_clock(bpf_get_current_task_btf()), now = wait_now(clock);
    struct scratch *scratch = spare_scratch(KT_SLOT_BLOCKED);
    struct task_struct *task = ctx->task;

    if (control.waits.turn_begins) {
        control.began_ns = control.waits.turn_ns = now;
        control.waits.turn_begins = false;
        control.waits.following = true;
    }
    if (!task || !scratch || task->flags & PF_EXITING || !is_measured(task))
        return 0;

    struct kt_thread *thread = thread_of(task->pid);
    if (!thread)
        thread = thread_follow(
            task, settings.samples_waits ? KT_THREAD_RUNNING : blocked_state(task), now);
    else if (thread->since_ns < control.waits.turn_ns)
        thread_resume(thread, task);
    if (!thread || thread->wait.context)
        return 0;
    /* No row is added here, so this only learns the epoch. */
    enter_gate(scratch);
    leave_gate();
    if (!settings.samples_waits) {
        if (thread->state == KT_THREAD_RUNNING)
            __sync_val_compare_and_swap(&thread->wait.context, 0,
                                        wait_announce_task(scratch, task));
        else
            blocked_list(ctx->meta->seq, scratch, task, thread, false);
        return 0;
    }
    /* Without a tick, its arrival would go unnoticed, and leave it with a stack that is past. */
    if (is_on_cpu(task) || !has_ticked_since_arrival(task, clock))
        return 0;

    const bool is_wanted = thread->since_ns + control.waits.least_age_ns <= now + KT_WAIT_TICK_NS &&
                           control.waits.most_listed-- > 0;
    if (is_wanted || control.waits.turn_ends)
        blocked_list(ctx->meta->seq, scratch, task, thread, !is_wanted);
    return 0;
}

/* Walks control.blocked, and answers in control.missed and control.unsettled. */
SEC("raw_tp")
int walk_blocked(void *ctx)
{
    struct scratch *scratch = spare_scratch(KT_SLOT_BLOCKED);

    if (!scratch)
        return 0;
    enter_gate(scratch);
    if (blocked_begin_walk(scratch))
        bpf_tail_call(ctx, &raw_stages, KT_RUNTIME_NONE);
    leave_gate();
    return 0;
}

/* A thread whose leaving went unreported is taken for a running one until it returns. */
static __always_inline bool is_still_running(const struct kt_thread *thread, __u32 tid)
{
    const __u32 number = thread->cpu;
    const struct kt_sample_cpu *cpu = bpf_map_lookup_elem(&cpus, &number);

    return cpu && (cpu->running_tid == tid || !cpu->switched_ns);
}

static long flush_thread(void *map, const __u32 *tid, struct kt_thread *thread, const __u64 *clock)
{
    struct scratch *scratch = spare_scratch(KT_SLOT_BLOCKED);
    const bool is_over = control.waits.until_ns != ~0ULL;

    if (!scratch)
        return 1;
    /* It ended between two turns. */
    if (thread->since_ns < control.waits.turn_ns) {
        thread_forget(thread, *tid);
        return 0;
    }
    enter_gate(scratch);

    /* If no event moves `since_ns` meanwhile, the state and the key belong to the span. */
    const __u64 since = *(volatile __u64 *)&thread->since_ns, now = wait_now(*clock);
    const enum kt_thread_state state = *(volatile __u8 *)&thread->state;
    scratch->key = thread->wait;
    if (state == KT_THREAD_RUNNING) {
        if (is_over && is_still_running(thread, *tid))
            __sync_fetch_and_add(&thread->unsampled_ns, thread_take_span(thread, now));
    } else if ((scratch->key.context || !settings.samples_waits) && now > since &&
               __sync_val_compare_and_swap(&thread->since_ns, since, now) == since) {
        const struct wait_stretch stretch = {wait_clip(since, now), now, *clock,
                                             state == KT_THREAD_ASLEEP};
        wait_charge(scratch, thread, &stretch);
    }
    if (thread->provisional)
        thread->provisional = thread->wait.context = 0;
    if (is_over)
        thread_charge_running(scratch, thread, thread->wait.context, now);
    leave_gate();
    return 0;
}

/* Charges the open waits that have stacks up to now; and once the run is over, all that is left. */
SEC("raw_tp")
int flush_waits(void *ctx)
{
    __u64 clock = scheduler_clock(bpf_get_current_task_btf());

    bpf_for_each_map_elem(&threads, flush_thread, &clock, 0);
    return 0;
}

#endif
