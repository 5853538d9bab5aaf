/* Encodes an interval's usage and profile, and keeps the usage until the store has it. */
#include "fleet/store/journal.h"

#include "base/gzip.h"
#include "base/text.h"
#include "format/pprof.h"

/* While the store is out, further cgroups past this many are carried as [lost]. */
#define MAX_CARRIED_ROWS 50000

uint64_t kt_samples_in(const struct kt_profile *profile)
{
    uint64_t samples = 0;

    for (size_t i = 0; i < kt_profile_event_count(profile); i++) {
        const uint32_t column = kt_profile_event(profile, i)->columns.samples;
        samples += column == KT_NO_COLUMN ? 0 : (uint64_t)kt_profile_totals(profile)[column];
    }
    return samples;
}

static struct kt_bill_row *row_to_carry(struct kt_bill *total, const struct kt_bill_row *row,
                                        bool full)
{
    KT_AUTO_FREE char *name = kt_clean_copy(row->name);
    uint32_t known;

    if (!name)
        return NULL;
    if (!row->is_cgroup)
        return kt_bill_row(total, name, false);
    if (full && !kt_intern_find(&total->names, name, strlen(name), &known))
        return kt_bill_row(total, KT_BILL_LOST, false);
    return kt_bill_cgroup(total, name, row->labels);
}

static int carry(struct kt_bill *total, const struct kt_bill *bill, struct kt_error *err)
{
    const bool full = total->rows.count >= MAX_CARRIED_ROWS;

    total->has_memory |= bill->has_memory;
    total->reserved = bill->reserved;
    KT_VEC_EACH (row, &bill->rows) {
        struct kt_bill_row *sum = row_to_carry(total, row, full);
        if (!sum)
            return kt_fail_memory(err);
        kt_bill_row_add(sum, row, total->event_count);
    }
    return 0;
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

int kt_journal_add(struct kt_journal *journal, struct kt_span span, struct kt_profile *profile,
                   const struct kt_bill *bill, struct kt_error *err)
{
    KT_CLEANUP(kt_bytes_free) struct kt_bytes json = {0}, usage = {0}, pprof = {0};
    const uint64_t end = span.start_unix_ns + span.duration_ns;
    const uint64_t duration = KT_MIN(end, journal->usage.span.duration_ns + span.duration_ns);

    journal->usage.span = (struct kt_span){end - duration, duration};
    if (carry(&journal->usage.bill, bill, err) || kt_usage_encode(&journal->usage, &json, err) ||
        kt_gzip(&json, &usage, err)) {
        journal->unstored_samples += kt_samples_in(profile);
        return -1;
    }

    /* The usage is stored even if the profile cannot be. */
    const uint64_t sequence = kt_store_last_sequence(journal->store);
    int result = pack_profile(journal, span, profile, &pprof, err);
    if (kt_store_add(journal->store, (time_t)(end / KT_NS_PER_SECOND),
                     (struct kt_bytes[]){[KT_PART_USAGE] = usage, [KT_PART_PROFILE] = pprof}, err))
        result = -1;
    if (kt_store_last_sequence(journal->store) != sequence) {
        kt_bill_free(&journal->usage.bill);
        journal->usage.span = (struct kt_span){0};
    }
    journal->unstored_samples = result ? journal->unstored_samples + kt_samples_in(profile) : 0;
    return result;
}

void kt_journal_free(struct kt_journal *journal)
{
    kt_usage_free(&journal->usage);
}
