/* The kernel's types on the way from a descriptor to the system call that its event traces. */
#ifndef KT_VMLINUX_TRACE_H
#define KT_VMLINUX_TRACE_H

#include "vmlinux.h"

/* Part of the kernel's stable interface: how both raw_syscalls tracepoints begin. */
struct raw_syscall_record {
    __u64 common;
    __s64 number;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct trace_event_call {
    void *data;
};

struct syscall_metadata {
    int syscall_nr;
    struct trace_event_call *enter_event, *exit_event;
};

struct perf_event {
    struct trace_event_call *tp_event;
};

struct file___private {
    void *private_data;
};

struct fdtable {
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct thread_info {
    __u32 status;        /* x86-64 */
    unsigned long flags; /* arm64 */
};

struct task_struct___trace {
    struct thread_info thread_info;
    struct files_struct *files;
};

#pragma clang attribute pop

/* Whether the task is in a system call of the 32-bit interface, which has other numbers. */
static inline __attribute__((always_inline)) bool in_32_bit_syscall(struct task_struct *task)
{
#ifdef __TARGET_ARCH_arm64
    return ((struct task_struct___trace *)task)->thread_info.flags & 1UL << 22; /* TIF_32BIT */
#else
    return ((struct task_struct___trace *)task)->thread_info.status & 2; /* TS_COMPAT */
#endif
}

#endif
