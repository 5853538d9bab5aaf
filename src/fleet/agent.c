/*
 * An interval goes through three steps. Ticks add the counter's drains to the open interval, and
 * ask the profiler to drain too. The last tick ends it, which turns its counts into a bill. It is
 * stored and published when the profiler has finished, or has had its time.
 */
#include "fleet/agent.h"

#include <poll.h>
#include <string.h>

#include "base/lock.h"
#include "collect/counter.h"
#include "collect/scope_walk.h"
#include "fleet/marks.h"
#include "fleet/profiler.h"
#include "fleet/server/status.h"
#include "fleet/store/journal.h"
#include "host/machine.h"

/* Sets the size of the kernel's maps, however long an interval is. */
#define LONGEST_TICK_NS (10 * KT_NS_PER_SECOND)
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

/* An interval that has ended, and is not stored yet. */
struct ended {
    struct kt_bill bill;
    struct kt_span span;
    uint64_t failed_reads;
};

struct kt_agent {
    const struct kt_agent_options *options;
    struct kt_scope *scope;
    struct kt_profiler *profiler;
    struct kt_counter *counter;
    struct kt_server *server;
    struct kt_status status;
    struct kt_journal journal;
    struct kt_marks marks; /* with no folder, none are kept */
    uint64_t ticks, ticks_per_interval;
    uint64_t counter_map_bytes, overflows;
    uint64_t flushed_by_ns;
    bool samples_are_late; /* the last interval was stored without its own */
    bool told_marks, told_memory;
    /* The open interval: */
    struct kt_counts counts;
    uint64_t idle_ns; /* the machine's, at its start */
    /* The one before it: */
    bool has_ended;
    struct ended ended;
    int alarm_fd;
};

KT_DEFINE_CLEANUP(struct kt_agent, kt_agent_close)

static int open_books(struct kt_agent *agent, struct kt_error *err)
{
    const struct kt_agent_options *options = agent->options;
    const size_t event_count = options->tariff.events->events.count;
    struct kt_usage *usage = &agent->journal.usage;

    if (event_count > KT_USAGE_MAX_EVENTS)
        return kt_fail_usage(err, "the agent counts at most %d events", KT_USAGE_MAX_EVENTS);
    usage->identity = options->identity;
    usage->currency = options->tariff.prices->currency;
    usage->memory_priced = options->tariff.prices->gib_hour.given;
    for (size_t i = 0; i < event_count; i++) {
        usage->events[i] = options->tariff.events->events.items[i].name;
        if (kt_check_label_value(usage->events[i], err))
            return kt_fail_within(err, "an event's name");
        for (size_t j = 0; j < i; j++)
            if (!strcmp(usage->events[i], usage->events[j]))
                return kt_fail_usage(err, "'%s' is counted twice; name each event once",
                                     usage->events[i]);
    }
    kt_bill_init(&usage->bill, KT_BILL_ANY_DEPTH, event_count);
    kt_counts_init(&agent->counts, KT_BY_CGROUP, event_count);
    agent->status = (struct kt_status){
        .identity = &options->identity,
        .interval_ns = options->interval_ns,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .ledger = {options->max_cgroups, options->linger_ns, usage->events,
                   .event_count = event_count},
        .losses = kt_profile_new(),
    };
    return agent->status.losses ? 0 : kt_fail_memory(err);
}

static int open_store(struct kt_agent *agent, struct kt_error *err)
{
    const struct kt_agent_options *options = agent->options;
    struct kt_store_options store = options->store;
    const bool any_sink = kt_sinks_describe_queues(options->sinks, &store);

    if (!store.folder)
        kt_notice(&options->notices, "without --store, %s",
                  any_sink ? "what is not delivered when the agent stops is lost"
                           : "no profile is kept");
    if ((store.folder || any_sink) && kt_store_open(&store, &agent->status.store, err))
        return -1;
    agent->journal.store = agent->status.store;
    return 0;
}

