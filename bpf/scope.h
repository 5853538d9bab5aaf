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

#include "preempt.h"
#include "scope_format.h"
#include "verifier.h"

const volatile struct scope_settings scope_settings SEC(SCOPE_SETTINGS_SECTION);

/* The loader shares these four between objects, and sizes the first three. */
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

/* Grows whenever a cgroup finds no room. User space can see that at once, with no system call. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} scope_refusals SEC(".maps");

/* A walk from the root down to a cgroup. Its state is here to keep the stack small. */
struct scope_scratch {
    struct scope_cgroup_name entry;
    __u64 leaf;          /* an address */
    __u64 named;         /* the id of the last cgroup so far that has an entry */
    __u64 tenant;        /* the id of the first delegated one, or 0 */
    __u64 claims;        /* of the cgroups so far: see share.h */
    __u32 weights;       /* likewise */
    __u32 path_bytes;    /* likewise */
    __u32 levels, known; /* how many have an entry, and how many of them had one before */
    __u32 added;         /* the sizes of the others */
    bool delegated;      /* the last one is */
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

static __always_inline bool scope_is_delegated(struct kernfs_node *node)
{
    /* A node has no attributes until they are changed, and reading them then gives zeros. */
    struct kernfs_iattrs *owner = BPF_CORE_READ(node, iattr);

    return share_is_delegated(BPF_CORE_READ(owner, ia_uid.val), BPF_CORE_READ(owner, ia_gid.val),
                              BPF_CORE_READ(node, mode));
}

/* Gives the next cgroup of the walk an entry, if there is room for it. */
static __always_inline struct scope_cgroup_name *
scope_admit(struct scope_scratch *walk, struct kernfs_node *node, const __u64 *id)
{
    struct scope_cgroup_name *entry = &walk->entry;
    const __u32 length =
        bpf_probe_read_kernel_str(entry->name, sizeof(entry->name), BPF_CORE_READ(node, name));
    const __u32 path_bytes = walk->levels ? walk->path_bytes + length : 0;

    walk->claims += (__u64)share_size(path_bytes) * walk->weights;
    if (!share_admits(walk->claims * (1 + scope_settings.crowding), walk->levels, path_bytes))
        return NULL;
    entry->parent = walk->named;
    entry->tenant = walk->tenant ? walk->tenant : *id;
    entry->path_bytes = path_bytes;
    entry->in_delegated = walk->delegated;
    if (!bpf_map_update_elem(&scope_names, id, entry, BPF_NOEXIST))
        walk->added += share_size(path_bytes);
    return bpf_map_lookup_elem(&scope_names, id);
}

static long scope_name_level(__u32 level, struct scope_scratch **context)
{
    struct scope_scratch *walk = *context;
    struct cgroup *cgroup = scope_ancestor((struct cgroup *)walk->leaf, level);
    struct kernfs_node *node = BPF_CORE_READ(cgroup, kn);
    const __u64 id = BPF_CORE_READ(node, id);
    struct scope_cgroup_name *entry = bpf_map_lookup_elem(&scope_names, &id);

    if (entry) {
        walk->known = level + 1;
    } else if (!(entry = scope_admit(walk, node, &id))) {
        const __u32 only = 0;
        __u64 *refusals = bpf_map_lookup_elem(&scope_refusals, &only);
        if (refusals)
            __sync_fetch_and_add(refusals, 1);
        entry = bpf_map_lookup_elem(&scope_names, &walk->named);
        if (entry && entry->last_overflow != (__u32)id) {
            entry->last_overflow = id;
            __sync_fetch_and_add(&entry->overflows, 1);
        }
        return 1;
    }

    __u32 weight = level ? SHARE_WEIGHT : SHARE_ROOT_WEIGHT;
    walk->delegated = scope_is_delegated(node);
    if (level && walk->delegated && !walk->tenant) {
        walk->tenant = id;
        weight = SHARE_TENANT_WEIGHT;
    }
    walk->claims += (__u64)weight * entry->below;
    walk->weights += weight;
    walk->path_bytes = entry->path_bytes;
    walk->named = id;
    walk->levels = level + 1;
    return 0;
}

/* Tells an ancestor of the new entries below it. */
static long scope_count_level(__u32 level, struct scope_scratch **context)
{
    struct scope_scratch *walk = *context;
    struct cgroup *cgroup = scope_ancestor((struct cgroup *)walk->leaf, level);
    const __u64 id = BPF_CORE_READ(cgroup, kn, id);
    struct scope_cgroup_name *entry = bpf_map_lookup_elem(&scope_names, &id);

    if (!entry)
        return 0;
    if (level >= walk->known) {
        if (walk->added <= share_size(entry->path_bytes))
            return 1;
        walk->added -= share_size(entry->path_bytes);
    }
    __sync_fetch_and_add(&entry->below, walk->added);
    return 0;
}

/* Whatever interrupts this has finished before it goes on, so the flag needs no atomic access. */
static __always_inline struct scope_scratch *scope_take_scratch(void)
{
    for (__u32 context = 0; context < SCOPE_CONTEXTS; context++) {
        const __u32 key = context;
        struct scope_scratch *scratch = bpf_map_lookup_elem(&scope_scratches, &key);
        if (scratch && !scratch->busy) {
            scratch->busy = true;
            barrier();
            return scratch;
        }
    }
    return NULL;
}

/*
 * Records names from the root down, so that a known leaf implies known ancestors, and returns the
 * id of the last cgroup that there was room for. Being global, it is verified once, however many
 * callers it has.
 */
GLOBAL __u64 scope_name_ancestry(__u64 leaf_address)
{
    struct cgroup *leaf = (struct cgroup *)leaf_address;
    __u64 named = 0;

    preempt_hold();
    struct scope_scratch *walk = scope_take_scratch();
    if (walk) {
        walk->leaf = leaf_address;
        walk->named = walk->tenant = walk->claims = 0;
        walk->weights = walk->levels = walk->known = walk->added = 0;
        walk->delegated = false;
        bpf_loop(BPF_CORE_READ(leaf, level) + 1, scope_name_level, &walk, 0);
        if (walk->added)
            bpf_loop(walk->levels, scope_count_level, &walk, 0);
        named = walk->named;
        barrier();
        walk->busy = false;
    }
    preempt_release();
    return named ? named : BPF_CORE_READ(leaf, kn, id);
}

/* A global function takes numbers, and only memory makes the verifier forget a pointer's type. */
static __always_inline __u64 scope_address_of(const void *pointer)
{
    return (__u64)scope_pointer_at(&pointer, 0);
}

/*
 * The id that the cgroup's usage goes to, which kt_scope_describe can name from now on. It is the
 * cgroup's own or, if that found no room, its nearest ancestor's.
 */
static __always_inline __u64 scope_name(struct cgroup *cgroup, __u64 id)
{
    return bpf_map_lookup_elem(&scope_names, &id) ? id
                                                  : scope_name_ancestry(scope_address_of(cgroup));
}

/* The same for the task's cgroup. */
static __always_inline __u64 scope_cgroup(struct task_struct *task)
{
    struct cgroup *cgroup = scope_cgroup_in(task->cgroups, scope_settings.controller);

    return scope_name(cgroup, scope_id_of(cgroup));
}

/* For an id from scope_cgroup: the outermost delegated cgroup that holds it, or else itself. */
static __always_inline __u64 scope_tenant_of(__u64 id)
{
    const struct scope_cgroup_name *entry = bpf_map_lookup_elem(&scope_names, &id);

    return entry ? entry->tenant : id;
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
