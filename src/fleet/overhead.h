/*
 * The arithmetic of --max-overhead: from what the agent's parts cost, how much of its sampling and
 * of its estimated counting it can afford. It reads no clock and changes nothing; governor.h does.
 * Times are in seconds, and rates in CPUs.
 */
#ifndef KT_FLEET_OVERHEAD_H
#define KT_FLEET_OVERHEAD_H

#include <stdbool.h>

/* The budget of this long may be spent ahead, as it is when programs are first named. */
#define KT_OVERHEAD_RESERVE_SECONDS 300.0
#define KT_LEAST_COUNTING_SHARE 0.005

/* What was spent during a span. */
struct kt_spending {
    double span;
    double fixed;                  /* on what no share changes, such as exact counting */
    double counting, counted_span; /* on the estimated events' turns, and how long those were */
    double sampling;               /* of this span or, since drains come late, of an earlier one */
    double sampled_span;           /* that span times its sampling share; 0 if there is no news */
    double waits, followed_span;   /* the same two for following waits at switches */
};

/* Set the first two fields, and call kt_overhead_start. The budget may change at any time. */
struct kt_overhead {
    double budget;
    double least_sampling_share;

    double sampling_share, counting_share, wait_share; /* the decision: above 0, and 1 for all */
    bool is_beyond_reach; /* what is fixed is over the budget by itself */

    double reserve;
    double fixed_spent, fixed_span;   /* sums in which the past fades */
    double sampling, counting, waits; /* what each would cost at a share of 1 */
};

void kt_overhead_start(struct kt_overhead *overhead);

/* Takes in a span, and decides the shares for the next. */
void kt_overhead_review(struct kt_overhead *overhead, const struct kt_spending *spent);

#endif
