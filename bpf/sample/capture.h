/*
 * Turns a task into the key of a row: who it is, and both halves of its stack. An entry program
 * calls capture_begin, and the native stage capture_go_on, once or between a runtime's turns.
 */
#ifndef KT_BPF_SAMPLE_CAPTURE_H
#define KT_BPF_SAMPLE_CAPTURE_H

#include "sample/data.h"
#include "sample/kernel_recall.h"
#include "sample/late.h"
#include "sample/stacks.h"
#include "thread.h"

/* What an entry program knows about its sample. */
struct occasion {
    __u32 event;
    __u64 pc; /* where the event happened; any kernel address will do for one in the kernel */
    __u64 data_address;
    bool has_user_registers; /* at the start of the program's context, which saves two calls */
    bool kernel_only;
    bool recalls_kernel; /* see sample/kernel_recall.h */
    bool after_call;     /* the registers are those that a function has just returned with */
    __u64 returns_to;    /* with after_call: it has yet to run its return instruction, to there */
    struct new_holding holding;
};

static __always_inline bool has_user_stack(struct task_struct *task)
{
    /* In exec and exit, the saved registers and the memory belong to different programs. */
    if (!TASK_USER(task)->mm || task->flags & (PF_EXITING | PF_KTHREAD))
        return false;
    return !is_in_exec(task);
}

static __always_inline __u64 capture_owner(const struct scratch *scratch, __u64 version)
{
    return walk_mix(scratch->context.process + (control.files_version << 40), version);
}

/* Readies the walk of the user's half, from walk.registers. */
static __always_inline void capture_prepare_walk(struct scratch *scratch, __u64 mappings_version)
{
    struct kt_walk *walk = &scratch->walk;

    walk_begin(scratch);
    /* A worker that the kernel runs for the process has no pc. */
    scratch->phase = walk->pc ? PHASE_WALKING : PHASE_KERNEL_ONLY;
    scratch->mappings_owner = capture_owner(scratch, mappings_version);
    scratch->flushes_owner = scratch->mappings_owner;
    scratch->block_size = 0;
    scratch->lister.kind = scratch->stepper.kind = KT_RUNTIME_NONE;
    scratch->declined_pc = 0;
    scratch->turns = 0;
}

/* `bytes` is what a helper that fills the kernel's half returned. */
static __always_inline void capture_kernel(struct scratch *scratch, long bytes)
{
    struct kt_stack *stack = stack_of(scratch, KERNEL_HALF);

    stack->depth = bytes > 0 ? (__u64)bytes / 8 : 0;
    /* Older kernels give a system call's tracepoint the user's registers, and so no frames. */
    stack->end = bytes < 0                              ? KT_WALK_UNREADABLE
                 : stack->depth == KT_MAX_KERNEL_FRAMES ? KT_WALK_TOO_DEEP
                                                        : KT_WALK_ROOT;
    stack->skip = bytes > 0;
    stack_hash(scratch, KERNEL_HALF);
    if (bytes > 0)
        scratch->key.leaf = stack->frames[0];
    scratch->key.kernel = stack->id;
}

static __always_inline __u64 process_id_of(struct task_struct *task)
{
    const struct scope_process process = scope_process_of(task);

    return walk_mix(walk_mix(0, process.start_time), task->self_exec_id << 32 | process.tgid);
}

static __always_inline __u64 cgroup_id_of(struct task_struct *task)
{
    return scope_id_of(scope_cgroup_in(task->cgroups, scope_settings.controller));
}

/* The scope is asked once for each generation of rows, which tells it that the name is in use. */
static __always_inline const struct cached_cgroup *capture_cgroup(struct scratch *scratch,
                                                                  struct task_struct *task)
{
    const __u64 hash = walk_mix(0, cgroup_id_of(task)), key = hash ^ control.flips;
    struct cached_cgroup *cached = &scratch->cgroups[hash >> 32 & (CACHED_CGROUPS - 1)];

    barrier_var(cached);
    if (cached->key != key) {
        cached->key = key;
        cached->charged = scope_cgroup(task);
        if (settings.by_tenant)
            cached->tenant = scope_tenant_of(cached->charged);
    }
    return cached;
}

