/* How a program that user space runs finds the kernel's object behind one of its descriptors. */
#ifndef KT_BPF_DESCRIPTORS_H
#define KT_BPF_DESCRIPTORS_H

#include "scope.h"
#include "trace.h"

/* The struct file that the current task has open as `fd`, to be read with probe reads. */
static __always_inline void *file_of_descriptor(__u64 fd)
{
    const struct task_struct___trace *task = (void *)bpf_get_current_task_btf();

    return scope_pointer_at(BPF_CORE_READ(task, files, fdt, fd), fd);
}

#endif
