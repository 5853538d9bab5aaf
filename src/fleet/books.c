/* Prices an interval, moves the marks past it, and hands it to the journal and the ledger. */
#include "fleet/books.h"

#include <string.h>

#include "base/lock.h"
#include "collect/scope_walk.h"
#include "fleet/pods/directory.h"
#include "host/machine.h"

static int open_accounts(struct kt_books *books, struct kt_error *err)
{
    const struct kt_agent_options *options = books->options;
    const size_t event_count = options->tariff.events->events.count;
    struct kt_usage *usage = &books->journal.usage;

    if (event_count > KT_USAGE_MAX_EVENTS)
        return kt_fail_usage(err, "the agent counts at most %d events", KT_USAGE_MAX_EVENTS);
    usage->identity = options->identity;
    usage->currency = options->tariff.prices->currency;
    usage->memory_priced = options->tariff.prices->gib_hour.given;
    for (size_t i = 0; i < event_count; i++) {
        usage->events[i] = options->tariff.events->events.items[i].name;
        if (kt_check_label_value(usage->events[i], err))
            return kt_fail_within(err, "an event's name");
        for (size_t j = 0; j < i; j++)
            if (!strcmp(usage->events[i], usage->events[j]))
                return kt_fail_usage(err, "'%s' is counted twice; name each event once",
                                     usage->events[i]);
    }
    kt_bill_init(&usage->bill, KT_BILL_ANY_DEPTH, event_count);
    books->status = (struct kt_status){
        .identity = &options->identity,
        .interval_ns = options->interval_ns,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .ledger = {options->max_cgroups, options->linger_ns, usage->events,
                   .event_count = event_count},
        .losses = kt_profile_new(),
    };
    return books->status.losses ? 0 : kt_fail_memory(err);
}

static int open_store(struct kt_books *books, struct kt_error *err)
{
    const struct kt_agent_options *options = books->options;
    struct kt_store_options store = options->store;
    const bool any_sink = kt_sinks_describe_queues(options->sinks, &store);

    if (!store.folder)
        kt_notice(&options->notices, "without --store, %s",
                  any_sink ? "what is not delivered when the agent stops is lost"
                           : "no profile is kept");
    const uint64_t reserve_bytes = store.folder ? kt_reserve_share(store.max_bytes) : 0;
    store.max_bytes -= reserve_bytes;
    if ((store.folder || any_sink) && kt_store_open(&store, &books->status.store, err))
        return -1;
    books->journal.store = books->status.store;
    if (!store.folder || !kt_journal_open_reserve(&books->journal, reserve_bytes, err))
        return 0;
    if (kt_error_is_shortage(err))
        return -1;
    /* Not starting would lose far more than the reserve can hold. */
    kt_notice(&options->notices, "%s; any usage that waits there is left out", err->message);
    return 0;
}

static int open_reservations(struct kt_books *books, struct kt_error *err)
{
    if (!kt_scope_walk_root(books->scope, 0))
        return 0;
    return kt_reservations_open(books->scope, &books->options->pods.kubelet,
                                &books->options->notices, &books->reservations, err);
}

/* Requests are recorded under either rule, so that past usage can be billed by both. */
static int follow_pods(struct kt_books *books, struct kt_error *err)
{
    const struct kt_agent_options *options = books->options;
    const struct kt_pod_options *pods = &options->pods;
    struct kt_directory *directory;

    if (kt_pod_options_check(pods, books->scope, err) ||
        kt_directory_open(pods, options->identity.host, &options->notices, &directory, err) ||
        kt_scope_set_directory(books->scope, directory, err))
        return -1;
    return pods->charge == KT_CHARGE_RESERVED || pods->kubelet.url || pods->pod_logs ||
                   !access(KT_POD_LOGS, F_OK)
               ? open_reservations(books, err)
               : 0;
}

int kt_books_open(struct kt_books *books, struct kt_scope *scope,
                  const struct kt_agent_options *options, struct kt_error *err)
{
    books->options = options;
    books->scope = scope;
    return open_accounts(books, err) || open_store(books, err) || follow_pods(books, err) ? -1 : 0;
}

void kt_books_close(struct kt_books *books)
{
    kt_reservations_free(books->reservations);
    kt_store_free(books->status.store);
    kt_ledger_free(&books->status.ledger);
    kt_profile_free(books->status.losses);
    kt_journal_free(&books->journal);
    kt_marks_free(&books->marks);
    kt_estimator_free(&books->estimator);
    kt_bill_free(&books->bill);
}

