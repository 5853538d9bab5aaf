/*
 * Accounts for every instant of each measured thread: it runs, sleeps, or could run and does not.
 * Each of the scheduler's events settles the time since the thread's last one.
 *
 * A wait goes to a row when the thread returns to a CPU. Time on a CPU goes to the thread's next
 * sample of the CPU clock, and what is left when the thread or the run ends, to its last one. So a
 * thread's parts add up to its lifetime, however few samples it gets.
 */
#ifndef KT_BPF_SAMPLE_WAITS_H
#define KT_BPF_SAMPLE_WAITS_H

#include "sample/rows.h"
#include "sample/wait_causes.h"

/* By thread id. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct kt_thread);
} threads SEC(".maps");

static __always_inline struct kt_thread *thread_of(__u32 tid)
{
    return tid ? bpf_map_lookup_elem(&threads, &tid) : NULL;
}

/* The part of a stretch of time that lies inside the run. */
static __always_inline __u64 wait_clip(__u64 from, __u64 to)
{
    from = from > control.began_ns ? from : control.began_ns;
    to = to < control.waits.until_ns ? to : control.waits.until_ns;
    return to > from ? to - from : 0;
}

/* flush_waits runs beside the scheduler's programs, so whoever moves `since_ns` owns the span. */
static __always_inline __u64 thread_take_span(struct kt_thread *thread, __u64 now)
{
    return now > thread->since_ns ? wait_clip(__sync_lock_test_and_set(&thread->since_ns, now), now)
                                  : 0;
}

static __always_inline void thread_enter(struct kt_thread *thread, struct task_struct *task,
                                         enum kt_thread_state state)
{
    thread->state = state;
    thread->cpu = BPF_CORE_READ(TASK_QUEUE(task), thread_info.cpu);
    thread->ran_ns = BPF_CORE_READ(task, se.sum_exec_runtime);
    /* Where waits are sampled, a thread can become runnable without being noticed. */
    if (state == KT_THREAD_RUNNABLE || settings.samples_waits) {
        thread->queue = queue_of(task);
        thread->throttled_ns = queue_throttled_ns(thread->queue, 0);
    }
}

/* NULL if there is no room, or if the thread is known already. */
static __noinline struct kt_thread *thread_add(struct task_struct *task, enum kt_thread_state state,
                                               __u64 since, __u64 tenant)
{
    const __u32 tid = task->pid;
    struct kt_thread thread = {.since_ns = since, .tenant = tenant};

    if (settings.by_tenant && *share_of_waits(tenant) >= control.shares.most_waits) {
        count_drop(KT_DROP_WAITS_FULL);
        return NULL;
    }
    thread_enter(&thread, task, state);

    const long failure = bpf_map_update_elem(&threads, &tid, &thread, BPF_NOEXIST);
    if (failure && failure != -EEXIST)
        count_drop(KT_DROP_WAITS_FULL);
    if (!failure && settings.by_tenant)
        __sync_fetch_and_add(share_of_waits(tenant), 1);
    return failure ? NULL : thread_of(tid);
}

static __always_inline struct kt_thread *thread_follow(struct task_struct *task,
                                                       enum kt_thread_state state, __u64 since)
{
    return thread_add(task, state, since,
                      settings.by_tenant ? scope_tenant_of(scope_cgroup(task)) : 0);
}

static __always_inline void thread_forget(const struct kt_thread *thread, __u32 tid)
{
    const __u64 tenant = thread->tenant;

    if (!bpf_map_delete_elem(&threads, &tid) && settings.by_tenant)
        __sync_fetch_and_add(share_of_waits(tenant), -1);
}

/* The kernel marks a task that sleeps until a disk answers, from before it leaves until it runs. */
static __always_inline bool waits_for_disk(struct task_struct *task)
{
    // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): libbpf's switch has no default
    return BPF_CORE_READ_BITFIELD_PROBED(TASK_QUEUE(task), in_iowait);
}

/* A wait, or the part of one that has passed. */
struct wait_sum {
    __u64 parts[KT_WAIT_PART_COUNT];
    struct kt_row_details details;
};

/* The latest stretch of a wait: `span` nanoseconds that end at `now`. */
struct wait_stretch {
    __u64 span, now;
    __u64 clock; /* for queue_throttled_ns */
    bool asleep;
};

/* Takes all that the thread has waited and that is in no row yet. Returns its length. */
static __noinline __u64 wait_measure(struct kt_thread *thread, const struct wait_stretch *stretch,
                                     struct wait_sum *sum)
{
    const __u64 asleep = __sync_lock_test_and_set(&thread->asleep_ns, 0);

    *sum = (struct wait_sum){.parts[KT_WAIT_ASLEEP] = asleep};
    if (stretch->asleep) {
        sum->parts[KT_WAIT_ASLEEP] += stretch->span;
    } else {
        const __u64 total = queue_throttled_ns(thread->queue, stretch->clock);
        const __u64 more = total > thread->throttled_ns ? total - thread->throttled_ns : 0;
        const __u64 queued = stretch->span > more ? stretch->span - more : 0;
        thread->throttled_ns = total;
        sum->parts[KT_WAIT_THROTTLED] = stretch->span - queued;
        sum->parts[KT_WAIT_QUEUED] = queued;
        if (queued)
            sum->details.behind = turn_pick(thread->cpu, thread->queue, stretch->now, queued);
    }
    if (sum->parts[KT_WAIT_ASLEEP]) {
        sum->details.on_disk = thread->on_disk;
        sum->details.waker = thread->waker;
    }

