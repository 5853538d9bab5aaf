/* The perf events that drive the sampler: one for each event and online CPU. */
#ifndef KT_COLLECT_SAMPLE_TAPS_H
#define KT_COLLECT_SAMPLE_TAPS_H

#include "collect/sample/program.h"
#include "collect/sample/scale.h"

/* What the kernel did not sample, whichever task was running. */
struct kt_tap_gaps {
    uint64_t skipped;        /* overflows that never reached the program */
    uint64_t throttles;      /* times that an event was paused for coming too fast */
    uint64_t multiplexed_ms; /* that events waited for a free counter */
    uint64_t cpus_added;     /* which ran unsampled until the next drain */
};

struct kt_taps;

/* Both must outlive the taps, which are running when this returns. */
int kt_taps_open(const struct kt_sample_plan *plan, const struct kt_sample_program *program,
                 struct kt_taps **taps, struct kt_error *err);
void kt_taps_free(struct kt_taps *taps);
void kt_taps_stop(struct kt_taps *taps);

/* Once they are stopped: adds to each CPU's `owed` what the task on it has counted. Needs :S. */
int kt_taps_flush_groups(const struct kt_taps *taps, struct kt_error *err);

/* Gives the gaps since the last call, and follows CPUs that have come or gone. */
int kt_taps_check(struct kt_taps *taps, struct kt_tap_gaps *gaps, struct kt_error *err);

/* Sets each event's scale for the time between the last two checks. */
void kt_taps_scale(const struct kt_taps *taps, struct kt_scale scales[KT_MAX_SAMPLED_EVENTS]);

#endif
