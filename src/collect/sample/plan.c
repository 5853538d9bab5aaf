#include "collect/sample/plan.h"

#include <inttypes.h>

#include "base/infile.h"
#include "collect/loader.h"
#include "collect/sample/beat.h"
#include "collect/sample/plan_hardware.h"
#include "host/kernel.h"
#include "symbol/debug_file.h"

#define MIB (1U << 20)
#define DEFAULT_FREQUENCY 99
#define DEFAULT_TABLE_BUDGET (16 * MIB)
#define DEFAULT_LATE_NS (30 * KT_NS_PER_SECOND)
#define MIN_TABLE_BUDGET 4096
#define MAX_TABLE_BUDGET (500 * MIB) /* the verifier allows offsets below 512 MiB */
#define MIN_CLOCK_PERIOD_NS 10000    /* the kernel raises a shorter one without saying so */
/* Stands in for the rate of events that come when they please. */
#define ASSUMED_RATE 4000
#define USUAL_BRANCHES_A_SAMPLE 32
#define PAGES_A_SAMPLE 128
#define HEAP_PERIOD (128 * 1024)
#define MOST_HOLDINGS (256 * 1024)
#define MOST_ROWS (256 * 1024)

static uint32_t power_of_two_within(double wanted, uint32_t least, uint32_t most)
{
    uint32_t size = least;

    while (size < wanted && size < most)
        size *= 2;
    return size;
}

/* The kernel's limit on samples a second; UINT64_MAX if it cannot be read. */
static uint64_t highest_frequency(void)
{
    char limit[32];

    if (!kt_read_value(limit, sizeof(limit), "/proc/sys/kernel/perf_event_max_sample_rate"))
        return UINT64_MAX;
    return KT_MAX(strtoull(limit, NULL, 10), 1);
}

static int plan_rate(struct kt_planned_event *planned, const struct kt_sampler_options *options,
                     struct kt_error *err)
{
    const struct perf_event_attr *attr = &planned->event->instances.items[0].attr;
    const bool every_hit = planned->role == KT_ROLE_TRACEPOINT || planned->role == KT_ROLE_PROBE ||
                           attr->type == PERF_TYPE_BREAKPOINT;

    if (planned->event->rate_yields && options->period)
        planned->period = options->period;
    else if (planned->event->rate_yields && options->frequency)
        planned->frequency = options->frequency;
    else if (attr->sample_period && !attr->freq)
        planned->period = attr->sample_period;
    else if (attr->sample_freq && planned->role == KT_ROLE_OVERFLOW)
        planned->frequency = attr->sample_freq;
    else if (options->period || every_hit)
        planned->period = KT_MAX(options->period, 1);
    else
        planned->frequency = options->frequency ? options->frequency : DEFAULT_FREQUENCY;

    if (every_hit && !planned->frequency &&
        (attr->freq || (options->frequency && !attr->sample_period)))
        kt_notice(
            &options->notices,
            "'%s' is sampled by its hits, not at a frequency; /period=N/ after it takes every Nth",
            planned->event->name);

    const uint64_t highest = highest_frequency();
    if (planned->frequency > highest)
        return kt_fail(err,
                       "cannot sample at %" PRIu64 " Hz: the kernel allows %" PRIu64
                       "; ask for less, or "
                       "raise kernel.perf_event_max_sample_rate",
                       planned->frequency, highest);
    if (!kt_event_is_clock(planned->event))
        return 0;
    if (planned->frequency)
        planned->period = KT_NS_PER_SECOND / planned->frequency;
    if (planned->period < MIN_CLOCK_PERIOD_NS)
        return kt_fail_usage(err, "the period of '%s' is in nanoseconds, and must be at least %d",
                             planned->event->name, MIN_CLOCK_PERIOD_NS);
    planned->frequency = KT_NS_PER_SECOND / planned->period;
    planned->gain_ns =
        planned->period -
        kt_timer_period(planned->period, KT_MAX(KT_NS_PER_SECOND / highest, MIN_CLOCK_PERIOD_NS));
    return 0;
}

