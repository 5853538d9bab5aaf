/* Steers the programs of --off-cpu from a run's start to its end. Without that option it is idle.
 */
#ifndef KT_COLLECT_SAMPLE_WAITS_H
#define KT_COLLECT_SAMPLE_WAITS_H

#include "collect/sample/tally.h"

/* A zeroed one may be closed. */
struct kt_waits {
    const struct kt_sample_plan *plan; /* NULL without --off-cpu */
    struct kt_sample_program *program;
    struct ring_buffer *bell;
    pid_t abandoned; /* a child that was reading a blocked task's memory, and has not ended yet */
};

/* Begins to follow threads, and finds the stacks of those that are blocked. Nothing is charged yet.
 */
int kt_waits_open(struct kt_waits *waits, const struct kt_sample_plan *plan,
                  struct kt_sample_program *program, struct kt_error *err);
void kt_waits_close(struct kt_waits *waits);

/* Where waits are sampled: takes this share of the usual number of stacks. */
void kt_waits_set_share(const struct kt_waits *waits, double share);

/*
 * Before a drain, puts the open waits into rows where that is due. `stopped_ns` is 0 until the run
 * is over; after that, nothing more is followed.
 */
int kt_waits_flush(struct kt_waits *waits, uint64_t stopped_ns, struct kt_error *err);

/* Keeps the stacks that threads refer to, for a later drain. */
int kt_waits_keep(const struct kt_waits *waits, struct kt_tally *tally, struct kt_error *err);

#endif