/* The span is measured on a steady clock and only placed by the calendar's, which may step. */
static int make_bill(struct kt_books *books, const struct kt_counts *counts, uint64_t idle_ns,
                     struct kt_error *err)
{
    const uint64_t now = kt_clock_ns(CLOCK_REALTIME), duration = KT_MIN(now, counts->elapsed_ns);
    struct kt_tariff tariff = books->options->tariff;

    tariff.estimator = &books->estimator;
    tariff.reserved = books->options->pods.charge == KT_CHARGE_RESERVED;
    kt_bill_init(&books->bill, KT_BILL_ANY_DEPTH, counts->event_count);
    books->span = (struct kt_span){now - duration, duration};
    books->failed_reads = counts->failed_reads;
    if (kt_bill_charge(&books->bill, &tariff, counts, idle_ns, err))
        return -1;
    if (!books->told_cut)
        books->told_cut = kt_bill_tell_cut(&books->bill, tariff.prices, &books->options->notices);
    books->has_ended = true;
    return 0;
}

static void prepare_marks(void *context, uint64_t tag)
{
    struct kt_books *books = context;

    kt_marks_write(&books->marks, tag, &books->marks_failure);
}

static void commit_marks(void *context)
{
    struct kt_books *books = context;

    if (!books->marks.is_written && !books->told_marks)
        kt_notice(&books->options->notices, "%s; until that is cured, a restart loses CPU time",
                  books->marks_failure.message);
    books->told_marks |= !books->marks.is_written;
    kt_marks_commit(&books->marks);
}

static void gap_free(struct kt_gap *gap)
{
    kt_counts_free(&gap->counts);
}

/* No event was counted in a gap, and a new agent has no rate to estimate one from. */
static int bill_gap(struct kt_books *books, const struct kt_gap *gap, struct kt_error *err)
{
    if (make_bill(books, &gap->counts, gap->idle_ns, err))
        return -1;
    KT_VEC_EACH (row, &books->bill.rows)
        if (books->options->tariff.prices->events.count && kt_bill_row_is_usage(row))
            row->uncounted.unknown_seconds = row->cpu_seconds;
    return 0;
}

static int bill_restart(struct kt_books *books, struct kt_counter *counter,
                        struct kt_counts *counts, struct kt_error *err)
{
    const uint64_t tag = kt_journal_tag(&books->journal);
    KT_CLEANUP(gap_free)
    struct kt_gap gap = {.has_price = books->options->tariff.prices->host_hour.given};

    kt_counts_init(&gap.counts, KT_BY_CGROUP, counts->event_count);
    books->marks = (struct kt_marks){.scope = books->scope, .folder = books->options->store.folder};
    books->journal.follower = (struct kt_journal_follower){prepare_marks, commit_marks, books};
    if (kt_marks_begin(&books->marks, tag, counter, counts, &gap, err))
        return -1;
    if (gap.counts.elapsed_ns)
        return bill_gap(books, &gap, err);
    prepare_marks(books, tag);
    commit_marks(books);
    return 0;
}

int kt_books_begin(struct kt_books *books, struct kt_counter *counter, struct kt_counts *counts,
                   struct kt_error *err)
{
    if (books->reservations)
        kt_reservations_begin(books->reservations);
    books->idle_ns = kt_machine_idle_ns();
    if (books->options->store.folder && kt_scope_walk_root(books->scope, 0) &&
        bill_restart(books, counter, counts, err))
        return -1;
    books->status.closed_ns = kt_clock_ns(CLOCK_MONOTONIC);
    return 0;
}

/* A kubelet may start after the agent. Its pods' requests then count from the next interval. */
static int add_reservations(struct kt_books *books, struct kt_counts *counts, struct kt_error *err)
{
    if (books->reservations)
        return kt_reservations_charge(books->reservations, counts, err);
    KT_VEC_EACH (row, &counts->rows)
        if (kt_labels_find(row->key.labels, "pod"))
            return open_reservations(books, err);
    return 0;
}

int kt_books_end_interval(struct kt_books *books, struct kt_counter *counter,
                          struct kt_counts *counts, struct kt_error *err)
{
    const uint64_t reading = kt_machine_idle_ns(), idle_ns = KT_MAX(reading, books->idle_ns);

    if ((books->marks.folder && kt_marks_trim(&books->marks, counts, err)) ||
        add_reservations(books, counts, err) ||
        make_bill(books, counts, idle_ns - books->idle_ns, err) ||
        (books->marks.folder && kt_marks_advance(&books->marks, counts, idle_ns, err)))
        return -1;
    if (books->journal.usage.memory_priced && !counts->has_memory && !books->told_memory)
        kt_notice(&books->options->notices, KT_BILL_NO_MEMORY);
    books->told_memory = true;
    books->idle_ns = idle_ns;
    kt_counts_free(counts);
    /* Shares of names last for an interval, so they bound its rows however long it is. */
    kt_scope_tidy(books->scope);
    return kt_marks_catch_up(&books->marks, counter, counts, err);
}

