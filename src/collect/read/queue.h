/*
 * The jobs that wait for a lane, and each tenant's standing: how much of the readers' time it has
 * had, and whether it has caused trouble of late.
 */
#ifndef KT_COLLECT_READ_QUEUE_H
#define KT_COLLECT_READ_QUEUE_H

#include "collect/read/lane.h"

enum kt_reader_kind {
    KT_OPENERS,
    KT_PARSERS,
    KT_READER_KINDS
};
enum kt_lane_speed {
    KT_USUAL,
    KT_SLOW,
    KT_LANE_SPEEDS
};

/* The second of one kind within a minute brings a minute's penalty. */
enum kt_offence {
    KT_STALLED, /* a job held others up; the penalty is the slow lane */
    KT_OVERRAN, /* a job reached its deadline; the penalty is to be refused */
    KT_OFFENCES,
};

struct kt_queued_job {
    struct kt_job job; /* its subject is NULL if nobody waits for it */
    struct kt_culprit culprit;
    struct kt_queued_job *next;
    bool retried;
    char body[];
};

/* A zeroed one is empty. */
struct kt_queue {
    struct kt_queued_job *first, **end;
    struct kt_map accounts; /* by tenant */
    uint64_t now_ns, aged_ns;
};

/* NULL when memory runs out. Freeing a KT_CLOSE closes its descriptors. */
struct kt_queued_job *kt_queued_job_new(const struct kt_job *job, struct kt_culprit culprit);
void kt_queued_job_free(struct kt_queued_job *queued);
const struct kt_culprit *kt_queued_job_culprit(struct kt_queued_job *queued);

void kt_queue_add(struct kt_queue *queue, struct kt_queued_job *queued);
struct kt_queued_job *kt_queue_remove(struct kt_queue *queue, struct kt_queued_job **link);

/* The link to the next job for a lane, leaving out those for `except` unless it is NULL; or NULL.
 */
struct kt_queued_job **kt_queue_choose(struct kt_queue *queue, enum kt_reader_kind kind,
                                       enum kt_lane_speed speed, const struct kt_culprit *except);

/* Reads the clock, and lets the past count for less. */
void kt_queue_age(struct kt_queue *queue);
void kt_queue_charge(struct kt_queue *queue, uint64_t tenant, uint64_t used_ns);
void kt_queue_blame(struct kt_queue *queue, uint64_t tenant, enum kt_offence offence);
bool kt_queue_penalises(const struct kt_queue *queue, uint64_t tenant, enum kt_offence offence);

void kt_queue_free(struct kt_queue *queue);

#endif
