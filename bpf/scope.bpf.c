/*
 * Keeps the set of measured processes and cgroups, and tells the loader about its own namespaces.
 * Every run loads it, so it has no program of a type for which libbpf reads the kernel's BTF.
 */
#include "scope.h"
#include "descriptors.h"
#include "owner.h"

#include <bpf/bpf_tracing.h>

#define MAX_CONTROLLERS 32
#define ESRCH 3

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile int hierarchy_id;
const volatile bool from_next_exec;

struct scope_self self;
__u64 unfollowed; /* children that found no room in scope_processes */

/* The id that each target cgroup has now. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, struct scope_path);
    __type(value, __u64);
} target_paths SEC(".maps");

/* One is enough: the kernel holds a lock around the tracepoint. */
struct scope_path made_path;

static __always_inline int controller_of_hierarchy(struct css_set *set)
{
    const int count = bpf_core_field_size(set->subsys) / sizeof(void *);

    for (int i = 0; i < MAX_CONTROLLERS && i < count; i++) {
        struct cgroup *cgroup = scope_cgroup_in(set, i);
        if (BPF_CORE_READ(cgroup, root, hierarchy_id) == hierarchy_id)
            return i;
    }
    return SCOPE_UNIFIED;
}

SEC("raw_tp")
int describe_self(void *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    const __u32 level = BPF_CORE_READ(pid, level);
    struct upid *number = scope_number_at(pid, level);

    self.pid_level = level;
    self.pid_namespace = (__u64)BPF_CORE_READ(number, ns);

    struct css_set *set = task->nsproxy->cgroup_ns->root_cset;
    const int controller = hierarchy_id ? controller_of_hierarchy(set) : SCOPE_UNIFIED;
    if (hierarchy_id && controller == SCOPE_UNIFIED)
        return 0;
    struct cgroup *root = scope_cgroup_in(set, controller);
    self.controller = controller;
    self.root_cgroup = BPF_CORE_READ(root, kn, id);
    scope_name_ancestry(scope_address_of(root));
    return 0;
}

static __always_inline struct task_struct *owner_of(__u64 fd)
{
    void *file = file_of_descriptor(fd);
    struct file___owner_apart *apart = file;
    struct file___owner_inside *inside = file;
    struct pid___tasks *pid = bpf_core_field_exists(apart->f_owner)
                                  ? (void *)BPF_CORE_READ(apart, f_owner, pid)
                                  : (void *)BPF_CORE_READ(inside, f_owner.pid);
    void *link = BPF_CORE_READ(pid, tasks[0].first);

    return link ? link - bpf_core_field_offset(struct task_struct___owner, pid_links) : NULL;
}

/* Adds the process of the task that owns the caller's descriptor. Returns 0 or an errno value. */
SEC("raw_tp")
int BPF_PROG(enter_owner, __u64 fd)
{
    struct task_struct *task = owner_of(fd);

    if (!task || !BPF_CORE_READ(task, signal, live.counter))
        return ESRCH;

    const struct scope_process process = {BPF_CORE_READ(task, group_leader, start_time),
                                          BPF_CORE_READ(task, tgid)};
    const __u64 first_exec = BPF_CORE_READ(task, self_exec_id) + from_next_exec;
    return -bpf_map_update_elem(&scope_processes, &process, &first_exec, BPF_ANY);
}

/*
 * The parent passes here with a lock held, just before the child first runs. At sched_process_fork
 * it could be preempted, and the kernel would skip this program for the CPU's other forks
 * meanwhile.
 */
SEC("raw_tp/sched_wakeup_new")
int BPF_PROG(follow_fork, struct task_struct *child)
{
    struct task_struct *parent = bpf_get_current_task_btf();

    if (!scope_has_process(parent))
        return 0;

    const struct scope_process process = {BPF_CORE_READ(child, start_time),
                                          BPF_CORE_READ(child, tgid)};
    const __u64 first_exec = 0;
    if (process.tgid != parent->tgid &&
        bpf_map_update_elem(&scope_processes, &process, &first_exec, BPF_ANY))
        __sync_fetch_and_add(&unfollowed, 1);
    return 0;
}

/* Later than exit: tearing a process down is its own work, and a leader is freed last. */
SEC("raw_tp/sched_process_free")
int BPF_PROG(follow_free, struct task_struct *task)
{
    const struct scope_process process = {BPF_CORE_READ(task, start_time),
                                          BPF_CORE_READ(task, tgid)};

    if (bpf_map_lookup_elem(&scope_processes, &process) && BPF_CORE_READ(task, pid) == process.tgid)
        bpf_map_delete_elem(&scope_processes, &process);
    return 0;
}

/* A service that restarts gets a new cgroup at its old path. This runs before a task can join. */
SEC("raw_tp/cgroup_mkdir")
int BPF_PROG(follow_mkdir, struct cgroup *cgroup, const char *path)
{
    if (BPF_CORE_READ(cgroup, root, hierarchy_id) != hierarchy_id)
        return 0;
    __builtin_memset(&made_path, 0, sizeof(made_path));
    bpf_probe_read_kernel_str(made_path.text, sizeof(made_path.text), path);
    __u64 *known = bpf_map_lookup_elem(&target_paths, &made_path);
    if (!known)
        return 0;

    const __u64 old_id = *known, id = BPF_CORE_READ(cgroup, kn, id);
    const __u8 present = 1;
    bpf_map_delete_elem(&scope_targets, &old_id);
    bpf_map_update_elem(&scope_targets, &id, &present, BPF_ANY);
    *known = id;
    return 0;
}
