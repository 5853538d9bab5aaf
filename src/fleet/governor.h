/*
 * Keeps the agent within --max-overhead. It measures what the agent's threads, child processes and
 * BPF programs cost, and has overhead.h decide. It then lowers the sample rate, and has the counter
 * rest between turns. All of it runs on the thread that counts.
 */
#ifndef KT_FLEET_GOVERNOR_H
#define KT_FLEET_GOVERNOR_H

#include "collect/counter.h"
#include "fleet/agent.h"
#include "fleet/overhead.h"
#include "fleet/profiler.h"

/* Totals, as last read. */
struct kt_governor_marks {
    uint64_t at_ns, thread_ns;
    struct kt_counter_cost counter;
    uint64_t sampling_ns, waits_ns, followed_ns, drained_ns, sampled_ns;
};

/* It borrows the first three fields, which the caller sets. A zeroed one may be closed. */
struct kt_governor {
    const struct kt_agent_options *options;
    struct kt_counter *counter;
    struct kt_profiler *profiler;

    struct kt_overhead overhead;
    struct kt_governor_marks marks;
    bool has_timer;
    int timer_fd; /* once it is readable, call kt_governor_turn */
    bool resting;
    uint64_t turn_began_ns;
    unsigned seed;
    bool told_sampling, told_counting, told_waits, told_beyond_reach;
};

/* What was spent before this is not held against the budget. */
int kt_governor_open(struct kt_governor *governor, int cpu_count, struct kt_error *err);
void kt_governor_close(struct kt_governor *governor);

/* Call it at each tick, with the number of CPUs that are online. */
void kt_governor_review(struct kt_governor *governor, int cpu_count);

int kt_governor_turn(struct kt_governor *governor, struct kt_error *err);

#endif
