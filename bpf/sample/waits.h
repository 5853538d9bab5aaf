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

/* Until a wait's key is whole, the rest of it is kept in scratch->values. */
enum wait_value {
    WAIT_TID,
    WAIT_RAN_NS,
    WAIT_LEFT_NS,
    WAIT_WOKEN_NS,
};

static __always_inline void wait_prepare(struct scratch *scratch, struct task_struct *task,
                                         __u64 now, bool runnable)
{
    scratch->values[WAIT_TID] = task->pid;
    scratch->values[WAIT_RAN_NS] = task->se.sum_exec_runtime;
    scratch->values[WAIT_LEFT_NS] = now;
    scratch->values[WAIT_WOKEN_NS] = runnable ? now : 0;
}

/* `flags` say whether it may replace a wait of the same task. False if it was not kept. */
static __always_inline bool wait_begin(const struct scratch *scratch, bool announced, __u64 flags)
{
    const __u32 tid = scratch->values[WAIT_TID];
    struct kt_wait wait = {scratch->key, scratch->values[WAIT_RAN_NS],
                           scratch->values[WAIT_LEFT_NS], scratch->values[WAIT_WOKEN_NS],
                           scratch->context.tenant};

    if (!announced)
        wait.key.context = 0;

    if (settings.by_tenant && *share_of_waits(wait.tenant) >= control.shares.most_waits) {
        count_drop(KT_DROP_WAITS_FULL);
        return false;
    }

    const long failure = bpf_map_update_elem(&waits, &tid, &wait, flags);
    if (failure && failure != -EEXIST)
        count_drop(KT_DROP_WAITS_FULL);
    if (!failure && settings.by_tenant)
        __sync_fetch_and_add(share_of_waits(wait.tenant), 1);
    return !failure;
}

/*
 * The task is arriving; or it is leaving again, since some kernels do not report every switch. It
 * has been back for at least as long as it has run.
 */
static __noinline void wait_end(struct scratch *scratch, struct task_struct *task, __u64 now)
{
    const __u32 tid = BPF_CORE_READ(task, pid);
    const struct kt_wait *wait = bpf_map_lookup_elem(&waits, &tid);

    if (!wait)
        return;

    const __u64 ran = BPF_CORE_READ(task, se.sum_exec_runtime) - wait->ran_ns;
    __builtin_memset(scratch->values, 0, sizeof(scratch->values));
    kt_wait_measure(wait, control.began_ns, now - ran, scratch->values);
    scratch->key = wait->key;
    scratch->context.tenant = wait->tenant;
    if (!bpf_map_delete_elem(&waits, &tid) && settings.by_tenant)
        __sync_fetch_and_add(share_of_waits(scratch->context.tenant), -1);
    if (!control.stopped)
        row_add(scratch, scratch->generation, KT_OFF_CPU_EVENT);
}

#endif
