/*
 * Each cgroup's totals since the agent started, as Prometheus series. A series excludes the
 * cgroups below that have their own, so series add up. Their number is bounded.
 */
#ifndef KT_FLEET_LEDGER_H
#define KT_FLEET_LEDGER_H

#include "base/map.h"
#include "fleet/store/usage.h"
#include "profile/profile.h"

/* Set the first four fields and zero the rest. */
struct kt_ledger {
    size_t max_cgroups;        /* past it, cgroups of the most crowded branch go to an ancestor */
    uint64_t linger_ns;        /* how long a removed cgroup stays after its last charge */
    const char *const *events; /* borrowed: one for each of a bill's counts */
    size_t event_count;
    struct kt_map accounts;
    size_t size; /* of the accounts: one each, and more for a long path */
    bool has_memory;
    uint64_t folded; /* rows charged to an ancestor */
};

/* `now_ns` is on any steady clock. */
int kt_ledger_add(struct kt_ledger *ledger, const struct kt_bill *bill, uint64_t now_ns,
                  struct kt_error *err);

/* Adds a profile's waits, if it has any, to the series that the bills so far have opened. */
int kt_ledger_add_waits(struct kt_ledger *ledger, const struct kt_profile *profile, uint64_t now_ns,
                        struct kt_error *err);

/* Drops the cgroups that have lingered and for which `exists` is false. */
void kt_ledger_prune(struct kt_ledger *ledger, uint64_t now_ns,
                     bool (*exists)(void *context, const char *cgroup), void *context);

/* Makes a copy that can be written and freed, but not changed. Free it after a failure too. */
int kt_ledger_copy(const struct kt_ledger *from, struct kt_ledger *into, struct kt_error *err);

void kt_ledger_write(FILE *out, const struct kt_ledger *ledger);
void kt_ledger_free(struct kt_ledger *ledger);

#endif
