/* The agent: a sampler and a counter on one scope, feeding the store, /metrics and the sinks. */
#ifndef KT_FLEET_AGENT_H
#define KT_FLEET_AGENT_H

#include "collect/sampler.h"
#include "fleet/sinks/delivery.h"
#include "fleet/store/usage.h"

/* The agent borrows these options, and all that they point to, for its whole life. */
struct kt_agent_options {
    struct kt_identity identity;
    uint64_t interval_ns;
    struct kt_sampler_options sampler; /* the agent sets its keys, drain time and notices */
    struct kt_tariff tariff;           /* its events are the ones to count */
    struct kt_store_options store;     /* with no folder, there is a store only for sinks */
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
void kt_agent_free(struct kt_agent *agent);
KT_DEFINE_CLEANUP(struct kt_agent, kt_agent_free)

/* How often to call kt_agent_tick: the interval, or a whole fraction of a long one. */
uint64_t kt_agent_tick_ns(const struct kt_agent *agent);

/* Drains the kernel's maps, and ends the interval if it is due. A full disk is no failure. */
int kt_agent_tick(struct kt_agent *agent, struct kt_error *err);

/* Ends the last interval, which must reach the store, and gives the sinks a few seconds. */
int kt_agent_finish(struct kt_agent *agent, struct kt_error *err);

#endif