static int plan_event(struct kt_sample_plan *plan, size_t index, struct kt_error *err)
{
    const struct kt_event *events = plan->options.events->events.items;
    const struct kt_event *event = &events[index];
    struct kt_planned_event *planned = &plan->events[index];
    struct kt_sample_settings *settings = &plan->settings;

    planned->event = event;
    if (event->kind != KT_EVENT_CORE)
        return kt_fail_usage(err, "cannot sample '%s': it belongs to no task; count it with stat",
                             event->name);
    if (event->leader != index && events[event->leader].sample_reads) {
        const uint8_t reads = ++settings->events[event->leader].read_count;
        if (reads > KT_MAX_GROUP_READS)
            return kt_fail_usage(err, "a :S group can read at most %d events", KT_MAX_GROUP_READS);
        settings->read_count = KT_MAX(settings->read_count, reads);
        planned->role = KT_ROLE_READ;
        return 0;
    }
    if (event->is_probe)
        planned->role = KT_ROLE_PROBE;
    else if (event->instances.items[0].attr.type == PERF_TYPE_TRACEPOINT)
        planned->role = KT_ROLE_TRACEPOINT;
    if (plan_rate(planned, &plan->options, err))
        return -1;
    settings->events[index].precise =
        planned->role == KT_ROLE_OVERFLOW &&
        (event->is_ibs_op || event->instances.items[0].attr.precise_ip);
    settings->precise |= settings->events[index].precise;
    settings->events[index].period = planned->period;
    settings->events[index].gain_ns = planned->gain_ns;
    settings->events[index].data_address =
        (plan->options.keys & KT_KEY_DATA) && !kt_event_is_clock(event);
    return 0;
}

/*
 * There are never more rows than samples, so events at a frequency get room for all of theirs. Any
 * other comes as often as a program likes, and its rows are taken early when they fill. That needs
 * memory in user space, so under a limit on memory they get more room in the kernel instead.
 */
static void plan_rows(struct kt_sample_plan *plan, double rate, double paced_rate, int online_cpus)
{
    struct kt_sampler_options *options = &plan->options;
    struct kt_sample_settings *settings = &plan->settings;
    /* Four times over, for a drain that comes late. */
    const double wanted = 4 * rate * (double)options->drain_ns / KT_NS_PER_SECOND;
    const uint32_t ample = power_of_two_within(wanted, 4096, MOST_ROWS);
    const uint32_t early =
        power_of_two_within(KT_MAX(paced_rate, 4096.0 * online_cpus), 32768, MOST_ROWS);

    settings->seen_mask = power_of_two_within(4.0 * ample, 32768, 512 * 1024) - 1;
    if (options->max_stacks)
        return;
    options->max_stacks = ample;
    if (!options->max_memory && (rate > paced_rate || wanted > early)) {
        options->max_stacks = early;
        settings->bell_rows = early / 4;
    }
}

static void plan_sizes(struct kt_sample_plan *plan, int online_cpus)
{
    const struct kt_sampler_options *options = &plan->options;
    const double wait_rate = (double)(options->frequency ?: DEFAULT_FREQUENCY);
    double paced_rate = plan->settings.samples_waits ? wait_rate : 0;
    double rate = options->off_cpu && !plan->settings.samples_waits ? ASSUMED_RATE : paced_rate;

    for (size_t i = 0; i < plan->settings.event_count; i++) {
        const struct kt_planned_event *planned = &plan->events[i];
        paced_rate += (double)planned->frequency;
        if (planned->role != KT_ROLE_READ)
            rate += planned->frequency ? (double)planned->frequency : ASSUMED_RATE;
        if (plan->settings.events[i].branches)
            rate += USUAL_BRANCHES_A_SAMPLE * (double)planned->frequency;
    }
    rate = (rate + (plan->settings.holds ? ASSUMED_RATE : 0)) * online_cpus;
    plan_rows(plan, rate, paced_rate * online_cpus, online_cpus);
    plan->ring_bytes = power_of_two_within(rate * 4096, MIB, 16 * MIB);
    plan->settings.late_ring_bytes = plan->ring_bytes / 4 * 3 - 65536;
    plan->settings.wake_ring_bytes = plan->ring_bytes / 8;
    /* Enough for the seconds that it takes to infer a large library's rules. */
    plan->late_bytes = KT_MIN(32 * (size_t)plan->ring_bytes, 256 * MIB);
    plan->max_files = 4096;
    plan->max_threads = options->off_cpu ? 65536 : 1;
    plan->wait_rate = wait_rate * online_cpus;
}

/* Pages are sampled so sparsely that the map has room even if the target holds all the memory. */
static void plan_memory(struct kt_sample_plan *plan)
{
    const struct kt_sampler_options *options = &plan->options;
    const uint64_t page = (uint64_t)getpagesize();
    const uint64_t machine = (uint64_t)sysconf(_SC_PHYS_PAGES) * page;
    const uint64_t most = options->max_memory ? options->max_memory / 4096 : MOST_HOLDINGS;
    struct kt_sample_settings *settings = &plan->settings;

    plan->max_holdings = 1;
    if (options->memory) {
        settings->page_period = (uint32_t)KT_MAX(PAGES_A_SAMPLE * page, machine / most + 1);
        plan->max_holdings += (uint32_t)(machine / settings->page_period);
    }
    if (options->heap_pid_count) {
        settings->heap_period = HEAP_PERIOD;
        plan->max_holdings += MOST_HOLDINGS / 2;
    }
    settings->holds = options->memory || options->heap_pid_count;
    settings->keeps_exits = options->one_profile;
}

