/*
 * Waits that are open and have no stack: those that began before the run and, where waits are
 * sampled, those that have lasted long. An iterator gives each its kernel stack, and lists the
 * tasks. User space then has each one's user stack walked, as sample/memory.h describes, and the
 * wait gets that stack if the task has not run meanwhile.
 */
#ifndef KT_BPF_SAMPLE_BLOCKED_H
#define KT_BPF_SAMPLE_BLOCKED_H

#include "sample/waits.h"

/* The field's size differs between kernels, and this macro reads any. */
static __always_inline bool is_on_cpu(struct task_struct *task)
{
    return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

static __always_inline enum kt_thread_state blocked_state(struct task_struct *task)
{
    return is_on_cpu(task) ? KT_THREAD_RUNNING
           : task->__state ? KT_THREAD_ASLEEP
                           : KT_THREAD_RUNNABLE;
}

static __always_inline void blocked_list(struct seq_file *list, struct scratch *scratch,
                                         struct task_struct *task, struct kt_thread *thread,
                                         bool provisional)
{
    struct kt_stack *user = &scratch->walk.stack;
    const __u32 returns = thread->returns;

    capture_context(scratch, task, KT_OFF_CPU_EVENT);
    capture_kernel(scratch, bpf_get_task_stack(task, stack_of(scratch, KERNEL_HALF)->frames,
                                               8 * KT_MAX_KERNEL_FRAMES, 0));
    if (has_user_stack(task) && !settings.no_wait_stacks) {
        user->depth = user->skip = 0;
        user->end = KT_WALK_UNREADABLE;
        scratch->key.user = user->id = kt_stack_root(user->end);
    }
    if (!capture_announce_of(scratch, task) || is_on_cpu(task) || thread->returns != returns)
        return;
    if (thread->state == KT_THREAD_RUNNING)
        thread->state = blocked_state(task);
    thread->on_disk = waits_for_disk(task);
    thread->ran_ns = task->se.sum_exec_runtime;
    thread->provisional = provisional && scratch->key.user;
    thread->wait = scratch->key;
    if (!scratch->key.user || provisional)
        return;

    const struct kt_blocked_task blocked = {
        .task = scratch->task,
        .mm = scratch->mm,
        .registers = bpf_task_pt_regs(task),
        .thread_pointer = scratch->thread_pointer,
        .process = scratch->context.process,
        .returns = returns,
        .tid = task->pid,
        .visible_tid = visible_tid(task),
    };
    bpf_seq_write(list, &blocked, sizeof(blocked));
}

/* The thread of control.blocked, unless it has run since it was listed. */
static __always_inline struct kt_thread *blocked_thread(void)
{
    struct kt_thread *thread = thread_of(control.blocked.tid);

    return thread && thread->returns == control.blocked.returns && thread->wait.context ? thread
                                                                                        : NULL;
}

/* False if there is nothing left to walk. */
static __always_inline bool blocked_begin_walk(struct scratch *scratch)
{
    const struct kt_thread *thread = blocked_thread();

    if (!thread)
        return false;
    scratch->slot = settings.cpu_count * settings.slots_per_cpu + KT_SLOT_BLOCKED;
    scratch->foreign = true;
    scratch->missed = (struct kt_foreign_range){0};
    scratch->unsettled = 0;
    scratch->task = control.blocked.task;
    scratch->mm = control.blocked.mm;
    scratch->thread_pointer = control.blocked.thread_pointer;
    scratch->context.process = control.blocked.process;
    scratch->context.epoch = control.epochs[scratch->generation & 1];
    scratch->context.data = 0;
    scratch->key = thread->wait;
    scratch->context.tenant = thread->tenant;
    scratch->key.user = scratch->walk.stack.id = 0;
    bpf_probe_read_kernel(scratch->walk.registers, sizeof(scratch->walk.registers),
                          (void *)control.blocked.registers);
    /* The mappings' version cannot be read from here, so no two walks share cached mappings. */
    capture_prepare_walk(scratch, bpf_ktime_get_ns());
    return true;
}

static __always_inline void blocked_end_walk(struct scratch *scratch)
{
    struct kt_thread *thread = blocked_thread();

    if (!thread)
        return;
    control.missed = scratch->missed;
    control.unsettled = scratch->unsettled;
    if (scratch->missed.end || (scratch->walk.stack.id && !stack_announce(scratch, USER_HALF)))
        return;
    thread->wait.leaf = scratch->key.leaf;
    thread->wait.user = scratch->key.user;
}

#endif
