/*
 * Who is measured, for any BPF object that is loaded through kt_scope_load. Tasks are BTF
 * pointers: from bpf_get_current_task_btf(), or the arguments of a tp_btf program. Everything
 * here is safe in NMI context.
 */
#ifndef KT_BPF_SCOPE_H
#define KT_BPF_SCOPE_H

#include "vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "scope_format.h"

const volatile struct scope_settings scope_settings SEC(SCOPE_SETTINGS_SECTION);

/* The loader sizes these three, and shares them between objects. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, struct scope_process);
    __type(value, __u64); /* the first exec count that is measured */
} scope_processes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, __u64);
    __type(value, __u8);
} scope_targets SEC(".maps");

/* User space takes entries out as it reads them; they are put back at the next sight. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, __u64);
    __type(value, struct scope_cgroup_name);
} scope_names SEC(".maps");

struct scope_scratch {
    struct scope_cgroup_name entry;
    volatile bool busy;
};

/* One for each context that can interrupt another: task, softirq, interrupt and NMI. */
#define SCOPE_CONTEXTS 4

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, SCOPE_CONTEXTS);
    __type(key, __u32);
    __type(value, struct scope_scratch);
} scope_scratches SEC(".maps");

struct scope_ids {
    __u64 start_time; /* the process's; with tgid and exec_count, its identity */
    __u32 tgid;       /* as the kernel numbers it */
    __u32 exec_count;
    __u32 pid, tid; /* as ktally's pid namespace numbers them; 0 if it cannot see the task */
};

static __always_inline void *scope_pointer_at(const void *array, __u64 index)
{
    void *pointer = NULL;

    bpf_probe_read_kernel(&pointer, sizeof(pointer), (void *const *)array + index);
    return pointer;
}

static __always_inline struct cgroup *scope_cgroup_in(struct css_set *set, int controller)
{
    if (controller == SCOPE_UNIFIED)
        return set->dfl_cgrp;

    const void *states = (void *)set + bpf_core_field_offset(struct css_set, subsys);
    struct cgroup_subsys_state *state = scope_pointer_at(states, controller);
    return BPF_CORE_READ(state, cgroup);
}

static __always_inline __u64 scope_id_of(struct cgroup *cgroup)
{
    return scope_settings.controller == SCOPE_UNIFIED ? cgroup->kn->id
                                                      : BPF_CORE_READ(cgroup, kn, id);
}

static __always_inline struct cgroup *scope_ancestor(struct cgroup *cgroup, __u32 level)
{
    return scope_pointer_at((void *)cgroup + bpf_core_field_offset(struct cgroup, ancestors),
                            level);
}

static __always_inline struct scope_process scope_process_of(struct task_struct *task)
{
    /* A thread that calls exec takes over its leader's start time, so this never changes. */
    return (struct scope_process){task->group_leader->start_time, task->tgid};
}

static __always_inline bool scope_has_process(struct task_struct *task)
{
    const struct scope_process process = scope_process_of(task);
    const __u64 *first_exec = bpf_map_lookup_elem(&scope_processes, &process);

    return first_exec && task->self_exec_id >= *first_exec;
}

static __always_inline bool scope_is_in_target(struct cgroup *cgroup, __u32 depth)
{
#pragma nounroll
    for (__u32 i = 0; i < SCOPE_MAX_LEVELS && i < scope_settings.level_count; i++) {
        const __u32 level = scope_settings.levels[i];
        if (level > depth)
            continue;
        struct cgroup *ancestor = scope_ancestor(cgroup, level);
        const __u64 id = BPF_CORE_READ(ancestor, kn, id);
        /* Ids only grow, so an older cgroup cannot be the target made anew. */
        if (id <= scope_settings.only_cgroup ? id == scope_settings.only_cgroup
                                             : !!bpf_map_lookup_elem(&scope_targets, &id))
            return true;
    }
    return false;
}

static __noinline bool scope_has_cgroup(struct task_struct *task)
{
    struct cgroup *cgroup = scope_cgroup_in(task->cgroups, scope_settings.controller);
    const __u32 depth =
        scope_settings.controller == SCOPE_UNIFIED ? cgroup->level : BPF_CORE_READ(cgroup, level);

    return scope_is_in_target(cgroup, depth);
}

