/*
 * Exact CPU time with no program at context switches. The scheduler keeps totals for each task, so
 * it is enough to visit a task when it is born, moves or ends, and every task before a drain. A
 * visit charges the growth since the last to the cgroup that the task was in then.
 *
 * The programs at birth and exit can be preempted, and the kernel then skips them for the CPU's
 * other tasks. Neither is needed for the sums: a task that was never met owes all of its time, and
 * census_free, which runs in a softirq and is never skipped, settles whatever is left.
 *
 * All of this runs with cold caches, where each helper that is called costs more than the rest.
 */
#include "count_scatter.h"
#include "gate.h"
#include "maps.h"
#include "scope.h"

#include <bpf/bpf_tracing.h>

#include "census_format.h"

/* Tasks are timed by their pid. */
#define TIMED_ONE_IN 7
#define TASK_NEW 0x800

/* A task is `typed` if the verifier knows it for one, which spares a helper's call at each field.
 */
#define READ(typed, task, field) ((typed) ? (task)->field : BPF_CORE_READ(task, field))

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct census_row lost[2]; /* for each generation: what found no row */
__u64 unlisted;            /* times that a task found no room in `tasks` */
__u64 busy_ns;             /* in the programs at tracepoints */

/* The iterator's last cgroup, and what measured() made of it. The loader clears it. */
__u64 memo_id, memo_measured;

static __u64 began_ns; /* at the first visit */

struct last_visit {
    __u64 cgroup; /* 0 outside the scope */
    __u64 totals[CENSUS_TOTALS];
};

/* A newborn task takes the berth that its address points to, and is in `tasks` if that is taken. */
struct berth {
    __u64 address; /* 0 while it is free, and then the rest is 0 too */
    struct last_visit last;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, CENSUS_BERTHS);
    __type(key, __u32);
    __type(value, struct berth);
} berths SEC(".maps");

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

static __always_inline struct berth *berth_for(__u64 address)
{
    const __u32 index = scatter(address) % CENSUS_BERTHS;

    return bpf_map_lookup_elem(&berths, &index);
}

static __always_inline struct last_visit *find(__u64 address)
{
    struct berth *berth = berth_for(address);

    return berth && berth->address == address ? &berth->last
                                              : bpf_map_lookup_elem(&tasks, &address);
}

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

/* The id that the cgroup's usage goes to, or 0 outside the scope. */
static __always_inline __u64 measured(struct cgroup *cgroup)
{
    if (scope_settings.rule == SCOPE_BY_CGROUP &&
        !scope_is_in_target(cgroup, BPF_CORE_READ(cgroup, level)))
        return 0;
    return scope_name(cgroup, BPF_CORE_READ(cgroup, kn, id));
}

static __always_inline __u64 measured_cgroup(struct task_struct *task)
{
    struct css_set *set = BPF_CORE_READ(task, cgroups);

    return measured(scope_settings.controller == SCOPE_UNIFIED
                        ? BPF_CORE_READ(set, dfl_cgrp)
                        : scope_cgroup_in(set, scope_settings.controller));
}

static __always_inline void read_totals(struct task_struct *task, bool typed, __u64 *totals)
{
    totals[CENSUS_RUN_NS] = READ(typed, task, se.sum_exec_runtime);
    totals[CENSUS_USER_NS] = READ(typed, task, utime);
    totals[CENSUS_SYSTEM_NS] = READ(typed, task, stime);
    totals[CENSUS_SWITCHES] = READ(typed, task, nvcsw) + READ(typed, task, nivcsw);
}

/*
 * Charges the growth to the cgroup of the last visit, and returns that. The totals are read first:
 * if the task is moved after that, the move's own visit overtakes them and nothing is charged here.
 */
