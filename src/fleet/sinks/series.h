/* What the sinks that take only profiles share: one interval's rows, in the order of cgroups. */
#ifndef KT_FLEET_SERIES_H
#define KT_FLEET_SERIES_H

#include "fleet/sinks/sink.h"
#include "fleet/store/usage.h"

#define KT_SERVICE_NAME_SIZE 2048
#define KT_TYPE_NAME_SIZE 128

struct kt_series_row {
    const char *cgroup;
    uint32_t index; /* in the profile */
};

struct kt_series {
    struct kt_usage usage;
    struct kt_profile *profile;
    KT_VEC(struct kt_series_row) rows; /* in the same order each time that the interval is read */
};

/* Reads the batch's first interval into a zeroed struct, which the caller frees even on failure. */
int kt_series_read(const struct kt_batch *batch, struct kt_series *series, struct kt_error *err);
void kt_series_free(struct kt_series *series);

static inline struct kt_row kt_series_row(const struct kt_series *series, size_t at)
{
    return kt_profile_row(series->profile, series->rows.items[at].index);
}

/* The place after the last row that has the cgroup of row `at`. */
size_t kt_series_end(const struct kt_series *series, size_t at);

/* Whether the label can differ between the rows of one cgroup. */
bool kt_label_varies_in_cgroup(const char *key);

/* The labels of the host and the cgroup of row `at`, with service_name, which may use `service`. */
void kt_series_labels(const struct kt_series *series, size_t at, struct kt_label_set *labels,
                      char service[KT_SERVICE_NAME_SIZE]);

/* The event as a sample type: "cpu", "inuse_space", or else its name in letters, digits and _. */
const char *kt_series_type(const struct kt_profile_event *event, char name[KT_TYPE_NAME_SIZE]);

/* Pyroscope gives this the status of a limit on the rate, but waiting does not cure it. */
bool kt_reply_is_series_limit(const struct kt_reply *reply);

#endif
