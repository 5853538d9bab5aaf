/*
 * Exact CPU time with no program at context switches. The scheduler keeps totals for each task, so
 * it is enough to visit a task when it is born, moves or ends, and every task before a drain. A
 * visit charges the growth since the last to the cgroup that the task was in then.
 *
 * The programs at birth and exit can be preempted, and the kernel then skips them for the CPU's
 * other tasks. Neither is needed for the sums: a task that was never met owes all of its time, and
 * census_free, which runs in a softirq and is never skipped, settles whatever is left.
 */
#include "gate.h"
#include "maps.h"
#include "scope.h"

#include <bpf/bpf_tracing.h>

#include "census_format.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct census_row lost[2]; /* for each generation: what found no row */
__u64 unlisted;            /* times that a task found no room in `tasks` */
__u64 busy_ns;

static __u64 began_ns; /* at the first visit */

struct last_visit {
    __u64 cgroup; /* 0 outside the scope */
    __u64 totals[CENSUS_TOTALS];
};

/*
 * By the task's address. Those outside the scope are here too: moves are announced with interrupts
 * off, when memory for many threads cannot be had.
 */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, CENSUS_MAX_TASKS);
    __type(key, __u64);
    __type(value, struct last_visit);
} tasks SEC(".maps");

struct rows {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, CENSUS_MAX_ROWS);
    __type(key, __u64);
    __type(value, struct census_row);
} rows_0 SEC(".maps"), rows_1 SEC(".maps");

/* The loader gives it an entry for each possible CPU. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, census_offline_ns);
} offline SEC(".maps");

/* A drain waits at the gate, so a task must not be preempted inside it. */
static __always_inline void charge(__u64 cgroup, const __u64 *growth)
{
    const struct census_row zero = {0};
    __u32 generation;

    preempt_hold();
    struct gate_slot *inside = gate_enter(&generation);
    if (inside) {
        struct census_row *row = generation ? map_find_or_add(&rows_1, &cgroup, &zero)
                                            : map_find_or_add(&rows_0, &cgroup, &zero);
        if (!row)
            row = &lost[generation];
        for (int i = 0; i < CENSUS_TOTALS; i++)
            __sync_fetch_and_add(&row->totals[i], growth[i]);
        gate_leave(inside);
    }
    preempt_release();
}

/* Of two visits at once, one gets the growth. */
static __always_inline __u64 advance(__u64 *mark, __u64 total)
{
    const __u64 before = *(volatile __u64 *)mark;

    return total > before && __sync_val_compare_and_swap(mark, before, total) == before
               ? total - before
               : 0;
}

static __always_inline __u64 measured_cgroup(struct task_struct *task)
{
    struct css_set *set = BPF_CORE_READ(task, cgroups);
    struct cgroup *cgroup = scope_settings.controller == SCOPE_UNIFIED
                                ? BPF_CORE_READ(set, dfl_cgrp)
                                : scope_cgroup_in(set, scope_settings.controller);

    if (scope_settings.rule == SCOPE_BY_CGROUP &&
        !scope_is_in_target(cgroup, BPF_CORE_READ(cgroup, level)))
        return 0;
    return scope_name(cgroup, BPF_CORE_READ(cgroup, kn, id));
}

static __always_inline void read_totals(struct task_struct *task, __u64 *totals)
{
    totals[CENSUS_RUN_NS] = BPF_CORE_READ(task, se.sum_exec_runtime);
    totals[CENSUS_USER_NS] = BPF_CORE_READ(task, utime);
    totals[CENSUS_SYSTEM_NS] = BPF_CORE_READ(task, stime);
    totals[CENSUS_SWITCHES] = BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw);
}

/*
 * Charges the growth to the cgroup of the last visit, and returns that. The totals are read first:
 * if the task is moved after that, the move's own visit overtakes them and nothing is charged here.
 */
static __always_inline __u64 settle(struct task_struct *task, struct last_visit *last)
{
    __u64 totals[CENSUS_TOTALS], grown = 0;

    read_totals(task, totals);
    const __u64 cgroup = *(volatile __u64 *)&last->cgroup;
    for (int i = 0; i < CENSUS_TOTALS; i++)
        grown |= totals[i] = advance(&last->totals[i], totals[i]);
    if (cgroup && grown)
        charge(cgroup, totals);
    return cgroup;
}

static __always_inline void enlist(__u64 address, const struct last_visit *first, __u64 flags)
{
    const long failure = bpf_map_update_elem(&tasks, &address, first, flags);

    if (failure && failure != -EEXIST && first->cgroup)
        __sync_fetch_and_add(&unlisted, 1);
}

