#include "fleet/journal.h"

#include "base/gzip.h"
#include "base/text.h"
#include "fleet/copier.h"
#include "fleet/sink.h"
#include "format/pprof.h"

/* While the store is out, cgroups past this many are carried as [lost]. */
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

static int carry(struct kt_bill *total, const struct kt_bill *bill, struct kt_error *err)
{
    const bool full = total->rows.count >= MAX_CARRIED_ROWS;

    total->has_memory |= bill->has_memory;
    KT_VEC_EACH (row, &bill->rows) {
        KT_AUTO_FREE char *name = kt_clean_copy(full ? KT_BILL_LOST : row->name);
        struct kt_bill_row *sum = name ? kt_bill_row(total, name, row->is_cgroup && !full) : NULL;
        if (!sum)
            return kt_fail_memory(err);
        sum->cpu_seconds += row->cpu_seconds;
        sum->gib_hours += row->gib_hours;
        sum->cost += row->cost;
        for (size_t i = 0; i < total->event_count; i++)
            kt_count_add(&sum->counts[i], &row->counts[i]);
    }
    return 0;
}

/* Events are added in order, so each column keeps its number. */
static int copy_notes(struct kt_profile *into, const struct kt_profile *from, struct kt_error *err)
{
    struct kt_event_columns columns;

    for (size_t i = 0; i < kt_profile_event_count(from); i++) {
        const struct kt_profile_event *event = kt_profile_event(from, i);
        if (kt_profile_add_event(into, event->name, event->unit,
                                 event->columns.samples != KT_NO_COLUMN, event->period, &columns,
                                 err))
            return -1;
    }
    for (size_t i = 0; i < kt_profile_loss_count(from); i++) {
        const struct kt_loss *loss = kt_profile_loss(from, i);
        if (kt_profile_add_loss(into, loss->kind, loss->reason, loss->count, err))
            return -1;
    }
    return 0;
}

static int copy_rows(struct kt_profile *into, const struct kt_profile *from,
                     const struct kt_identity *identity, struct kt_error *err)
{
    KT_CLEANUP(kt_copier_free) struct kt_copier copier = {into, .from = from};
    struct kt_value values[2 * KT_PROFILE_MAX_EVENTS];
    struct kt_label_set labels;
    uint32_t labels_id = UINT32_MAX;

    for (size_t i = 0; i < kt_profile_row_count(from); i++) {
        const struct kt_row row = kt_profile_row(from, i);
        if (!i || row.labels_id != labels_id) {
            const char *comm = kt_row_label(&row, "comm");
            kt_label_set_init(&labels, identity, kt_row_label(&row, "cgroup"));
            if (comm)
                labels.items[labels.count++] = (struct kt_label){"comm", comm};
            labels_id = row.labels_id;
        }
        const struct kt_sample sample = {row.frames,   row.depth, labels.items,
                                         labels.count, values,    kt_profile_column_count(from)};
        for (uint32_t column = 0; column < sample.value_count; column++)
            values[column] = (struct kt_value){column, row.values[column]};
        if (kt_copier_add(&copier, NULL, &sample, err))
            return -1;
    }
    return 0;
}

static int pack_profile(const struct kt_journal *journal, struct kt_span span,
                        const struct kt_profile *profile, struct kt_bytes *packed,
                        struct kt_error *err)
{
    KT_CLEANUP(kt_profile_freep) struct kt_profile *labelled = kt_profile_new();
    KT_AUTO_FREE uint8_t *bytes = NULL;
    size_t size;

    if (!labelled)
        return kt_fail_memory(err);
    kt_profile_cover(labelled, span.start_unix_ns, span.duration_ns);
    if (copy_notes(labelled, profile, err) ||
        (journal->unstored_samples &&
         kt_profile_add_loss(labelled, "lost", KT_LOSS_STORE, journal->unstored_samples, err)) ||
        copy_rows(labelled, profile, &journal->usage.identity, err) ||
        kt_pprof_encode(labelled, &bytes, &size, err))
        return -1;
    return kt_gzip(&(struct kt_bytes){bytes, size}, packed, err);
}

int kt_journal_add(struct kt_journal *journal, struct kt_span span,
                   const struct kt_profile *profile, const struct kt_bill *bill,
                   struct kt_error *err)
{
    KT_CLEANUP(kt_bytes_free) struct kt_bytes json = {0}, usage = {0}, pprof = {0};
    const uint64_t end = span.start_unix_ns + span.duration_ns;
    const uint64_t duration = KT_MIN(end, journal->usage.span.duration_ns + span.duration_ns);

    journal->usage.span = (struct kt_span){end - duration, duration};
    if (carry(&journal->usage.bill, bill, err) || kt_usage_encode(&journal->usage, &json, err) ||
        kt_gzip(&json, &usage, err) || pack_profile(journal, span, profile, &pprof, err) ||
        kt_store_add(journal->store, (time_t)(end / KT_NS_PER_SECOND),
                     (struct kt_bytes[]){[KT_PART_USAGE] = usage, [KT_PART_PROFILE] = pprof},
                     err)) {
        journal->unstored_samples += kt_samples_in(profile);
        return -1;
    }
    kt_bill_free(&journal->usage.bill);
    journal->usage.span = (struct kt_span){0};
    journal->unstored_samples = 0;
    return 0;
}

void kt_journal_free(struct kt_journal *journal)
{
    kt_usage_free(&journal->usage);
}
