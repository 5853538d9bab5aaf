/* Time off the CPU: a task's stack is taken as it leaves, and charged when it returns. */
#ifndef KT_BPF_SAMPLE_WAITS_H
#define KT_BPF_SAMPLE_WAITS_H

#include "sample/rows.h"

/* By thread id. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct kt_wait);
} waits SEC(".maps");

static __always_inline __u32 wait_slot(void)
{
    return settings.cpu_count + bpf_get_smp_processor_id();
}

/* The current task is leaving. */
static __always_inline void wait_begin(void *ctx, struct task_struct *task, __u32 generation,
                                       __u64 now, bool runnable)
{
    const __u32 tid = task->pid;
    const struct occasion occasion = {wait_slot(), generation, KT_OFF_CPU_EVENT, .pc = ~0ULL};
    struct scratch *scratch = capture(ctx, task, &occasion);

    if (!scratch)
        return;

    struct kt_wait wait = {scratch->key, task->se.sum_exec_runtime, now, runnable ? now : 0};
    if (!capture_announce(scratch))
        wait.key.context = 0;
    if (bpf_map_update_elem(&waits, &tid, &wait, BPF_ANY))
        count_drop(KT_DROP_WAITS_FULL);
}

/*
 * The task is arriving; or it is leaving again, since some kernels do not report every switch. It
 * has been back for at least as long as it has run.
 */
static __noinline void wait_end(struct task_struct *task, __u32 generation, __u64 now)
{
    const __u32 tid = task->pid;
    const struct kt_wait *wait = bpf_map_lookup_elem(&waits, &tid);
    struct scratch *scratch = wait ? scratch_at(wait_slot()) : NULL;

    if (!scratch)
        return;

    const __u64 ran = task->se.sum_exec_runtime - wait->ran_ns;
    const __u64 back = now > wait->left_ns + ran ? now - ran : wait->left_ns;
    const __u64 woken =
        wait->woken_ns >= wait->left_ns && wait->woken_ns < back ? wait->woken_ns : back;
    __builtin_memset(scratch->values, 0, sizeof(scratch->values));
    scratch->key = wait->key;
    scratch->values[KT_VALUE_ASLEEP] = woken - wait->left_ns;
    scratch->values[KT_VALUE_RUNNABLE] = back - woken;
    bpf_map_delete_elem(&waits, &tid);
    row_add(scratch, generation, KT_OFF_CPU_EVENT);
}

#endif
