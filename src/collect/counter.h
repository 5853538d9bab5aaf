/* Exact counting: one set of counters a CPU, charged in BPF to whoever ran. */
#ifndef KT_COLLECT_COUNTER_H
#define KT_COLLECT_COUNTER_H

#include "collect/scope.h"
#include "event/event.h"
#include "metric/counts.h"

struct kt_counter_options {
    const struct kt_event_list *events; /* may be empty; must outlive the counter */
    unsigned by;                        /* a set of enum kt_count_by */
    bool memory;                        /* also measure memory, if the target is made of cgroups */
    bool rare_drains;  /* a visit to every task at each costs less than a program at each switch */
    uint32_t max_rows; /* between two drains; 0 for the default */
    const bool *estimated; /* for each event: it may be counted in turns. NULL if none may */
    struct kt_notices notices;
};

struct kt_counter;

/* Counting has begun when this returns. Events that the machine lacks are marked, not fatal. */
int kt_counter_open(struct kt_scope *scope, const struct kt_counter_options *options,
                    struct kt_counter **counter, struct kt_error *err);
void kt_counter_free(struct kt_counter *counter);

/*
 * Adds all since the last drain to `counts`, which kt_counts_init made for these events. No gap
 * lies between two drains. Drain about once a second, so that the maps stay small. Memory has no
 * process or CPU: it goes to the row whose key has the cgroup alone. duration_time is not counted
 * in rows, since it does not add up across them: it is the table's elapsed_ns.
 */
int kt_counter_drain(struct kt_counter *counter, struct kt_counts *counts, struct kt_error *err);

/* Whether a rest would save anything: some estimated event is read at switches. */
bool kt_counter_can_rest(const struct kt_counter *counter);

/*
 * Begins or ends a rest, in which the estimated events are enabled but not running, as if they were
 * multiplexed. All else stays exact. Where it can, the counter then runs no program at switches.
 */
int kt_counter_rest(struct kt_counter *counter, bool resting, struct kt_error *err);

/* The time so far in the counter's BPF programs, estimated by timing some of their runs. */
struct kt_counter_cost {
    uint64_t switches_ns, census_ns;
};

struct kt_counter_cost kt_counter_cost(const struct kt_counter *counter);

/* The kernel memory of the counter's maps. */
uint64_t kt_counter_map_bytes(const struct kt_counter *counter);

#endif
