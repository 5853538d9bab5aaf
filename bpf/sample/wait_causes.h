/* Why a thread that could run did not: its cgroup was over its CPU quota, or another had the CPU.
 */
#ifndef KT_BPF_SAMPLE_WAIT_CAUSES_H
#define KT_BPF_SAMPLE_WAIT_CAUSES_H

#include "sample/state.h"
#include "sched.h"

#define LOGGED_TURNS 64

/* Which cgroups had a CPU lately. A turn begins where the one before it ends. */
struct turn_log {
    __u64 newest;
    struct turn {
        __u64 until_ns;
        __u64 cgroup;
    } turns[LOGGED_TURNS];
};

/* By CPU. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct turn_log);
} turn_logs SEC(".maps");

/* The address of the queue that the task is in, or would be put in; 0 without group scheduling. */
static __always_inline __u64 queue_of(struct task_struct *task)
{
    return bpf_core_field_exists(TASK_QUEUE(task)->se.cfs_rq)
               ? (__u64)BPF_CORE_READ(TASK_QUEUE(task), se.cfs_rq)
               : 0;
}

/* The scheduler's clock on the queue's CPU. It stands still while that CPU idles. */
static __always_inline __u64 queue_clock(__u64 address)
{
    struct cfs_rq *queue = (struct cfs_rq *)address;

    return bpf_core_field_exists(queue->rq) ? BPF_CORE_READ(queue, rq, clock) : 0;
}

/*
 * How long a queue has been throttled in all, by its own quota or an ancestor's. `clock` is the
 * scheduler's, if the caller has a later reading than the queue's CPU may have, or else 0.
 */
GLOBAL __u64 queue_throttled_ns(__u64 address, __u64 clock)
{
    struct cfs_rq *queue = (struct cfs_rq *)address;

    if (!bpf_core_field_exists(queue->throttle_count))
        return 0;

    const bool has_own_clock = bpf_core_field_exists(queue->throttled_clock_self);
    const __u64 before = has_own_clock ? BPF_CORE_READ(queue, throttled_clock_self_time)
                                       : BPF_CORE_READ(queue, throttled_clock_pelt_time);
    if (!BPF_CORE_READ(queue, throttle_count))
        return before;

    struct rq *cpu = BPF_CORE_READ(queue, rq);
    const __u64 own = BPF_CORE_READ(cpu, clock), lag = clock > own ? clock - own : 0;
    if (has_own_clock) {
        const __u64 since = BPF_CORE_READ(queue, throttled_clock_self);
        return before + (since ? own + lag - since : 0);
    }
    return before + lag + BPF_CORE_READ(cpu, clock_pelt) - BPF_CORE_READ(cpu, lost_idle_time) -
           BPF_CORE_READ(queue, throttled_clock_pelt);
}

static __always_inline struct cgroup *cgroup_of(struct task_struct *task)
{
    struct css_set *set = BPF_CORE_READ(task, cgroups);

    return scope_settings.controller == SCOPE_UNIFIED
               ? BPF_CORE_READ(set, dfl_cgrp)
               : scope_cgroup_in(set, scope_settings.controller);
}

/* The id of the task's cgroup, or KT_BEHIND_IDLE. User space can name it once the turn is over. */
static __always_inline __u64 turn_holder(struct task_struct *task)
{
    struct cgroup *cgroup = cgroup_of(task);

    return BPF_CORE_READ(task, pid) ? BPF_CORE_READ(cgroup, kn, id) : KT_BEHIND_IDLE;
}

/* Notes that the current task has had this CPU until now. */
static __always_inline void turn_end(__u64 now)
{
    const __u32 cpu = bpf_get_smp_processor_id();
    struct turn_log *log = bpf_map_lookup_elem(&turn_logs, &cpu);

    if (!log)
        return;

    struct task_struct *task = bpf_get_current_task_btf();
    const __u64 cgroup = task->pid ? scope_cgroup(task) : KT_BEHIND_IDLE;
    const __u64 newest = log->newest + (log->turns[log->newest % LOGGED_TURNS].cgroup != cgroup);
    log->turns[newest % LOGGED_TURNS] = (struct turn){now, cgroup};
    log->newest = newest;
}

/*
 * Who had a CPU at a random instant of the `span` before `now`. Over many waits, each cgroup is
 * thus charged for the share of the time that it held the CPU. `queue` is one of that CPU's.
 */
GLOBAL __u64 turn_pick(__u32 cpu, __u64 queue, __u64 now, __u64 span)
{
    const __u32 key = cpu;
    const struct turn_log *log = bpf_map_lookup_elem(&turn_logs, &key);

    if (!log)
        return 0;

    /* The turns that the log still holds stand for the earlier ones. */
    const __u64 newest = log->newest, oldest_ns = log->turns[(newest + 1) % LOGGED_TURNS].until_ns;
    if (oldest_ns < now && span > now - oldest_ns)
        span = now - oldest_ns;

    const __u64 instant = now - (span * (bpf_get_prandom_u32() >> 20) >> 12);
    /* The thread was taken to another CPU, and the turn on this one still goes on. */
    if (instant > log->turns[newest % LOGGED_TURNS].until_ns && queue)
        return turn_holder(BPF_CORE_READ((struct cfs_rq *)queue, rq, curr));

    __u64 back = 0;
#pragma unroll
    for (__u64 step = LOGGED_TURNS / 2; step; step /= 2)
        if (log->turns[(newest - back - step) % LOGGED_TURNS].until_ns >= instant)
            back += step;
    return log->turns[(newest - back) % LOGGED_TURNS].cgroup;
}

#endif
