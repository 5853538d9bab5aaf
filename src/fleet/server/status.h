/* What the agent shows over HTTP. The draining thread writes it, and the server's thread reads. */
#ifndef KT_FLEET_STATUS_H
#define KT_FLEET_STATUS_H

#include <pthread.h>

#include "fleet/server/ledger.h"
#include "fleet/server/neighbours.h"
#include "fleet/server/server.h"
#include "fleet/sinks/delivery.h"

/* It owns the ledger, the neighbours and the losses, and borrows the rest. */
struct kt_status {
    const struct kt_identity *identity;
    struct kt_store *store;                        /* may be NULL */
    struct kt_delivery *deliveries[KT_SINK_COUNT]; /* NULL for a sink that is not in use */
    uint64_t interval_ns;

    pthread_mutex_t mutex; /* guards the rest, and is never held over a network's I/O */
    struct kt_ledger ledger;
    struct kt_neighbours neighbours;
    struct kt_profile *losses; /* holds only losses: all since the start */
    uint64_t samples, intervals, failed_reads, store_failures, lost_rows;
    uint64_t sampler_ns, counter_ns, map_bytes;
    double budget_cpus, sampling_share, counting_share;
    uint64_t readers_ns, readers_bytes; /* of the sampler's child processes */
    uint64_t closed_ns;                 /* when the last interval ended, on CLOCK_MONOTONIC */
    bool sampler_is_stuck;
    bool store_is_out;
    struct kt_error store_error;
};

struct kt_pages kt_status_pages(struct kt_status *status);

#endif
