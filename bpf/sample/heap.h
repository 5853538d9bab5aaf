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

/* A thread's call that has not returned. Allocators call their own functions, which do not count.
 */
struct heap_call {
    __u64 sp; /* as it began; 0 if there is none */
    __u64 size;
    __u64 result; /* where the address will be, if it is not returned */
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct heap_call);
} heap_calls SEC(".maps");

static __always_inline __u64 heap_number(struct task_struct *task, __u64 address)
{
    return walk_mix(process_id_of(task), address);
}

SEC("uprobe")
int on_heap_call(const volatile __u64 *registers)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const __u64 kind = bpf_get_attach_cookie((void *)registers);
    const __u64 first = registers[ARGUMENT_SLOT(0)], second = registers[ARGUMENT_SLOT(1)];
    const __u64 third = registers[ARGUMENT_SLOT(2)], sp = registers[WALK_SAMPLED_SLOT(WALK_SP)];

    if (kind == KT_HEAP_FREE || kind == KT_HEAP_REALLOC) {
        const __u64 number = heap_number(task, first);
        if (bpf_map_lookup_elem(&holdings, &number))
            bpf_map_delete_elem(&holdings, &number);
        if (kind == KT_HEAP_FREE)
            return 0;
    }

    struct heap_call *call =
        bpf_task_storage_get(&heap_calls, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!call) {
        count_drop(KT_DROP_MISSED_ALLOCATION);
        return 0;
    }
    /* No allocator's frames are this large, so an older call was left by a jump. */
    if (call->sp - sp < 4096)
        return 0;
    call->sp = sp;
    call->result = kind == KT_HEAP_POSIX_MEMALIGN ? first : 0;
    call->size = kind == KT_HEAP_MALLOC           ? first
                 : kind == KT_HEAP_CALLOC         ? first * second
                 : kind == KT_HEAP_POSIX_MEMALIGN ? third
                                                  : second;
    return 0;
}

SEC("uretprobe")
int on_heap_return(const volatile __u64 *registers)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct heap_call *call = bpf_task_storage_get(&heap_calls, task, 0, 0);
    struct kt_sample_cpu *cpu = this_cpu();
    __u64 address = registers[RESULT_SLOT];

    if (!cpu || !call || !call->sp || registers[WALK_SAMPLED_SLOT(WALK_SP)] < call->sp)
        return 0;
    call->sp = 0;
    if (call->result &&
        ((__u32)address || bpf_probe_read_user(&address, sizeof(address), (void *)call->result)))
        return 0;

    if (!address || !is_measured(task))
        return 0;

    /* A large block stands for itself. */
    const __u64 bytes = call->size >= settings.heap_period
                            ? call->size
                            : settings.heap_period *
                                  samples_in(&cpu->heap_position, call->size, settings.heap_period);
    if (!bytes)
        return 0;

    const struct occasion occasion = {.event = KT_HEAP_EVENT,
                                      .has_user_registers = true,
                                      .after_call = true,
                                      .holding.number = heap_number(task, address)};
    sample_begin((void *)registers, task, cpu, &probe_stages, &occasion, bytes);
    return 0;
}

#endif
