/*
 * The scheduler's programs where waits are sampled by their length, in two steps.
 *
 * First, time is read from a clock that only moves every KT_WAIT_TICK_NS. A short wait then lasts
 * either a whole tick or nothing, with the right mean. If no tick has passed since a task last
 * arrived, which the scheduler's own records tell, an event changes nothing and touches no map.
 *
 * Second, the ticks are added to a debt that is kept for each cgroup and kind of wait. The wait
 * that brings a debt up to a quantum has its stack taken, and stands for that quantum. So stacks
 * are chosen by length, and the total of each kind is never off by more than a quantum.
 *
 * Only now is the length known, but BPF cannot read the memory of a task that has yet to arrive. So
 * it rings a bell: waking a ring buffer's readers makes the CPU interrupt itself, which happens as
 * soon as the switch is over. The stack is taken in that interrupt.
 */
#ifndef KT_BPF_SAMPLE_WAIT_SAMPLED_H
#define KT_BPF_SAMPLE_WAIT_SAMPLED_H

#include "sample/entry.h"
#include "sample/waits.h"

#define LONG_SLEEP_NS (16 * KT_WAIT_TICK_NS)

/* A wait that has been chosen, until the interrupt. */
struct chosen_wait {
    __u64 stay; /* of its thread, as stay_of gives it; 0 if there is none */
    struct wait_sum sum;
    __s64 frame_bytes;
    __u64 frames[KT_MAX_KERNEL_FRAMES];
};

/* By CPU. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct chosen_wait);
} chosen_waits SEC(".maps");

/* By a hash. Two kinds that share a debt are still sampled without bias. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __s64);
} wait_debts SEC(".maps");

/* Nobody listens to it. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} wait_bell SEC(".maps");

/* The scheduler's clock on the task's CPU. */
static __always_inline __u64 scheduler_clock(struct task_struct *task)
{
    return bpf_core_field_exists(TASK_QUEUE(task)->se.cfs_rq)
               ? TASK_QUEUE(task)->se.cfs_rq->rq->clock
               : bpf_ktime_get_ns();
}

static __always_inline __u64 tick_of(__u64 clock)
{
    return clock & -KT_WAIT_TICK_NS;
}

static __always_inline bool has_ticked_since_arrival(struct task_struct *task, __u64 clock)
{
    return !bpf_core_field_exists(TASK_QUEUE(task)->sched_info.last_arrival) ||
           tick_of(clock) > TASK_QUEUE(task)->sched_info.last_arrival;
}

/* The time of the latest tick, by the monotonic clock. */
static __always_inline __u64 tick_time(__u64 clock)
{
    if (!control.waits.clock_offset_ns)
        control.waits.clock_offset_ns = (bpf_ktime_get_ns() - clock) | 1;
    return tick_of(clock) + control.waits.clock_offset_ns;
}

/*
 * What a wait of this length is to stand for, which is mostly nothing. A class's quantum grows with
 * each stack that is taken and shrinks as time passes, so it settles at one stack in each gap.
 */
GLOBAL __u64 wait_weigh(__u64 length, __u64 class, __u64 kind, __u64 now)
{
    const __u32 slot = walk_mix(kind, class) >> 32 & (KT_WAIT_DEBTS - 1);
    __s64 *debt = bpf_map_lookup_elem(&wait_debts, &slot);

    WALK_PIN(class);
    if (!length || !debt || class >= KT_WAIT_CLASS_COUNT)
        return 0;

    struct kt_wait_pace *pace = &control.waits.paces[class];
    const __u64 gaps =
        now > pace->adjusted_ns ? (now - pace->adjusted_ns) / control.waits.gap_ns : 0;
    __u64 quantum = pace->quantum_ns * 7 / (7 + gaps);
    quantum = quantum > KT_WAIT_TICK_NS ? quantum : KT_WAIT_TICK_NS;
    pace->adjusted_ns += gaps * control.waits.gap_ns;
    pace->quantum_ns = quantum;

    __u64 weight = length;
    if (length < quantum) {
        const __s64 owed = __sync_fetch_and_add(debt, length) + length;
        if (owed < (__s64)(quantum / 2))
            return 0;
        weight = owed > (__s64)quantum ? owed : quantum;
        __sync_fetch_and_add(debt, -weight);
    }
    pace->quantum_ns = quantum + quantum / 7;

    /* A long wait is always taken, so it is no less sure than a quantum, except in turns. */
    const __u64 scale = control.waits.scale;
    const __u64 by_chance = length < quantum || scale > 1 ? weight * scale : quantum;
    if (by_chance > pace->heaviest_ns)
        pace->heaviest_ns = by_chance;
    return weight;
}

static __always_inline __u64 syscall_of(struct task_struct *task)
{
    __u32 number = 0;

    bpf_probe_read_kernel(&number, sizeof(number),
                          (const char *)bpf_task_pt_regs(task) + SYSCALL_NUMBER_OFFSET);
    return number;
}

