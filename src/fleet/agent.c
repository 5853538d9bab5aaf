/*
 * An interval goes through three steps. Ticks add the counter's drains to the open interval, and
 * ask the profiler to drain too. The last tick ends it, which turns its counts into a bill. It is
 * stored and published when the profiler has finished, or has had its time.
 */
#include "fleet/agent.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>

#include "base/lock.h"
#include "collect/counter.h"
#include "fleet/books.h"
#include "fleet/governor.h"

/* Sets the size of the kernel's maps, however long an interval is. */
#define LONGEST_TICK_NS (10 * KT_NS_PER_SECOND)
#define SHORTEST_TICK_NS (10 * KT_NS_PER_MS)
/* How long an interval that has ended waits for its samples, unless a tick comes first. */
#define PROFILE_PATIENCE_NS (2 * KT_NS_PER_SECOND)
#define STUCK_NS (120 * KT_NS_PER_SECOND)

/* At the end. The urgent times are counted from the signal. */
#define LAST_PROFILE_NS (60 * KT_NS_PER_SECOND)
#define URGENT_PROFILE_NS (2500 * KT_NS_PER_MS)
#define FLUSH_NS (3800 * KT_NS_PER_MS)
#define CLOSE_NS (300 * KT_NS_PER_MS)
#define URGENCY_CHECK_MS 50

/* Beside its maps: for rows, names, the ledger, the store's index and the sinks' buffers. */
#define COUNTING_BYTES (24 << 20)
#define LEAST_SAMPLING_BYTES (24 << 20)
#define MIB (1 << 20)

/* Reading the sizes of maps takes a dozen files, and they change slowly. */
#define INTERVALS_BETWEEN_SIZES 60

struct kt_agent {
    const struct kt_agent_options *options;
    struct kt_scope *scope;
    struct kt_profiler *profiler;
    struct kt_counter *counter;
    struct kt_server *server;
    struct kt_books books;
    struct kt_governor governor;
    struct kt_counts counts; /* of the open interval */
    uint64_t ticks, ticks_per_interval;
    uint64_t counter_map_bytes;
    uint64_t flushed_by_ns; /* the sinks' deadline, once the agent finishes */
    bool samples_are_late;  /* the last interval was stored without its own */
    int alarms_fd;          /* an epoll set */
};

enum alarm {
    ALARM_PROFILE,
    ALARM_TURN,
    ALARM_COUNT,
};

KT_DEFINE_CLEANUP(struct kt_agent, kt_agent_close)

static int start_deliveries(struct kt_agent *agent, struct kt_error *err)
{
    const struct kt_agent_options *options = agent->options;

    for (int sink = 0; sink < KT_SINK_COUNT; sink++) {
        const struct kt_delivery_options delivery = {sink, options->sinks[sink], options->batch,
                                                     options->notices};
        if (options->sinks[sink].url &&
            kt_delivery_start(agent->books.status.store, &delivery,
                              &agent->books.status.deliveries[sink], err))
            return -1;
    }
    return 0;
}

static int open_collectors(struct kt_agent *agent, struct kt_error *err)
{
    const struct kt_agent_options *options = agent->options;
    const struct kt_counter_options counter = {.events = options->tariff.events,
                                               .by = KT_BY_CGROUP,
                                               .memory = true,
                                               .rare_drains = true,
                                               .estimated = options->estimated,
                                               .notices = options->notices};
    struct kt_sampler_options sampler = options->sampler;

    if (kt_counter_open(agent->scope, &counter, &agent->counter, err))
        return -1;
    agent->counter_map_bytes = kt_counter_map_bytes(agent->counter);

    const uint64_t counting = COUNTING_BYTES + agent->counter_map_bytes;
    if (options->max_memory < counting + LEAST_SAMPLING_BYTES)
        return kt_fail_usage(err, "--max-memory is too small for these events; give %lluM or more",
                             (unsigned long long)(counting + LEAST_SAMPLING_BYTES) / MIB + 1);
    sampler.max_memory = options->max_memory - counting;
    sampler.keys = KT_KEY_COMM | KT_KEY_CGROUP;
    sampler.workload_labels = true;
    sampler.samples_waits = true;
    sampler.drain_ns = kt_agent_tick_ns(agent);
    sampler.notices = options->notices;
    return kt_profiler_open(agent->scope, &sampler, &agent->profiler, err);
}