static int start_deliveries(struct kt_agent *agent, struct kt_error *err)
{
    const struct kt_agent_options *options = agent->options;

    for (int sink = 0; sink < KT_SINK_COUNT; sink++) {
        const struct kt_delivery_options delivery = {sink, options->sinks[sink], options->batch,
                                                     options->notices};
        if (options->sinks[sink].url &&
            kt_delivery_start(agent->status.store, &delivery, &agent->status.deliveries[sink], err))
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
    sampler.drain_ns = kt_agent_tick_ns(agent);
    sampler.notices = options->notices;
    return kt_profiler_open(agent->scope, &sampler, &agent->profiler, err);
}

static void open_interval(struct kt_agent *agent, uint64_t idle_ns)
{
    kt_counts_free(&agent->counts);
    agent->idle_ns = idle_ns;
}

/* The span is measured on a steady clock and only placed by the calendar's, which may step. */
static int make_bill(struct kt_agent *agent, uint64_t idle_ns, struct kt_error *err)
{
    const uint64_t now = kt_clock_ns(CLOCK_REALTIME);
    const uint64_t duration = KT_MIN(now, agent->counts.elapsed_ns);
    struct ended *ended = &agent->ended;

    kt_bill_init(&ended->bill, KT_BILL_ANY_DEPTH, agent->counts.event_count);
    ended->span = (struct kt_span){now - duration, duration};
    ended->failed_reads = agent->counts.failed_reads;
    if (kt_bill_charge(&ended->bill, &agent->options->tariff, &agent->counts, idle_ns, err))
        return -1;
    agent->has_ended = true;
    return 0;
}

/* For the newest interval in the store, or with `ahead` for the next one. */
static int write_marks(const struct kt_agent *agent, bool ahead, struct kt_error *err)
{
    return agent->marks.folder
               ? kt_marks_write(&agent->marks, kt_store_last_sequence(agent->status.store) + ahead,
                                err)
               : 0;
}

static void tell_marks(struct kt_agent *agent, const struct kt_error *failure)
{
    if (!agent->told_marks)
        kt_notice(&agent->options->notices, "%s; until that is cured, a restart loses CPU time",
                  failure->message);
    agent->told_marks = true;
}

static int store_with(struct kt_agent *agent, struct kt_profile *profile, struct kt_error *err);

/* What cgroups used since an earlier agent's last interval becomes an interval of its own. */
static int bill_restart(struct kt_agent *agent, struct kt_error *err)
{
    uint64_t idle_ns = 0;

    if (!agent->options->store.folder || !kt_scope_walk_root(agent->scope, 0))
        return 0;
    agent->marks = (struct kt_marks){.scope = agent->scope, .folder = agent->options->store.folder};
    if (kt_marks_begin(&agent->marks, kt_store_last_sequence(agent->status.store), &agent->counts,
                       &idle_ns, err))
        return -1;
    if (agent->counts.elapsed_ns)
        return make_bill(agent, idle_ns, err) || store_with(agent, NULL, err) ? -1 : 0;
    if (write_marks(agent, false, err))
        tell_marks(agent, err);
    return 0;
}

/* The counter has been running while the sampler was loaded, and that time is no interval's. */
static int begin(struct kt_agent *agent, struct kt_error *err)
{
    if (kt_counter_drain(agent->counter, &agent->counts, err))
        return -1;
    open_interval(agent, 0);
    if (bill_restart(agent, err))
        return -1;
    open_interval(agent, kt_machine_idle_ns());
    agent->status.closed_ns = kt_clock_ns(CLOCK_MONOTONIC);
    return 0;
}

/* It comes last, so that an answer from /healthz means that measuring has begun. */
static int open_server(struct kt_agent *agent, struct kt_error *err)
{
    const struct kt_pages pages = kt_status_pages(&agent->status);

    if (!agent->options->listen)
        return 0;
    if (kt_server_start(agent->options->listen, &pages, &agent->server, err))
        return -1;
    kt_notice(&agent->options->notices, "serving http://%s/metrics",
              kt_server_address(agent->server));
    return 0;
}

int kt_agent_open(struct kt_scope *scope, const struct kt_agent_options *options,
                  struct kt_agent **agent, struct kt_error *err)
{
    KT_CLEANUP(kt_agent_closep) struct kt_agent *made = calloc(1, sizeof(*made));

    if (!made)
        return kt_fail_memory(err);
    made->options = options;
    made->scope = scope;
    const uint64_t longest_ns = options->longest_tick_ns
                                    ? KT_MIN(options->longest_tick_ns, LONGEST_TICK_NS)
                                    : LONGEST_TICK_NS;
    made->ticks_per_interval = (options->interval_ns + longest_ns - 1) / longest_ns;
    if (open_books(made, err) || open_store(made, err) || open_collectors(made, err) ||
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
        kt_delivery_free(KT_TAKE(agent->status.deliveries[sink]));
}

bool kt_agent_close(struct kt_agent *agent)
{
    if (!agent)
        return true;
    close_outputs(agent);
    kt_counter_free(agent->counter);
    kt_store_free(agent->status.store);
    kt_ledger_free(&agent->status.ledger);
    kt_profile_free(agent->status.losses);
    kt_journal_free(&agent->journal);
    kt_marks_free(&agent->marks);
    kt_bill_free(&agent->ended.bill);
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

static bool cgroup_exists(void *scope, const char *cgroup)
{
    return kt_scope_cgroup_exists(scope, cgroup);
}

/* `failure` is the store's, or NULL. */
static int publish(struct kt_agent *agent, const struct kt_profile *profile,
                   const struct kt_error *failure, struct kt_error *err)
{
    const struct kt_profiler_state sampler = kt_profiler_state(agent->profiler);
    const uint64_t overflows = kt_scope_overflows(agent->scope);
    struct kt_status *status = &agent->status;

    if (status->intervals % INTERVALS_BETWEEN_SIZES == 0)
        agent->counter_map_bytes = kt_counter_map_bytes(agent->counter);
    KT_LOCK(&status->mutex);
    status->intervals++;
    status->closed_ns = kt_clock_ns(CLOCK_MONOTONIC);
    status->samples = sampler.samples;
    status->sampler_ns = sampler.kernel_ns;
    status->map_bytes = sampler.map_bytes + agent->counter_map_bytes;
    status->failed_reads += agent->ended.failed_reads;
    status->ledger.folded += overflows - agent->overflows;
    agent->overflows = overflows;
    status->store_is_out = failure;
    if (failure) {
        status->store_failures++;
        status->store_error = *failure;
        if (kt_profile_add_loss(status->losses, "lost", KT_LOSS_STORE, kt_samples_in(profile), err))
            return -1;
    }
    for (size_t i = 0; i < kt_profile_loss_count(profile); i++) {
        const struct kt_loss *loss = kt_profile_loss(profile, i);
        /* What the store lost was counted when it happened. */
        if (strcmp(loss->reason, KT_LOSS_STORE) != 0 &&
            kt_profile_add_loss(status->losses, loss->kind, loss->reason, loss->count, err))
            return -1;
    }
    kt_ledger_prune(&status->ledger, status->closed_ns, cgroup_exists, agent->scope);
    return kt_ledger_add(&status->ledger, &agent->ended.bill, status->closed_ns, err);
}

static bool save(struct kt_agent *agent, struct kt_profile *profile, struct kt_error *failure)
{
    struct kt_error marks_failure;
    const bool marked = !write_marks(agent, true, &marks_failure);
    const bool saved =
        !agent->journal.store ||
        !kt_journal_add(&agent->journal, agent->ended.span, profile, &agent->ended.bill, failure);

    if (saved && !marked)
        tell_marks(agent, &marks_failure);
    if (!saved && !agent->status.store_is_out)
        kt_notice(&agent->options->notices,
                  "%s; until that is cured, usage waits in memory and "
                  "samples are lost",
                  failure->message);
    if (saved && agent->status.store_is_out)
        kt_notice(&agent->options->notices, "the store can be written again");
    return saved;
}

/* Stores the interval that has ended, with no samples if `profile` is NULL. */
static int store_with(struct kt_agent *agent, struct kt_profile *profile, struct kt_error *err)
{
    KT_CLEANUP(kt_profile_freep) struct kt_profile *empty = NULL;
    struct kt_error failure;

    if (!profile && !(profile = empty = kt_profile_new()))
        return kt_fail_memory(err);
    agent->has_ended = false;

    const bool saved = save(agent, profile, &failure);
    const int result = publish(agent, profile, saved ? NULL : &failure, err);
    kt_bill_free(&agent->ended.bill);
    for (int sink = 0; sink < KT_SINK_COUNT; sink++)
        if (agent->status.deliveries[sink])
            kt_delivery_wake(agent->status.deliveries[sink]);
    return result;
}

int kt_agent_alarm(const struct kt_agent *agent)
{
    return agent->has_ended ? agent->alarm_fd : -1;
}

int kt_agent_store(struct kt_agent *agent, struct kt_error *err)
{
    if (!agent->has_ended)
        return 0;

    struct kt_profile *profile = kt_profiler_profile(agent->profiler);
    agent->samples_are_late = !profile;
    if (store_with(agent, profile, err))
        return -1;
    return profile ? kt_profiler_empty(agent->profiler, err) : 0;
}

static int end_interval(struct kt_agent *agent, struct kt_error *err)
{
    const uint64_t reading = kt_machine_idle_ns(), idle_ns = KT_MAX(reading, agent->idle_ns);

    if (make_bill(agent, idle_ns - agent->idle_ns, err) ||
        (agent->marks.folder && kt_marks_advance(&agent->marks, &agent->counts, idle_ns, err)))
        return -1;
    if (agent->journal.usage.memory_priced && !agent->counts.has_memory && !agent->told_memory)
        kt_notice(&agent->options->notices, KT_BILL_NO_MEMORY);
    agent->told_memory = true;
    open_interval(agent, idle_ns);
    /* Shares of names last for an interval, so they bound its rows however long it is. */
    kt_scope_tidy(agent->scope);
    return 0;
}

/* An interval that still waits is stored first. What came before a failure is stored too. */
static int drain_counter(struct kt_agent *agent, struct kt_error *err)
{
    struct kt_error ignored;

    if (kt_agent_store(agent, err))
        return -1;
    if (!kt_counter_drain(agent->counter, &agent->counts, err))
        return 0;
    if (agent->counts.elapsed_ns && !end_interval(agent, &ignored))
        kt_agent_store(agent, &ignored);
    return -1;
}

static void check_sampling(struct kt_agent *agent)
{
    const bool stuck = kt_profiler_state(agent->profiler).troubled_ns > STUCK_NS;

    if (stuck == agent->status.sampler_is_stuck)
        return;
    kt_notice(
        &agent->options->notices, "%s",
        stuck ? "no samples have been read for two minutes; counting goes on, but restart the agent"
              : "samples are read again");
    KT_LOCK(&agent->status.mutex);
    agent->status.sampler_is_stuck = stuck;
}

bool kt_agent_is_stuck(const struct kt_agent *agent)
{
    return agent->status.sampler_is_stuck;
}

int kt_agent_tick(struct kt_agent *agent, struct kt_error *err)
{
    const bool ends = ++agent->ticks % agent->ticks_per_interval == 0;

    if (drain_counter(agent, err) || (ends && end_interval(agent, err)))
        return -1;
    check_sampling(agent);
    /* Late samples go now. Were they to wait for another drain, that could be late again. */
    if (agent->samples_are_late && kt_agent_store(agent, err))
        return -1;
    kt_profiler_drain(agent->profiler);
    if (agent->has_ended)
        agent->alarm_fd = kt_profiler_alarm(agent->profiler, PROFILE_PATIENCE_NS);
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

int kt_agent_finish(struct kt_agent *agent, bool (*is_urgent)(void *context), void *context,
                    struct kt_error *err)
{
    struct kt_status *status = &agent->status;

    if (drain_counter(agent, err))
        return -1;
    kt_profiler_stop(agent->profiler);
    if (end_interval(agent, err))
        return -1;

    const uint64_t deadline_ns = await_last_profile(agent, is_urgent, context) + FLUSH_NS;
    agent->flushed_by_ns = deadline_ns;
    if (kt_agent_store(agent, err))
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
    if (status->store_is_out)
        return kt_fail(err, "the last usage was not stored: %s", status->store_error.message);
    return 0;
}