/* Starts a key with all of the context that its id depends on, but the data address. */
static __always_inline void capture_context(struct scratch *scratch, struct task_struct *task,
                                            __u32 event)
{
    struct kt_context *context = &scratch->context;

    context->epoch = control.epochs[scratch->generation & 1];
    context->event = event;
    if (settings.by_tenant)
        context->tenant = capture_cgroup(scratch, task)->tenant;
    context->start_time = scope_process_of(task).start_time;
    context->process = process_id_of(task);
    context->cpu = settings.by_cpu ? bpf_get_smp_processor_id() : 0;
    __builtin_memcpy(context->comm, task->comm, sizeof(context->comm));

    __u64 id = walk_mix(context->process, cgroup_id_of(task));
    id = walk_mix(walk_mix(id, context->comm[0]), context->comm[1]);
    id = walk_mix(id, (__u64)(settings.by_tid ? task->pid : 0) << 32 | context->cpu);
    context->id = kt_context_id(id, event);
    scratch->key = (struct kt_row_key){.context = context->id};
    scratch->task = (__u64)task;
    scratch->mm = (__u64)TASK_USER(task)->mm;
    scratch->thread_pointer = thread_pointer_of(task);
    scratch->walk.stack.id = 0;
    scratch->phase = PHASE_KERNEL_ONLY;
}

/* Takes all that needs the program's context, of the current task. */
static __always_inline void capture_begin(void *ctx, struct task_struct *task,
                                          struct scratch *scratch, const struct occasion *occasion)
{
    struct kt_walk *walk = &scratch->walk;
    const bool in_kernel = KT_FRAME_TAG(occasion->pc) == KT_TAG_KERNEL;

    capture_context(scratch, task, occasion->event);
    warm_seen(scratch->context.id);
    warm(mapping_cache_of(scratch));
    warm(&scratch->listing);
    warm(scratch->page.words);
    rules_warm(scratch);
    if (settings.by_data)
        scratch->context.data = occasion->data_address;
    if (in_kernel) {
        TIME_AS(kernel_stack);
        __u64 *frames = stack_of(scratch, KERNEL_HALF)->frames;
        capture_kernel(scratch, occasion->recalls_kernel
                                    ? recall_kernel_stack(ctx, task, scratch, frames)
                                    : bpf_get_stack(ctx, frames, 8 * KT_MAX_KERNEL_FRAMES,
                                                    stack_marks(occasion->event)));
    }
    if (occasion->kernel_only || !has_user_stack(task))
        return;
    if (occasion->has_user_registers) {
#pragma unroll
        for (int i = 0; i < KT_REGISTER_WORDS; i++)
            walk->registers[i] = ((const volatile __u64 *)ctx)[i];
    } else {
        bpf_probe_read_kernel(walk->registers, sizeof(walk->registers),
                              (void *)bpf_task_pt_regs(task));
    }
    if (occasion->returns_to) {
        walk->registers[WALK_SAMPLED_SLOT(WALK_PC)] = occasion->returns_to;
        walk->registers[WALK_SAMPLED_SLOT(WALK_SP)] += KT_ARM64 ? 0 : 8;
    }
    /* A return address is moved into its call. */
    if (occasion->after_call)
        walk->registers[WALK_SAMPLED_SLOT(WALK_PC)]--;

    const __u64 version = regions_version(TASK_USER(task)->mm);
    capture_prepare_walk(scratch, version);
    scratch->flushes_owner = capture_owner(scratch, regions_flushes(TASK_USER(task)->mm, version));
    if (settings.precise && !in_kernel && occasion->pc && occasion->pc != walk->pc)
        walk->precise_pc = occasion->pc;
    if (settings.heap_period && !occasion->after_call)
        probed_walk_restore(scratch);
}

/* Walks as far as the native stage can. Returns the runtime whose stage is due next, if any. */
static __always_inline enum kt_runtime_kind capture_walk(void *ctx, struct scratch *scratch)
{
    TIME_AS(frames);
    struct kt_walk *walk = &scratch->walk;

    if (settings.unwind_mode == KT_UNWIND_IN_KERNEL) {
        unwind_in_kernel(ctx, scratch);
        return KT_RUNTIME_NONE;
    }
    if (scratch->phase == PHASE_STEPPING)
        scratch->declined_pc = walk->pc;
    /* 32-bit Arm has registers and unwind rules of its own kind. */
    if (KT_ARM64 && walk_is_narrow(walk)) {
        if (!(walk->stack.end = mapping_locate(scratch, walk->pc)))
            walk_give_up(walk, KT_WALK_UNSUPPORTED);
        return KT_RUNTIME_NONE;
    }
    if (walk->stack.end == KT_WALK_GOING)
        unwind_stack(scratch);
    if (walk->stack.end == WALK_PAUSED) {
        walk->stack.end = KT_WALK_GOING;
        scratch->phase = PHASE_STEPPING;
        scratch->turns++;
        return scratch->stepper.kind;
    }
    if (walk->stack.end != KT_WALK_ROOT) {
        const bool sought = runtime_should_be_sought(scratch);
        if (walk->stack.end == KT_WALK_NEEDS_TABLE)
            late_begin(scratch);
        else if (sought)
            late_survey(scratch, false);
        /* User space cannot step through a runtime's code, so a stepper may list what lies ahead.
         */
        if (walk->stack.end == KT_WALK_NEEDS_TABLE && !scratch->lister.kind && !scratch->foreign)
            scratch->lister = scratch->stepper;
    } else if (scratch->turns) {
        /* Code that a runtime made can be all that there is of it on the stack. */
        site_recall(scratch, &scratch->lister, NOTE_LISTER);
    }
    scratch->phase = PHASE_LISTING;
    return scratch->lister.kind;
}

