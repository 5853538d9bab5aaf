#include "fleet/agent.h"

#include <malloc.h>
#include <string.h>

#include "collect/counter.h"
#include "fleet/server/status.h"
#include "fleet/store/journal.h"
#include "host/machine.h"

/* Sets the size of the kernel's maps, however long an interval is. */
#define LONGEST_TICK_NS (10 * KT_NS_PER_SECOND)
#define FLUSH_NS (5 * KT_NS_PER_SECOND)
#define MAX_PROFILE_USES 60
#define MAX_KEPT_FRAMES 16000 /* about 4 MiB */

struct kt_agent {
    const struct kt_agent_options *options;
    struct kt_scope *scope;
    struct kt_sampler *sampler;
    struct kt_counter *counter;
    struct kt_server *server;
    struct kt_status status;
    struct kt_journal journal;
    uint64_t ticks, ticks_per_interval;
    unsigned profile_uses;
    /* The open interval: */
    struct kt_profile *profile;
    struct kt_counts counts;
    uint64_t idle_ns; /* the machine's, at its start */
};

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
    agent->profile = kt_profile_new();
    agent->status = (struct kt_status){
        .identity = &options->identity,
        .interval_ns = options->interval_ns,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .ledger = {options->max_cgroups, options->linger_ns, usage->events,
                   .event_count = event_count},
        .losses = kt_profile_new(),
    };
    return agent->profile && agent->status.losses ? 0 : kt_fail_memory(err);
}

static int open_outputs(struct kt_agent *agent, struct kt_error *err)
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

    sampler.keys = KT_KEY_COMM | KT_KEY_CGROUP;
    sampler.workload_labels = true;
    sampler.drain_ns = kt_agent_tick_ns(agent);
    sampler.notices = options->notices;
    if (kt_sampler_open(agent->scope, &sampler, &agent->sampler, err) ||
        kt_counter_open(agent->scope, &counter, &agent->counter, err))
        return -1;
    agent->idle_ns = kt_machine_idle_ns();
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
    KT_CLEANUP(kt_agent_freep) struct kt_agent *made = calloc(1, sizeof(*made));

    if (!made)
        return kt_fail_memory(err);
    made->options = options;
    made->scope = scope;
    made->ticks_per_interval = (options->interval_ns + LONGEST_TICK_NS - 1) / LONGEST_TICK_NS;
    if (open_books(made, err) || open_outputs(made, err) || open_collectors(made, err) ||
        open_server(made, err))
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

void kt_agent_free(struct kt_agent *agent)
{
    if (!agent)
        return;
    close_outputs(agent);
    kt_counter_free(agent->counter);
    kt_sampler_free(agent->sampler);
    kt_store_free(agent->status.store);
    kt_ledger_free(&agent->status.ledger);
    kt_profile_free(agent->status.losses);
    kt_journal_free(&agent->journal);
    kt_profile_free(agent->profile);
    kt_counts_free(&agent->counts);
    free(agent);
}

uint64_t kt_agent_tick_ns(const struct kt_agent *agent)
{
    return agent->options->interval_ns / agent->ticks_per_interval;
}

static int drain(struct kt_agent *agent, struct kt_error *err)
{
    struct kt_error later;
    const int failed = kt_counter_drain(agent->counter, &agent->counts, err);

    if (kt_sampler_drain(agent->sampler, agent->profile, failed ? &later : err) || failed)
        return -1;
    kt_scope_tidy(agent->scope);
    return 0;
}

static bool cgroup_exists(void *scope, const char *cgroup)
{
    return kt_scope_cgroup_exists(scope, cgroup);
}

/* The caller holds the status's mutex. `failure` is the store's, or NULL. */
static int publish(struct kt_agent *agent, const struct kt_bill *bill,
                   const struct kt_error *failure, struct kt_error *err)
{
    const struct kt_sampler_stats sampler = kt_sampler_stats(agent->sampler);
    struct kt_status *status = &agent->status;

    status->intervals++;
    status->closed_ns = kt_clock_ns(CLOCK_MONOTONIC);
    status->samples = sampler.samples;
    status->sampler_ns = sampler.kernel_ns;
    if (!agent->profile_uses) /* it changes slowly, and takes a dozen files to read */
        status->map_bytes = sampler.map_bytes + kt_counter_map_bytes(agent->counter);
    status->failed_reads += agent->counts.failed_reads;
    status->store_is_out = failure;
    if (failure) {
        status->store_failures++;
        status->store_error = *failure;
        if (kt_profile_add_loss(status->losses, "lost", KT_LOSS_STORE,
                                kt_samples_in(agent->profile), err))
            return -1;
    }
    for (size_t i = 0; i < kt_profile_loss_count(agent->profile); i++) {
        const struct kt_loss *loss = kt_profile_loss(agent->profile, i);
        /* What the store lost was counted when it happened. */
        if (strcmp(loss->reason, KT_LOSS_STORE) != 0 &&
            kt_profile_add_loss(status->losses, loss->kind, loss->reason, loss->count, err))
            return -1;
    }
    kt_ledger_prune(&status->ledger, status->closed_ns, cgroup_exists, agent->scope);
    return kt_ledger_add(&status->ledger, bill, status->closed_ns, err);
}

