/* Encodes an interval's usage and profile, and keeps the usage until the store has it. */
#include "fleet/store/journal.h"

#include "base/gzip.h"
#include "base/hash.h"
#include "base/text.h"
#include "format/pprof.h"

/* A stored interval's tag is its sequence number. This bit tells a backlog's tag from those. */
#define BACKLOG_TAG (1ULL << 63)

uint64_t kt_samples_in(const struct kt_profile *profile)
{
    uint64_t samples = 0;

    for (size_t i = 0; i < kt_profile_event_count(profile); i++) {
        const uint32_t column = kt_profile_event(profile, i)->columns.samples;
        samples += column == KT_NO_COLUMN ? 0 : (uint64_t)kt_profile_totals(profile)[column];
    }
    return samples;
}

/* A cgroup that would be past `limit` rows goes to [lost], and adds one to `*lost`. */
static bool carry_row(struct kt_bill *total, const struct kt_bill_row *row, size_t limit,
                      uint64_t *lost)
{
    KT_AUTO_FREE char *name = kt_clean_copy(row->name);
    uint32_t known;

    if (!name)
        return false;

    const bool is_lost = row->is_cgroup && total->rows.count >= limit &&
                         !kt_intern_find(&total->names, name, strlen(name), &known);
    struct kt_bill_row *sum = is_lost          ? kt_bill_row(total, KT_BILL_LOST, false)
                              : row->is_cgroup ? kt_bill_cgroup(total, name, row->labels)
                                               : kt_bill_row(total, name, false);
    if (sum)
        kt_bill_row_add(sum, row, total->event_count);
    *lost += is_lost;
    return sum;
}

/* The limit is for usage that piles up. An interval alone is bounded by the cgroups' shares. */
static int carry(struct kt_journal *journal, const struct kt_bill *bill, struct kt_error *err)
{
    struct kt_bill *total = &journal->usage.bill;
    const size_t limit = total->rows.count ? KT_MAX_CARRIED_ROWS : SIZE_MAX;

    total->has_memory |= bill->has_memory;
    total->reserved = bill->reserved;
    KT_VEC_EACH (row, &bill->rows)
        if (!carry_row(total, row, limit, &journal->lost_rows))
            return kt_fail_memory(err);
    return 0;
}

static int pack_usage(const struct kt_usage *usage, struct kt_bytes *packed, struct kt_error *err)
{
    KT_CLEANUP(kt_bytes_free) struct kt_bytes json = {0};

    return kt_usage_encode(usage, &json, err) ? -1 : kt_gzip(&json, packed, err);
}

static int dearest_first(const void *left, const void *right)
{
    const struct kt_bill_row *a = left, *b = right;

    return a->cost != b->cost ? KT_COMPARE(b->cost, a->cost)
                              : KT_COMPARE(b->cpu_seconds, a->cpu_seconds);
}

/* Packs the usage with its `limit` dearest rows, and the other cgroups summed in [lost]. */
static int pack_dearest(const struct kt_usage *usage, size_t limit, struct kt_bytes *packed,
                        uint64_t *lost, struct kt_error *err)
{
    const size_t count = usage->bill.rows.count;
    KT_AUTO_FREE struct kt_bill_row *sorted = malloc(count * sizeof(*sorted));
    KT_CLEANUP(kt_usage_free) struct kt_usage brief = *usage;

    kt_bill_init(&brief.bill, usage->bill.depth, usage->bill.event_count);
    brief.bill.has_memory = usage->bill.has_memory;
    brief.bill.reserved = usage->bill.reserved;
    if (!sorted)
        return kt_fail_memory(err);
    memcpy(sorted, usage->bill.rows.items, count * sizeof(*sorted));
    qsort(sorted, count, sizeof(*sorted), dearest_first);
    *lost = 0;
    for (size_t i = 0; i < count; i++)
        if (!carry_row(&brief.bill, &sorted[i], limit, lost))
            return kt_fail_memory(err);
    return pack_usage(&brief, packed, err);
}

