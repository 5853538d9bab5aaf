/*
 * The agent's folder: two files for each interval, which are also the queue of every sink. Order
 * comes from sequence numbers and never from the clock. One thread adds; any thread may ask.
 */
#ifndef KT_FLEET_STORE_H
#define KT_FLEET_STORE_H

#include <limits.h>

#include "base/error.h"
#include "base/util.h"
#include "base/vec.h"

#define KT_MAX_QUEUES 4

/* In the order of writing: an interval exists once its profile does. */
enum kt_part {
    KT_PART_USAGE,
    KT_PART_PROFILE,
    KT_PART_COUNT,
};

struct kt_interval {
    uint64_t sequence;
    time_t end;          /* the second in which it ended */
    time_t end_at_boot;  /* the same on CLOCK_BOOTTIME, which no one can step */
    uint64_t disk_bytes; /* only from an open store */
};

struct kt_interval_list {
    KT_VEC(struct kt_interval) intervals;
};

static inline void kt_bytes_free(struct kt_bytes *bytes)
{
    free(bytes->data);
    *bytes = (struct kt_bytes){0};
}

/* Lists a folder's intervals, oldest first. It takes no lock. The caller frees the vector. */
int kt_store_scan(const char *folder, struct kt_interval_list *list, struct kt_error *err);

/* Fills `path` and returns it. */
const char *kt_interval_path(char path[PATH_MAX], const char *folder,
                             const struct kt_interval *interval, enum kt_part part);

struct kt_queue_options {
    const char *name; /* NULL past the last queue */
    bool in_use, takes_usage;
};

struct kt_store_options {
    const char *folder; /* made if it is missing; NULL for a temporary one */
    uint64_t max_bytes, max_age_ns, keep_usage_ns;
    struct kt_queue_options queues[KT_MAX_QUEUES];
    struct kt_notices notices;
};

/* Counted in intervals, since the store was opened. */
struct kt_queue_stats {
    uint64_t waiting, sent, refused;
    uint64_t expired; /* removed by a limit before they were sent */
};

struct kt_store_stats {
    uint64_t intervals, bytes;
    struct kt_queue_stats queues[KT_MAX_QUEUES];
};

struct kt_store;

/* Fails if another agent has the folder. */
int kt_store_open(const struct kt_store_options *options, struct kt_store **store,
                  struct kt_error *err);
void kt_store_free(struct kt_store *store);
const char *kt_store_folder(const struct kt_store *store);

/* The newest interval's sequence number, or 0. The next one gets one more. */
uint64_t kt_store_last_sequence(struct kt_store *store);

/* Adds all of an interval or none of it, and removes the oldest ones that are past a limit. */
int kt_store_add(struct kt_store *store, time_t end, const struct kt_bytes parts[KT_PART_COUNT],
                 struct kt_error *err);

/* Copies out the oldest intervals that wait for the sink, and returns how many. */
size_t kt_store_peek(struct kt_store *store, int sink, struct kt_interval *intervals, size_t limit);

/* Moves the sink's progress past `last`. Both move it in memory even if the disk fails. */
int kt_store_mark_sent(struct kt_store *store, int sink, const struct kt_interval *last,
                       struct kt_error *err);

/* The same for one refused interval, which is linked into refused-SINK/ until it expires. */
int kt_store_set_aside(struct kt_store *store, int sink, const struct kt_interval *interval,
                       struct kt_error *err);

struct kt_store_stats kt_store_stats(struct kt_store *store);

#endif
