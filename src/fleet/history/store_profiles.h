/* A pass over a store's profiles for a caller that remembers some of them, or shows progress. */
#ifndef KT_FLEET_HISTORY_STORE_PROFILES_H
#define KT_FLEET_HISTORY_STORE_PROFILES_H

#include "fleet/history/history.h"
#include "fleet/store/catalog.h"

/* In profiles. Another process may watch it. */
struct kt_progress {
    _Atomic size_t done, total;
};

/* Only `visit` must be set. */
struct kt_profile_walk {
    /* Is offered each interval before its file is opened, and returns 1 if it needs no file. */
    int (*recall)(void *context, const struct kt_interval *interval, struct kt_error *err);
    kt_profile_visitor *visit;
    void *context;
    struct kt_progress *progress;
};

/* Otherwise like kt_store_visit_profiles. */
int kt_store_walk_profiles(const char *folder, const struct kt_filter *filter,
                           const struct kt_notices *notices, const struct kt_profile_walk *walk,
                           struct kt_error *err);

#endif