static void prepare(const struct kt_journal *journal, uint64_t tag)
{
    if (journal->follower.prepare)
        journal->follower.prepare(journal->follower.context, tag);
}

static void commit(const struct kt_journal *journal)
{
    if (journal->follower.commit)
        journal->follower.commit(journal->follower.context);
}

/* Puts all that is not stored into the reserve. `whole` is the journal's usage, packed. */
static bool keep_in_reserve(struct kt_journal *journal, const struct kt_bytes *whole,
                            uint64_t unstored_samples)
{
    const size_t room = kt_reserve_room(&journal->reserve, &journal->inherited);
    KT_CLEANUP(kt_bytes_free) struct kt_bytes brief = {0};
    struct kt_parcel last = {journal->usage.span, *whole};
    struct kt_backlog backlog = journal->inherited;
    struct kt_error ignored; /* the store's own failure is the one to tell */
    uint64_t lost = 0;

    for (size_t rows = journal->usage.bill.rows.count; last.usage.size > room; last.usage = brief) {
        if (!rows || !room)
            return false;
        /* A little under what the sizes suggest, so that one try is mostly enough. */
        rows = (size_t)(0.9 * (double)rows * (double)room / (double)last.usage.size);
        kt_bytes_free(&brief);
        if (pack_dearest(&journal->usage, rows, &brief, &lost, &ignored))
            return false;
    }
    backlog.sequence = kt_store_last_sequence(journal->store);
    backlog.tag = BACKLOG_TAG | kt_hash(last.usage.data, last.usage.size);
    backlog.unstored_samples = unstored_samples;
    prepare(journal, backlog.tag);
    if (kt_reserve_write(&journal->reserve, &backlog, &last, &ignored))
        return false;
    commit(journal);
    journal->rows_past_reserve = lost;
    return true;
}

struct placing {
    const struct kt_identity *identity;
    struct kt_label_set labels;
};

static void place(struct kt_row *row, void *context)
{
    struct placing *placing = context;
    struct kt_label_set *labels = &placing->labels;

    kt_label_set_init(labels, placing->identity, NULL, (struct kt_labels){0});
    kt_label_set_add(labels, (struct kt_labels){row->labels, row->label_count});
    row->labels = labels->items;
    row->label_count = labels->count;
}

static int pack_profile(const struct kt_journal *journal, struct kt_span span,
                        struct kt_profile *profile, struct kt_bytes *packed, struct kt_error *err)
{
    struct placing placing = {.identity = &journal->usage.identity};
    KT_AUTO_FREE uint8_t *bytes = NULL;
    size_t size;

    kt_profile_set_span(profile, span);
    if (kt_profile_add_loss(profile, "lost", KT_LOSS_STORE, journal->unstored_samples, err) ||
        kt_profile_relabel(profile, place, &placing, err) ||
        kt_pprof_encode(profile, &bytes, &size, err))
        return -1;
    return kt_gzip(&(struct kt_bytes){bytes, size}, packed, err);
}

/* The usage is stored even if the profile cannot be, so `*stored` may be true after a failure. */
static int store_interval(struct kt_journal *journal, const struct kt_parcel *parcel,
                          struct kt_span profile_span, struct kt_profile *profile, bool *stored,
                          struct kt_error *err)
{
    KT_CLEANUP(kt_bytes_free) struct kt_bytes pprof = {0};
    const uint64_t end = parcel->span.start_unix_ns + parcel->span.duration_ns;
    const uint64_t sequence = kt_store_last_sequence(journal->store);
    int result = pack_profile(journal, profile_span, profile, &pprof, err);

    if (kt_store_add(
            journal->store, (time_t)(end / KT_NS_PER_SECOND),
            (struct kt_bytes[]){[KT_PART_USAGE] = parcel->usage, [KT_PART_PROFILE] = pprof}, err))
        result = -1;
    *stored = kt_store_last_sequence(journal->store) != sequence;
    if (!result)
        journal->unstored_samples = 0;
    return result;
}