static void publish_overhead(struct kt_agent *agent, double sampling_share)
{
    const struct kt_counter_cost cost = kt_counter_cost(agent->counter);
    struct kt_status *status = &agent->books.status;
    KT_LOCK(&status->mutex);

    status->counter_ns = cost.switches_ns + cost.census_ns;
    status->budget_cpus = agent->governor.overhead.budget;
    status->sampling_share = sampling_share;
    status->counting_share = agent->governor.overhead.counting_share;
}

/* It follows the interval's bill, which opens the series of new cgroups. */
static int publish_waits(struct kt_agent *agent, const struct kt_profile *profile,
                         struct kt_error *err)
{
    struct kt_status *status = &agent->books.status;
    KT_LOCK(&status->mutex);

    status->neighbours.linger_ns = agent->options->linger_ns;
    if (kt_ledger_add_waits(&status->ledger, profile, status->closed_ns, err))
        return -1;
    return kt_neighbours_add(&status->neighbours, profile, status->closed_ns, err);
}

static int store(struct kt_agent *agent, struct kt_profile *profile, struct kt_error *err)
{
    struct kt_profiler_state totals = kt_profiler_state(agent->profiler);

    if ((agent->books.status.intervals + 1) % INTERVALS_BETWEEN_SIZES == 0)
        agent->counter_map_bytes = kt_counter_map_bytes(agent->counter);
    totals.map_bytes += agent->counter_map_bytes;
    publish_overhead(agent, totals.share);
    if (kt_books_store(&agent->books, profile, &totals, err))
        return -1;
    return profile && agent->options->sampler.off_cpu ? publish_waits(agent, profile, err) : 0;
}

/* Each alarm wakes the agent once, however long it stays readable. */
static int watch(const struct kt_agent *agent, int fd, enum alarm alarm, struct kt_error *err)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.u32 = alarm};

    return epoll_ctl(agent->alarms_fd, EPOLL_CTL_ADD, fd, &event)
               ? kt_fail_errno(err, errno, "cannot watch a timer")
               : 0;
}

static int start_governing(struct kt_agent *agent, int cpu_count, struct kt_error *err)
{
    struct kt_governor *governor = &agent->governor;

    *governor = (struct kt_governor){
        .options = agent->options, .counter = agent->counter, .profiler = agent->profiler};
    if (kt_governor_open(governor, cpu_count, err))
        return -1;
    publish_overhead(agent, 1);
    return governor->has_timer ? watch(agent, governor->timer_fd, ALARM_TURN, err) : 0;
}

/* The counter has been running while the sampler was loaded, and that time is no interval's. */
static int begin(struct kt_agent *agent, struct kt_error *err)
{
    KT_CLEANUP(kt_counts_free) struct kt_counts before;

    kt_counts_init(&before, KT_BY_CGROUP, agent->options->tariff.events->events.count);
    kt_counts_init(&agent->counts, before.by, before.event_count);
    if (kt_counter_drain(agent->counter, &before, err) ||
        kt_books_begin(&agent->books, agent->counter, &agent->counts, err) ||
        watch(agent, kt_profiler_alarm(agent->profiler, 0), ALARM_PROFILE, err) ||
        start_governing(agent, before.cpu_count, err))
        return -1;
    return agent->books.has_ended ? store(agent, NULL, err) : 0;
}

/* It comes last, so that an answer from /healthz means that measuring has begun. */
static int open_server(struct kt_agent *agent, struct kt_error *err)
{
    const struct kt_pages pages = kt_status_pages(&agent->books.status);

    if (!agent->options->listen)
        return 0;
    if (kt_server_start(agent->options->listen, &pages, &agent->server, err))
        return -1;
    kt_notice(&agent->options->notices, "serving http://%s/metrics",
              kt_server_address(agent->server));
    return 0;
}

