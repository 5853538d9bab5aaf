/* Tells user space which processes --heap should be in, and counts those that it may have missed.
 */
#ifndef KT_BPF_SAMPLE_HEAP_PROCESSES_H
#define KT_BPF_SAMPLE_HEAP_PROCESSES_H

#include "sample/heap.h"

/* With KT_HEAP_CHILDREN: the pids of the processes that user space has opened the probes on. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 4096);
    __type(key, __u32);
    __type(value, __u8);
} heap_joined SEC(".maps");

SEC("raw_tp/sched_wakeup_new")
int BPF_PROG(on_heap_birth, struct task_struct *child)
{
    struct task_struct *parent = bpf_get_current_task_btf();

    if (control.heap_following == KT_HEAP_DESCENDANTS || !scope_contains(parent))
        return 0;

    const __u32 pid = visible_pid(parent);
    if (control.heap_following == KT_HEAP_ALONE ? BPF_CORE_READ(child, tgid) != parent->tgid
                                                : !bpf_map_lookup_elem(&heap_joined, &pid))
        count_drop(KT_DROP_HEAP_UNFOLLOWED);
    return 0;
}

SEC("raw_tp/sched_process_exec")
int on_heap_exec(void *ctx)
{
    struct task_struct *task = bpf_get_current_task_btf();

    if (control.heap_following == KT_HEAP_ALONE || !is_measured(task))
        return 0;

    struct heap_thread *thread =
        bpf_task_storage_get(&heap_calls, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (thread) {
        thread->call.sp = 0;
        thread->is_unseen = true;
    }
    return 0;
}

/* A program can come and go between two drains, with an allocator that has no probes. */
SEC("raw_tp/sched_process_exit")
int on_heap_exit(void *ctx)
{
    const struct heap_thread *thread =
        bpf_task_storage_get(&heap_calls, bpf_get_current_task_btf(), 0, 0);

    if (thread && thread->is_unseen)
        count_drop(KT_DROP_HEAP_UNSEEN);
    return 0;
}

/* Writes the pid of each measured process. */
SEC("iter/task")
int list_measured(struct bpf_iter__task *ctx)
{
    struct task_struct *task = ctx->task;

    if (!task || task->pid != task->tgid || !scope_contains(task))
        return 0;

    const __u32 pid = visible_pid(task);
    bpf_seq_write(ctx->meta->seq, &pid, sizeof(pid));
    return 0;
}

#endif