/* Whether the task is measured now. The idle tasks (pid 0) belong to the whole machine only. */
static __always_inline bool scope_contains(struct task_struct *task)
{
    if (scope_settings.rule == SCOPE_EVERYONE)
        return true;
    if (!task->pid)
        return false;
    return scope_settings.rule == SCOPE_BY_PROCESS ? scope_has_process(task)
                                                   : scope_has_cgroup(task);
}

struct scope_descent {
    struct cgroup *leaf;
    struct scope_cgroup_name *entry;
};

static long scope_name_level(__u32 level, struct scope_descent *descent)
{
    struct cgroup *cgroup = scope_ancestor(descent->leaf, level);
    struct scope_cgroup_name *entry = descent->entry;
    const __u64 id = BPF_CORE_READ(cgroup, kn, id);

    if (!bpf_map_lookup_elem(&scope_names, &id)) {
        bpf_probe_read_kernel_str(entry->name, sizeof(entry->name),
                                  BPF_CORE_READ(cgroup, kn, name));
        const long failure = bpf_map_update_elem(&scope_names, &id, entry, BPF_NOEXIST);
        if (failure && failure != -EEXIST)
            return 1;
    }
    entry->parent = id;
    return 0;
}

/*
 * Goes from the root down, so that a known leaf implies known ancestors. Being global, it is
 * verified once, however many callers it has.
 */
__noinline int scope_name_ancestry(__u64 leaf_address)
{
    struct cgroup *leaf = (struct cgroup *)leaf_address;

    for (__u32 context = 0; context < SCOPE_CONTEXTS; context++) {
        const __u32 key = context;
        struct scope_scratch *scratch = bpf_map_lookup_elem(&scope_scratches, &key);
        if (!scratch || scratch->busy)
            continue;
        scratch->busy = true;
        barrier();
        scratch->entry.parent = 0;
        struct scope_descent descent = {leaf, &scratch->entry};
        bpf_loop(BPF_CORE_READ(leaf, level) + 1, scope_name_level, &descent, 0);
        scratch->busy = false;
        break;
    }
    return 0;
}

/* A global function takes numbers, and only memory makes the verifier forget a pointer's type. */
static __always_inline __u64 scope_address_of(const void *pointer)
{
    return (__u64)scope_pointer_at(&pointer, 0);
}

/* Returns the cgroup's id, which kt_scope_cgroup_path can name from now on. */
static __always_inline __u64 scope_name(struct cgroup *cgroup, __u64 id)
{
    if (!bpf_map_lookup_elem(&scope_names, &id))
        scope_name_ancestry(scope_address_of(cgroup));
    return id;
}

/* The same for the task's cgroup. */
static __always_inline __u64 scope_cgroup(struct task_struct *task)
{
    struct cgroup *cgroup = scope_cgroup_in(task->cgroups, scope_settings.controller);

    return scope_name(cgroup, scope_id_of(cgroup));
}

static __always_inline struct upid *scope_number_at(struct pid *pid, __u32 level)
{
    return (void *)pid + bpf_core_field_offset(struct pid, numbers) +
           (__u64)level * bpf_core_type_size(struct upid);
}

/* The task's tid in a pid namespace, or 0 if it has none there or has been reaped. */
static __always_inline __u32 scope_tid_in(struct task_struct *task, __u32 level, __u64 namespace)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct upid *number = scope_number_at(pid, level);

    if (!pid || BPF_CORE_READ(pid, level) < level || (__u64)BPF_CORE_READ(number, ns) != namespace)
        return 0;
    return BPF_CORE_READ(number, nr);
}

static __always_inline void scope_identify(struct task_struct *task, struct scope_ids *ids)
{
    const __u32 level = scope_settings.pid_level;
    struct task_struct *leader = task->group_leader;

    ids->start_time = leader->start_time;
    ids->tgid = task->tgid;
    ids->exec_count = task->self_exec_id;
    ids->pid = level ? scope_tid_in(leader, level, scope_settings.pid_namespace) : task->tgid;
    ids->tid = level ? scope_tid_in(task, level, scope_settings.pid_namespace) : task->pid;
}

#endif
