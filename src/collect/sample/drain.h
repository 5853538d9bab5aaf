/* What a sampler is made of, for sampler.c, which sets it up, and drain.c, which empties it. */
#ifndef KT_COLLECT_SAMPLE_DRAIN_H
#define KT_COLLECT_SAMPLE_DRAIN_H

#include "collect/sample/holdings.h"
#include "collect/sample/rows.h"
#include "collect/sample/tally.h"
#include "collect/sample/taps.h"
#include "collect/sample/waits.h"

struct kt_sampler {
    struct kt_sample_plan plan;
    struct kt_budget budget;
    struct kt_sample_program program;
    struct kt_announced announced;
    struct kt_intake intake;
    struct kt_rows kernel_rows;
    struct kt_taps *taps;
    struct kt_waits waits;
    struct kt_holdings holdings;
    uint64_t map_bytes;   /* of those that do not grow */
    uint64_t deadline_ns; /* of a reader's job */

    /* For the rest, which the readers' thread uses between drains. It comes before other locks. */
    pthread_mutex_t rows_lock;
    struct kt_tally tally;
    uint64_t collected_ns; /* when the kernel's rows were last taken; 0 until sampling begins */
    bool look_failed;
    struct kt_error look_error;
    struct kt_sample_control drained; /* the counts as of the last drain */
    uint64_t epoch_ns;                /* when the current epoch began */
    bool sweep_due, hurried;
    size_t swept_bytes, swept_sources; /* what the last sweep left */
    uint64_t drained_unix_ns, drained_ns, stopped_ns;
    _Atomic uint64_t rows, row_bytes;
    uint64_t known_bytes;
};

/* The readers' `on_turn`: goes on with late walks, and takes rows if they cannot wait for a drain.
 */
uint64_t kt_sampler_on_turn(void *context, bool holder_ended);

/* Gives the kernel side what tenants may share until the next drain. */
void kt_sampler_renew_shares(struct kt_sampler *sampler);

#endif
