/* The inside of an open store, which only the files of this folder see. */
#ifndef KT_FLEET_STORE_STATE_H
#define KT_FLEET_STORE_STATE_H

#include "base/lock.h"
#include "fleet/store/ages.h"
#include "fleet/store/store.h"

struct kt_queue {
    struct kt_queue_options options;
    int progress_fd, bookmark_fd; /* -1 for a queue that is not in use */
    struct kt_bookmark bookmark;
    /* Under the store's mutex: */
    uint64_t done; /* the last sequence number that needs no sending */
    struct kt_queue_stats stats;
};

struct kt_store {
    char folder[PATH_MAX - 2 * KT_STORE_NAME_SIZE];
    bool temporary;
    int fd; /* the folder, which also carries the lock */
    uint64_t max_bytes, max_age_ns, keep_usage_ns;
    struct kt_ages ages;
    struct kt_notices notices;
    struct kt_queue queues[KT_MAX_QUEUES];
    int queue_count;

    pthread_t keeper;
    bool keeper_started;

    pthread_mutex_t mutex; /* guards the rest, and is never held over I/O */
    pthread_cond_t changed;
    struct kt_catalog catalog; /* the adder appends intervals, and the keeper does all else */
    uint64_t last_sequence;
    uint64_t bytes[KT_LEVEL_COUNT];
    uint64_t last_interval_bytes; /* of the last interval, whether or not it found room */
    uint64_t rounds_asked, rounds_done;
    uint64_t profiles_gone; /* no interval up to this sequence number has a profile */
    bool closing;
    bool write_found_no_room; /* since the keeper's last round began */
    bool disk_was_full;       /* ever */
    bool said_rolling_fails, said_bills_go;
};

static inline bool kt_store_is_disk_full(const struct kt_error *err)
{
    return err->code == ENOSPC || err->code == EDQUOT;
}

/* Writes a whole file or none of it. */
int kt_store_write_file(const char *path, const struct kt_bytes *bytes, struct kt_error *err);

/* The keeper's thread. It runs a round whenever one is asked for, until the store closes. */
void *kt_keeper_run(void *context);

/* Before the keeper runs: removes the oldest profile. False if only the newest is left. */
bool kt_keeper_remove_profile(struct kt_store *store);

/* Finds the roll-up of a level that holds an interval. */
bool kt_rollup_covering(const struct kt_catalog *catalog, enum kt_level level, uint64_t sequence,
                        struct kt_entry *cover);

/* With the mutex held: rolls up one hour or day that is over. Returns 1, 0 if none is, or -1. */
int kt_rollup_next(struct kt_store *store, struct kt_error *err);

/*
 * With the mutex held: sees to it that a sound roll-up of `level` holds the oldest entry of the
 * level below. Returns 1 and that roll-up's last interval, 0 if that is past `through`, or -1.
 */
int kt_rollup_secure(struct kt_store *store, enum kt_level level, uint64_t through, uint64_t *last,
                     struct kt_error *err);

/* Reads a queue's files and, if it is in use, opens them. */
int kt_queue_open(struct kt_store *store, struct kt_queue *queue, struct kt_error *err);

/* With the mutex held: counts, for each queue that waits for it, that a part is being removed. */
void kt_queues_lose(struct kt_store *store, const struct kt_interval *interval, enum kt_part part);

/* With the mutex held: the last sequence number whose usage no queue waits for. */
uint64_t kt_queues_usage_sent(const struct kt_store *store);

/* Removes a part's file, and its links among the intervals that were set aside. */
void kt_store_unlink(const struct kt_store *store, const struct kt_interval *interval,
                     enum kt_part part);

#endif
