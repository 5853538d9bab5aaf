/*
 * The store folders that the explorer shows, with a digest of the profiles that it has read. The
 * server fills the digest a little at a time, and each query's process inherits it.
 */
#ifndef KT_FLEET_EXPLORER_STORES_H
#define KT_FLEET_EXPLORER_STORES_H

#include "fleet/explorer/digest.h"
#include "fleet/history/store_profiles.h"

/* Set the first three fields and zero the rest. It borrows the folders. */
struct kt_stores {
    const char *const *folders;
    size_t count;
    size_t max_bytes;            /* of the digest; a query reads for itself what does not fit */
    struct kt_catalog *catalogs; /* one a folder */
    struct kt_digest digest;
    struct kt_intern files;              /* the profiles that have been tried */
    KT_VEC(struct kt_digested) digested; /* one a file; with no rows.data if it was unreadable */
    uint64_t emptied_ns;
};

/* Lists the folders anew. A full digest is emptied now and then, to let newer intervals in. */
int kt_stores_refresh(struct kt_stores *stores, struct kt_error *err);
void kt_stores_free(struct kt_stores *stores);

/* When the newest listed interval ended; 0 if there is none. */
uint64_t kt_stores_newest_unix_ns(const struct kt_stores *stores);

/*
 * An estimate takes one interval in `stride`, spread evenly, and counts it that many times. This is
 * the stride at which the period takes a moment to read: 1 if all that is left of it does.
 */
size_t kt_stores_stride(const struct kt_stores *stores, const struct kt_filter *period);

/*
 * Reads listed profiles of the period for a moment, the newest first, on up to `threads` threads.
 * Returns whether more are left to read, and have room.
 */
bool kt_stores_fill(struct kt_stores *stores, const struct kt_filter *period, size_t stride,
                    size_t threads, struct kt_progress *progress);

/* Sums the period's profiles by function, and keeps only the filter's keys. The caller frees it. */
int kt_stores_sum(struct kt_stores *stores, const struct kt_filter *filter, size_t stride,
                  const struct kt_notices *notices, struct kt_progress *progress,
                  struct kt_profile **profile, struct kt_error *err);

#endif