static __always_inline __u64 settle(struct task_struct *task, bool typed, struct last_visit *last)
{
    __u64 totals[CENSUS_TOTALS], grown = 0;

    read_totals(task, typed, totals);
    barrier();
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

/*
 * A task that is younger than the census owes all of its time: the kernel may skip a program. One
 * that has not run yet is left to census_birth, which may be about to give it a berth.
 */
static __always_inline struct last_visit *meet(struct task_struct *task, __u64 address)
{
    struct last_visit first = {measured_cgroup(task)};

    if (!began_ns)
        began_ns = bpf_ktime_get_ns();
    if (!BPF_CORE_READ(task, thread_pid) || BPF_CORE_READ(task, __state) & TASK_NEW)
        return NULL;
    if (BPF_CORE_READ(task, start_time) < began_ns)
        read_totals(task, false, first.totals);
    enlist(address, &first, BPF_NOEXIST);
    return find(address);
}

/* `before` is read before the task's cgroup, so that a move in between is not undone. */
static __always_inline void follow(struct last_visit *last, __u64 before, __u64 now)
{
    if (now != before)
        __sync_val_compare_and_swap(&last->cgroup, before, now);
}

/* Takes an address, since the other threads of a process can be reached only as such. */
GLOBAL int census_visit(__u64 address)
{
    struct task_struct *task = (struct task_struct *)address;
    struct last_visit *last = find(address);

    if (!last && !(last = meet(task, address)))
        return 0;

    const __u64 before = settle(task, false, last);
    follow(last, before, measured_cgroup(task));
    return 0;
}

/* Returns 0 for a run that is not timed. Preemption is held off, or its time would count too. */
static __always_inline __u64 timing_begin(bool timed)
{
    preempt_hold();
    return timed ? bpf_ktime_get_ns() : 0;
}

static __always_inline int timing_end(__u64 began, __u64 one_in)
{
    if (began)
        __sync_fetch_and_add(&busy_ns, (bpf_ktime_get_ns() - began) * one_in);
    preempt_release();
    return 0;
}

static __always_inline bool is_timed(struct task_struct *task)
{
    return (__u32)task->pid % TIMED_ONE_IN == 0;
}

/* Freeing comes some time after the end, which may be after the last drain. */
SEC("raw_tp/sched_process_exit")
int BPF_PROG(census_exit, __u64 address)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const __u64 began = timing_begin(is_timed(task));
    struct last_visit *last = find(address);

    if (last)
        settle(task, true, last);
    else
        census_visit(address);
    return timing_end(began, TIMED_ONE_IN);
}

static __always_inline void forget(__u64 address)
{
    struct berth *berth = berth_for(address);

    if (berth && berth->address == address) {
        berth->last = (struct last_visit){0};
        __sync_val_compare_and_swap(&berth->address, address, 0);
    } else {
        bpf_map_delete_elem(&tasks, &address);
    }
}

SEC("tp_btf/sched_process_free")
int BPF_PROG(census_free, struct task_struct *task)
{
    const __u64 began = timing_begin(is_timed(task)), address = scope_address_of(task);
    struct last_visit *last = find(address);

    if (last) {
        settle(task, true, last);
        forget(address);
    } else if (began_ns && task->start_time >= began_ns) {
        const __u64 cgroup = measured_cgroup(task);
        __u64 totals[CENSUS_TOTALS];
        read_totals(task, true, totals);
        if (cgroup)
            charge(cgroup, totals);
    }
    return timing_end(began, TIMED_ONE_IN);
}

/* A task that has been reaped is left to census_free, which may be running now. */
SEC("iter/task")
int census_task(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;

    if (!task || !task->thread_pid)
        return 0;

    const __u64 address = scope_address_of(task);
    struct last_visit *last = find(address);
    if (!last) {
        census_visit(address);
        return 0;
    }

    /* Tasks come in the order of their pids, so neighbours are mostly in one cgroup. */
    const __u64 before = settle(task, true, last);
    barrier();
    struct cgroup *cgroup = scope_cgroup_in(task->cgroups, scope_settings.controller);
    if (scope_id_of(cgroup) != memo_id) {
        memo_id = scope_id_of(cgroup);
        memo_measured = measured(cgroup);
    }
    follow(last, before, memo_measured);
    return 0;
}

/* Most tasks are born in their parent's cgroup, whose last visit says what that is charged to. */
static __always_inline __u64 cgroup_at_birth(struct task_struct *child)
{
    const struct last_visit *last = find(bpf_get_current_task());

    return last && child->cgroups == bpf_get_current_task_btf()->cgroups ? last->cgroup
                                                                         : measured_cgroup(child);
}

/* Unlike sched_process_fork, this sees io_uring's workers. It replaces a dead task's entry. */
SEC("tp_btf/task_newtask")
int BPF_PROG(census_birth, struct task_struct *task)
{
    const __u64 began = timing_begin(is_timed(task)), address = scope_address_of(task);
    const struct last_visit first = {cgroup_at_birth(task)};
    struct berth *berth = berth_for(address);
    const __u64 holder = berth ? __sync_val_compare_and_swap(&berth->address, 0, address) : 0;

    if (berth && (!holder || holder == address))
        berth->last = first;
    else
        enlist(address, &first, BPF_ANY);
    return timing_end(began, TIMED_ONE_IN);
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
    const __u64 began = timing_begin(true);

    if (whole_process)
        bpf_loop(CENSUS_MAX_TASKS, visit_next_thread, &threads, 0);
    else
        census_visit((__u64)task);
    return timing_end(began, 1);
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
