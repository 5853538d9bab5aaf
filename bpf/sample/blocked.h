/*
 * Waits that began before the run. An iterator opens one for each task that is off its CPU, under
 * its kernel stack alone, and lists those tasks. User space then has each one's user stack walked,
 * as sample/memory.h describes, and the wait gets that stack if the task has not run meanwhile.
 */
#ifndef KT_BPF_SAMPLE_BLOCKED_H
#define KT_BPF_SAMPLE_BLOCKED_H

#include "sample/waits.h"

/* The field's size differs between kernels, and this macro reads any. */
static __always_inline bool is_on_cpu(struct task_struct *task)
{
    return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

static __always_inline void blocked_open_wait(struct seq_file *list, struct scratch *scratch,
                                              struct task_struct *task)
{
    struct kt_stack *user = &scratch->walk.stack;
    const __u64 now = bpf_ktime_get_ns();

    capture_context(scratch, task, KT_OFF_CPU_EVENT);
    capture_kernel(scratch, bpf_get_task_stack(task, stack_of(scratch, KERNEL_HALF)->frames,
                                               8 * KT_MAX_KERNEL_FRAMES, 0));
    if (has_user_stack(task)) {
        user->depth = user->skip = 0;
        user->end = KT_WALK_UNREADABLE;
        scratch->key.user = user->id = kt_stack_root(user->end);
    }
    wait_prepare(scratch, task, now, !task->__state);
    if (!wait_begin(scratch, capture_announce_of(scratch, task), BPF_NOEXIST) || !scratch->key.user)
        return;

    const struct kt_blocked_task blocked = {
        .task = scratch->task,
        .mm = scratch->mm,
        .registers = bpf_task_pt_regs(task),
        .thread_pointer = scratch->thread_pointer,
        .process = scratch->context.process,
        .left_ns = now,
        .tid = task->pid,
        .visible_tid = visible_tid(task),
    };
    bpf_seq_write(list, &blocked, sizeof(blocked));
}

/* The wait of control.blocked, unless the task has run since it was listed. */
static __always_inline struct kt_wait *blocked_wait(void)
{
    const __u32 tid = control.blocked.tid;
    struct kt_wait *wait = bpf_map_lookup_elem(&waits, &tid);

    return wait && wait->left_ns == control.blocked.left_ns ? wait : NULL;
}

/* False if there is nothing left to walk. */
static __always_inline bool blocked_begin_walk(struct scratch *scratch)
{
    const struct kt_wait *wait = blocked_wait();

    if (!wait)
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
    scratch->key = wait->key;
    scratch->context.tenant = wait->tenant;
    scratch->key.user = scratch->walk.stack.id = 0;
    bpf_probe_read_kernel(scratch->walk.registers, sizeof(scratch->walk.registers),
                          (void *)control.blocked.registers);
    /* The mappings' version cannot be read from here, so no two walks share cached mappings. */
    capture_prepare_walk(scratch, bpf_ktime_get_ns());
    return true;
}

static __always_inline void blocked_end_walk(struct scratch *scratch)
{
    struct kt_wait *wait = blocked_wait();

    if (!wait)
        return;
    control.missed = scratch->missed;
    control.unsettled = scratch->unsettled;
    if (scratch->missed.end || (scratch->walk.stack.id && !stack_announce(scratch, USER_HALF)))
        return;
    wait->key.leaf = scratch->key.leaf;
    wait->key.user = scratch->key.user;
}

#endif