static uint64_t longest_tick_ns(const struct kt_agent_options *options)
{
    const uint64_t asked_ns = options->longest_tick_ns;

    return asked_ns ? KT_MIN(KT_MAX(asked_ns, SHORTEST_TICK_NS), LONGEST_TICK_NS) : LONGEST_TICK_NS;
}

int kt_agent_open(struct kt_scope *scope, const struct kt_agent_options *options,
                  struct kt_agent **agent, struct kt_error *err)
{
    KT_CLEANUP(kt_agent_closep) struct kt_agent *made = calloc(1, sizeof(*made));

    if (!made)
        return kt_fail_memory(err);
    made->options = options;
    made->scope = scope;
    made->alarms_fd = epoll_create1(EPOLL_CLOEXEC);
    if (made->alarms_fd < 0)
        return kt_fail_errno(err, errno, "cannot watch timers");
    made->ticks_per_interval = (options->interval_ns - 1) / longest_tick_ns(options) + 1;
    if (kt_books_open(&made->books, scope, options, err) || open_collectors(made, err) ||
        begin(made, err) || start_deliveries(made, err) || open_server(made, err))
        return -1;
    *agent = KT_TAKE(made);
    return 0;
}

/* Waits for each sink's last chance, if it was given one. */
static void close_outputs(struct kt_agent *agent)
{
    kt_server_free(KT_TAKE(agent->server));
    for (int sink = 0; sink < KT_SINK_COUNT; sink++)
        kt_delivery_free(KT_TAKE(agent->books.status.deliveries[sink]));
}

bool kt_agent_close(struct kt_agent *agent)
{
    if (!agent)
        return true;
    close_outputs(agent);
    kt_governor_close(&agent->governor);
    kt_close_descriptor(&agent->alarms_fd);
    kt_counter_free(agent->counter);
    kt_neighbours_free(&agent->books.status.neighbours);
    kt_books_close(&agent->books);
    kt_counts_free(&agent->counts);

    const uint64_t deadline_ns =
        agent->flushed_by_ns ? agent->flushed_by_ns : kt_clock_ns(CLOCK_MONOTONIC) + FLUSH_NS;
    const bool closed = kt_profiler_close(agent->profiler, deadline_ns + CLOSE_NS);
    free(agent);
    return closed;
}

uint64_t kt_agent_tick_ns(const struct kt_agent *agent)
{
    return agent->options->interval_ns / agent->ticks_per_interval;
}

int kt_agent_alarm(const struct kt_agent *agent)
{
    return agent->alarms_fd;
}

static int store_ended(struct kt_agent *agent, struct kt_error *err)
{
    if (!agent->books.has_ended)
        return 0;

    struct kt_profile *profile = kt_profiler_profile(agent->profiler);
    agent->samples_are_late = !profile;
    if (store(agent, profile, err))
        return -1;
    return profile ? kt_profiler_empty(agent->profiler, err) : 0;
}

int kt_agent_wake(struct kt_agent *agent, struct kt_error *err)
{
    struct epoll_event alarms[ALARM_COUNT];
    const int count = epoll_wait(agent->alarms_fd, alarms, ALARM_COUNT, 0);

    for (int i = 0; i < count; i++)
        if (alarms[i].data.u32 == ALARM_TURN ? kt_governor_turn(&agent->governor, err)
                                             : store_ended(agent, err))
            return -1;
    return 0;
}

static int end_interval(struct kt_agent *agent, struct kt_error *err)
{
    return kt_books_end_interval(&agent->books, agent->counter, &agent->counts, err);
}

/* An interval that still waits is stored first. What came before a failure is stored too. */
static int drain_counter(struct kt_agent *agent, struct kt_error *err)
{
    struct kt_error ignored;

    if (store_ended(agent, err))
        return -1;
    if (!kt_counter_drain(agent->counter, &agent->counts, err))
        return 0;
    if (agent->counts.elapsed_ns && !end_interval(agent, &ignored))
        store_ended(agent, &ignored);
    return -1;
}

