/*
 * A tap is one perf event on one CPU, with the sampler's program attached. This file opens the
 * taps, reads their times at each drain to learn what the kernel did not sample, and opens them
 * again on a CPU that has been offline.
 */
#include "collect/sample/taps.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "collect/sample/tracepoints.h"
#include <sys/syscall.h>

/* BPF swallows the samples, so an event's own ring gets only these, a pair for each pause. */
#define THROTTLE_RECORD_SIZE 32
/* How often the kernel gives counters to other events, at its usual 250 ticks a second. */
#define TURN_NS (4 * KT_NS_PER_MS)
#define MOST_WITNESS_READS 50

struct reading {
    uint64_t count, enabled_ns, running_ns;
};

struct tap {
    int fd;
    struct bpf_link *link; /* owns the descriptor, once it exists */
    struct perf_event_mmap_page *notes;
    struct reading last;
    struct reading scaled;                       /* as of the last check at which it had run */
    struct kt_overflows counted;                 /* as of the same check */
    uint64_t skipped, throttles, multiplexed_ms; /* reported so far */
};

struct cpu_taps {
    bool open;
    uint64_t checked_ns;
    struct tap *taps; /* one an event */
};

/* One event's taps, summed since the last check. */
struct turns {
    struct kt_multiplexing times;
    double weight, scaled_weight; /* their quotient is the factor to scale by */
};

struct kt_taps {
    const struct kt_sample_plan *plan;
    const struct kt_sample_program *program;
    struct kt_tracepoint_links tracepoints;
    bool stopped;
    struct turns turns[KT_MAX_SAMPLED_EVENTS];
    struct cpu_taps cpus[];
};

static size_t notes_size(void)
{
    return 2 * (size_t)getpagesize();
}

static struct perf_event_attr attr_for(const struct kt_taps *taps, size_t index,
                                       const struct perf_event_attr *encoding)
{
    const struct kt_planned_event *planned = &taps->plan->events[index];
    const struct kt_sampled_event *wanted = &taps->plan->settings.events[index];
    struct perf_event_attr attr = *encoding;

    attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    attr.disabled = planned->event->leader == index;
    attr.inherit = 0;
    attr.freq = planned->role == KT_ROLE_OVERFLOW && !planned->period;
    attr.sample_period = attr.freq ? planned->frequency : planned->period - planned->gain_ns;
    attr.sample_type = PERF_SAMPLE_IP;
    if (planned->role != KT_ROLE_OVERFLOW)
        attr.sample_period = attr.precise_ip = 0;
    if (wanted->data_address)
        attr.sample_type |= PERF_SAMPLE_ADDR;
    if (wanted->source)
        attr.sample_type |= PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_WEIGHT_STRUCT;
    if (wanted->node)
        attr.sample_type |= PERF_SAMPLE_ADDR | PERF_SAMPLE_PHYS_ADDR;
    if (wanted->branches) {
        attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
        attr.branch_sample_type = PERF_SAMPLE_BRANCH_ANY;
    }
    /* bpf_get_stack is refused on a precise event unless the kernel takes the call chain early. */
    if (wanted->precise)
        attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
    return attr;
}

static int open_tap(struct kt_taps *taps, int cpu, size_t index, struct kt_error *err)
{
    const struct kt_planned_event *planned = &taps->plan->events[index];
    const struct perf_event_attr *encoding = kt_event_attr_on(planned->event, cpu);
    struct tap *all = taps->cpus[cpu].taps, *tap = &all[index];

    if (!encoding)
        return 0;

    const struct perf_event_attr attr = attr_for(taps, index, encoding);
    tap->fd = kt_event_open(planned->event, &attr, cpu, all[planned->event->leader].fd, err);
    if (tap->fd < 0)
        return -1;
    if (planned->role == KT_ROLE_READ) {
        const uint32_t key = (uint32_t)cpu * taps->plan->settings.event_count + (uint32_t)index;
        if (bpf_map_update_elem(bpf_map__fd(taps->program->members), &key, &tap->fd, BPF_ANY))
            return kt_bpf_fail(err, errno, "share a counter with the sampler");
    }
    return 0;
}

