/* What delivery needs of a back end. */
#ifndef KT_FLEET_SINK_H
#define KT_FLEET_SINK_H

#include "fleet/sinks/http.h"

struct kt_batch {
    const char *folder;
    const struct kt_interval *intervals;
    size_t count;
};

struct kt_sink {
    size_t max_batch;  /* intervals */
    size_t state_size; /* of what it remembers between batches, which starts zeroed */
    enum kt_outcome (*send)(void *state, struct kt_http *http, const struct kt_batch *batch,
                            struct kt_error *err);
    void (*release)(void *state); /* may be NULL */
};

extern const struct kt_sink kt_clickhouse_sink, kt_pyroscope_sink;

/* Adds one of a batch's profiles to `profile`. */
int kt_batch_read_profile(const struct kt_batch *batch, size_t index, struct kt_profile *profile,
                          struct kt_error *err);

/*
 * What a failure to read or encode means: a damaged file is
 * refused, while a shortage of memory or descriptors passes.
 */
enum kt_outcome kt_local_failure(const struct kt_error *err);

#endif
