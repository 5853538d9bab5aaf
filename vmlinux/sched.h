/* The scheduler's own types. A kernel without group scheduling or CPU quotas lacks some fields. */
#ifndef KT_VMLINUX_SCHED_H
#define KT_VMLINUX_SCHED_H

#include "vmlinux.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

/* A CPU's run queue. */
struct rq {
    struct task_struct *curr;
    __u64 clock;
    __u64 clock_pelt;
    unsigned long lost_idle_time;
};

/* One cgroup's part of it. */
struct cfs_rq {
    struct rq *rq;
    int throttle_count;
    __u64 throttled_clock_pelt, throttled_clock_pelt_time;
    __u64 throttled_clock_self, throttled_clock_self_time; /* from Linux 6.6 */
};

struct sched_info {
    unsigned long long last_arrival;
};

struct sched_entity___queue {
    struct cfs_rq *cfs_rq;
};

struct thread_info___queue {
    __u32 cpu;
};

struct task_struct___queue {
    struct thread_info___queue thread_info;
    struct sched_entity___queue se;
    struct sched_info sched_info;
    unsigned int in_iowait : 1;
};

#pragma clang attribute pop

#define TASK_QUEUE(task) ((struct task_struct___queue *)(task))

/* Where a task's saved registers hold the number of its system call: syscallno, or orig_ax. */
#ifdef __TARGET_ARCH_arm64
#define SYSCALL_NUMBER_OFFSET (35 * 8)
#else
#define SYSCALL_NUMBER_OFFSET (15 * 8)
#endif

#endif
