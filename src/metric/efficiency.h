/*
 * The ratios that past usage keeps: IPC, and the miss rates of branches and of the cache. Each is a
 * pair of sums, to which an interval adds only if it counted both events. So hosts that count
 * different events, or none, can share a row.
 */
#ifndef KT_METRIC_EFFICIENCY_H
#define KT_METRIC_EFFICIENCY_H

#include "base/intern.h"
#include "metric/counts.h"

#define KT_EFFICIENCY_RATIOS 3

struct kt_efficiency_ratio {
    const char *key;                     /* as in a live bill */
    const char *numerator, *denominator; /* the events' names */
    double factor;                       /* 100 for a percentage */
};

extern const struct kt_efficiency_ratio kt_efficiency_ratios[KT_EFFICIENCY_RATIOS];

struct kt_ratio_sums {
    double numerator, denominator; /* each interval's are scaled by its own running share */
    double counted_ns;             /* the CPU time for which both events held a counter */
};

/* A zeroed one has no ratios. */
struct kt_efficiency {
    double cpu_ns; /* all of it, counted or not */
    struct kt_ratio_sums ratios[KT_EFFICIENCY_RATIOS];
};

/* Of one row in one interval. */
struct kt_efficiency kt_efficiency_of(const char *const *events, const struct kt_count *counts,
                                      size_t event_count, uint64_t cpu_ns);

void kt_efficiency_add(struct kt_efficiency *sum, const struct kt_efficiency *part);

/* NaN if its events were never counted. */
double kt_efficiency_value(const struct kt_efficiency *efficiency, size_t ratio);

/* The least percentage of the CPU time that one of its ratios stands on. NaN if it has none. */
double kt_efficiency_counted_pct(const struct kt_efficiency *efficiency);

/* The efficiency of each cgroup, without its descendants. A zeroed one is empty. */
struct kt_cgroup_efficiencies {
    struct kt_intern paths;
    KT_VEC(struct kt_efficiency) by_id; /* of the path */
};

int kt_cgroup_efficiencies_add(struct kt_cgroup_efficiencies *cgroups, const char *path,
                               const struct kt_efficiency *part, struct kt_error *err);
void kt_cgroup_efficiencies_free(struct kt_cgroup_efficiencies *cgroups);

/* That of one cgroup, or with NULL the sum of all. */
struct kt_efficiency kt_cgroup_efficiency(const struct kt_cgroup_efficiencies *cgroups,
                                          const char *path);

#endif