    const __u64 length = asleep + stretch->span;
    if (settings.timed) {
        const __u64 end = wait_clip(0, stretch->now);
        sum->details.first_slice = (end > length ? end - length : 0) / KT_SLICE_NS;
        sum->details.last_slice = end / KT_SLICE_NS;
    }
    return length;
}

static __always_inline void wait_load(struct scratch *scratch, const struct wait_sum *sum)
{
    __builtin_memset(scratch->values, 0, sizeof(scratch->values));
    for (int part = 0; part < KT_WAIT_PART_COUNT; part++)
        scratch->values[part] = sum->parts[part] * control.waits.scale;
    scratch->details = sum->details;
}

/* Adds the thread's wait to the row scratch->key, which has been announced. */
static __always_inline void wait_charge(struct scratch *scratch, struct kt_thread *thread,
                                        const struct wait_stretch *stretch)
{
    struct wait_sum sum;

    if (!wait_measure(thread, stretch, &sum))
        return;
    wait_load(scratch, &sum);
    scratch->context.tenant = thread->tenant;
    row_add_again(scratch, KT_OFF_CPU_EVENT);
}

/* Keeps time whose stack will never be known under [lost]. */
static __always_inline void wait_lose(enum kt_wait_part part, __u64 length)
{
    __sync_fetch_and_add(&control.lost[KT_OFF_CPU_EVENT][part], length * control.waits.scale);
}

/*
 * The task is arriving. Or it is found on its CPU, since some kernels do not report every switch:
 * then it has been back for as long as it has run.
 */
static __noinline void wait_end(struct scratch *scratch, struct kt_thread *thread,
                                struct task_struct *task, __u64 now)
{
    const __u64 ran = BPF_CORE_READ(task, se.sum_exec_runtime) - thread->ran_ns;

    if (thread->state == KT_THREAD_RUNNING) {
        /* Here it was its leaving that went unreported. */
        const __u64 span = thread_take_span(thread, now), away = span > ran ? span - ran : 0;
        thread->unsampled_ns += span - away;
        if (away)
            count_drop(KT_DROP_MISSED_SWITCH);
        wait_lose(KT_WAIT_ASLEEP, away);
    } else {
        const struct wait_stretch stretch = {.span = thread_take_span(thread, now - ran),
                                             .now = now - ran,
                                             .asleep = thread->state == KT_THREAD_ASLEEP};
        scratch->key = thread->wait;
        wait_charge(scratch, thread, &stretch);
    }
    thread->returns++;
    thread->waker = (struct kt_row_key){0};
    thread_enter(thread, task, KT_THREAD_RUNNING);
}

/* Settles the time of the current task, which is on its CPU. */
static __always_inline void thread_settle(struct scratch *scratch, struct kt_thread *thread,
                                          struct task_struct *task, __u64 now)
{
    if (thread->state != KT_THREAD_RUNNING)
        wait_end(scratch, thread, task, now);
    thread->unsampled_ns += thread_take_span(thread, now);
}

/* The current task's entry. One that has just come into scope is counted from its arrival. */
static __always_inline struct kt_thread *thread_of_current(struct task_struct *task,
                                                           const struct kt_sample_cpu *cpu)
{
    return thread_of(task->pid) ?: thread_follow(task, KT_THREAD_RUNNING, cpu->switched_ns);
}

/* Whether this is the CPU clock whose samples share out the exact time on a CPU. */
static __always_inline bool is_wall_event(__u32 event)
{
    return settings.weighs_clock && event == settings.wall_event;
}

/* What such a sample stands for: the current task's time on a CPU since its last one. */
static __always_inline __u64 thread_take_running(struct scratch *scratch, struct task_struct *task,
                                                 const struct kt_sample_cpu *cpu, __u64 period)
{
    struct kt_thread *thread = thread_of_current(task, cpu);

    if (!thread)
        return period;
    thread_settle(scratch, thread, task, bpf_ktime_get_ns());
    return __sync_lock_test_and_set(&thread->unsampled_ns, 0);
}

static __always_inline void thread_note_sample(const struct scratch *scratch)
{
    struct kt_thread *thread = thread_of(bpf_get_current_task_btf()->pid);

    if (thread)
        thread->sample = scratch->key;
}

/* Charges the time on a CPU since the thread's last sample. `context` serves if it had none. */
static __noinline void thread_charge_running(struct scratch *scratch, struct kt_thread *thread,
                                             __u64 context, __u64 now)
{
    const __u64 running = __sync_lock_test_and_set(&thread->unsampled_ns, 0);
    const __u32 slice = settings.timed ? wait_clip(0, now) / KT_SLICE_NS : 0;

    if (!running || !settings.weighs_clock)
        return;
    __builtin_memset(scratch->values, 0, sizeof(scratch->values));
    scratch->details = (struct kt_row_details){.first_slice = slice, .last_slice = slice};
    scratch->context.tenant = thread->tenant;
    if (thread->sample.context) {
        scratch->key = thread->sample;
        scratch->values[KT_VALUE_TOTAL] = running;
    } else {
        scratch->key = (struct kt_row_key){.context = context, .leaf = KT_WAIT_RUNNING};
        scratch->values[KT_WAIT_ON_CPU] = running;
    }
    row_add_again(scratch, thread->sample.context ? settings.wall_event : KT_OFF_CPU_EVENT);
}

/* Announces who the task is, with no stack. Returns the context's id, or 0 if the ring is full. */
static __noinline __u64 wait_announce_task(struct scratch *scratch, struct task_struct *task)
{
    capture_context(scratch, task, KT_OFF_CPU_EVENT);
    return capture_announce_context(scratch, task) ? scratch->key.context : 0;
}

#endif