/* A task that is younger than the census owes all of its time: the kernel may skip a program. */
static __always_inline struct last_visit *meet(struct task_struct *task, __u64 address)
{
    struct last_visit first = {measured_cgroup(task)};

    if (!began_ns)
        began_ns = bpf_ktime_get_ns();
    if (!BPF_CORE_READ(task, thread_pid))
        return NULL;
    if (BPF_CORE_READ(task, start_time) < began_ns)
        read_totals(task, first.totals);
    enlist(address, &first, BPF_NOEXIST);
    return bpf_map_lookup_elem(&tasks, &address);
}

/* Takes an address, since the other threads of a process can be reached only as such. */
GLOBAL int census_visit(__u64 address)
{
    struct task_struct *task = (struct task_struct *)address;
    struct last_visit *last = bpf_map_lookup_elem(&tasks, &address);

    if (!last && !(last = meet(task, address)))
        return 0;

    /* Read before the task's cgroup, so that a move in between is not undone. */
    const __u64 before = settle(task, last), now = measured_cgroup(task);
    if (now != before)
        __sync_val_compare_and_swap(&last->cgroup, before, now);
    return 0;
}

/* Freeing comes some time after the end, which may be after the last drain. */
SEC("raw_tp/sched_process_exit")
int BPF_PROG(census_exit, __u64 address)
{
    struct last_visit *last = bpf_map_lookup_elem(&tasks, &address);

    if (!last)
        return census_visit(address);
    settle((struct task_struct *)address, last);
    return 0;
}

SEC("raw_tp/sched_process_free")
int BPF_PROG(census_free, __u64 address)
{
    struct task_struct *task = (struct task_struct *)address;
    struct last_visit *last = bpf_map_lookup_elem(&tasks, &address);

    if (last) {
        settle(task, last);
        bpf_map_delete_elem(&tasks, &address);
    } else if (began_ns && BPF_CORE_READ(task, start_time) >= began_ns) {
        const __u64 cgroup = measured_cgroup(task);
        __u64 totals[CENSUS_TOTALS];
        read_totals(task, totals);
        if (cgroup)
            charge(cgroup, totals);
    }
    return 0;
}

/* A task that has been reaped is left to census_free, which may be running now. */
SEC("iter/task")
int census_task(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;

    if (task && task->thread_pid)
        census_visit(scope_address_of(task));
    return 0;
}

/* Unlike sched_process_fork, this sees io_uring's workers. It replaces a dead task's entry. */
SEC("raw_tp/task_newtask")
int BPF_PROG(census_birth, __u64 address)
{
    const struct last_visit first = {measured_cgroup((struct task_struct *)address)};

    enlist(address, &first, BPF_ANY);
    return 0;
}

struct threads {
    struct list_head *head, *node;
};

static long visit_next_thread(__u32 index, struct threads *threads)
{
    struct list_head *node = threads->node;

    threads->node = BPF_CORE_READ(node, next);
    if (!threads->node || threads->node == threads->head)
        return 1;
    census_visit((__u64)threads->node - bpf_core_field_offset(struct task_struct, thread_node));
    return 0;
}

SEC("raw_tp/cgroup_attach_task")
int BPF_PROG(census_move, void *cgroup, const char *path, struct task_struct *task,
             bool whole_process)
{
    struct list_head *head = (void *)BPF_CORE_READ(task, signal) +
                             bpf_core_field_offset(struct signal_struct, thread_head);
    struct threads threads = {head, head};

    if (whole_process)
        bpf_loop(CENSUS_MAX_TASKS, visit_next_thread, &threads, 0);
    else
        census_visit((__u64)task);
    return 0;
}

/*
 * Runs at each step of taking a CPU down or up, and when a module adds a step. Before Linux 6.2 the
 * boot CPU's target is then 0, with which no real descent begins.
 */
SEC("raw_tp/cpuhp_enter")
int BPF_PROG(census_hotplug, __u32 number, int target_state, int state)
{
    census_offline_ns *total = bpf_map_lookup_elem(&offline, &number);
    const bool down = target_state < state;

    /* A CPU may fail to start, so it is up only once it runs a step itself. */
    if (total && target_state && down != (*total < 0) &&
        (down || number == bpf_get_smp_processor_id()))
        *total += down ? -bpf_ktime_get_ns() : bpf_ktime_get_ns();
    return 0;
}
