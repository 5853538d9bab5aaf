/* Learns from a running JVM where its fields, its code heaps and its interpreter are. */
#ifndef KT_BPF_HOTSPOT_VM_H
#define KT_BPF_HOTSPOT_VM_H

#include "hotspot/work.h"

GLOBAL int vm_read_heap(struct scratch *scratch, struct work *work, __u64 index, __u64 heap)
{
    if (!scratch || !work || index >= MAX_CODE_HEAPS)
        return 0;

    struct code_heap *found = &work->vm.heaps[index];
    const __u64 memory = heap + OFFSET(HS_HEAP_MEMORY);
    found->start = user_word(scratch, memory + OFFSET(HS_SPACE_LOW));
    found->size = user_word(scratch, memory + OFFSET(HS_SPACE_HIGH)) - found->start;
    found->segment_map =
        user_word(scratch, heap + OFFSET(HS_HEAP_SEGMENT_MAP) + OFFSET(HS_SPACE_LOW));
    found->segment_shift = user_word(scratch, heap + OFFSET(HS_HEAP_SEGMENT_SHIFT)) & 31;
    return 0;
}

GLOBAL int vm_read_offset(struct scratch *scratch, struct work *work, __u64 field)
{
    if (!scratch || !work || field >= HS_FIELD_COUNT)
        return -1;

    const __u64 entry = work->layout.fields[field];
    __u16 offset = 0;
    if (entry && !user_read(scratch, &offset, sizeof(offset), work->bias + entry))
        return -1;
    OFFSET(field) = offset;
    return 0;
}

/* Fills work->vm. Returns 0, or -1 if the JVM is not ready to run Java. */
GLOBAL int vm_read(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work)
        return -1;

    struct vm *vm = &work->vm;
    const __u64 queue = variable_word(scratch, work, HS_INTERPRETER);
    vm->process = 0;
    if (!queue)
        return -1;
#pragma nounroll
    for (__u64 field = 0; field < HS_FIELD_COUNT; field++)
        if (vm_read_offset(scratch, work, field))
            return -1;

    /* The interpreter's room is cut to fit once all of it has been generated. */
    vm->interpreter_start = user_word(scratch, queue + OFFSET(HS_QUEUE_BUFFER));
    vm->interpreter_size = (__u32)user_word(scratch, queue + OFFSET(HS_QUEUE_END));
    if (vm->interpreter_size != (__u32)user_word(scratch, queue + OFFSET(HS_QUEUE_LIMIT)))
        return -1;
    vm->code_start = variable_word(scratch, work, HS_CODE_LOW);
    vm->code_size = variable_word(scratch, work, HS_CODE_HIGH) - vm->code_start;
    vm->call_stub_return = variable_word(scratch, work, HS_CALL_STUB_RETURN);
    vm->collections = variable_word(scratch, work, HS_JAVA_HEAP) + OFFSET(HS_COLLECTIONS);
    /* Shenandoah leaves its cycles uncounted, and without symbols any JVM may be using it. */
    if (!work->layout.variables[HS_STUB_LIST] ||
        (work->layout.version < 21 && !work->layout.variables[HS_SWEEPS]) ||
        variable_word(scratch, work, HS_USES_SHENANDOAH) & 1)
        vm->collections = 0;

    const __u64 heaps = variable_word(scratch, work, HS_CODE_HEAPS);
    const __u32 count = user_word(scratch, heaps + OFFSET(HS_ARRAY_LENGTH));
    const __u64 items = user_word(scratch, heaps + OFFSET(HS_ARRAY_DATA));
    __builtin_memset(vm->heaps, 0, sizeof(vm->heaps));
#pragma nounroll
    for (__u64 i = 0; i < MAX_CODE_HEAPS && i < count; i++)
        vm_read_heap(scratch, work, i, user_word(scratch, items + 8 * i));
    if (!vm->interpreter_size || !count || memory_is_missing(scratch))
        return -1;
    vm->process = scratch->context.process;
    return 0;
}

/*
 * Readies `work` for a turn in the sampled process. Offsets are the same for all who run one file,
 * yet each process has its own copy, so that one cannot spoil another's frames.
 */
static __always_inline bool vm_enter(struct scratch *scratch, struct work *work, __u64 bias)
{
    const __u64 process = scratch->context.process;

    work->bias = bias;
    if (work->vm.process != process) {
        struct vm *recent = &work->recent[(process >> 32) % RECENT_VMS];
        if (recent->process == process)
            bpf_probe_read_kernel(&work->vm, sizeof(work->vm), recent);
        else if (!vm_read(scratch, work))
            bpf_probe_read_kernel(recent, sizeof(*recent), &work->vm);
        else
            return false;
    }
    work->salt = walk_mix(process, scratch->context.epoch);
    if (!work->vm.collections) {
        work->stamp = bpf_get_prandom_u32();
        return true;
    }
    if (!user_read(scratch, &work->stamp, sizeof(work->stamp), work->vm.collections))
        return false;
    /* Both counts only grow, so their sum changes when either does. */
    work->stamp += variable_word(scratch, work, HS_SWEEPS);
    return true;
}

#endif