/* Replaces each part by what it stands for. False if that is nothing. */
static __always_inline bool wait_choose(struct wait_sum *sum, struct task_struct *task, __u64 now)
{
    const __u64 cgroup = scope_id_of(scope_cgroup_in(task->cgroups, scope_settings.controller));
    const __u64 asleep = sum->parts[KT_WAIT_ASLEEP];
    const __u64 call = asleep ? syscall_of(task) << 1 | sum->details.on_disk : 0;

    sum->parts[KT_WAIT_ASLEEP] = wait_weigh(
        asleep, asleep < LONG_SLEEP_NS ? KT_WAIT_CLASS_SHORT_SLEEP : KT_WAIT_CLASS_LONG_SLEEP,
        walk_mix(cgroup, call), now);
    sum->parts[KT_WAIT_QUEUED] =
        wait_weigh(sum->parts[KT_WAIT_QUEUED], KT_WAIT_CLASS_RUNNABLE,
                   walk_mix(walk_mix(0, cgroup), sum->details.behind), now);
    sum->parts[KT_WAIT_THROTTLED] =
        wait_weigh(sum->parts[KT_WAIT_THROTTLED], KT_WAIT_CLASS_RUNNABLE, cgroup, now);
    return sum->parts[KT_WAIT_ASLEEP] | sum->parts[KT_WAIT_QUEUED] | sum->parts[KT_WAIT_THROTTLED];
}

static __always_inline struct chosen_wait *chosen_here(void)
{
    const __u32 cpu = bpf_get_smp_processor_id();

    return bpf_map_lookup_elem(&chosen_waits, &cpu);
}

/* The interrupt does not come while another CPU's ringing is under way. */
static __always_inline void chosen_lose(struct chosen_wait *chosen)
{
    count_drop(KT_DROP_MISSED_SWITCH);
    for (int part = 0; part < KT_WAIT_PART_COUNT; part++)
        wait_lose(part, chosen->sum.parts[part]);
    chosen->stay = 0;
}

static __noinline void sampled_leave(struct task_struct *task, bool preempted, __u64 now)
{
    struct kt_thread *thread = thread_of(task->pid);

    turn_end(now);
    if (!is_measured(task) || task->__state & TASK_DEAD) {
        if (thread)
            thread_forget(thread, task->pid);
        return;
    }

    const enum kt_thread_state state =
        preempted || !task->__state ? KT_THREAD_RUNNABLE : KT_THREAD_ASLEEP;
    if (!thread) {
        thread_follow(task, state, now);
        return;
    }

    /* If its arrival went unreported, the wait before it is over and can have no stack. */
    const __u64 span = thread_take_span(thread, now);
    const __u64 ran = task->se.sum_exec_runtime - thread->ran_ns;
    const __u64 missed = __sync_lock_test_and_set(&thread->asleep_ns, 0) +
                         (thread->state != KT_THREAD_RUNNING && span > ran ? span - ran : 0);
    if (missed)
        count_drop(KT_DROP_MISSED_SWITCH);
    wait_lose(KT_WAIT_ASLEEP, missed);
    thread->wait.context = 0;
    thread_enter(thread, task, state);
}

static __noinline void sampled_arrive(struct task_struct *task, __u64 now)
{
    struct kt_thread *thread = thread_of(task->pid);
    struct chosen_wait *chosen = chosen_here();

    if (!thread || !chosen)
        return;
    if (chosen->stay)
        chosen_lose(chosen);

    const struct wait_stretch stretch = {.span = thread_take_span(thread, now),
                                         .now = now,
                                         .asleep = thread->state == KT_THREAD_ASLEEP};
    const bool waited = wait_measure(thread, &stretch, &chosen->sum);
    thread->returns++;
    thread->wait.context = 0;
    thread_enter(thread, task, KT_THREAD_RUNNING);
    if (!waited || !wait_choose(&chosen->sum, task, now))
        return;
    chosen->stay = stay_of(task, false);
    chosen->frame_bytes = bpf_get_task_stack(task, chosen->frames, sizeof(chosen->frames), 0);

    void *ring = bpf_ringbuf_reserve(&wait_bell, 0, 0);
    if (ring)
        bpf_ringbuf_discard(ring, BPF_RB_FORCE_WAKEUP);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_sampled_switch, bool preempted, struct task_struct *previous,
             struct task_struct *next)
{
    struct kt_sample_cpu *cpu = this_cpu();

    if (!cpu || !control.waits.following)
        return 0;

    const __u64 began = switch_timing_begin(cpu), clock = scheduler_clock(next);
    if (tick_of(clock) != cpu->switched_ns || previous->__state & TASK_DEAD) {
        cpu->switched_ns = tick_of(clock);
        sampled_leave(previous, preempted, tick_time(clock));
    }
    if (next->pid && has_ticked_since_arrival(next, clock))
        sampled_arrive(next, tick_time(clock));
    switch_timing_end(cpu, began);
    return 0;
}

#ifdef __TARGET_ARCH_arm64
SEC("raw_tp/ipi_entry")
#else
SEC("raw_tp/irq_work_entry")
#endif
int on_bell(void *ctx)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct chosen_wait *chosen = chosen_here();
    struct kt_sample_cpu *cpu = this_cpu();

    if (!cpu || !chosen || !chosen->stay)
        return 0;

    struct scratch *scratch = chosen->stay == stay_of(task, false)
                                  ? switch_stage_begin(ctx, cpu, switch_timing_begin(cpu))
                                  : NULL;
    if (!scratch) {
        chosen_lose(chosen);
        return 0;
    }
    chosen->stay = 0;
    capture_begin(
        ctx, task, scratch,
        &(struct occasion){.event = KT_OFF_CPU_EVENT, .kernel_only = settings.no_wait_stacks});
    bpf_probe_read_kernel(stack_of(scratch, KERNEL_HALF)->frames, sizeof(chosen->frames),
                          chosen->frames);
    capture_kernel(scratch, chosen->frame_bytes);
    wait_load(scratch, &chosen->sum);
    bpf_tail_call(ctx, &raw_stages, KT_RUNTIME_NONE);
    switch_stage_end(ctx, cpu, scratch);
    return 0;
}

#endif
