/*
 * Turns what was drained into an interval of the store. While the store cannot be written, usage
 * is carried into the next interval, and samples are counted as lost.
 */
#ifndef KT_FLEET_JOURNAL_H
#define KT_FLEET_JOURNAL_H

#include "fleet/store/usage.h"

#define KT_LOSS_STORE "store"

/* Set the store, which it borrows, and the usage's identity, currency, events and empty bill. */
struct kt_journal {
    struct kt_store *store;
    struct kt_usage usage; /* all that has not been stored yet */
    uint64_t unstored_samples;
};

/*
 * The profile gains the host's labels, the span, and the loss of what was not stored before. After
 * a failure the usage may be stored all the same, which kt_store_last_sequence tells.
 */
int kt_journal_add(struct kt_journal *journal, struct kt_span span, struct kt_profile *profile,
                   const struct kt_bill *bill, struct kt_error *err);
void kt_journal_free(struct kt_journal *journal);

/* The samples of all events. */
uint64_t kt_samples_in(const struct kt_profile *profile);

#endif
