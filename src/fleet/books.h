/*
 * The agent's books: all that becomes of an interval's counts. They are priced when the interval
 * ends, and then wait for its profile. Both go to the store, and their totals to /metrics.
 */
#ifndef KT_FLEET_BOOKS_H
#define KT_FLEET_BOOKS_H

#include "fleet/agent.h"
#include "fleet/marks.h"
#include "fleet/pods/reservations.h"
#include "fleet/profiler.h"
#include "fleet/server/status.h"
#include "fleet/store/journal.h"

/* Start from a zeroed one, and close it even if opening fails. It borrows the first two fields. */
struct kt_books {
    const struct kt_agent_options *options;
    struct kt_scope *scope;
    struct kt_status status; /* the books own its store */
    struct kt_journal journal;
    struct kt_reservations *reservations; /* NULL until there is a sign of pods */
    struct kt_marks marks;                /* with no folder, none are kept */
    struct kt_estimator estimator;
    uint64_t idle_ns;              /* the machine's, when the last interval ended */
    uint64_t overflows;            /* the scope's, as far as they are published */
    struct kt_error marks_failure; /* of the last write of the marks that failed */
    bool is_only_in_memory;        /* usage waits, and the reserve did not take it */
    bool told_marks, told_memory, told_cut, told_lost_rows, told_reserve;

    bool has_ended; /* an interval has, and is not stored yet; the rest describes it */
    struct kt_bill bill;
    struct kt_span span;
    uint64_t failed_reads;
};

int kt_books_open(struct kt_books *books, struct kt_scope *scope,
                  const struct kt_agent_options *options, struct kt_error *err);
void kt_books_close(struct kt_books *books);

/*
 * Call it right after the drain with which the first interval begins. What cgroups used since an
 * earlier agent's last interval then ends as an interval of its own. It may drain the counter into
 * `counts`, the first interval's empty table.
 */
int kt_books_begin(struct kt_books *books, struct kt_counter *counter, struct kt_counts *counts,
                   struct kt_error *err);

/*
 * Ends an interval, right after its last drain. The one before it must have been stored. Pods get
 * their unused requests. `counts` becomes the next interval's table, into which it may drain.
 */
int kt_books_end_interval(struct kt_books *books, struct kt_counter *counter,
                          struct kt_counts *counts, struct kt_error *err);

/*
 * Stores and publishes the interval that has ended, with no samples if `profile` is NULL. The map
 * bytes in `totals` include the counter's. A store that cannot be written is no failure.
 */
int kt_books_store(struct kt_books *books, struct kt_profile *profile,
                   const struct kt_profiler_state *totals, struct kt_error *err);

#endif
