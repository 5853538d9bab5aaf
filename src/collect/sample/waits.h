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

    /* Sampled waits are followed for one turn in each round, if `scale` is over 1. */
    _Atomic uint64_t scale;
    uint64_t round_ns;       /* when the round at hand began; 0 to have a new one begin */
    uint64_t turn_offset_ns; /* in the round; a turn that reaches its end goes on at its start */
    uint64_t changed_ns;     /* when the turn or the rest at hand began */
    uint64_t rested_ns;      /* the caller may take from it */
};

/* Begins to follow threads, and finds the stacks of those that are blocked. Nothing is charged yet.
 */
int kt_waits_open(struct kt_waits *waits, const struct kt_sample_plan *plan,
                  struct kt_sample_program *program, struct kt_error *err);
void kt_waits_close(struct kt_waits *waits);

/* Begins or ends a turn, if that is due. Sets the time at which to call it again, or UINT64_MAX. */
int kt_waits_take_turns(struct kt_waits *waits, uint64_t *due_ns, struct kt_error *err);

/*
 * Before a drain, puts the open waits into rows where that is due. `stopped_ns` is 0 until the run
 * is over; after that, nothing more is followed.
 */
int kt_waits_flush(struct kt_waits *waits, uint64_t stopped_ns, struct kt_error *err);

/* Keeps the stacks that threads refer to, for a later drain. */
int kt_waits_keep(const struct kt_waits *waits, struct kt_tally *tally, struct kt_error *err);

#endif
