/*
 * The programs of --heap, on an allocator's functions. The size is known as a call begins, and the
 * address as it returns, which is where the caller's stack is taken.
 */
#ifndef KT_BPF_SAMPLE_HEAP_H
#define KT_BPF_SAMPLE_HEAP_H

#include "sample/begin.h"

/* Where a probe's registers hold the first three arguments, and the result. */
#ifdef __TARGET_ARCH_arm64
#define ARGUMENT_SLOT(index) (index)
#define RESULT_SLOT 0
#else
#define ARGUMENT_SLOT(index) (14 - (index))
#define RESULT_SLOT 10
#endif

/* How deep calls of `new` are followed inside each other, as through a new_handler. */
#define NEW_DEPTH 4
/* No allocator's frames are this large, so a call that began further up was left by a jump. */
#define MOST_FRAME_BYTES 4096

/* A call of a C function that has not returned. Those that it makes itself do not count. */
struct heap_call {
    __u64 sp; /* as it began; 0 if there is none */
    __u64 size;
    __u64 result;              /* where the address will be, if it is not returned */
    __u64 old;                 /* the number of the holding that realloc was given, or 0 */
    struct kt_holding holding; /* that one, in case the call fails */
};

/*
 * A call of `new`. An exception or a longjmp can end it unseen, so it hides no other call, and is
 * believed only at a return with the very same stack pointer and return address.
 */
struct new_call {
    __u64 sp, returns_to, size;
};

struct heap_thread {
    struct heap_call call;
    struct new_call news[NEW_DEPTH];
    __u64 counted;  /* the last block since a `new` began, which that may only be passing on */
    bool is_unseen; /* it has begun a program, which has not allocated yet */
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct heap_thread);
} heap_calls SEC(".maps");

static __always_inline __u64 heap_number(struct task_struct *task, __u64 address)
{
    return walk_mix(process_id_of(task), address);
}

/* At a function's first instruction, or at its last. */
static __always_inline __u64 return_address_at(const volatile __u64 *registers)
{
#ifdef __TARGET_ARCH_arm64
    return registers[WALK_SAMPLED_SLOT(WALK_LINK)];
#else
    __u64 address = 0;

    bpf_probe_read_user(&address, sizeof(address), (void *)registers[WALK_SAMPLED_SLOT(WALK_SP)]);
    return address;
#endif
}

/*
 * A call that begins at `sp` shows that those at or below it are over, or have jumped here. Returns
 * a free entry, or else the outermost.
 */
static __always_inline struct new_call *forget_ended_news(struct heap_thread *thread, __u64 sp)
{
    __u64 place = 0, highest = 0;

#pragma unroll
    for (int i = 0; i < NEW_DEPTH; i++) {
        if (thread->news[i].sp <= sp)
            thread->news[i].sp = 0;
        if (thread->news[i].sp - 1 > highest) {
            highest = thread->news[i].sp - 1;
            place = i;
        }
    }
    return &thread->news[place];
}

/* True if the block was a sample, which is then copied to `copy` unless that is NULL. */
static __always_inline bool heap_forget(__u64 number, struct kt_holding *copy)
{
    const struct kt_holding *holding = bpf_map_lookup_elem(&holdings, &number);

    if (!holding)
        return false;
    if (copy)
        *copy = *holding;
    bpf_map_delete_elem(&holdings, &number);
    return true;
}

