/* The kernel's types on the way from a descriptor to the task that F_SETOWN made its owner. */
#ifndef KT_VMLINUX_OWNER_H
#define KT_VMLINUX_OWNER_H

#include "trace.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct fown_struct {
    struct pid *pid;
};

/* Until Linux 6.11. */
struct file___owner_inside {
    struct fown_struct f_owner;
};

struct file___owner_apart {
    struct fown_struct *f_owner;
};

struct hlist_node {
    struct hlist_node *next;
};

struct hlist_head {
    struct hlist_node *first;
};

/* The first list holds the one task that has this id as its tid. */
struct pid___tasks {
    struct hlist_head tasks[1];
};

struct task_struct___owner {
    struct hlist_node pid_links[1];
};

#pragma clang attribute pop

#endif