/* A row is only as wide as the options need. */
static void plan_row_layout(struct kt_sample_plan *plan)
{
    const struct kt_sampler_options *options = &plan->options;
    struct kt_sample_settings *settings = &plan->settings;
    const size_t details = options->wakers    ? sizeof(struct kt_row_details)
                           : options->off_cpu ? offsetof(struct kt_row_details, waker)
                           : settings->holds  ? offsetof(struct kt_row_details, on_disk)
                           : options->timed   ? offsetof(struct kt_row_details, behind)
                                              : 0;

    settings->key_words = (uint32_t)(sizeof(struct kt_row_key) + details) / 8;
    settings->value_words =
        KT_MAX(KT_VALUE_READS + settings->read_count + settings->by_source * KT_ACCESS_VALUE_COUNT,
               settings->holds      ? KT_MEMORY_VALUE_COUNT
               : options->off_cpu   ? KT_WAIT_PART_COUNT
               : settings->branches ? KT_BRANCH_VALUE_COUNT
                                    : 0);
    settings->no_wait_stacks = options->no_wait_stacks;
    settings->timed = options->timed;
    settings->off_cpu = options->off_cpu;
    settings->samples_waits = options->off_cpu && options->samples_waits && !options->wakers;
    for (uint32_t i = settings->event_count; i-- > 0;) {
        if (plan->events[i].role == KT_ROLE_OVERFLOW && kt_event_is_clock(plan->events[i].event)) {
            settings->weighs_clock = options->off_cpu && !settings->samples_waits;
            settings->wall_event = i;
        }
    }
}

static void plan_unwinding(struct kt_sample_plan *plan)
{
    const bool unsafe = !kt_kernel_user_reads_are_safe();

    if (unsafe)
        kt_notice(&plan->options.notices,
                  "reading user stacks from an interrupt can freeze this kernel, so only frame "
                  "pointers are followed; upgrade to 6.1.36, 6.3.10 or later for whole stacks");
    if (unsafe || plan->options.kernel_walk)
        plan->settings.unwind_mode = KT_UNWIND_IN_KERNEL;
    else if (plan->options.frame_pointers_only)
        plan->settings.unwind_mode = KT_UNWIND_FRAME_POINTERS;
    if (plan->settings.unwind_mode != KT_UNWIND_TABLES)
        plan->options.table_budget = MIN_TABLE_BUDGET;
    plan->settings.pool_words = (uint32_t)(plan->options.table_budget / 8 * 2);
}

int kt_sample_plan_make(struct kt_sample_plan *plan, const struct kt_sampler_options *options,
                        struct kt_error *err)
{
    const size_t event_count = options->events->events.count;
    const int possible_cpus = kt_bpf_possible_cpus(err);
    struct kt_cpu_set online;

    *plan = (struct kt_sample_plan){
        .options = *options, .may_raise_tables = options->table_budget || options->max_memory};
    if (possible_cpus < 0 || kt_cpus_online(&online, err))
        return -1;
    if (!options->drain_ns)
        plan->options.drain_ns = KT_NS_PER_SECOND;
    if (!options->late_ns)
        plan->options.late_ns = DEFAULT_LATE_NS;
    if (!options->table_budget)
        plan->options.table_budget = DEFAULT_TABLE_BUDGET;
    if (plan->options.table_budget < MIN_TABLE_BUDGET || options->table_budget > MAX_TABLE_BUDGET)
        return kt_fail_usage(err, "the budget for unwind tables must be from 4K to 500M");
    if (options->debuginfod && kt_debuginfod_check(err))
        return -1;
    if (event_count > KT_MAX_SAMPLED_EVENTS || (!event_count && !options->off_cpu))
        return kt_fail_usage(err, "cannot sample %zu events; give from 1 to %d", event_count,
                             KT_MAX_SAMPLED_EVENTS);

    KT_VEC_EACH (event, &options->events->events)
        if (event->wants_data_address)
            plan->options.keys |= KT_KEY_DATA;
    plan->settings.event_count = (uint32_t)event_count;
    plan->settings.cpu_count = (uint32_t)possible_cpus;
    plan->settings.by_tid = !!(plan->options.keys & KT_KEY_TID);
    plan->settings.by_cpu = !!(plan->options.keys & KT_KEY_CPU);
    plan->settings.by_data = !!(plan->options.keys & KT_KEY_DATA);
    for (size_t i = 0; i < event_count; i++)
        if (plan_event(plan, i, err))
            return -1;
    if (kt_plan_hardware(plan, err))
        return -1;
    plan_memory(plan);
    plan_row_layout(plan);
    plan_sizes(plan, kt_cpu_set_count(&online));
    plan_unwinding(plan);
    return 0;
}

bool kt_sample_plan_has(const struct kt_sample_plan *plan, enum kt_event_role role)
{
    for (size_t i = 0; i < plan->settings.event_count; i++)
        if (plan->events[i].role == role)
            return true;
    return false;
}
