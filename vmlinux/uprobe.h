/* The kernel's types for what a uprobe keeps of a thread while it is in the way. */
#ifndef KT_VMLINUX_UPROBE_H
#define KT_VMLINUX_UPROBE_H

#include "vmlinux.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct return_instance {
    unsigned long stack, orig_ret_vaddr;
    struct return_instance *next;
};

struct uprobe_task {
    struct return_instance *return_instances;
    unsigned long vaddr, xol_vaddr;
};

struct xol_area {
    unsigned long vaddr;
};

struct mm_struct___probed {
    struct uprobes_state {
        struct xol_area *xol_area;
    } uprobes_state;
};

struct task_struct___probed {
    struct uprobe_task *utask;
};

#pragma clang attribute pop

#endif