/* Attaching a leader starts its group, so this follows the opening of all members. */
static int start_tap(struct kt_taps *taps, int cpu, size_t index, struct kt_error *err)
{
    const struct kt_planned_event *planned = &taps->plan->events[index];
    struct tap *tap = &taps->cpus[cpu].taps[index];

    if (tap->fd < 0 || planned->role == KT_ROLE_READ)
        return 0;
    if (planned->role == KT_ROLE_TRACEPOINT || planned->role == KT_ROLE_PROBE) {
        ioctl(tap->fd, PERF_EVENT_IOC_ENABLE, 0);
        return kt_tracepoint_links_add(&taps->tracepoints, taps->program, planned->event, index,
                                       tap->fd, cpu, err);
    }

    /* Without it, throttling still shows among the skipped overflows. */
    void *notes = mmap(NULL, notes_size(), PROT_READ, MAP_SHARED, tap->fd, 0);
    tap->notes = notes == MAP_FAILED ? NULL : notes;

    LIBBPF_OPTS(bpf_perf_event_opts, options, .bpf_cookie = index);
    tap->link = bpf_program__attach_perf_event_opts(taps->program->on_overflow, tap->fd, &options);
    return tap->link ? 0 : kt_bpf_fail(err, errno, "attach the sampler to an event");
}

static void close_cpu(struct kt_taps *taps, int cpu)
{
    struct cpu_taps *slot = &taps->cpus[cpu];

    for (size_t i = 0; slot->taps && i < taps->plan->settings.event_count; i++) {
        struct tap *tap = &slot->taps[i];
        if (tap->notes)
            munmap(tap->notes, notes_size());
        if (tap->link)
            bpf_link__destroy(tap->link);
        else
            kt_close_descriptor(&tap->fd);
    }
    kt_free_pointer(&slot->taps);
    slot->open = false;
}

static int open_cpu(struct kt_taps *taps, int cpu, struct kt_error *err)
{
    const size_t count = taps->plan->settings.event_count;
    struct kt_sample_cpu *shared = kt_sample_program_cpu(taps->program, cpu);
    struct cpu_taps *slot = &taps->cpus[cpu];

    slot->taps = calloc(count + 1, sizeof(*slot->taps));
    if (!slot->taps)
        return kt_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        slot->taps[i].fd = -1;
        shared->baselines[i] = 0;
        shared->overflows[i] = (struct kt_overflows){0};
    }
    for (size_t i = 0; i < count; i++)
        if (open_tap(taps, cpu, i, err))
            return -1;
    for (size_t i = count; i-- > 0;)
        if (start_tap(taps, cpu, i, err))
            return -1;
    slot->checked_ns = kt_clock_ns(CLOCK_MONOTONIC);
    slot->open = true;
    return 0;
}

/* Returns how many CPUs were added, or -1. */
static int open_online_cpus(struct kt_taps *taps, struct kt_error *err)
{
    struct kt_cpu_set online;
    int added = 0;

    if (kt_cpus_online(&online, err))
        return -1;
    for (int cpu = 0; cpu < (int)taps->plan->settings.cpu_count; cpu++) {
        if (taps->cpus[cpu].open || !kt_cpu_set_has(&online, cpu))
            continue;
        if (!open_cpu(taps, cpu, err)) {
            added++;
            continue;
        }
        /* A CPU on its way in or out refuses events; the next drain asks again. */
        const bool in_transit = err->code == ENODEV && taps->program->control->stopped == 0;
        close_cpu(taps, cpu);
        if (!in_transit)
            return -1;
    }
    return added;
}

int kt_taps_open(const struct kt_sample_plan *plan, const struct kt_sample_program *program,
                 struct kt_taps **taps, struct kt_error *err)
{
    struct kt_taps *made =
        calloc(1, sizeof(*made) + plan->settings.cpu_count * sizeof(made->cpus[0]));

    if (!made)
        return kt_fail_memory(err);
    made->plan = plan;
    made->program = program;
    if (open_online_cpus(made, err) < 0) {
        kt_taps_free(made);
        return -1;
    }
    *taps = made;
    return 0;
}

void kt_taps_free(struct kt_taps *taps)
{
    if (!taps)
        return;
    kt_tracepoint_links_free(&taps->tracepoints);
    for (int cpu = 0; cpu < (int)taps->plan->settings.cpu_count; cpu++)
        close_cpu(taps, cpu);
    free(taps);
}

