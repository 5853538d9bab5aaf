/*
 * Counters that are read at their leader's samples. They count whoever runs on the CPU, so they
 * are also read when a CPU enters or leaves the scope, and what others caused is dropped.
 */
#ifndef KT_BPF_SAMPLE_GROUPS_H
#define KT_BPF_SAMPLE_GROUPS_H

#include "sample/state.h"

/* Indexed by CPU x event_count + event. */
struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
} members SEC(".maps");

/* A failed read keeps the old baseline, so the next one makes up for it. */
GLOBAL int member_read(struct kt_sample_cpu *cpu, __u64 event, __u32 in_scope)
{
    if (!cpu || event >= KT_MAX_SAMPLED_EVENTS)
        return 0;

    /* A group is scheduled as one, so its members' running times would add nothing. */
    const __s64 count =
        bpf_perf_event_read(&members, bpf_get_smp_processor_id() * settings.event_count + event);
    if (count < 0) {
        if (count != -ENOENT)
            count_drop(KT_DROP_FAILED_READ);
        return 0;
    }
    if (in_scope && (__u64)count > cpu->baselines[event])
        cpu->owed[event] += count - cpu->baselines[event];
    cpu->baselines[event] = count;
    return 0;
}

/* No task in scope has it, since their stays are odd. */
#define OUTSIDERS_STAY 2

/*
 * Some kernels do not report every switch. Unless this very stay was seen to begin, others may have
 * run since the last read, and the counts are dropped. That is no failure in a command's exec: it
 * comes into scope midway, and on_scope_exec runs only at the end.
 */
static __always_inline bool stay_was_seen(const struct kt_sample_cpu *cpu, struct task_struct *task,
                                          bool leaving)
{
    /* The first needs no beginning. */
    const bool seen = cpu->arrived == stay_of(task, leaving) || !cpu->arrived;

    if (!seen && !(cpu->arrived == OUTSIDERS_STAY && is_in_exec(task)))
        count_drop(KT_DROP_FAILED_READ);
    return seen;
}

static __always_inline void groups_read_all(struct kt_sample_cpu *cpu, bool in_scope)
{
#pragma nounroll
    for (__u32 event = 1; event < KT_MAX_SAMPLED_EVENTS && event < settings.event_count; event++)
        member_read(cpu, event, in_scope);
}

static __always_inline void groups_switch(struct kt_sample_cpu *cpu, struct task_struct *previous,
                                          bool previous_in_scope, struct task_struct *next,
                                          bool next_in_scope)
{
    *(volatile __u64 *)&cpu->reading = true;

    const bool counts = previous_in_scope && stay_was_seen(cpu, previous, true);
    if (previous_in_scope != next_in_scope || previous_in_scope != counts)
        groups_read_all(cpu, counts);
    cpu->left = stay_of(previous, false);
    cpu->arrived = next_in_scope ? stay_of(next, false) : OUTSIDERS_STAY;
    *(volatile __u64 *)&cpu->reading = false;
}

/* For a stay that was not seen to begin, as when a command comes into scope by its exec. */
static __always_inline void groups_join(struct kt_sample_cpu *cpu, struct task_struct *task)
{
    if (cpu->arrived == stay_of(task, false))
        return;
    *(volatile __u64 *)&cpu->reading = true;
    groups_read_all(cpu, false);
    cpu->arrived = stay_of(task, false);
    *(volatile __u64 *)&cpu->reading = false;
}

/* Moves what the members of `leader` have counted in scope into scratch->values. */
GLOBAL int group_collect(struct kt_sample_cpu *cpu, struct scratch *scratch, __u64 leader)
{
    if (!cpu || !scratch || leader >= KT_MAX_SAMPLED_EVENTS)
        return 0;

    /* A sample that interrupts a switch leaves the counts to the next one. */
    struct task_struct *task = bpf_get_current_task_btf();
    const __u64 stay = stay_of(task, false);
    const bool switching = cpu->reading || cpu->arrived == stay_of(task, true) ||
                           (cpu->left == stay && cpu->arrived != stay);
    if (!switching && !stay_was_seen(cpu, task, false)) {
        groups_read_all(cpu, false);
        cpu->arrived = stay;
    }
#pragma nounroll
    for (__u32 i = 0; i < KT_MAX_GROUP_READS && i < settings.read_count; i++) {
        const __u64 member = (leader + 1 + i) % KT_MAX_SAMPLED_EVENTS;
        scratch->values[KT_VALUE_READS + i] = 0;
        if (i >= settings.events[leader].read_count || switching)
            continue;
        member_read(cpu, member, true);
        scratch->values[KT_VALUE_READS + i] = cpu->owed[member];
        cpu->owed[member] = 0;
    }
    return 0;
}

#endif
