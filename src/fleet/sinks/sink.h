/*
 * A sink is a back end that the agent sends its intervals to. One descriptor says all about it:
 * the options, the store's queues, the deliveries and /metrics are made from the list below. To
 * add a sink, write its descriptor and put it in that list.
 */
#ifndef KT_FLEET_SINK_H
#define KT_FLEET_SINK_H

#include "fleet/sinks/http.h"

/* The intervals of one try, oldest first. */
struct kt_batch {
    const char *folder;
    const struct kt_interval *intervals;
    size_t count;
    struct kt_store *store; /* with `queue`, for a sink that keeps a bookmark */
    int queue;
    _Atomic uint64_t *unknown; /* counts requests that the server may or may not have taken */
    const struct kt_notices *notices;
};

enum kt_urgency {
    KT_URGENCY_NONE,
    KT_URGENCY_BATCH, /* one is ready to be sent */
    KT_URGENCY_STOPPING,
};

/* The time between two batches, in which a sink may do other work. */
struct kt_pause {
    const struct kt_endpoint *endpoint;
    const char *folder;
    const struct kt_notices *notices;
    enum kt_urgency (*urgency)(void *context);
    void *context;
};

/* An option of `ktally agent`. A sink that lacks the option leaves it zeroed. */
struct kt_sink_option {
    const char *name, *help;
};

struct kt_sink {
    /* Its name is the option that gives its URL, and names its files in the store and its series.
     */
    struct kt_sink_option url;
    struct kt_sink_option auth_file, tenant;
    const char *title; /* for messages */
    const char *auth_variable, *auth_file_variable;
    bool takes_usage;  /* so the store keeps the usage that waits for it */
    size_t max_batch;  /* intervals */
    size_t state_size; /* of what it remembers between batches, which starts zeroed */
    enum kt_outcome (*send)(void *state, struct kt_http *http, const struct kt_batch *batch,
                            struct kt_error *err);
    /* Called whenever the sink has caught up with its queue. May be NULL. */
    void (*tend)(void *state, struct kt_http *http, const struct kt_pause *pause);
    void (*release)(void *state); /* may be NULL */
};

#define KT_SINK_COUNT 3

extern const struct kt_sink kt_clickhouse_sink, kt_pyroscope_sink, kt_otlp_sink;

/* A sink's place in this list is also the number of its queue in the store. */
extern const struct kt_sink *const kt_sinks[KT_SINK_COUNT];

/* Describes each sink's queue, which is in use if its endpoint has a URL. True if any is. */
bool kt_sinks_describe_queues(const struct kt_endpoint endpoints[KT_SINK_COUNT],
                              struct kt_store_options *store);

/* The queue's bookmark if it is in the batch's first interval, or else one at the start of that. */
struct kt_bookmark kt_batch_bookmark(const struct kt_batch *batch);

/* Adds one of a batch's profiles to `profile`. */
int kt_batch_read_profile(const struct kt_batch *batch, size_t index, struct kt_profile *profile,
                          struct kt_error *err);

/*
 * What a failure to read or encode means: a damaged file is refused, while a shortage of memory
 * or descriptors passes.
 */
enum kt_outcome kt_local_failure(const struct kt_error *err);

#endif
