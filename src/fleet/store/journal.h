/*
 * Turns what was drained into an interval of the store. While the store cannot be written, usage
 * is carried into the next interval and kept in the reserve, and samples are counted as lost.
 */
#ifndef KT_FLEET_JOURNAL_H
#define KT_FLEET_JOURNAL_H

#include "fleet/store/reserve.h"
#include "fleet/store/usage.h"

#define KT_LOSS_STORE "store"

/* Carried usage has at most this many cgroups. Further ones are summed in [lost]. */
#define KT_MAX_CARRIED_ROWS 50000

/*
 * Keeps another record, the marks, in step with the usage on disk. Each state of that usage has a
 * tag. `prepare` comes before the write that leads to a state, and `commit` once that is done.
 */
struct kt_journal_follower {
    void (*prepare)(void *context, uint64_t tag);
    void (*commit)(void *context);
    void *context;
};

/* Set the store, which it borrows, and the usage's identity, currency, events and empty bill. */
struct kt_journal {
    struct kt_store *store;
    struct kt_journal_follower follower; /* may stay zeroed */
    struct kt_usage usage;               /* all of this agent's that has not been stored yet */
    uint64_t unstored_samples;
    uint64_t lost_rows;          /* times that a cgroup was carried as [lost] */
    struct kt_reserve reserve;   /* with no folder, there is none */
    struct kt_backlog inherited; /* what earlier agents left in it, and is not stored yet */
    bool is_in_reserve;          /* all of `usage` is */
    size_t rows_past_reserve;    /* its cgroups that are there only as part of [lost] */
};

/*
 * Takes up to `max_bytes` of the store's disk as a reserve. What earlier agents left there is
 * stored with the next interval, as intervals of its own, since their settings may have differed.
 */
int kt_journal_open_reserve(struct kt_journal *journal, uint64_t max_bytes, struct kt_error *err);

/* The tag of the state that earlier agents left. Ask before adding. */
uint64_t kt_journal_tag(const struct kt_journal *journal);

/*
 * The profile gains the host's labels, the span, and the loss of what was not stored before. After
 * a failure the usage may be stored all the same, which kt_journal_carries tells.
 */
int kt_journal_add(struct kt_journal *journal, struct kt_span span, struct kt_profile *profile,
                   const struct kt_bill *bill, struct kt_error *err);
bool kt_journal_carries(const struct kt_journal *journal);
void kt_journal_free(struct kt_journal *journal);

/* The samples of all events. */
uint64_t kt_samples_in(const struct kt_profile *profile);

#endif
