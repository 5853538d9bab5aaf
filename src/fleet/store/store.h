/*
 * The agent's folder: two files for each interval, which are also the queue of every sink, and
 * roll-ups of older usage. Order comes from sequence numbers and never from the clock.
 *
 * One thread adds, and any thread may ask. The store's own thread, the keeper, writes the roll-ups
 * and removes what is past a limit, so adding never waits for that work while the disk has room.
 */
#ifndef KT_FLEET_STORE_H
#define KT_FLEET_STORE_H

#include "fleet/store/catalog.h"

#define KT_MAX_QUEUES 4

struct kt_queue_options {
    const char *name; /* NULL past the last queue */
    bool in_use, takes_usage;
};

struct kt_store_options {
    const char *folder; /* made if it is missing; NULL for a temporary one */
    uint64_t max_bytes;
    uint64_t max_age_ns;    /* of intervals */
    uint64_t keep_usage_ns; /* of roll-ups and unsent usage; never less than max_age_ns */
    struct kt_queue_options queues[KT_MAX_QUEUES];
    struct kt_notices notices; /* called on the keeper's thread */
};

/* Counted in intervals, since the store was opened. */
struct kt_queue_stats {
    uint64_t waiting, sent, refused;
    uint64_t expired;       /* a limit removed the profile before it was sent */
    uint64_t expired_usage; /* and later the usage too */
};

struct kt_store_stats {
    uint64_t intervals, bytes;
    struct kt_queue_stats queues[KT_MAX_QUEUES];
};

struct kt_store;

/* Fails if another agent has the folder. */
int kt_store_open(const struct kt_store_options *options, struct kt_store **store,
                  struct kt_error *err);

/* Gives the keeper a moment to finish its work. What is left waits for the next agent. */
void kt_store_free(struct kt_store *store);
const char *kt_store_folder(const struct kt_store *store);

/* The newest interval's sequence number, or 0. The next one gets one more. */
uint64_t kt_store_last_sequence(struct kt_store *store);

/*
 * Adds an interval. It exists once its usage is written, so it may exist even after a failure:
 * kt_store_last_sequence tells. An empty profile part is left out.
 */
int kt_store_add(struct kt_store *store, time_t end, const struct kt_bytes parts[KT_PART_COUNT],
                 struct kt_error *err);

/* Waits until the keeper has done all that is due now. False if the time ran out first. */
bool kt_store_await_keeper(struct kt_store *store, uint64_t timeout_ns);

/* Copies out the oldest intervals that wait in a queue, and returns how many. */
size_t kt_store_peek(struct kt_store *store, int queue, struct kt_interval *intervals,
                     size_t limit);

/* Moves the queue's progress past `last`. Both move it in memory even if the disk fails. */
int kt_store_mark_sent(struct kt_store *store, int queue, const struct kt_interval *last,
                       struct kt_error *err);

/* The same for one refused interval, which is linked into refused-SINK/ until it expires. */
int kt_store_set_aside(struct kt_store *store, int queue, const struct kt_interval *interval,
                       struct kt_error *err);

/* How far a sink has come within an interval that takes it several requests. */
struct kt_bookmark {
    uint64_t sequence;
    uint64_t requests; /* those that must not be made again */
    bool awaits_reply; /* to the last of those */
    bool refused;      /* any of those */
};

/* A bookmark outlasts the agent. Only the queue's own thread may use it. */
struct kt_bookmark kt_store_bookmark(const struct kt_store *store, int queue);
int kt_store_set_bookmark(struct kt_store *store, int queue, const struct kt_bookmark *bookmark,
                          struct kt_error *err);

struct kt_store_stats kt_store_stats(struct kt_store *store);

#endif
