/*
 * Where the counter can rest, a timer divides time into rounds. A round is one turn and, if the
 * counting share is below 1, one rest. Rests vary at random, so that a workload with a beat of its
 * own is not always met at the same point.
 */
#include "fleet/governor.h"

#include "base/util.h"
#include "fleet/timer.h"

/* Taking a program off the switches and putting it back costs some tenths of a millisecond. */
#define LONGEST_ROUND_NS KT_NS_PER_SECOND
#define SHORTEST_ROUND_NS (20 * KT_NS_PER_MS)
/* An interval with no turn would have nothing to scale. */
#define LEAST_ROUNDS_AN_INTERVAL 4
/* A shorter span of sampling says too little of its cost. */
#define LEAST_SAMPLED_NS KT_NS_PER_SECOND

static double seconds(uint64_t later_ns, uint64_t earlier_ns)
{
    return later_ns > earlier_ns ? (double)(later_ns - earlier_ns) / KT_NS_PER_SECOND : 0;
}

/* All that is neither this thread nor the counter's programs goes to sampling. */
static struct kt_governor_marks read_marks(const struct kt_governor *governor)
{
    const struct kt_profiler_state sampler = kt_profiler_state(governor->profiler);
    const uint64_t thread_ns = kt_clock_ns(CLOCK_THREAD_CPUTIME_ID);

    return (struct kt_governor_marks){
        .at_ns = kt_clock_ns(CLOCK_MONOTONIC),
        .thread_ns = thread_ns,
        .counter = kt_counter_cost(governor->counter),
        .sampling_ns = kt_clock_ns(CLOCK_PROCESS_CPUTIME_ID) - thread_ns + sampler.readers_ns +
                       sampler.kernel_ns - sampler.switches_ns,
        .waits_ns = sampler.switches_ns,
        .followed_ns = sampler.followed_ns,
        .drained_ns = sampler.drained_ns,
        .sampled_ns = sampler.sampled_ns,
    };
}

/* All since the last call lay in a turn, or all in a rest. */
static struct kt_spending take_spending(struct kt_governor *governor)
{
    const struct kt_governor_marks then = governor->marks;
    struct kt_governor_marks now = read_marks(governor);
    const double switches = seconds(now.counter.switches_ns, then.counter.switches_ns);
    struct kt_spending spent = {
        .span = seconds(now.at_ns, then.at_ns),
        .fixed = seconds(now.thread_ns, then.thread_ns) +
                 seconds(now.counter.census_ns, then.counter.census_ns),
    };

    if (governor->has_timer && !governor->resting) {
        spent.counting = switches;
        spent.counted_span = spent.span;
    } else {
        spent.fixed += switches;
    }
    if (now.drained_ns - then.drained_ns >= LEAST_SAMPLED_NS) {
        spent.sampling = seconds(now.sampling_ns, then.sampling_ns);
        spent.waits = seconds(now.waits_ns, then.waits_ns);
        spent.followed_span = seconds(now.followed_ns, then.followed_ns);
        spent.sampled_span = seconds(now.sampled_ns, then.sampled_ns);
    } else {
        now.sampling_ns = then.sampling_ns;
        now.waits_ns = then.waits_ns;
        now.followed_ns = then.followed_ns;
        now.drained_ns = then.drained_ns;
        now.sampled_ns = then.sampled_ns;
    }
    governor->marks = now;
    return spent;
}

static void tell_once(const struct kt_governor *governor, bool happens, bool *told,
                      const char *what)
{
    if (happens && !*told)
        kt_notice(&governor->options->notices, "%s --max-overhead, which is %g%% of the CPUs", what,
                  governor->options->max_overhead);
    *told |= happens;
}

static void review(struct kt_governor *governor)
{
    const struct kt_spending spent = take_spending(governor);
    struct kt_overhead *overhead = &governor->overhead;

    kt_overhead_review(overhead, &spent);
    kt_profiler_set_share(governor->profiler, overhead->sampling_share, overhead->wait_share);
    tell_once(governor, overhead->sampling_share < 1, &governor->told_sampling,
              "the sample rate is lowered for now, to keep within");
    tell_once(governor, overhead->counting_share < 1, &governor->told_counting,
              "estimated events are counted in turns for now, to keep within");
    tell_once(governor, overhead->wait_share < 1 && !governor->options->sampler.wakers,
              &governor->told_waits, "waits are followed in turns for now, to keep within");
    tell_once(governor, overhead->is_beyond_reach, &governor->told_beyond_reach,
              "exact counting and the store alone cost more than");
}

static double budget_of(const struct kt_governor *governor, int cpu_count)
{
    return governor->options->max_overhead / 100 * cpu_count;
}

void kt_governor_review(struct kt_governor *governor, int cpu_count)
{
    governor->overhead.budget = budget_of(governor, cpu_count);
    review(governor);
}

static double round_ns(const struct kt_governor *governor)
{
    const uint64_t longest_ns = governor->options->interval_ns / LEAST_ROUNDS_AN_INTERVAL;

    return (double)KT_MAX(KT_MIN(longest_ns, LONGEST_ROUND_NS), SHORTEST_ROUND_NS);
}

static void begin_turn(struct kt_governor *governor)
{
    const uint64_t turn_ns = (uint64_t)(round_ns(governor) * governor->overhead.counting_share);

    governor->turn_began_ns = kt_clock_ns(CLOCK_MONOTONIC);
    kt_timer_set(governor->timer_fd, turn_ns);
}

/* A turn ends late on a busy machine, and its rest is then longer too, up to a point. */
static void begin_rest(struct kt_governor *governor)
{
    const double share = governor->overhead.counting_share;
    const double turn_ns = (double)(kt_clock_ns(CLOCK_MONOTONIC) - governor->turn_began_ns);
    const double rest_ns = KT_MIN(turn_ns * (1 - share) / share, 2 * round_ns(governor));
    const double chance = 0.5 + (double)rand_r(&governor->seed) / RAND_MAX;

    kt_timer_set(governor->timer_fd, (uint64_t)(rest_ns * chance));
}

int kt_governor_turn(struct kt_governor *governor, struct kt_error *err)
{
    review(governor);
    governor->resting = !governor->resting && governor->overhead.counting_share < 1;
    if (kt_counter_rest(governor->counter, governor->resting, err))
        return -1;
    if (governor->resting)
        begin_rest(governor);
    else
        begin_turn(governor);
    return 0;
}

int kt_governor_open(struct kt_governor *governor, int cpu_count, struct kt_error *err)
{
    governor->overhead.budget = budget_of(governor, cpu_count);
    governor->overhead.least_sampling_share = 1.0 / (double)governor->options->sampler.frequency;
    kt_overhead_start(&governor->overhead);
    governor->marks = read_marks(governor);
    governor->seed = (unsigned)governor->marks.at_ns;
    if (!kt_counter_can_rest(governor->counter))
        return 0;
    governor->timer_fd = kt_timer_open(err);
    governor->has_timer = governor->timer_fd >= 0;
    if (!governor->has_timer)
        return -1;
    begin_turn(governor);
    return 0;
}

void kt_governor_close(struct kt_governor *governor)
{
    if (governor->has_timer)
        close(governor->timer_fd);
}
