/* A task's thread pointer: where its C library keeps thread-local storage. */
#ifndef KT_VMLINUX_THREAD_H
#define KT_VMLINUX_THREAD_H

#include "vmlinux.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct thread_struct {
    unsigned long fsbase; /* x86-64 */
    struct {
        unsigned long tp_value;
    } uw; /* arm64 */
};

struct task_struct___thread {
    struct thread_struct thread;
};

#pragma clang attribute pop

static inline __attribute__((always_inline)) __u64 thread_pointer_of(struct task_struct *task)
{
#ifdef __TARGET_ARCH_arm64
    return ((struct task_struct___thread *)task)->thread.uw.tp_value;
#else
    return ((struct task_struct___thread *)task)->thread.fsbase;
#endif
}

#endif