static void check_sampling(struct kt_agent *agent)
{
    const bool stuck = kt_profiler_state(agent->profiler).troubled_ns > STUCK_NS;

    if (stuck == agent->books.status.sampler_is_stuck)
        return;
    kt_notice(
        &agent->options->notices, "%s",
        stuck ? "no samples have been read for two minutes; counting goes on, but restart the agent"
              : "samples are read again");
    KT_LOCK(&agent->books.status.mutex);
    agent->books.status.sampler_is_stuck = stuck;
}

bool kt_agent_is_stuck(const struct kt_agent *agent)
{
    return agent->books.status.sampler_is_stuck;
}

int kt_agent_tick(struct kt_agent *agent, struct kt_error *err)
{
    const bool ends = ++agent->ticks % agent->ticks_per_interval == 0;

    if (drain_counter(agent, err))
        return -1;
    kt_governor_review(&agent->governor, agent->counts.cpu_count);
    if (ends && end_interval(agent, err))
        return -1;
    check_sampling(agent);
    /* Late samples go now. Were they to wait for another drain, that could be late again. */
    if (agent->samples_are_late && store_ended(agent, err))
        return -1;
    kt_profiler_drain(agent->profiler);
    if (agent->books.has_ended)
        kt_profiler_alarm(agent->profiler, PROFILE_PATIENCE_NS);
    return 0;
}

/* Returns the time from which the sinks' last chance is counted. */
static uint64_t await_last_profile(struct kt_agent *agent, bool (*is_urgent)(void *context),
                                   void *context)
{
    struct pollfd alarm = {kt_profiler_alarm(agent->profiler, LAST_PROFILE_NS), .events = POLLIN};

    while (!is_urgent(context))
        if (poll(&alarm, 1, URGENCY_CHECK_MS) > 0)
            return kt_clock_ns(CLOCK_MONOTONIC);

    const uint64_t urgent_ns = kt_clock_ns(CLOCK_MONOTONIC);
    kt_profiler_alarm(agent->profiler, URGENT_PROFILE_NS);
    TEMP_FAILURE_RETRY(poll(&alarm, 1, -1));
    return urgent_ns;
}

static int fail_unstored(const struct kt_books *books, struct kt_error *err)
{
    const struct kt_journal *journal = &books->journal;
    const char *cause = books->status.store_error.message;

    if (!kt_journal_carries(journal))
        return kt_fail(err, "the last samples were not stored: %s", cause);
    if (!journal->is_in_reserve)
        return kt_fail(err, "the last usage was not stored: %s", cause);
    if (journal->rows_past_reserve)
        kt_notice(&books->options->notices, "cgroups that the reserve holds only as %s: %zu",
                  KT_BILL_LOST, journal->rows_past_reserve);
    return kt_fail(err, "the last usage waits in the store's reserve for the next agent: %s",
                   cause);
}

int kt_agent_finish(struct kt_agent *agent, bool (*is_urgent)(void *context), void *context,
                    struct kt_error *err)
{
    struct kt_status *status = &agent->books.status;

    if (drain_counter(agent, err))
        return -1;
    kt_profiler_stop(agent->profiler);
    if (end_interval(agent, err))
        return -1;

    const uint64_t deadline_ns = await_last_profile(agent, is_urgent, context) + FLUSH_NS;
    agent->flushed_by_ns = deadline_ns;
    if (store_ended(agent, err))
        return -1;
    if (agent->samples_are_late)
        kt_notice(&agent->options->notices,
                  "the last samples were not named in time and are lost; the usage is stored");
    for (int sink = 0; sink < KT_SINK_COUNT; sink++)
        if (status->deliveries[sink])
            kt_delivery_finish(status->deliveries[sink], deadline_ns);
    close_outputs(agent);
    for (int sink = 0; status->store && sink < KT_SINK_COUNT; sink++) {
        const unsigned long long waiting = kt_store_stats(status->store).queues[sink].waiting;
        if (waiting)
            kt_notice(&agent->options->notices, "intervals not yet sent to %s: %llu; %s",
                      kt_sinks[sink]->url.name, waiting,
                      agent->options->store.folder ? "the next agent on this store sends them"
                                                   : "they are lost");
    }
    return status->store_is_out ? fail_unstored(&agent->books, err) : 0;
}
