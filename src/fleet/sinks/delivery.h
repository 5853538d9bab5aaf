/* A thread that works through one sink's queue, so that no server can delay a drain. */
#ifndef KT_FLEET_DELIVERY_H
#define KT_FLEET_DELIVERY_H

#include "fleet/sinks/sink.h"

#define KT_MAX_BATCH 360

struct kt_delivery_options {
    int sink; /* its place in kt_sinks */
    struct kt_endpoint endpoint;
    size_t batch;              /* intervals to gather, for a sink that takes several at once */
    struct kt_notices notices; /* called on the thread */
};

struct kt_delivery_stats {
    uint64_t failures; /* tries that will be repeated */
    uint64_t unknown;  /* requests that may or may not have arrived, and are not repeated */
    uint64_t bytes;
};

struct kt_delivery;

/* The store must outlive the delivery. */
int kt_delivery_start(struct kt_store *store, const struct kt_delivery_options *options,
                      struct kt_delivery **delivery, struct kt_error *err);

/* Call it after adding to the store. */
void kt_delivery_wake(struct kt_delivery *delivery);

/* Sends what waits, until the first failure or this time on CLOCK_MONOTONIC. Does not block. */
void kt_delivery_finish(struct kt_delivery *delivery, uint64_t deadline_ns);

/* Waits for the end of kt_delivery_finish; without one, stops at once. */
void kt_delivery_free(struct kt_delivery *delivery);

struct kt_delivery_stats kt_delivery_stats(const struct kt_delivery *delivery);

/* The pause after some failures in a row. `random` spreads a fleet's retries over half of it. */
uint64_t kt_backoff_ns(unsigned failures, uint32_t random);

#endif
