/* Turns counts into a bill. A row excludes descendants that have a row, so rows add up. */
#ifndef KT_METRIC_COST_H
#define KT_METRIC_COST_H

#include "event/event.h"
#include "metric/estimate.h"
#include "metric/price.h"

/* The rows that are no cgroup. */
#define KT_BILL_IDLE "[idle]"   /* with a host price: the CPUs' idle time */
#define KT_BILL_OTHER "[other]" /* with a host price: all that ran outside the target */
#define KT_BILL_LOST "[lost]"   /* usage that found no room in the kernel's maps */

#define KT_BILL_ANY_DEPTH (~0U)

enum kt_charge_rule {
    KT_CHARGE_DEFAULT, /* usage; for past usage, whatever the agent charged */
    KT_CHARGE_USAGE,
    KT_CHARGE_RESERVED, /* the larger of request and usage */
};

/* What was requested and not used, and what a bill by reservation makes of that. */
struct kt_unused {
    double cpu_seconds, gib_hours;
    double cost; /* their part of the row's cost by reservation */
    double
        surcharge; /* the row's cost by reservation, less its cost by usage; [idle]'s is negative */
    unsigned requests; /* a set of enum kt_requests */
};

/* What a cost owes to priced events that did not hold a counter all the time. */
struct kt_uncounted {
    double cost;            /* the part of the cost that is an estimate, for the time without one */
    double unknown_seconds; /* CPU time for which nothing gave an estimate, so the cost lacks it */
};

struct kt_bill_row {
    const char *name; /* a cgroup's path, "" for the root, or one of the names above */
    bool is_cgroup;
    struct kt_labels labels; /* the cgroup's, the outermost first */
    double cpu_seconds, gib_hours;
    double cost;
    double extra_cost; /* the part that is not for CPU time used: memory, events, unused requests */
    struct kt_unused unused;
    struct kt_uncounted uncounted;
    struct kt_count *counts; /* one an event */
};

/* Owns its rows, which are in order of first sight. */
struct kt_bill {
    unsigned depth; /* a cgroup with more names in its path is charged to its ancestor */
    size_t event_count;
    KT_VEC(struct kt_bill_row) rows;
    struct kt_intern names, labels;
    uint64_t elapsed_ns;
    bool has_memory;
    bool reserved;   /* costs are for the larger of request and usage */
    double discount; /* taken off the rows in all, so that they do not exceed the host's price */
};

/* How a machine is billed. It borrows all that it points to. */
struct kt_tariff {
    const struct kt_prices *prices;
    const struct kt_event_list *events; /* the ones that were counted */
    bool whole_machine;                 /* the target is -a */
    bool reserved;                      /* it charges by KT_CHARGE_RESERVED */
    uint64_t memory_bytes;              /* the machine's, from kt_machine_memory_bytes */
    struct kt_estimator *estimator;     /* learns from each span; with NULL, a span stands alone */
};

/* Appends each priced event to `events`, unless it is there. Fails if one cannot be counted. */
int kt_prices_add_events(const struct kt_prices *prices, struct kt_event_list *events,
                         struct kt_event_catalog *catalog, struct kt_error *err);

/* Fails if the prices contradict each other on this machine. Call it before measuring. */
int kt_tariff_check(const struct kt_tariff *tariff, struct kt_error *err);

void kt_bill_init(struct kt_bill *bill, unsigned depth, size_t event_count);

/* Leaves an empty bill, which can be used again. */
void kt_bill_free(struct kt_bill *bill);

/* How much of a cgroup's path names the row that it is charged to. */
size_t kt_bill_name_length(const struct kt_bill *bill, const char *path);

/* Finds or adds the row, which stays in place until the next call. NULL when memory runs out. */
struct kt_bill_row *kt_bill_row(struct kt_bill *bill, const char *name, bool is_cgroup);

/* The same for a cgroup. The row copies the labels that apply at its depth, if it has fewer. */
struct kt_bill_row *kt_bill_cgroup(struct kt_bill *bill, const char *path, struct kt_labels labels);

/* Adds all of a row's amounts. */
void kt_bill_row_add(struct kt_bill_row *sum, const struct kt_bill_row *row, size_t event_count);
void kt_unused_add(struct kt_unused *sum, const struct kt_unused *part);
void kt_uncounted_add(struct kt_uncounted *sum, const struct kt_uncounted *part);

/* The row's name as it is shown: the root is "/". */
const char *kt_bill_row_label(const struct kt_bill_row *row);

/* False for [idle] and [other], which have a cost but are no use of the machine by the target. */
bool kt_bill_row_is_usage(const struct kt_bill_row *row);

/*
 * Adds one span of a counter whose keys include KT_BY_CGROUP. No cost is ever negative. With a
 * host price, the span's costs add up to that price for its time. `idle_ns` matters only then, and
 * only for a target short of the whole machine: it is how far kt_machine_idle_ns moved.
 */
int kt_bill_charge(struct kt_bill *bill, const struct kt_tariff *tariff,
                   const struct kt_counts *span, uint64_t idle_ns, struct kt_error *err);

/* The cost of usage at the CPU and memory prices alone. */
double kt_usage_cost(const struct kt_prices *prices, double cpu_seconds, double gib_hours);

/* Gives a notice, and is true, if the rows were cut by over 1% to fit the host's price. */
bool kt_bill_tell_cut(const struct kt_bill *bill, const struct kt_prices *prices,
                      const struct kt_notices *notices);

/* Gives a notice for each of its two figures that is not zero. */
void kt_uncounted_tell(const struct kt_uncounted *uncounted, const struct kt_notices *notices);

#endif
