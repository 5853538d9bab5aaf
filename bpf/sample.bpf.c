/*
 * The sampler's entry programs and its native stage; sample/scratch.h tells how they follow each
 * other. The loader loads only those that a run needs.
 */
#include "sample/accesses.h"
#include "sample/branches.h"
#include "sample/heap.h"
#include "sample/heap_processes.h"
#include "sample/pages.h"
#include "sample/syscalls.h"
#include "sample/wait_programs.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

static __always_inline __u64 event_of(void *ctx)
{
    return settings.event_count > 1 ? bpf_get_attach_cookie(ctx) % KT_MAX_SAMPLED_EVENTS : 0;
}

/* The kernel's half of a precise sample is walked from the interrupt, which came a little later. */
static __always_inline void take_precise_kernel_leaf(const struct bpf_perf_event_data *ctx,
                                                     struct scratch *scratch)
{
    const __u64 pc = ctx->pc;

    if (KT_FRAME_TAG(pc) == KT_TAG_KERNEL && KT_FRAME_TAG(scratch->key.leaf) == KT_TAG_KERNEL)
        scratch->key.leaf = pc;
}

/* Only an overflow has a record from the PMU. */
static __always_inline void sample_go_on(void *ctx, struct stages *stages, bool is_overflow)
{
    struct kt_sample_cpu *cpu = this_cpu();
    struct scratch *scratch = scratch_of(ctx);

    if (!cpu || !scratch)
        return;
    capture_go_on(ctx, scratch, stages);
    if (is_overflow && settings.precise)
        take_precise_kernel_leaf(ctx, scratch);
    if (is_overflow && (settings.by_source || settings.by_node))
        access_describe(ctx, scratch);
    if (settings.heap_period && scratch->context.event == KT_HEAP_EVENT)
        holding_begin(scratch);
    else if (row_add(scratch, scratch->context.event % KT_MAX_SAMPLED_EVENTS) &&
             is_wall_event(scratch->context.event))
        thread_note_sample(scratch);
    if (is_overflow && settings.branches &&
        settings.events[scratch->context.event % KT_MAX_SAMPLED_EVENTS].branches)
        branches_add(ctx, scratch);
    {
        TIME_AS(nothing);
    }
    sample_end(ctx, cpu, scratch, &cpu->busy_ns, TIMED_ONE_IN);
}

/* A program that is in scope stays so, as does a cgroup, and most overflows meet the last one. */
static __always_inline bool is_still_measured(struct kt_sample_cpu *cpu, struct task_struct *task)
{
    if (scope_settings.rule == SCOPE_EVERYONE || !task->pid)
        return task->pid;

    const __u64 hash =
        scope_settings.rule == SCOPE_BY_PROCESS ? process_id_of(task) : cgroup_id_of(task);
    if (hash != cpu->last_measured && !is_measured(task))
        return false;
    cpu->last_measured = hash;
    return true;
}

SEC("perf_event")
int on_overflow(struct bpf_perf_event_data *ctx)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const __u64 event = event_of(ctx);
    struct kt_sample_cpu *cpu = this_cpu();

    if (!cpu)
        return 0;

    /* The kernel never runs this program inside itself, so its counts need no atomics. */
    const __u64 period =
        overflow_amount(&cpu->overflows[event], &settings.events[event], ctx->sample_period);
    if (period && is_still_measured(cpu, task) && passes_filter(task)) {
        cpu->overflows[event].measured += period;
        struct occasion occasion = {.event = event, .pc = ctx->pc};
        occasion.has_user_registers =
            !settings.precise && KT_FRAME_TAG(occasion.pc) != KT_TAG_KERNEL;
        if (settings.by_data)
            occasion.data_address = pmu_address(ctx) & -(__u64)settings.events[event].data_address;
        sample_begin(ctx, task, cpu, &overflow_stages, &occasion, period);
    }
    return 0;
}

SEC("perf_event")
int overflow_stage(void *ctx)
{
    sample_go_on(ctx, &overflow_stages, true);
    return 0;
}

/* Every stage of a tracepoint returns 1, since 0 would hide the hit from its other users. */
static __always_inline int take_hit(void *ctx, __u64 event, struct stages *stages, __u64 pc)
{
    struct task_struct *task = bpf_get_current_task_btf();

    WALK_PIN(event);
    if (event >= KT_MAX_SAMPLED_EVENTS)
        return 1;

    const __u64 period = settings.events[event].period;
    struct kt_sample_cpu *cpu = this_cpu();
    if (cpu && is_measured(task) &&
        !((__sync_fetch_and_add(&cpu->overflows[event].count, 1) + 1) % period)) {
        const struct occasion occasion = {.event = event, .pc = pc};
        sample_begin(ctx, task, cpu, stages, &occasion, period);
    }
    return 1;
}

