/* One interval's exact counts and costs, and its stored form: gzipped JSON. */
#ifndef KT_FLEET_USAGE_H
#define KT_FLEET_USAGE_H

#include <jansson.h>
#include <zlib.h>

#include "fleet/labels.h"
#include "fleet/store/store.h"
#include "metric/cost.h"

#define KT_USAGE_VERSION 2
#define KT_USAGE_MAX_EVENTS 256

#define KT_BILL_NO_MEMORY                                                                          \
    "memory is not in this bill: it needs -G or -a, and cgroups with the memory controller"

/* It owns the bill, and borrows the other strings: from `document`, if it was read. */
struct kt_usage {
    struct kt_identity identity;
    struct kt_span span;
    const char *currency;
    bool memory_priced; /* the agent had a price for memory, whether or not it could measure any */
    const char *events[KT_USAGE_MAX_EVENTS]; /* one for each of the bill's counts */
    struct kt_bill bill;                     /* every name is clean text */
    int version;                             /* of the file that it was read from */
    json_t *document;
};

/* The caller frees `json`. */
int kt_usage_encode(const struct kt_usage *usage, struct kt_bytes *json, struct kt_error *err);

/* Fills a zeroed usage, which the caller frees even on failure. */
int kt_usage_read(const char *path, struct kt_usage *usage, struct kt_error *err);
void kt_usage_free(struct kt_usage *usage);

/* CPU time is kept in whole nanoseconds, so that sums are exact in any order. */
uint64_t kt_usage_cpu_ns(const struct kt_bill_row *row);

/* Whether a failure to read one of a store's files means that the file is damaged or gone. */
static inline bool kt_usage_is_lost(const struct kt_error *err)
{
    return !err->code || err->code == ENOENT || err->code == EIO || err->code == EBADMSG ||
           err->code == EUCLEAN || err->code == EISDIR;
}

/* The rest serves roll-ups too. Labels are a JSON object, in their order. NULL without memory. */
json_t *kt_labels_encode(struct kt_labels labels);

/* The items borrow from the object. */
int kt_labels_decode(json_t *object, struct kt_label *items, size_t limit, size_t *count,
                     struct kt_error *err);

/* Adds each of the three to a row's object, unless it is zero. It takes over `row`. */
json_t *kt_extras_encode(json_t *row, double extra_cost, const struct kt_unused *unused,
                         const struct kt_uncounted *uncounted);

/* Leaves the values as they are where the row has none. */
int kt_extras_decode(json_t *row, double *extra_cost, struct kt_unused *unused,
                     struct kt_uncounted *uncounted, struct kt_error *err);

/* Fails with the code ENOTSUP if the object's version is past `newest`. */
int kt_usage_check_version(const json_t *object, int newest, struct kt_error *err);

/* Fails if reading the file has. */
int kt_usage_check_stream(gzFile file, struct kt_error *err);

/* Fails with the reason why the file's text could not be parsed. Zero errno before parsing. */
int kt_usage_fail_to_parse(gzFile file, const json_error_t *problem, struct kt_error *err);

#endif
