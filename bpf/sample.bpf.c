/* The sampler's programs. The loader loads only those that a run needs. */
#include "gate.h"
#include "sample/beat.h"
#include "sample/groups.h"
#include "sample/rows.h"
#include "sample/waits.h"

#include <bpf/bpf_tracing.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* Reading the clock twice would be a tenth of a sample's cost. */
#define TIMED_ONE_IN 8
/* Odd, since switches into and out of a target take turns. */
#define SWITCHES_TIMED_ONE_IN 31

/* The answer of `identify`. */
__u64 identified;

static __always_inline void take_sample(void *ctx, struct task_struct *task,
                                        struct kt_sample_cpu *cpu, struct occasion *occasion,
                                        __u64 period)
{
    TIME_AS(task);
    const __u64 began = cpu->samples % TIMED_ONE_IN == TIMED_ONE_IN / 2 ? bpf_ktime_get_ns() : 0;
    struct gate_slot *inside = gate_enter(&occasion->generation);

    if (!inside)
        return;
    occasion->slot = bpf_get_smp_processor_id();

    struct scratch *scratch = control.stopped ? NULL : capture(ctx, task, occasion);
    if (scratch) {
        scratch->values[KT_VALUE_SAMPLES] = 1;
        scratch->values[KT_VALUE_TOTAL] = period;
        if (settings.read_count)
            group_collect(cpu, scratch, occasion->event);
        row_add(scratch, occasion->generation, occasion->event);
        cpu->samples++;
        TIME_AS(nothing);
    }
    gate_leave(inside);
    if (began)
        cpu->busy_ns += (bpf_ktime_get_ns() - began) * TIMED_ONE_IN;
}

/* The scheduler's programs never run inside each other. Returns 0 for a run that is not timed. */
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
        cpu->switches_busy_ns += (bpf_ktime_get_ns() - began) * SWITCHES_TIMED_ONE_IN;
}

static __always_inline bool is_measured(struct task_struct *task)
{
    return task->pid && scope_contains(task);
}

static __always_inline __u64 event_of(void *ctx)
{
    return settings.event_count > 1 ? bpf_get_attach_cookie(ctx) % KT_MAX_SAMPLED_EVENTS : 0;
}

/* The kernel never runs this inside itself or the next program, so they share their scratch. */
SEC("perf_event")
int on_overflow(struct bpf_perf_event_data *ctx)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const __u64 event = event_of(ctx);
    struct kt_sample_cpu *cpu = this_cpu();

    if (!cpu)
        return 0;

    const __u64 period =
        overflow_amount(&cpu->overflows[event], &settings.events[event], ctx->sample_period);
    if (period && is_measured(task)) {
        cpu->overflows[event].measured += period;
        struct occasion occasion = {.event = event, .pc = ctx->pc};
        occasion.has_user_registers =
            !settings.precise && KT_FRAME_TAG(occasion.pc) != KT_TAG_KERNEL;
        if (settings.by_data)
            occasion.data_address = ctx->addr & -(__u64)settings.events[event].data_address;
        take_sample(ctx, task, cpu, &occasion, period);
    }
    return 0;
}

/* Returns 1, since 0 would hide the hit from every other user of the tracepoint. */
SEC("tracepoint")
int on_tracepoint(void *ctx)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const __u64 event = event_of(ctx);
    const __u64 period = settings.events[event].period;
    struct kt_sample_cpu *cpu = this_cpu();

    if (cpu && is_measured(task) && !(++cpu->overflows[event].count % period)) {
        struct occasion occasion = {.event = event, .pc = ~0ULL};
        take_sample(ctx, task, cpu, &occasion, period);
    }
    return 1;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_scope_switch, bool preempted, struct task_struct *previous,
             struct task_struct *next)
{
    struct kt_sample_cpu *cpu = this_cpu();

    if (!cpu)
        return 0;

    const __u64 began = switch_timing_begin(cpu);
    const bool leaving = is_measured(previous);
    if (leaving != is_measured(next))
        groups_cross_scope(cpu, leaving);
    switch_timing_end(cpu, began);
    return 0;
}

static __always_inline void switch_waits(void *ctx, struct task_struct *previous,
                                         struct task_struct *next, bool preempted,
                                         unsigned int state)
{
    const __u32 next_tid = next->pid;
    const bool leaves = is_measured(previous);
    __u32 generation;

    if (!leaves && !bpf_map_lookup_elem(&waits, &next_tid))
        return;

    const __u64 now = bpf_ktime_get_ns();
    struct gate_slot *inside = gate_enter(&generation);
    if (!inside)
        return;
    if (!control.stopped) {
        if (leaves)
            wait_end(previous, generation, now);
        if (leaves && !(state & TASK_DEAD))
            wait_begin(ctx, previous, generation, now, preempted || !state);
        wait_end(next, generation, now);
    }
    gate_leave(inside);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempted, struct task_struct *previous, struct task_struct *next,
             unsigned int state)
{
    struct kt_sample_cpu *cpu = this_cpu();

    if (!cpu)
        return 0;

    const __u64 began = switch_timing_begin(cpu);
    switch_waits(ctx, previous, next, preempted, state);
    switch_timing_end(cpu, began);
    return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(on_wakeup, struct task_struct *task)
{
    const __u32 tid = task->pid;
    struct kt_sample_cpu *cpu = this_cpu();

    if (!cpu)
        return 0;

    const __u64 began = switch_timing_begin(cpu);
    struct kt_wait *wait = bpf_map_lookup_elem(&waits, &tid);
    if (wait && !wait->woken_ns && !control.stopped)
        wait->woken_ns = bpf_ktime_get_ns();
    switch_timing_end(cpu, began);
    return 0;
}

/* Run by the loader, never attached: the identity of the file that it has mapped at args[0]. */
SEC("raw_tp")
int identify(struct bpf_raw_tracepoint_args *ctx)
{
    struct scratch *scratch = scratch_at(ctx->args[1]);

    identified = 0;
    if (!scratch)
        return 0;
    scratch->mm = (__u64)TASK_USER(bpf_get_current_task_btf())->mm;
    if (!region_find(scratch, ctx->args[0]) && scratch->region.file)
        identified = file_identity(&scratch->region);
    return 0;
}