SEC("tracepoint")
int on_tracepoint(void *ctx)
{
    return take_hit(ctx, event_of(ctx), &trace_stages, ~0ULL);
}

SEC("tracepoint")
int on_syscall(struct raw_syscall_record *ctx)
{
    return take_hit(ctx, syscall_event(ctx), &trace_stages, ~0ULL);
}

SEC("tracepoint")
int trace_stage(void *ctx)
{
    sample_go_on(ctx, &trace_stages, false);
    return 1;
}

/* Uprobes and kprobes have one type of program, whose context is the registers. */
SEC("uprobe")
int on_probe(const volatile __u64 *registers)
{
    void *ctx = (void *)registers;

    return take_hit(ctx, event_of(ctx), &probe_stages, registers[WALK_SAMPLED_SLOT(WALK_PC)]);
}

SEC("uprobe")
int probe_stage(void *ctx)
{
    sample_go_on(ctx, &probe_stages, false);
    return 1;
}

/* This stage serves the raw tracepoints: those of waits, and that of pages. */
SEC("raw_tp")
int raw_stage(void *ctx)
{
    struct kt_sample_cpu *cpu = this_cpu();
    struct scratch *scratch = scratch_of(ctx);

    if (!cpu || !scratch)
        return 0;
    capture_go_on(ctx, scratch, &raw_stages);
    if (settings.page_period && !scratch->foreign && scratch->context.event == KT_PAGES_EVENT) {
        pages_begin(cpu, scratch);
        sample_end(ctx, cpu, scratch, &cpu->busy_ns, TIMED_ONE_IN);
    } else {
        if (settings.off_cpu)
            wait_take_stack(scratch);
        switch_stage_end(ctx, cpu, scratch);
    }
    return 0;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_scope_switch, bool preempted, struct task_struct *previous,
             struct task_struct *next)
{
    struct kt_sample_cpu *cpu = this_cpu();

    if (!cpu)
        return 0;

    const __u64 began = switch_timing_begin(cpu);
    groups_switch(cpu, previous, is_measured(previous), next, is_measured(next));
    switch_timing_end(cpu, began);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_scope_exec, struct task_struct *task)
{
    struct kt_sample_cpu *cpu = this_cpu();

    if (cpu && is_measured(task))
        groups_join(cpu, task);
    return 0;
}

/* Some kernels skip on_scope_switch now and then. This runs in the task that has just arrived. */
SEC("raw_tp/sched_exit_tp")
int on_scope_arrival(void *ctx)
{
    struct task_struct *task = bpf_get_current_task_btf();

    preempt_hold();
    struct kt_sample_cpu *cpu = this_cpu();
    if (cpu && cpu->arrived == OUTSIDERS_STAY && is_measured(task))
        groups_join(cpu, task);
    preempt_release();
    return 0;
}

/* The loader runs the remaining programs itself. */
SEC("raw_tp")
int find_syscall(struct bpf_raw_tracepoint_args *ctx)
{
    return syscall_of_descriptor(ctx->args[0]);
}

/* Runs on each CPU once the counters have stopped, and ends the stay of whatever it interrupts. */
SEC("raw_tp")
int flush_groups(void *ctx)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct kt_sample_cpu *cpu = this_cpu();

    if (cpu && is_measured(task))
        groups_read_all(cpu, stay_was_seen(cpu, task, false));
    return 0;
}

/* What `identify` last found. */
static __u64 identified;

/*
 * Finds the identity of the file that the caller has mapped at args[0], or 0, and returns its low
 * half. A program returns only 32 bits, so a second call, without an address, gives the high half.
 */
SEC("raw_tp")
int identify(struct bpf_raw_tracepoint_args *ctx)
{
    struct scratch *scratch = scratch_at(ctx->args[1]);

    if (!ctx->args[0])
        return (int)(identified >> 32);
    identified = 0;
    if (!scratch)
        return 0;
    scratch->mm = (__u64)TASK_USER(bpf_get_current_task_btf())->mm;
    if (!region_find(scratch, ctx->args[0]) && scratch->region.file)
        identified = file_identity(&scratch->region);
    return (int)identified;
}

/* The answer of `name_kernel`. */
char kernel_name[KT_KERNEL_NAME_BYTES];

/* Prints the name of the kernel's function at args[0]. True if it could. */
SEC("raw_tp")
int name_kernel(struct bpf_raw_tracepoint_args *ctx)
{
    static const char format[] = "%ps";
    __u64 address = ctx->args[0];

    return bpf_snprintf(kernel_name, sizeof(kernel_name), format, &address, sizeof(address)) > 0;
}
