/*
 * Exact counting. Each CPU has one set of counters and an owner: the row of the task that runs.
 * When the owner changes, the counters are read and the old owner is charged the difference.
 *
 * A CPU's state is used between take and give_back. No task is switched in between them, so a
 * switch always finds the state free. Only what user space runs by an interrupt can find it taken,
 * and that is tried again.
 */
#include "call_cost.h"
#include "count_rows.h"
#include "scope.h"

#include <bpf/bpf_tracing.h>

/* A prime, since tasks often take turns in a fixed order. */
#define TIMED_ONE_IN 61

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* Wakes user space, to run count_check on the CPUs that are marked stale. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} bell SEC(".maps");

static __always_inline struct count_times times_of(struct task_struct *task)
{
    return (struct count_times){task->se.sum_exec_runtime, settings.split_modes ? task->utime : 0,
                                settings.split_modes ? task->stime : 0};
}

/* Takes in the time that `task` has run since the last look, and turns to `next`. */
static __always_inline void pass_time(struct count_cpu *cpu, struct task_struct *task,
                                      struct task_struct *next)
{
    const struct count_times times = times_of(task);

    if (cpu->task != (__u64)task && cpu->went_down) {
        /* Tracepoints fall silent before a CPU's last switch. Its time offline is nobody's. */
        cpu->went_down = false;
        cpu->settled_ns = bpf_ktime_get_ns();
    } else if (cpu->task != (__u64)task && settings.only_estimates) {
        /* A switch went unseen. Nobody is charged for this span, and scaling makes up for it. */
        cpu->owner = (struct count_key){0};
        cpu->likeness = (struct count_likeness){0};
        cpu->unseen++;
    } else if (cpu->task != (__u64)task) {
        /* A switch went unseen, and with it the run time of the tasks on either side. */
        if (cpu->task &&
            (cpu->owner.owner == COUNT_TASKS || (task != next && scope_contains(task))))
            cpu->failed_reads++;
    } else if (task->pid) {
        cpu->pending.run_ns += times.run_ns - cpu->marks.run_ns;
        if (settings.split_modes) {
            cpu->pending.user_ns += times.user_ns - cpu->marks.user_ns;
            cpu->pending.system_ns += times.system_ns - cpu->marks.system_ns;
        }
    }
    cpu->marks = task == next ? times : times_of(next);
    cpu->task = (__u64)next;
}

/* Whose name the task's row bears: a process goes by its leader's. */
static __always_inline struct task_struct *namesake(struct task_struct *task)
{
    return settings.by_pid && !settings.by_tid ? task->group_leader : task;
}

static __always_inline struct count_likeness likeness_of(struct task_struct *task)
{
    const bool by_process = settings.by_pid || scope_settings.rule == SCOPE_BY_PROCESS;
    struct count_likeness likeness = {.id = task->pid};

    if (!settings.by_tid)
        likeness.id = by_process ? task->tgid : !!task->tgid;
    if (scope_settings.rule == SCOPE_BY_PROCESS)
        likeness.exec_count = task->self_exec_id;
    if (settings.by_cgroup || scope_settings.rule == SCOPE_BY_CGROUP)
        likeness.cgroups = (__u64)task->cgroups;
    if (settings.by_comm)
        bpf_core_read_str(&likeness.comm, sizeof(likeness.comm), &namesake(task)->comm);
    return likeness;
}

static __always_inline bool same_comm(const union count_comm *a, const union count_comm *b)
{
    return a->words[0] == b->words[0] && a->words[1] == b->words[1];
}

static __always_inline bool alike(const struct count_likeness *a, const struct count_likeness *b)
{
    return a->cgroups == b->cgroups && a->id == b->id && a->exec_count == b->exec_count &&
           same_comm(&a->comm, &b->comm);
}

static __always_inline bool same_key(const struct count_key *a, const struct count_key *b)
{
    return a->cgroup == b->cgroup && a->started == b->started && a->pid == b->pid &&
           a->tid == b->tid && a->cpu == b->cpu && a->owner == b->owner &&
           same_comm(&a->comm, &b->comm);
}

/*
 * The id of the task's cgroup, or 0 if the target is other cgroups. The answer is remembered until
 * the next flush, which spares most switches a walk up the tree and a look-up of the name.
 */
static __always_inline __u64 admitted_cgroup(struct count_cpu *cpu, struct task_struct *task)
{
    const __u64 id = scope_id_of(scope_cgroup_in(task->cgroups, scope_settings.controller));
    __u64 *verdict = &cpu->verdicts[scatter(id) % COUNT_VERDICTS];

    if (*verdict >> 1 != id) {
        const bool admitted = scope_settings.rule != SCOPE_BY_CGROUP || scope_has_cgroup(task);
        /* A task that has just been moved from afar, or whose cgroup is charged to an ancestor,
         * leaves no verdict. */
        const __u64 after =
            admitted && settings.by_cgroup
                ? scope_cgroup(task)
                : scope_id_of(scope_cgroup_in(task->cgroups, scope_settings.controller));
        if (after != id)
            return admitted ? after : 0;
        *verdict = id << 1 | admitted;
    }
    return *verdict & 1 ? id : 0;
}

