/*
 * Stands in for an event that had no counter while a cgroup ran: in no turn, or in none of the
 * kernel's rotations. Scaling cannot help then, so the rate of what was counted elsewhere is used.
 */
#ifndef KT_METRIC_ESTIMATE_H
#define KT_METRIC_ESTIMATE_H

#include "base/map.h"
#include "metric/counts.h"

/* An event's recent counts, and the time that they were counted for. A zeroed one knows nothing. */
struct kt_event_rate {
    double events, running_ns;
};

void kt_event_rate_learn(struct kt_event_rate *rate, const struct kt_count *count);

/* The events in so much time at this rate, or NaN if none was ever counted. */
double kt_event_rate_estimate(const struct kt_event_rate *rate, double ns);

/*
 * The time for which the event was wanted, if it has no running time to be scaled by. Otherwise 0.
 * A turn can be too brief to be timed, so the count may still have a value, which is a lower bound.
 */
uint64_t kt_count_missed_ns(const struct kt_count *count);

/* The rates of each recent cgroup, and of all together. A zeroed one is empty. */
struct kt_estimator {
    struct kt_map cgroups; /* by a hash of the path */
    struct kt_event_rate *overall;
    uint64_t spans;
};

/* Takes in the tasks' rows of one span. All spans must have the same events. */
int kt_estimator_learn(struct kt_estimator *estimator, const struct kt_counts *span,
                       struct kt_error *err);

/*
 * The raw count of an event that a learnt row has missed: at its cgroup's own rate or, if that has
 * none, at the rate of all. NaN if the event has never been counted.
 */
double kt_estimator_guess(const struct kt_estimator *estimator, const struct kt_count_row *row,
                          size_t event);

void kt_estimator_free(struct kt_estimator *estimator);

#endif