void kt_taps_stop(struct kt_taps *taps)
{
    taps->stopped = true;
    for (uint32_t cpu = 0; cpu < taps->plan->settings.cpu_count; cpu++)
        for (size_t i = 0; taps->cpus[cpu].open && i < taps->plan->settings.event_count; i++)
            ioctl(taps->cpus[cpu].taps[i].fd, PERF_EVENT_IOC_DISABLE, 0);
}

int kt_taps_flush_groups(const struct kt_taps *taps, struct kt_error *err)
{
    for (uint32_t cpu = 0; cpu < taps->plan->settings.cpu_count; cpu++) {
        LIBBPF_OPTS(bpf_test_run_opts, run, .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu);
        /* A CPU that has just gone offline ended its last stay with a switch. */
        if (taps->cpus[cpu].open &&
            bpf_prog_test_run_opts(bpf_program__fd(taps->program->flush_groups), &run) &&
            errno != ENXIO)
            return kt_bpf_fail(err, errno, "read the members of a :S group");
    }
    return 0;
}

static void report_growth(uint64_t now, uint64_t *reported, uint64_t *gap)
{
    if (now > *reported) {
        *gap += now - *reported;
        *reported = now;
    }
}

/* The overflows that the event's own count calls for, beyond those that the program saw. */
static uint64_t skipped_overflows(const struct kt_taps *taps, int cpu, size_t index)
{
    const struct kt_planned_event *planned = &taps->plan->events[index];
    const struct perf_event_attr *attr = kt_event_attr_on(planned->event, cpu);
    const struct reading *last = &taps->cpus[cpu].taps[index].last;
    const struct kt_sample_cpu *shared = kt_sample_program_cpu(taps->program, cpu);
    const uint64_t seen = shared->overflows[index].count,
                   periods = shared->overflows[index].periods;
    const bool clock = kt_event_is_clock(planned->event);
    /* Then the count says exactly what was due, even if the program has seen nothing. */
    const bool exact = planned->period && !clock;

    /* A clock goes on counting in a mode that is left out, and stops while it is throttled. */
    if ((!seen && !exact) ||
        (clock && (attr->exclude_user || attr->exclude_kernel || attr->exclude_idle)))
        return 0;

    const uint64_t period = seen ? KT_MAX(periods / seen, 1) : planned->period;
    const uint64_t due = (clock ? last->running_ns : last->count) / period;
    /* One may be on its way; and a period that the kernel adjusts may be far above its mean. */
    const uint64_t allowed = seen + (planned->period ? !(exact && taps->stopped) : seen / 8 + 64);
    return due > allowed ? due - allowed : 0;
}

static bool read_times(int fd, struct reading *reading)
{
    return read(fd, reading, sizeof(*reading)) == sizeof(*reading);
}

/*
 * A CPU that goes offline kills its events for good, and the only sign is that their time stands
 * still. But a live event's time does that too, for as long as a tick, where the kernel distrusts
 * the CPU's clock and clamps it, as in many virtual machines. So a new event serves as a witness:
 * the tap is dead only if its time stands while the witness's passes.
 */