static __always_inline void make_key(struct count_cpu *cpu, struct count_key *key,
                                     struct task_struct *task,
                                     const struct count_likeness *likeness)
{
    const bool cgroup_rule = scope_settings.rule == SCOPE_BY_CGROUP;
    __u64 cgroup = 0;

    if (cgroup_rule ? !task->pid : !scope_contains(task))
        return;
    if (task->pid && (cgroup_rule || settings.by_cgroup) && !(cgroup = admitted_cgroup(cpu, task)))
        return;
    key->owner = task->pid ? COUNT_TASKS : COUNT_IDLE;
    key->cpu = settings.by_cpu ? bpf_get_smp_processor_id() : 0;
    if (key->owner == COUNT_IDLE)
        return;
    key->comm = likeness->comm;
    key->cgroup = settings.by_cgroup ? cgroup : 0;
    if (settings.by_pid) {
        struct scope_ids ids;
        scope_identify(task, &ids);
        key->pid = ids.pid;
        key->tid = settings.by_tid ? ids.tid : 0;
        key->started = settings.by_tid ? task->start_time : ids.start_time;
    }
}

/* Makes `task` the owner. Tasks that share a row pass the CPU on without a counter being read. */
static __always_inline void hand_over(struct count_cpu *cpu, struct task_struct *task,
                                      const struct count_likeness *likeness, bool switching)
{
    struct count_key key = {0};

    make_key(cpu, &key, task, likeness);
    cpu->likeness = *likeness;
    if (same_key(&key, &cpu->owner))
        return;
    settle(cpu);
    cpu->joined_running =
        scope_settings.rule == SCOPE_BY_PROCESS && !switching && cpu->owner.owner == COUNT_NOBODY;
    cpu->owner = key;
}

static __always_inline struct count_cpu *this_cpu(void)
{
    const __u32 number = bpf_get_smp_processor_id();

    return bpf_map_lookup_elem(&cpus, &number);
}

/* These programs can interrupt each other, but never run side by side on one CPU's state. */
static __always_inline bool take_unpreemptible(struct count_cpu *cpu)
{
    if (cpu->busy)
        return false;
    cpu->busy = true;
    barrier();
    return true;
}

static __always_inline void give_back_unpreemptible(struct count_cpu *cpu)
{
    barrier();
    cpu->busy = false;
}

/* The same for a program that the kernel may run with preemption on. */
static __always_inline bool take(struct count_cpu *cpu)
{
    preempt_hold();
    if (take_unpreemptible(cpu))
        return true;
    preempt_release();
    return false;
}

static __always_inline int give_back(struct count_cpu *cpu)
{
    give_back_unpreemptible(cpu);
    preempt_release();
    return 0;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(count_switch, bool preempt, struct task_struct *previous, struct task_struct *next)
{
    struct count_cpu *cpu = this_cpu();

    if (!cpu)
        return 0;
    if (!take_unpreemptible(cpu)) {
        cpu->failed_reads++;
        return 0;
    }
    const __u64 began = ++cpu->untimed == TIMED_ONE_IN ? bpf_ktime_get_ns() : 0;
    const struct count_likeness likeness = likeness_of(next);
    const bool known = cpu->task;
    cpu->switches++;
    pass_time(cpu, previous, next);
    if (!known || !alike(&likeness, &cpu->likeness))
        hand_over(cpu, next, &likeness, true);
    if (began) {
        cpu->untimed = 0;
        cpu->busy_ns += (bpf_ktime_get_ns() - began + CALL_NS) * TIMED_ONE_IN;
    }
    give_back_unpreemptible(cpu);
    return 0;
}

static __always_inline int check(struct count_cpu *cpu, struct task_struct *task)
{
    if (!take(cpu))
        return COUNT_AGAIN;
    const struct count_likeness likeness = likeness_of(task);
    if (cpu->task != (__u64)task || !alike(&likeness, &cpu->likeness)) {
        pass_time(cpu, task, task);
        hand_over(cpu, task, &likeness, false);
    }
    return give_back(cpu);
}

/* Catches what changes a task's row while it runs: an exec, or what was done to it from afar. */
SEC("raw_tp")
int count_check(void *context)
{
    struct count_cpu *cpu = this_cpu();

    return cpu ? check(cpu, bpf_get_current_task_btf()) : 0;
}

/* Some kernels skip count_switch now and then. This runs in the task that has just arrived. */
SEC("raw_tp/sched_exit_tp")
int count_arrival(void *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct count_cpu *cpu = this_cpu();

    return cpu && cpu->task != (__u64)task ? check(cpu, task) : 0;
}

static long mark_if_running(__u32 number, const int *tgid)
{
    struct count_cpu *cpu = bpf_map_lookup_elem(&cpus, &number);
    __u64 nothing = 0;

    if (!cpu)
        return 1;
    struct task_struct *running = (struct task_struct *)cpu->task;
    if (number != bpf_get_smp_processor_id() && BPF_CORE_READ(running, tgid) == *tgid) {
        cpu->stale = true;
        bpf_ringbuf_output(&bell, &nothing, sizeof(nothing), BPF_RB_FORCE_WAKEUP);
    }
    return 0;
}

/*
 * Only a CPU itself can read its counters, and BPF cannot interrupt another. Looking at each timer
 * tick would do, but costs every busy CPU all the time for what is rare.
 */
static __always_inline void alert_other_cpus(struct task_struct *changed)
{
    int tgid = BPF_CORE_READ(changed, tgid);

    if ((__u64)changed != bpf_get_current_task() ||
        BPF_CORE_READ(changed, signal, live.counter) > 1)
        bpf_loop(settings.cpu_count, mark_if_running, &tgid, 0);
}

/* A whole process's move names only its leader. */
SEC("raw_tp/cgroup_attach_task")
int BPF_PROG(count_move, void *cgroup, const char *path, struct task_struct *moved)
{
    struct count_cpu *cpu = this_cpu();

    alert_other_cpus(moved);
    return cpu ? check(cpu, bpf_get_current_task_btf()) : 0;
}

/*
 * The tracepoint comes before the name is stored. A task that is preempted between the two comes
 * back under its old name, so count_check also runs at the end of each exec.
 */
SEC("raw_tp/task_rename")
int BPF_PROG(count_rename, struct task_struct *renamed, const char *name)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct count_cpu *cpu = this_cpu();

    /* Other threads go by a leader's name. */
    if (task->pid == task->tgid || renamed != task)
        alert_other_cpus(renamed);
    if (renamed != namesake(task) || !cpu || !take(cpu))
        return 0;
    struct count_likeness likeness = likeness_of(task);
    likeness.comm = (union count_comm){0};
    bpf_probe_read_kernel_str(&likeness.comm, sizeof(likeness.comm), name);
    pass_time(cpu, task, task);
    hand_over(cpu, task, &likeness, false);
    return give_back(cpu);
}

