/*
 * The agent: a counter and a sampler on one scope, feeding the store, /metrics and the sinks. The
 * caller's thread counts, bills and stores. It never waits for the sampler, which has a thread of
 * its own (profiler.h): an interval whose samples are late is stored without them, and they go
 * into a later one.
 */
#ifndef KT_FLEET_AGENT_H
#define KT_FLEET_AGENT_H

#include "collect/sampler.h"
#include "fleet/pods/options.h"
#include "fleet/sinks/delivery.h"
#include "fleet/store/usage.h"

/* The agent borrows these options, and all that they point to, for its whole life. */
struct kt_agent_options {
    struct kt_identity identity;
    uint64_t interval_ns;
    uint64_t longest_tick_ns;          /* 0 for the default */
    uint64_t max_memory;               /* of all its processes and maps */
    double max_overhead;               /* the same for CPU time, in percent of the online CPUs */
    struct kt_sampler_options sampler; /* the agent sets its keys, drain time, memory and notices */
    struct kt_tariff tariff;           /* its events are the ones to count */
    const bool *estimated;             /* for each of those: it may be counted in turns */
    struct kt_store_options store;     /* with no folder, there is a store only for sinks */
    struct kt_pod_options pods;
    struct kt_endpoint sinks[KT_SINK_COUNT];
    size_t batch;
    const char *listen; /* NULL for no server */
    size_t max_cgroups;
    uint64_t linger_ns;
    struct kt_notices notices; /* called on several threads */
};

struct kt_agent;

/* Measuring has begun when this returns. The scope must outlive the agent. */
int kt_agent_open(struct kt_scope *scope, const struct kt_agent_options *options,
                  struct kt_agent **agent, struct kt_error *err);

/* False if the sampler's thread is stuck. The process should then exit, and not free the options.
 */
bool kt_agent_close(struct kt_agent *agent);

/* How often to call kt_agent_tick: the interval, or a whole fraction of a long one. */
uint64_t kt_agent_tick_ns(const struct kt_agent *agent);

/* Drains the kernel's maps, and ends the interval if it is due. It does not block. */
int kt_agent_tick(struct kt_agent *agent, struct kt_error *err);

/* A descriptor. Once it is readable, call kt_agent_wake. */
int kt_agent_alarm(const struct kt_agent *agent);

/*
 * Does what is due between ticks: it stores and publishes an interval whose samples have come, and
 * begins or ends a turn of counting. A full disk is no failure.
 */
int kt_agent_wake(struct kt_agent *agent, struct kt_error *err);

/* Whether sampling has not worked for so long that a restart is the best cure. */
bool kt_agent_is_stuck(const struct kt_agent *agent);

/*
 * Ends the last interval, which must reach the store, and gives the sinks a few seconds. From the
 * moment that `is_urgent` is true, this and kt_agent_close take about 4 seconds at most.
 */
int kt_agent_finish(struct kt_agent *agent, bool (*is_urgent)(void *context), void *context,
                    struct kt_error *err);

#endif
