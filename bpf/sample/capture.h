/* Turns the current task into the key of a row: who it is, and both halves of its stack. */
#ifndef KT_BPF_SAMPLE_CAPTURE_H
#define KT_BPF_SAMPLE_CAPTURE_H

#include "sample/data.h"
#include "sample/late.h"
#include "sample/stacks.h"

/* What a program knows about its sample. */
struct occasion {
    __u32 slot, generation, event;
    __u64 pc; /* where the event happened; any kernel address will do for one in the kernel */
    __u64 data_address;
    bool has_user_registers; /* at the start of the program's context, which saves two calls */
};

static __always_inline bool has_user_stack(struct task_struct *task)
{
    /* In exec and exit, the saved registers and the memory belong to different programs. */
    if (!TASK_USER(task)->mm || task->flags & (PF_EXITING | PF_KTHREAD))
        return false;
    // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): libbpf's switch has no default
    return !BPF_CORE_READ_BITFIELD(TASK_USER(task), in_execve);
}

static __always_inline bool is_32_bit(const struct kt_walk *walk)
{
#if KT_ARM64
    return walk->registers[33] & 0x10;
#else
    return (__u16)walk->registers[17] == 0x23;
#endif
}

/* Sets key.user, and key.leaf unless the kernel's half has. */
static __always_inline void capture_user(void *ctx, struct task_struct *task,
                                         struct scratch *scratch, const struct occasion *occasion)
{
    TIME_AS(frames);
    struct mm_struct *mm = TASK_USER(task)->mm;
    struct kt_walk *walk = &scratch->walk;
    struct scratch *pointer = scratch;

    if (occasion->has_user_registers) {
#pragma unroll
        for (int i = 0; i < KT_REGISTER_WORDS; i++)
            walk->registers[i] = ((const volatile __u64 *)ctx)[i];
    } else {
        bpf_probe_read_kernel(walk->registers, sizeof(walk->registers),
                              (void *)bpf_task_pt_regs(task));
    }
    walk->address_mask = KT_ARM64 ? (1ULL << 48) - 1 : ~0ULL;
    walk_begin(scratch);
    if (!walk->pc) /* a worker that the kernel runs for the process */
        return;
    scratch->mappings_owner =
        walk_mix(walk_mix(scratch->context.process, regions_version(mm)), control.files_version);
    scratch->block_size = 0;
    scratch->runtime_state = 0;

    const __u64 first_pc = walk->pc;
    if (settings.unwind_mode == KT_UNWIND_IN_KERNEL)
        unwind_in_kernel(ctx, scratch);
    else if (!is_32_bit(walk))
        unwind_stack(scratch);
    else if (!(walk->stack.end = mapping_locate(scratch, walk->pc)))
        walk_give_up(walk, KT_WALK_UNSUPPORTED);

    if (walk->stack.end == KT_WALK_NEEDS_TABLE) {
        if (late_send(scratch)) {
            scratch->key.user = scratch->walk_header.id;
            return;
        }
        walk_give_up(walk, KT_WALK_LATE_BUDGET);
    }
    if (scratch->guests.count)
        bpf_loop(KT_MAX_GUEST_FRAMES + 1, unwind_append_guest, &pointer, 0);

    const __u64 leaf = walk->stack.depth ? walk->stack.frames[0] : 0;
    walk->stack.skip = leaf && !scratch->key.leaf;
    if (walk->stack.skip) {
        /* A precise event names an instruction a little before the one that was interrupted. */
        const __s64 skid = first_pc - occasion->pc;
        const bool near = KT_FRAME_TAG(leaf) == KT_TAG_FILE && skid > -4096 && skid < 4096;
        scratch->key.leaf = near && (__u32)leaf >= skid ? leaf - skid : leaf;
    }
    stack_hash(scratch, USER_HALF);
    scratch->key.user = walk->stack.id;
}

static __always_inline void capture_kernel(void *ctx, struct scratch *scratch)
{
    TIME_AS(kernel_stack);
    struct kt_stack *stack = stack_of(scratch, KERNEL_HALF);
    const long bytes = bpf_get_stack(ctx, stack->frames, 8 * KT_MAX_KERNEL_FRAMES, 0);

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

/* Sets all of the context that its id depends on, but the data address. */
static __always_inline void capture_context(struct scratch *scratch, struct task_struct *task)
{
    struct kt_context *context = &scratch->context;
    const struct scope_process process = scope_process_of(task);

    context->start_time = process.start_time;
    context->process =
        walk_mix(walk_mix(0, process.start_time), task->self_exec_id << 32 | process.tgid);
    context->cgroup = scope_id_of(scope_cgroup_in(task->cgroups, scope_settings.controller));
    context->cpu = settings.by_cpu ? bpf_get_smp_processor_id() : 0;
    __builtin_memcpy(context->comm, task->comm, sizeof(context->comm));

    __u64 id = walk_mix(context->process, context->cgroup);
    id = walk_mix(walk_mix(id, context->comm[0]), context->comm[1]);
    context->id = walk_mix(id, (__u64)(settings.by_tid ? task->pid : 0) << 32 | context->cpu << 8 |
                                   context->event);
    scratch->mm = (__u64)TASK_USER(task)->mm;
}

/* Fills the key of the returned scratch space. */
static __always_inline struct scratch *capture(void *ctx, struct task_struct *task,
                                               const struct occasion *occasion)
{
    struct scratch *scratch = scratch_at(occasion->slot);

    if (!scratch)
        return NULL;

    struct kt_context *context = &scratch->context;
    scratch->slot = occasion->slot;
    scratch->key = (struct kt_row_key){0};
    scratch->walk.stack.id = 0;
    context->epoch = control.epochs[occasion->generation & 1];
    context->event = occasion->event;
    capture_context(scratch, task);
    if (KT_FRAME_TAG(occasion->pc) == KT_TAG_KERNEL)
        capture_kernel(ctx, scratch);
    if (has_user_stack(task))
        capture_user(ctx, task, scratch, occasion);
    if (settings.by_data) {
        context->data = 0;
        context->data_kind =
            occasion->data_address
                ? data_classify(scratch, occasion->data_address,
                                scratch->walk.registers[WALK_SAMPLED_SLOT(WALK_SP)])
                : KT_DATA_NONE;
        context->id = walk_mix(walk_mix(context->id, context->data_kind), context->data);
    }
    scratch->key.context = context->id;
    return scratch;
}

/* Makes sure that user space can read the key. Returns 1, or 0 if the ring is full. */
__noinline int capture_announce(struct scratch *scratch)
{
    TIME_AS(announcing);
    if (!scratch)
        return 0;

    struct task_struct *task = bpf_get_current_task_btf();
    struct kt_context *context = &scratch->context;

    scope_cgroup(task); /* has its name recorded */
    if (!was_announced(scratch, context->id)) {
        struct scope_ids ids;
        scope_identify(task, &ids);
        context->type = KT_RECORD_CONTEXT;
        context->pid = ids.pid;
        context->tid = ids.tid;
        if (!announce(scratch, context->id, context, sizeof(*context), sizeof(*context), false))
            return 0;
    }
    /* A late stack has an id of its own, and user space defines it. */
    return (!scratch->walk.stack.id || stack_announce(scratch, USER_HALF)) &&
           (!scratch->key.kernel || stack_announce(scratch, KERNEL_HALF));
}

#endif
