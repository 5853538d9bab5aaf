/* How a sample's entry program takes what the sample needs, and how its last stage gives it back.
 */
#ifndef KT_BPF_SAMPLE_ENTRY_H
#define KT_BPF_SAMPLE_ENTRY_H

#include "call_cost.h"
#include "gate.h"
#include "sample/state.h"

#include <bpf/bpf_tracing.h>

/* Odd, since switches into and out of a target take turns. */
#define SWITCHES_TIMED_ONE_IN 31

const volatile struct kt_sample_filter filter;

static __noinline bool is_chosen_thread(struct task_struct *task)
{
    const __u32 tid = visible_tid(task);

#pragma nounroll
    for (__u32 i = 0; i < sizeof(filter.tids) / sizeof(*filter.tids) && i < filter.tid_count; i++)
        if (filter.tids[i] == tid)
            return true;
    return false;
}

static __always_inline bool passes_filter(struct task_struct *task)
{
    if (filter.by_cpu) {
        const __u32 cpu = bpf_get_smp_processor_id() % (8 * sizeof(filter.cpus));
        if (!(filter.cpus[cpu / 64] >> cpu % 64 & 1))
            return false;
    }
    return (!filter.by_user || task->real_cred->uid.val == filter.uid) &&
           (!filter.tid_count || is_chosen_thread(task));
}

static __always_inline bool is_measured(struct task_struct *task)
{
    return task->pid && scope_contains(task) && passes_filter(task);
}

/* A sample is inside the gate from its entry program to the end of its last stage. */
static __always_inline void enter_gate(struct scratch *scratch)
{
    __u32 generation = 0;

    gate_enter(&generation);
    scratch->generation = generation;
}

static __always_inline void leave_gate(void)
{
    const __u32 cpu = bpf_get_smp_processor_id();
    struct gate_slot *inside = bpf_map_lookup_elem(&gate, &cpu);

    if (inside)
        gate_leave(inside);
}

/* Gives back what a sample held, and charges its time to `busy_ns`. */
static __always_inline void sample_end(void *ctx, struct kt_sample_cpu *cpu,
                                       const struct scratch *scratch, __u64 *busy_ns, __u64 one_in)
{
    const __u64 began = scratch->began_ns;

    leave_gate();
    scratch_release(cpu, ctx);
    if (began)
        __sync_fetch_and_add(busy_ns, (bpf_ktime_get_ns() - began) * one_in);
}

/*
 * The scheduler's programs run with interrupts off, and never inside each other. Returns 0 for a
 * run that is not timed.
 */
static __always_inline __u64 switch_timing_begin(struct kt_sample_cpu *cpu)
{
    if (++cpu->switches_untimed < SWITCHES_TIMED_ONE_IN)
        return 0;
    cpu->switches_untimed = 0;
    return bpf_ktime_get_ns();
}

static __always_inline void switch_timing_end(struct kt_sample_cpu *cpu, __u64 began)
{
    if (began)
        cpu->switches_busy_ns += (bpf_ktime_get_ns() - began + CALL_NS) * SWITCHES_TIMED_ONE_IN;
}

/* Readies a stage that one of the scheduler's programs starts. NULL if it cannot. */
static __always_inline struct scratch *switch_stage_begin(void *ctx, struct kt_sample_cpu *cpu,
                                                          __u64 began)
{
    struct scratch *scratch = scratch_claim(cpu, ctx);

    if (!scratch) {
        count_drop(KT_DROP_WAITS_FULL);
        return NULL;
    }
    scratch->began_ns = began;
    enter_gate(scratch);
    return scratch;
}

static __always_inline void switch_stage_end(void *ctx, struct kt_sample_cpu *cpu,
                                             const struct scratch *scratch)
{
    sample_end(ctx, cpu, scratch, &cpu->switches_busy_ns, SWITCHES_TIMED_ONE_IN);
}

#endif