/* The span is measured on a steady clock and only placed by the calendar's, which may step. */
static bool save(struct kt_agent *agent, const struct kt_bill *bill, struct kt_error *failure)
{
    const uint64_t now = kt_clock_ns(CLOCK_REALTIME);
    const uint64_t duration = KT_MIN(now, agent->counts.elapsed_ns);
    const struct kt_span span = {now - duration, duration};
    const bool saved = !agent->journal.store ||
                       !kt_journal_add(&agent->journal, span, agent->profile, bill, failure);

    if (!saved && !agent->status.store_is_out)
        kt_notice(&agent->options->notices,
                  "%s; until that is cured, usage waits in memory and "
                  "samples are lost",
                  failure->message);
    if (saved && agent->status.store_is_out)
        kt_notice(&agent->options->notices, "the store can be written again");
    return saved;
}

/* Naming is the dearest part of a drain, so a profile's frames serve the next intervals too. */
static int empty_profile(struct kt_agent *agent, struct kt_error *err)
{
    if (++agent->profile_uses < MAX_PROFILE_USES &&
        kt_profile_frame_count(agent->profile) < MAX_KEPT_FRAMES) {
        kt_profile_clear(agent->profile);
        return 0;
    }
    kt_profile_free(agent->profile);
    /* An agent lives for months, and must not keep the memory of its busiest interval. */
    malloc_trim(0);
    agent->profile_uses = 0;
    agent->profile = kt_profile_new();
    return agent->profile ? 0 : kt_fail_memory(err);
}

static int end_interval(struct kt_agent *agent, struct kt_error *err)
{
    const size_t event_count = agent->counts.event_count;
    const uint64_t reading = kt_machine_idle_ns(), idle_ns = KT_MAX(reading, agent->idle_ns);
    KT_CLEANUP(kt_bill_free) struct kt_bill bill;
    struct kt_error failure;

    kt_bill_init(&bill, KT_BILL_ANY_DEPTH, event_count);
    if (kt_bill_charge(&bill, &agent->options->tariff, &agent->counts, idle_ns - agent->idle_ns,
                       err))
        return -1;
    if (agent->journal.usage.memory_priced && !bill.has_memory && !agent->status.intervals)
        kt_notice(&agent->options->notices, KT_BILL_NO_MEMORY);
    const bool saved = save(agent, &bill, &failure);
    pthread_mutex_lock(&agent->status.mutex);
    const int result = publish(agent, &bill, saved ? NULL : &failure, err);
    pthread_mutex_unlock(&agent->status.mutex);
    if (result)
        return -1;

    agent->idle_ns = idle_ns;
    kt_counts_free(&agent->counts);
    kt_counts_init(&agent->counts, KT_BY_CGROUP, event_count);
    return empty_profile(agent, err);
}

/* What was drained before a failure is stored all the same. */
static int drain_or_end(struct kt_agent *agent, struct kt_error *err)
{
    struct kt_error ignored;

    if (!drain(agent, err))
        return 0;
    if (agent->counts.elapsed_ns)
        end_interval(agent, &ignored);
    return -1;
}

int kt_agent_tick(struct kt_agent *agent, struct kt_error *err)
{
    if (drain_or_end(agent, err))
        return -1;
    if (++agent->ticks % agent->ticks_per_interval)
        return 0;
    if (end_interval(agent, err))
        return -1;
    for (int sink = 0; sink < KT_SINK_COUNT; sink++)
        if (agent->status.deliveries[sink])
            kt_delivery_wake(agent->status.deliveries[sink]);
    return 0;
}

int kt_agent_finish(struct kt_agent *agent, struct kt_error *err)
{
    struct kt_status *status = &agent->status;

    kt_sampler_stop(agent->sampler);
    if (drain_or_end(agent, err) || end_interval(agent, err))
        return -1;
    const uint64_t deadline_ns = kt_clock_ns(CLOCK_MONOTONIC) + FLUSH_NS;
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
