/*
 * Usage summed over intervals, and its stored form, the roll-up: gzipped JSON lines. A summary
 * keeps what a bill needs, which of the counts of events is only their ratios.
 */
#ifndef KT_FLEET_SUMMARY_H
#define KT_FLEET_SUMMARY_H

#include "fleet/store/usage.h"
#include "metric/efficiency.h"

#define KT_SUMMARY_VERSION 1

/* A roll-up holds at most this many charges, so that no tenant can crowd out older bills. */
#define KT_SUMMARY_MAX_CHARGES 5000

/* All that one cgroup used under one set of labels, in one currency and by one rule. */
struct kt_charge {
    const char *name; /* as in a bill's row */
    const char *currency;
    struct kt_labels host;   /* `host` itself, then the host's labels */
    struct kt_labels labels; /* the cgroup's own */
    bool is_cgroup;
    bool reserved; /* the cost is for the larger of request and usage */
    /* Each of these holds if it did in any interval: */
    bool has_memory, lacks_memory;
    bool memory_unbilled; /* memory had a price, but was not measured */
    uint64_t cpu_ns;
    uint64_t unpriced_ns; /* CPU time for which the agent charged nothing */
    double gib_hours, cost, extra_cost;
    struct kt_unused unused;
    struct kt_uncounted uncounted;
    struct kt_efficiency efficiency;
    uint64_t start_ns, end_ns;
};

/* A zeroed one is empty. It owns all that its charges point to. */
struct kt_summary {
    KT_VEC(struct kt_charge) charges;
    struct kt_intern keys, strings;
    uint64_t intervals;
    uint64_t first_end_ns, last_end_ns; /* when the earliest and the latest of them ended */
    uint64_t folded;                    /* charges that were moved to an ancestor */
};

void kt_summary_free(struct kt_summary *summary);

/* Adds a copy of the charge to the one with the same name, labels, currency and rule, if any. */
int kt_summary_add(struct kt_summary *summary, const struct kt_charge *charge,
                   struct kt_error *err);
int kt_summary_merge(struct kt_summary *summary, const struct kt_summary *from,
                     struct kt_error *err);

/*
 * Moves charges to their cgroups' ancestors until about `limit` are left. Siblings get equal
 * shares of the limit, so only a cgroup with more than its share loses detail. Totals stay, and
 * so do namespaces and, up to a number, workloads.
 */
int kt_summary_fold(struct kt_summary *summary, size_t limit, struct kt_error *err);

/* Fills a zeroed summary from a file of any level. The caller frees it even on failure. */
int kt_summary_read(const char *path, enum kt_level level, struct kt_summary *summary,
                    struct kt_error *err);

/* Makes a roll-up's bytes, which the caller frees even on failure. */
int kt_summary_pack(const struct kt_summary *summary, struct kt_bytes *packed,
                    struct kt_error *err);

#endif
