/*
 * The agent's sampler, on a thread of its own. Draining a sampler names the code of tenants, which
 * can be slow or fail, so the thread that counts and bills never does it and never has to wait.
 * All of these functions are for that other thread.
 */
#ifndef KT_FLEET_PROFILER_H
#define KT_FLEET_PROFILER_H

#include "collect/sampler.h"

struct kt_profiler;

/* Sampling has begun when this returns. What the options point to must outlive the thread. */
int kt_profiler_open(struct kt_scope *scope, const struct kt_sampler_options *options,
                     struct kt_profiler **profiler, struct kt_error *err);

/*
 * Waits for the thread until a time on CLOCK_MONOTONIC. If it has not ended by then it is
 * abandoned, and the result is false: the process should exit without freeing what it borrows.
 */
bool kt_profiler_close(struct kt_profiler *profiler, uint64_t deadline_ns);

/* Starts a drain, unless one is under way. */
void kt_profiler_drain(struct kt_profiler *profiler);

/* Has sampling stopped, and one last drain made, after any that is under way. */
void kt_profiler_stop(struct kt_profiler *profiler);

/* As kt_sampler_set_share and kt_sampler_set_wait_share do, from the end of the next drain on. */
void kt_profiler_set_share(struct kt_profiler *profiler, double share, double wait_share);

/*
 * A descriptor that becomes readable once no drain is under way, or after `patience_ns`. It stays
 * so until the next call.
 */
int kt_profiler_alarm(struct kt_profiler *profiler, uint64_t patience_ns);

/* All that was drained since the last emptying, until the next drain; NULL during one. */
struct kt_profile *kt_profiler_profile(struct kt_profiler *profiler);

/* Call it only while there is a profile. */
int kt_profiler_empty(struct kt_profiler *profiler, struct kt_error *err);

struct kt_profiler_state {
    uint64_t followed_ns; /* the sum of the spans between drains, each times its share for waits */
    uint64_t samples, kernel_ns, switches_ns,
        map_bytes;                      /* as in kt_sampler_stats, at the last drain */
    uint64_t readers_ns, readers_bytes; /* the same */
    uint64_t drained_ns;                /* when that was, on CLOCK_MONOTONIC */
    uint64_t sampled_ns;                /* that clock again, but running at the share */
    double share;                       /* of the sample rate, since then */
    uint64_t troubled_ns; /* for how long drains have been asked for, and none has succeeded */
};

struct kt_profiler_state kt_profiler_state(struct kt_profiler *profiler);

#endif
