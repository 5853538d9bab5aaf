/* The kernel's types for what a perf event has recorded at an overflow. */
#ifndef KT_VMLINUX_PERF_H
#define KT_VMLINUX_PERF_H

#include "vmlinux.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

union perf_sample_weight {
    __u64 full;
};

union perf_mem_data_src {
    __u64 val;
};

struct perf_sample_data {
    __u64 sample_flags; /* which of the rest are set; the others hold whatever was on the stack */
    union perf_sample_weight weight;
    union perf_mem_data_src data_src;
    __u64 addr, phys_addr;
};

/* What the context of a perf_event program really points to. */
struct bpf_perf_event_data_kern {
    struct perf_sample_data *data;
};

#pragma clang attribute pop

#endif