SEC("uprobe")
int on_heap_call(const volatile __u64 *registers)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const __u64 probe = bpf_get_attach_cookie((void *)registers);
    const __u64 first = registers[ARGUMENT_SLOT(0)], second = registers[ARGUMENT_SLOT(1)];
    const __u64 third = registers[ARGUMENT_SLOT(2)], sp = registers[WALK_SAMPLED_SLOT(WALK_SP)];
    const __u64 number = heap_number(task, first);
    struct heap_thread *thread =
        bpf_task_storage_get(&heap_calls, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);

    if (probe == KT_HEAP_FREE) {
        heap_forget(number, NULL);
        if (thread && thread->counted == first)
            thread->counted = 0;
        return 0;
    }
    if (!thread) {
        if (probe == KT_HEAP_REALLOC)
            heap_forget(number, NULL);
        count_drop(KT_DROP_MISSED_ALLOCATION);
        return 0;
    }

    thread->is_unseen = false;

    /* A C function that another has jumped to takes the call over. */
    struct heap_call *call = &thread->call;
    if (call->sp - sp < MOST_FRAME_BYTES && (call->sp != sp || probe == KT_HEAP_NEW))
        return 0;

    struct new_call *entry = forget_ended_news(thread, sp);
    if (probe == KT_HEAP_NEW) {
        *entry = (struct new_call){sp, return_address_at(registers), first};
        thread->counted = 0;
        return 0;
    }
    /* The old block goes now: by the return, another thread may have been given its address. */
    call->old = probe == KT_HEAP_REALLOC && heap_forget(number, &call->holding) ? number : 0;
    call->sp = sp;
    call->result = probe == KT_HEAP_POSIX_MEMALIGN ? first : 0;
    call->size = probe == KT_HEAP_MALLOC           ? first
                 : probe == KT_HEAP_CALLOC         ? first * second
                 : probe == KT_HEAP_POSIX_MEMALIGN ? third
                                                   : second;
    return 0;
}

/* A block that a call has made. Its address is 0 if there is none. */
struct heap_block {
    __u64 address, size;
    __u64 returns_to; /* as in struct occasion */
};

static __always_inline struct heap_block end_call(struct heap_call *call, __u64 sp, __u64 address)
{
    if (!call->sp || sp < call->sp)
        return (struct heap_block){0};
    call->sp = 0;
    if (call->result &&
        ((__u32)address || bpf_probe_read_user(&address, sizeof(address), (void *)call->result)))
        return (struct heap_block){0};
    /* A realloc that fails leaves the old block as it was. */
    if (call->old && !address && call->size &&
        bpf_map_update_elem(&holdings, &call->old, &call->holding, BPF_ANY))
        __sync_fetch_and_add(&control.drops[KT_DROP_UNTRACKED_BYTES], call->holding.bytes);
    return (struct heap_block){address, call->size, 0};
}

/* Other functions share code with `new`, and pass its probes too. */
static __always_inline struct heap_block end_new(struct heap_thread *thread, __u64 sp,
                                                 const volatile __u64 *registers, bool returns)
{
#pragma unroll
    for (int i = 0; i < NEW_DEPTH; i++) {
        struct new_call *call = &thread->news[i];
        if (call->sp != sp)
            continue;
        call->sp = 0;
        if (call->returns_to != return_address_at(registers))
            break;
        if (!returns)
            count_drop(KT_DROP_MISSED_ALLOCATION);
        else if (registers[RESULT_SLOT] != thread->counted)
            return (struct heap_block){registers[RESULT_SLOT], call->size, call->returns_to};
        break;
    }
    return (struct heap_block){0};
}

SEC("uprobe")
int on_heap_return(const volatile __u64 *registers)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const __u64 probe = bpf_get_attach_cookie((void *)registers);
    const __u64 sp = registers[WALK_SAMPLED_SLOT(WALK_SP)];
    struct heap_thread *thread = bpf_task_storage_get(&heap_calls, task, 0, 0);
    struct kt_sample_cpu *cpu = this_cpu();

    if (!cpu || !thread)
        return 0;

    const struct heap_block block =
        probe == KT_HEAP_RETURN ? end_call(&thread->call, sp, registers[RESULT_SLOT])
                                : end_new(thread, sp, registers, probe == KT_HEAP_NEW_RETURN);
    if (!block.address || !is_measured(task))
        return 0;
    thread->counted = block.address;

    /* A large block stands for itself. */
    const __u64 bytes = block.size >= settings.heap_period
                            ? block.size
                            : settings.heap_period *
                                  samples_in(&cpu->heap_position, block.size, settings.heap_period);
    if (!bytes)
        return 0;

    const struct occasion occasion = {.event = KT_HEAP_EVENT,
                                      .has_user_registers = true,
                                      .after_call = true,
                                      .returns_to = block.returns_to,
                                      .holding.number = heap_number(task, block.address)};
    sample_begin((void *)registers, task, cpu, &probe_stages, &occasion, bytes);
    return 0;
}

#endif