static bool is_dead(const struct tap *tap, int cpu)
{
    const struct perf_event_attr attr = {.size = sizeof(attr),
                                         .type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_DUMMY,
                                         .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED |
                                                        PERF_FORMAT_TOTAL_TIME_RUNNING};
    struct reading own, witnessed = {0};

    if (!read_times(tap->fd, &own) || own.enabled_ns != tap->last.enabled_ns)
        return false;

    KT_AUTO_CLOSE int witness =
        (int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (witness < 0)
        return errno == ENODEV;
    for (int i = 0;
         i < MOST_WITNESS_READS && read_times(witness, &witnessed) && !witnessed.enabled_ns; i++)
        usleep(1000);
    /* With no verdict, the next check asks again. */
    return witnessed.enabled_ns && read_times(tap->fd, &own) &&
           own.enabled_ns == tap->last.enabled_ns;
}

/*
 * Rows do not tell their CPU, so an event has one factor: the mean of its taps', each weighted by
 * what it sampled in scope. Time in which a tap never ran waits for the next check at which it has.
 */
static void add_turns(struct turns *turns, struct tap *tap, const struct reading *before,
                      struct kt_overflows overflows)
{
    const double enabled = (double)(tap->last.enabled_ns - tap->scaled.enabled_ns);
    const double running = (double)(tap->last.running_ns - tap->scaled.running_ns);

    turns->times.enabled_ns += (double)(tap->last.enabled_ns - before->enabled_ns);
    turns->times.running_ns += (double)(tap->last.running_ns - before->running_ns);
    if (running <= 0)
        return;

    /* One more, so that taps with no samples weigh alike. */
    const double weight = (double)(overflows.measured - tap->counted.measured) + 1;
    const double samples = (double)(overflows.count - tap->counted.count);
    turns->weight += weight;
    turns->scaled_weight += weight * KT_MAX(enabled / running, 1);
    if (running < enabled)
        turns->times.samples_per_turn =
            KT_MAX(turns->times.samples_per_turn, samples / KT_MAX(running / TURN_NS, 1));
    tap->scaled = tap->last;
    tap->counted = overflows;
}

/* False if the CPU has been offline. */
static bool check_cpu(struct kt_taps *taps, int cpu, struct kt_tap_gaps *gaps)
{
    const struct kt_sample_cpu *shared = kt_sample_program_cpu(taps->program, cpu);
    struct cpu_taps *slot = &taps->cpus[cpu];
    const uint64_t now = kt_clock_ns(CLOCK_MONOTONIC), elapsed = now - slot->checked_ns;
    const struct tap *lagging = NULL;

    slot->checked_ns = now;
    for (size_t i = 0; i < taps->plan->settings.event_count; i++) {
        struct tap *tap = &slot->taps[i];
        const struct reading before = tap->last;
        if (taps->plan->events[i].role == KT_ROLE_READ || tap->fd < 0 ||
            !read_times(tap->fd, &tap->last))
            continue;
        add_turns(&taps->turns[i], tap, &before, shared->overflows[i]);
        if (taps->plan->events[i].role == KT_ROLE_OVERFLOW)
            report_growth(skipped_overflows(taps, cpu, i), &tap->skipped, &gaps->skipped);
        if (tap->notes)
            report_growth((tap->notes->data_head / THROTTLE_RECORD_SIZE + 1) / 2, &tap->throttles,
                          &gaps->throttles);
        report_growth((tap->last.enabled_ns - tap->last.running_ns) / KT_NS_PER_MS,
                      &tap->multiplexed_ms, &gaps->multiplexed_ms);
        if (tap->last.enabled_ns - before.enabled_ns < elapsed / 100 * 99)
            lagging = tap;
    }
    return taps->stopped || !lagging || !is_dead(lagging, cpu);
}

int kt_taps_check(struct kt_taps *taps, struct kt_tap_gaps *gaps, struct kt_error *err)
{
    *gaps = (struct kt_tap_gaps){0};
    memset(taps->turns, 0, sizeof(taps->turns));
    for (int cpu = 0; cpu < (int)taps->plan->settings.cpu_count; cpu++)
        if (taps->cpus[cpu].open && !check_cpu(taps, cpu, gaps))
            close_cpu(taps, cpu);

    const int added = taps->stopped ? 0 : open_online_cpus(taps, err);
    gaps->cpus_added = (uint64_t)KT_MAX(added, 0);
    return added < 0 ? -1 : 0;
}

void kt_taps_scale(const struct kt_taps *taps, struct kt_scale scales[KT_MAX_SAMPLED_EVENTS])
{
    for (size_t i = 0; i < taps->plan->settings.event_count; i++) {
        const struct kt_planned_event *planned = &taps->plan->events[i];
        /* A group takes its turns as one. */
        const struct turns *turns =
            &taps->turns[planned->role == KT_ROLE_READ ? planned->event->leader : i];
        const bool software = planned->event->instances.items[0].attr.type == PERF_TYPE_SOFTWARE;

        scales[i].times = (struct kt_multiplexing){0};
        /* A tracepoint's program runs at every hit, whoever has the counters. */
        if (planned->role == KT_ROLE_TRACEPOINT || planned->role == KT_ROLE_PROBE)
            continue;
        if (turns->weight > 0)
            scales[i].extra = turns->scaled_weight / turns->weight - 1;
        if (!software || turns->times.running_ns < turns->times.enabled_ns)
            scales[i].times = turns->times;
    }
}
