/*
 * The kernel's types, cut down to what ktally reads. libbpf relocates each field against the
 * running kernel's BTF, so neither order nor size has to match.
 */
#ifndef __VMLINUX_H__
#define __VMLINUX_H__

typedef signed char __s8;
typedef unsigned char __u8;
typedef short __s16;
typedef unsigned short __u16;
typedef int __s32;
typedef unsigned int __u32;
typedef long long __s64;
typedef unsigned long long __u64;
typedef __u16 __be16;
typedef __u32 __be32;
typedef __u32 __wsum;

typedef _Bool bool;
enum {
    false = 0,
    true = 1,
};

/* From the kernel's stable interface. */
enum bpf_map_type {
    BPF_MAP_TYPE_HASH = 1,
    BPF_MAP_TYPE_ARRAY = 2,
    BPF_MAP_TYPE_PROG_ARRAY = 3,
    BPF_MAP_TYPE_PERF_EVENT_ARRAY = 4,
    BPF_MAP_TYPE_PERCPU_HASH = 5,
    BPF_MAP_TYPE_PERCPU_ARRAY = 6,
    BPF_MAP_TYPE_LRU_HASH = 9,
    BPF_MAP_TYPE_ARRAY_OF_MAPS = 12,
    BPF_MAP_TYPE_RINGBUF = 27,
    BPF_MAP_TYPE_TASK_STORAGE = 29,
};

enum {
    BPF_ANY = 0,
    BPF_NOEXIST = 1,
    BPF_EXIST = 2,
};

enum {
    BPF_F_NO_PREALLOC = 1 << 0,
    BPF_F_RDONLY_PROG = 1 << 7,
    BPF_F_MMAPABLE = 1 << 10,
};

enum {
    BPF_F_USER_STACK = 1 << 8,
    BPF_LOCAL_STORAGE_GET_F_CREATE = 1,
    BPF_RB_NO_WAKEUP = 1,
    BPF_RB_FORCE_WAKEUP = 2,
};

struct bpf_perf_event_value {
    __u64 counter;
    __u64 enabled;
    __u64 running;
};

struct bpf_raw_tracepoint_args {
    __u64 args[0];
};

#define ENOENT 2
#define EEXIST 17
#define TASK_COMM_LEN 16

typedef struct {
    int counter;
} atomic_t;

typedef struct {
    __u32 val;
} kuid_t;

typedef struct {
    __u32 val;
} kgid_t;

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kernfs_iattrs {
    kuid_t ia_uid;
    kgid_t ia_gid;
};

struct kernfs_node {
    const char *name;
    unsigned short mode;
    struct kernfs_iattrs *iattr;
    __u64 id;
};

struct cgroup_root {
    int hierarchy_id;
};

struct cgroup {
    int level;
    struct kernfs_node *kn;
    struct cgroup_root *root;
    struct cgroup *ancestors[0];
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
};

struct css_set {
    struct cgroup_subsys_state *subsys[1];
    struct cgroup *dfl_cgrp;
};

struct cgroup_namespace {
    struct css_set *root_cset;
};

struct nsproxy {
    struct cgroup_namespace *cgroup_ns;
};

struct pid_namespace;

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[0];
};

struct list_head {
    struct list_head *next;
};

struct signal_struct {
    atomic_t live;
    struct list_head thread_head;
};

struct sched_entity {
    __u64 sum_exec_runtime;
};

struct cred {
    kuid_t uid;
};

struct task_struct {
    unsigned int __state;
    int on_cpu;
    unsigned int flags;
    struct sched_entity se;
    int pid;
    int tgid;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct list_head thread_node;
    __u64 utime;
    __u64 stime;
    unsigned long nvcsw, nivcsw;
    __u64 start_time;
    char comm[TASK_COMM_LEN];
    const struct cred *real_cred;
    struct nsproxy *nsproxy;
    struct signal_struct *signal;
    __u64 self_exec_id;
    struct css_set *cgroups;
};

struct seq_file;

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop

#endif