static int store_inherited(struct kt_journal *journal, struct kt_error *err)
{
    while (journal->inherited.parcels.count) {
        KT_CLEANUP(kt_profile_freep) struct kt_profile *empty = kt_profile_new();
        const struct kt_parcel *oldest = journal->inherited.parcels.items;
        bool stored;
        if (!empty)
            return kt_fail_memory(err);
        if (store_interval(journal, oldest, oldest->span, empty, &stored, err) && !stored)
            return -1;
        kt_backlog_shift(&journal->inherited);
    }
    return 0;
}

/* `samples` are the profile's own. */
static int store_or_keep(struct kt_journal *journal, struct kt_span span,
                         struct kt_profile *profile, uint64_t samples, struct kt_error *err)
{
    KT_CLEANUP(kt_bytes_free) struct kt_bytes usage = {0};
    bool stored;

    if (pack_usage(&journal->usage, &usage, err))
        return -1;
    /* The marks are past this interval, so they must lie on disk with it while the others move. */
    if (journal->inherited.parcels.count) {
        journal->is_in_reserve =
            keep_in_reserve(journal, &usage, journal->unstored_samples + samples);
        if (store_inherited(journal, err))
            return -1;
    }
    prepare(journal, kt_store_last_sequence(journal->store) + 1);

    const int result = store_interval(journal, &(struct kt_parcel){journal->usage.span, usage},
                                      span, profile, &stored, err);
    if (!stored) {
        journal->is_in_reserve |=
            keep_in_reserve(journal, &usage, journal->unstored_samples + samples);
        return -1;
    }
    commit(journal);
    kt_bill_free(&journal->usage.bill);
    journal->usage.span = (struct kt_span){0};
    if (journal->reserve.folder) {
        kt_reserve_clear(&journal->reserve);
        kt_reserve_grow(&journal->reserve);
    }
    return result;
}

int kt_journal_add(struct kt_journal *journal, struct kt_span span, struct kt_profile *profile,
                   const struct kt_bill *bill, struct kt_error *err)
{
    const uint64_t end = span.start_unix_ns + span.duration_ns;
    const uint64_t duration = KT_MIN(end, journal->usage.span.duration_ns + span.duration_ns);
    const uint64_t samples = kt_samples_in(profile);

    journal->usage.span = (struct kt_span){end - duration, duration};
    journal->is_in_reserve = false;
    if (!carry(journal, bill, err) && !store_or_keep(journal, span, profile, samples, err))
        return 0;
    journal->unstored_samples += samples;
    return -1;
}

bool kt_journal_carries(const struct kt_journal *journal)
{
    return journal->usage.span.duration_ns || journal->usage.bill.rows.count;
}

int kt_journal_open_reserve(struct kt_journal *journal, uint64_t max_bytes, struct kt_error *err)
{
    struct kt_backlog *inherited = &journal->inherited;
    const uint64_t newest = kt_store_last_sequence(journal->store);

    journal->reserve =
        (struct kt_reserve){.folder = kt_store_folder(journal->store), .max_bytes = max_bytes};
    if (kt_reserve_read(&journal->reserve, inherited, err))
        return -1;
    /* Parcels are stored in order, and nothing else is before the last of them. */
    for (uint64_t done = inherited->sequence; done < newest && inherited->parcels.count; done++)
        kt_backlog_shift(inherited);
    if (inherited->sequence >= newest)
        journal->unstored_samples = inherited->unstored_samples;
    if (!inherited->parcels.count)
        kt_reserve_clear(&journal->reserve);
    kt_reserve_grow(&journal->reserve);
    return 0;
}

uint64_t kt_journal_tag(const struct kt_journal *journal)
{
    return journal->inherited.parcels.count ? journal->inherited.tag
                                            : kt_store_last_sequence(journal->store);
}

void kt_journal_free(struct kt_journal *journal)
{
    kt_usage_free(&journal->usage);
    kt_backlog_free(&journal->inherited);
}