/*
 * Runs at each step of taking a CPU down or up, on that CPU or another, and when a module adds a
 * step. Before Linux 6.2 the boot CPU's target is then 0, with which no real descent begins.
 */
SEC("raw_tp/cpuhp_enter")
int BPF_PROG(count_hotplug, __u32 number, int target_state, int state)
{
    const __u32 key = number;
    struct count_cpu *cpu = bpf_map_lookup_elem(&cpus, &key);
    struct task_struct *task = bpf_get_current_task_btf();

    if (!cpu || !target_state || target_state >= state)
        return 0;
    /* Charges what is pending while the events are still alive. */
    if (key == bpf_get_smp_processor_id() && take(cpu)) {
        pass_time(cpu, task, task);
        settle(cpu);
        cpu->went_down = true;
        give_back(cpu);
    }
    cpu->hotplugs++;
    return 0;
}

/* Charges the running task so far, and turns to another generation at that very instant. */
static __always_inline void flush(struct count_cpu *cpu, __u64 generation)
{
    settle(cpu);
    cpu->flushed_ns = cpu->settled_ns;
    cpu->generation = generation;
    __builtin_memset(cpu->verdicts, 0, sizeof(cpu->verdicts));
    cpu->idle_ns = cpu->unclaimed_ns > 0 ? cpu->unclaimed_ns : 0;
    cpu->unclaimed_ns -= cpu->idle_ns;
}

/* Charges the running task so far, as a turn of the estimated events ends or begins. */
static __always_inline void close_span(struct count_cpu *cpu, bool resting)
{
    /* A running task's total lags by up to a tick, which is much of a turn. Both ends of one
     * therefore take the wall time instead. */
    if (settings.only_estimates) {
        cpu->pending.run_ns = ~0ULL;
        cpu->joined_running = true;
    }
    if (!resting)
        cpu->turn = COUNT_WAKING;
    settle(cpu);
}

/* What user space interrupts a CPU for: a flush, or else a change of turns. */
static __always_inline int interrupt(bool flushing, __u64 argument)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct count_cpu *cpu = this_cpu();

    if (!cpu)
        return 0;
    if (!take(cpu))
        return COUNT_AGAIN;
    pass_time(cpu, task, task);
    if (flushing)
        flush(cpu, argument);
    else
        close_span(cpu, argument);

    const struct count_likeness likeness = likeness_of(task);
    hand_over(cpu, task, &likeness, false);
    if (!flushing) {
        cpu->turn = argument ? COUNT_RESTING : COUNT_ON;
        cpu->joined_running = settings.only_estimates;
    }
    return give_back(cpu);
}

/* Runs on each CPU before a drain, so that a task that never sleeps is charged, with no gap. */
SEC("raw_tp")
int BPF_PROG(count_flush, __u64 generation)
{
    return interrupt(true, generation);
}

SEC("raw_tp")
int BPF_PROG(count_take_turn, __u64 resting)
{
    return interrupt(false, resting);
}
