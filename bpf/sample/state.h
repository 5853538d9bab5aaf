/* What the sampler's own object has beyond sample/scratch.h: its variables, and the kernel's types.
 */
#ifndef KT_BPF_SAMPLE_STATE_H
#define KT_BPF_SAMPLE_STATE_H

#include "mm.h"
#include "sample/announce.h"
#include "scope.h"

const volatile __u32 page_shift;
struct kt_sample_control control;

static __always_inline void count_drop(enum kt_drop drop)
{
    __sync_fetch_and_add(&control.drops[drop], 1);
}

/*
 * The words that bpf_get_stack must skip. The kernel walks a precise event's stack ahead of BPF,
 * and begins each half with a mark that is no frame.
 */
static __always_inline __u64 stack_marks(__u64 event)
{
    WALK_PIN(event);
    return settings.precise && event < KT_MAX_SAMPLED_EVENTS && settings.events[event].precise;
}

/* The sampled task, which only probe reads may follow. */
static __always_inline struct task_struct *task_of(const struct scratch *scratch)
{
    return (struct task_struct *)scratch->task;
}

/* A thread's id as ktally's pid namespace numbers it; 0 if that cannot see it. */
static __always_inline __u32 visible_tid(struct task_struct *task)
{
    return scope_settings.pid_level
               ? scope_tid_in(task, scope_settings.pid_level, scope_settings.pid_namespace)
               : BPF_CORE_READ(task, pid);
}

static __always_inline __u32 visible_pid(struct task_struct *task)
{
    return visible_tid(BPF_CORE_READ(task, group_leader));
}

static __always_inline bool is_in_exec(struct task_struct *task)
{
    // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): libbpf's switch has no default
    return BPF_CORE_READ_BITFIELD(TASK_USER(task), in_execve);
}

/* Tells one stay of a task on a CPU from all others. A task that is leaving has counted that. */
static __always_inline __u64 stay_of(struct task_struct *task, bool leaving)
{
    return walk_mix(task->pid, task->nvcsw + task->nivcsw - leaving) | 1;
}

#define WALKER struct scratch
#define WALK_APART GLOBAL
#include "weave.h"

#endif