static __always_inline void capture_precise_leaf(struct scratch *scratch)
{
    if (!settings.precise)
        return;
    weave_precise_leaf(scratch);
    scratch->walk.precise_pc = 0;
}

/* Sets key.user, and key.leaf unless the kernel's half has. */
static __always_inline void capture_finish_walk(void *ctx, struct scratch *scratch,
                                                struct stages *stages)
{
    struct kt_walk *walk = &scratch->walk;

    if (walk->stack.end == KT_WALK_NEEDS_TABLE) {
        if (late_send(scratch)) {
            scratch->key.user = scratch->walk_header.id;
            return;
        }
        walk_give_up(walk, KT_WALK_LATE_BUDGET);
        capture_precise_leaf(scratch);
        /* The lister left its frames for user space to weave in, and must now do so itself. */
        if (scratch->listing.count)
            bpf_tail_call(ctx, stages, scratch->lister.kind);
    }

    TIME_AS(frames);
    walk->stack.skip = walk->stack.depth && !scratch->key.leaf;
    if (walk->stack.skip)
        scratch->key.leaf = walk->stack.frames[0];
    stack_hash(scratch, USER_HALF);
    scratch->key.user = walk->stack.id;
}

/* Until now, context.data has held the address itself. */
static __always_inline void capture_data(struct scratch *scratch)
{
    struct kt_context *context = &scratch->context;
    const __u64 address = context->data;

    context->data = 0;
    context->data_kind =
        address
            ? data_classify(scratch, address, scratch->walk.registers[WALK_SAMPLED_SLOT(WALK_SP)])
            : KT_DATA_NONE;
    context->id = kt_context_id(walk_mix(walk_mix(context->id, context->data_kind), context->data),
                                context->event);
    scratch->key.context = context->id;
}

/* The native stage's work. It returns only once the key is whole. */
static __always_inline void capture_go_on(void *ctx, struct scratch *scratch, struct stages *stages)
{
    if (scratch->phase == PHASE_WALKING || scratch->phase == PHASE_STEPPING) {
        const enum kt_runtime_kind due = capture_walk(ctx, scratch);
        if (scratch->walk.stack.end != KT_WALK_GOING &&
            scratch->walk.stack.end != KT_WALK_NEEDS_TABLE)
            capture_precise_leaf(scratch);
        if (due)
            bpf_tail_call(ctx, stages, due);
    }
    if (scratch->phase != PHASE_KERNEL_ONLY)
        capture_finish_walk(ctx, scratch, stages);
    if (settings.by_data)
        capture_data(scratch);
}

static __always_inline bool capture_announce_context(struct scratch *scratch,
                                                     struct task_struct *task)
{
    struct kt_context *context = &scratch->context;

    context->cgroup = capture_cgroup(scratch, task)->charged;
    if (was_announced(scratch, context->id))
        return true;
    context->type = KT_RECORD_CONTEXT;
    context->pid = visible_pid(task);
    context->tid = visible_tid(task);
    return announce(scratch, context->id, context, sizeof(*context), sizeof(*context), false);
}

static __always_inline bool capture_announce_of(struct scratch *scratch, struct task_struct *task)
{
    /* A late stack has an id of its own, and user space defines it. */
    return capture_announce_context(scratch, task) &&
           (!scratch->walk.stack.id || stack_announce(scratch, USER_HALF)) &&
           (!scratch->key.kernel || stack_announce(scratch, KERNEL_HALF));
}

/* Makes sure that user space can read the current task's key. Returns 1, or 0 if the ring is full.
 */
GLOBAL int capture_announce(struct scratch *scratch)
{
    TIME_AS(announcing);
    return scratch && capture_announce_of(scratch, bpf_get_current_task_btf());
}

#endif