static bool cgroup_exists(void *scope, const char *cgroup)
{
    return kt_scope_cgroup_exists(scope, cgroup);
}

/* `failure` is the store's, or NULL. */
static int publish(struct kt_books *books, const struct kt_profile *profile,
                   const struct kt_profiler_state *totals, const struct kt_error *failure,
                   struct kt_error *err)
{
    const uint64_t overflows = kt_scope_overflows(books->scope);
    struct kt_status *status = &books->status;

    KT_LOCK(&status->mutex);
    status->intervals++;
    status->closed_ns = kt_clock_ns(CLOCK_MONOTONIC);
    status->samples = totals->samples;
    status->sampler_ns = totals->kernel_ns;
    status->readers_ns = totals->readers_ns;
    status->readers_bytes = totals->readers_bytes;
    status->map_bytes = totals->map_bytes;
    status->failed_reads += books->failed_reads;
    status->ledger.folded += overflows - books->overflows;
    books->overflows = overflows;
    status->lost_rows = books->journal.lost_rows;
    status->store_is_out = failure;
    if (failure) {
        status->store_failures++;
        status->store_error = *failure;
        if (kt_profile_add_loss(status->losses, "lost", KT_LOSS_STORE, kt_samples_in(profile), err))
            return -1;
    }
    for (size_t i = 0; i < kt_profile_loss_count(profile); i++) {
        const struct kt_loss *loss = kt_profile_loss(profile, i);
        /* What the store lost was counted when it happened. */
        if (strcmp(loss->reason, KT_LOSS_STORE) != 0 &&
            kt_profile_add_loss(status->losses, loss->kind, loss->reason, loss->count, err))
            return -1;
    }
    kt_ledger_prune(&status->ledger, status->closed_ns, cgroup_exists, books->scope);
    return kt_ledger_add(&status->ledger, &books->bill, status->closed_ns, err);
}

/* Says once for each outage that some cgroups' usage is summed in [lost]. */
static void tell_lost_rows(struct kt_books *books)
{
    const struct kt_journal *journal = &books->journal;
    const struct kt_notices *notices = &books->options->notices;

    if (journal->lost_rows > books->status.lost_rows && !books->told_lost_rows) {
        kt_notice(notices, "usage of %d cgroups waits for the store; further ones go to %s",
                  KT_MAX_CARRIED_ROWS, KT_BILL_LOST);
        books->told_lost_rows = true;
    }
    if (journal->is_in_reserve && journal->rows_past_reserve && !books->told_reserve) {
        kt_notice(notices,
                  "the store's reserve is full; if the agent ends before the store can be "
                  "written, the cheapest cgroups go to %s",
                  KT_BILL_LOST);
        books->told_reserve = true;
    }
}

static bool save(struct kt_books *books, struct kt_profile *profile, struct kt_error *failure)
{
    const struct kt_journal *journal = &books->journal;
    const bool saved = !journal->store || !kt_journal_add(&books->journal, books->span, profile,
                                                          &books->bill, failure);
    const bool only_in_memory = kt_journal_carries(journal) && !journal->is_in_reserve;

    if (!saved && !books->status.store_is_out)
        kt_notice(&books->options->notices,
                  "%s; until that is cured, usage waits in %s and samples are lost",
                  failure->message, only_in_memory ? "memory" : "the store's reserve");
    else if (only_in_memory && !books->is_only_in_memory)
        kt_notice(&books->options->notices,
                  "the store's reserve takes no more, so further usage waits in memory");
    books->is_only_in_memory = only_in_memory;
    tell_lost_rows(books);
    if (saved && books->status.store_is_out) {
        kt_notice(&books->options->notices, "the store can be written again");
        books->told_lost_rows = books->told_reserve = false;
    }
    return saved;
}

int kt_books_store(struct kt_books *books, struct kt_profile *profile,
                   const struct kt_profiler_state *totals, struct kt_error *err)
{
    KT_CLEANUP(kt_profile_freep) struct kt_profile *empty = profile ? NULL : kt_profile_new();
    struct kt_error failure;

    if (!profile && !(profile = empty))
        return kt_fail_memory(err);
    books->has_ended = false;

    const bool saved = save(books, profile, &failure);
    const int result = publish(books, profile, totals, saved ? NULL : &failure, err);
    kt_bill_free(&books->bill);
    for (int sink = 0; sink < KT_SINK_COUNT; sink++)
        if (books->status.deliveries[sink])
            kt_delivery_wake(books->status.deliveries[sink]);
    return result;
}
