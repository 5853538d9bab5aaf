/*
 * The kernel's functions that BPF calls by their id in the kernel's BTF. libbpf would parse all of
 * that to find them, a sixth of a short run's CPU. So they are compiled as calls of helpers that do
 * not exist, and src/collect/kernel_types.c puts the ids in.
 */
#ifndef KT_SHARED_KERNEL_CALL_FORMAT_H
#define KT_SHARED_KERNEL_CALL_FORMAT_H

enum kt_kernel_call {
    KT_CALL_PREEMPT_DISABLE,
    KT_CALL_PREEMPT_ENABLE,
    KT_KERNEL_CALL_COUNT,
};

#define KT_KERNEL_CALL_NAMES                                                                       \
    {                                                                                              \
        "bpf_preempt_disable", "bpf_preempt_enable"                                                \
    }

#define KT_KERNEL_CALL_HELPER(call) (0x6b74ca00L + (call))

#endif
