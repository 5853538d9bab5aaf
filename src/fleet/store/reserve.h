/*
 * Disk space that is taken ahead of time, for usage that a full disk keeps out of the store. It is
 * written over in place, which needs no new block, and the next agent finds it there.
 */
#ifndef KT_FLEET_RESERVE_H
#define KT_FLEET_RESERVE_H

#include "base/error.h"
#include "base/util.h"
#include "base/vec.h"
#include "profile/profile.h"

/* A usage file that waits to become an interval. */
struct kt_parcel {
    struct kt_span span;
    struct kt_bytes usage;
};

/* What the reserve holds. A zeroed one is empty, and it owns its parcels' bytes. */
struct kt_backlog {
    KT_VEC(struct kt_parcel) parcels; /* the oldest first */
    uint64_t sequence;                /* the store's newest when it was written */
    uint64_t tag;                     /* of the marks that lie just past the last parcel */
    uint64_t unstored_samples;
};

/* Set the first two fields, and zero the rest. It borrows the folder. */
struct kt_reserve {
    const char *folder;
    uint64_t max_bytes;
    uint64_t file_bytes; /* the room in each of its two files */
    uint64_t edition;    /* of the newest backlog in them, or 0 */
};

/* How much of a store's size limit goes to its reserve. */
uint64_t kt_reserve_share(uint64_t store_bytes);

/* Takes as much of `max_bytes` as the disk can spare now. It costs nothing once it has all. */
void kt_reserve_grow(struct kt_reserve *reserve);

/* Fills a zeroed backlog with the newest whole one, if any. The caller frees it even on failure. */
int kt_reserve_read(struct kt_reserve *reserve, struct kt_backlog *backlog, struct kt_error *err);

/* The size of the largest usage file that fits as one more parcel. */
size_t kt_reserve_room(const struct kt_reserve *reserve, const struct kt_backlog *backlog);

/* Writes and syncs the backlog, followed by `last`. On failure the one before it stays. */
int kt_reserve_write(struct kt_reserve *reserve, const struct kt_backlog *backlog,
                     const struct kt_parcel *last, struct kt_error *err);

/* Call it once the store has all that the reserve holds. */
void kt_reserve_clear(struct kt_reserve *reserve);

/* Removes the oldest parcel. */
void kt_backlog_shift(struct kt_backlog *backlog);
void kt_backlog_free(struct kt_backlog *backlog);

/* Opens or makes a file that is written over in place, as far as its file system allows. */
int kt_open_in_place(const char *path);

#endif
