/*
 * A store's bill. It goes through the sequence numbers, and takes each stretch from the coarsest
 * file that lies within the period. So it reads the period's days, and hours and intervals only at
 * the two ends.
 */
#include <inttypes.h>

#include "fleet/history/bill.h"
#include "fleet/history/reading.h"

/* A running agent may remove a file once it is in a roll-up, and the pass then starts again. */
#define MAX_PASSES 8

struct pass {
    struct kt_reading reading;
    struct kt_past_bill *past;
    const struct kt_bill_keys *keys;
    bool may_restart, must_restart, has_straddled;
    struct kt_entry previous; /* the last that was dealt with; `last` is 0 at first */
};

static void pass_free(struct pass *pass)
{
    kt_reading_free(&pass->reading);
}

static int note_keys(struct kt_intern *keys, struct kt_labels labels, struct kt_error *err)
{
    for (size_t i = 0; keys && i < labels.count; i++)
        if (!kt_intern_string(keys, labels.items[i].key))
            return kt_fail_memory(err);
    return 0;
}

static int add_charges(const struct pass *pass, struct kt_summary *summary, struct kt_error *err)
{
    struct kt_past_bill *past = pass->past;

    KT_VEC_EACH (charge, &summary->charges) {
        struct kt_label_set all = {.count = 0};
        kt_label_set_add(&all, (struct kt_labels){&(struct kt_label){"cgroup", charge->name}, 1});
        kt_label_set_add(&all, charge->labels);
        kt_label_set_add(&all, charge->host);
        const struct kt_labels labels = {all.items, all.count};
        if (!kt_filter_passes_labels(pass->reading.filter, all.items, all.count))
            continue;
        if (!charge->unused.requests && kt_labels_find(charge->labels, "pod"))
            charge->unused.requests = KT_REQUESTS_UNKNOWN;
        if (note_keys(past->keys, labels, err) ||
            kt_past_bill_add(past, pass->keys, charge, labels, &charge->efficiency, err))
            return -1;
    }
    return 0;
}

/* A roll-up's sources are removed together, the oldest first, so its first one speaks for all. */
static bool has_sources(const struct kt_catalog *catalog, const struct kt_entry *rollup)
{
    const enum kt_level finer = rollup->level - 1;
    const size_t index = kt_catalog_after(catalog, finer, rollup->first - 1);

    return index < kt_catalog_count(catalog, finer) &&
           kt_catalog_entry(catalog, finer, index).first == rollup->first;
}

/* How many intervals a roll-up stands for, counting each of those that share a number. */
static uint64_t intervals_within(const struct kt_catalog *catalog, const struct kt_entry *rollup)
{
    const size_t listed = kt_catalog_after(catalog, KT_LEVEL_INTERVAL, rollup->last) -
                          kt_catalog_after(catalog, KT_LEVEL_INTERVAL, rollup->first - 1);

    return KT_MAX(rollup->last - rollup->first + 1, listed);
}

/* Says how a roll-up that is taken whole falls short of its intervals. */
static void remark_on(struct kt_reading *reading, const char *path, const struct kt_entry *entry,
                      const struct kt_summary *summary)
{
    const uint64_t spanned = entry->last - entry->first + 1;

    if (summary->intervals < spanned)
        kt_reading_remark(reading, "'%s' lacks %" PRIu64 " intervals that were damaged or missing",
                          path, spanned - summary->intervals);
    if (summary->folded)
        kt_reading_remark(reading,
                          "'%s' had too many cgroups; %" PRIu64
                          " rows of the most crowded branches are charged to their ancestors",
                          path, summary->folded);
}

/* Returns 1 if the roll-up's sources should be read instead. */
static int take(struct pass *pass, const struct kt_entry *entry, struct kt_error *err)
{
    struct kt_reading *reading = &pass->reading;
    const struct kt_filter *filter = reading->filter;
    const bool has_finer = entry->level && has_sources(&reading->catalog, entry);
    KT_CLEANUP(kt_summary_free) struct kt_summary summary = {0};
    char path[PATH_MAX], from[KT_TIME_TEXT_SIZE], to[KT_TIME_TEXT_SIZE];

    if (!kt_reading_may_want(reading, entry->earliest, entry->latest))
        return 0;
    if (kt_summary_read(kt_entry_path(path, reading->folder, entry), entry->level, &summary, err)) {
        pass->must_restart = pass->may_restart && entry->blocks && err->code == ENOENT;
        if (pass->must_restart)
            return -1;
        return has_finer && kt_usage_is_lost(err) ? 1 : kt_reading_skip(reading, err);
    }
    reading->files_read++;

    const bool wanted = kt_reading_wants(reading, summary.last_end_ns);
    const bool cut = (summary.first_end_ns <= filter->since_unix_ns &&
                      filter->since_unix_ns < summary.last_end_ns) ||
                     (filter->until_unix_ns && summary.first_end_ns <= filter->until_unix_ns &&
                      filter->until_unix_ns < summary.last_end_ns);
    const bool straddles = kt_past_bill_step(pass->past, summary.first_end_ns) !=
                           kt_past_bill_step(pass->past, summary.last_end_ns);
    /* The sources can name what is missing, and a day's hours were folded less than the day. */
    if (has_finer && (cut || (wanted && straddles) ||
                      summary.intervals < intervals_within(&reading->catalog, entry) ||
                      (summary.folded && entry->level == KT_LEVEL_DAY)))
        return 1;
    if (cut)
        kt_reading_remark(reading,
                          "the usage of intervals that ended from %s to %s is kept only as a sum, "
                          "which is %s because of when it ended",
                          kt_spell_time(from, summary.first_end_ns),
                          kt_spell_time(to, summary.last_end_ns),
                          wanted ? "all in this bill" : "left out");
    if (wanted && straddles && !pass->has_straddled)
        kt_reading_remark(reading,
                          "some usage, the first of it from %s, is kept only in sums that span "
                          "several steps; each part is in the step in which it ended",
                          kt_spell_time(from, summary.first_end_ns));
    pass->has_straddled |= wanted && straddles;
    /* A roll-up none of whose intervals could be read has no times but those in its name. */
    if (!wanted && summary.intervals)
        return 0;
    remark_on(reading, path, entry, &summary);
    return add_charges(pass, &summary, err);
}

/* Finds the entry that begins first after the previous one: the coarsest, up to level `top`. */
static bool find_next(const struct pass *pass, enum kt_level top, struct kt_entry *next)
{
    const struct kt_catalog *catalog = &pass->reading.catalog;
    bool found = false;

    for (enum kt_level level = KT_LEVEL_INTERVAL; level <= top; level++) {
        const size_t index = kt_catalog_after(catalog, level, pass->previous.last);
        if (index == kt_catalog_count(catalog, level))
            continue;
        const struct kt_entry entry = kt_catalog_entry(catalog, level, index);
        if (entry.first > pass->previous.last && (!found || entry.first <= next->first)) {
            *next = entry;
            found = true;
        }
    }
    return found;
}

/* A folder into which several stores were copied has several intervals with one number. */
static int take_intervals(struct pass *pass, uint64_t sequence, struct kt_error *err)
{
    const struct kt_catalog *catalog = &pass->reading.catalog;

    for (size_t i = kt_catalog_after(catalog, KT_LEVEL_INTERVAL, sequence - 1);
         i < catalog->intervals.count && catalog->intervals.items[i].sequence == sequence; i++) {
        const struct kt_entry entry = kt_catalog_entry(catalog, KT_LEVEL_INTERVAL, i);
        if (take(pass, &entry, err))
            return -1;
    }
    return 0;
}

// NOLINTNEXTLINE(misc-no-recursion): each call is a level finer, and there are three.
static int walk(struct pass *pass, enum kt_level top, uint64_t last, struct kt_error *err)
{
    for (struct kt_entry entry = {0}; find_next(pass, top, &entry) && entry.first <= last;) {
        if (pass->previous.last)
            kt_reading_check_gap(&pass->reading, &pass->previous, &entry);

        const int result =
            entry.level ? take(pass, &entry, err) : take_intervals(pass, entry.first, err);
        if (result < 0)
            return -1;
        if (!result) {
            pass->previous = entry;
            continue;
        }
        pass->previous.last = entry.first - 1;
        if (walk(pass, entry.level - 1, entry.last, err))
            return -1;
    }
    return 0;
}

static int run_pass(struct pass *pass, struct kt_error *err)
{
    if (kt_reading_start(&pass->reading, err))
        return -1;
    if (pass->reading.catalog.rollups_overlap)
        return kt_fail(err,
                       "'%s' holds the roll-ups of several agents, which cannot be told apart; "
                       "keep each agent's store in a folder of its own",
                       pass->reading.folder);
    return walk(pass, KT_LEVEL_DAY, UINT64_MAX, err);
}

int kt_store_load_bill(const char *folder, const struct kt_filter *filter,
                       const struct kt_notices *notices, struct kt_past_bill *past,
                       struct kt_error *err)
{
    const struct kt_past_bill empty = *past;
    struct kt_bill_keys keys;

    if (kt_past_bill_read_keys(past, filter, &keys, err))
        return -1;
    for (int number = 1;; number++) {
        KT_CLEANUP(pass_free)
        struct pass pass = {
            {.folder = folder, .filter = filter}, past, &keys, .may_restart = number < MAX_PASSES};
        if (!run_pass(&pass, err))
            return kt_reading_finish(&pass.reading, notices, err);
        if (!pass.must_restart)
            return -1;
        kt_bill_free(past->bill);
        kt_past_bill_free(past);
        *past = empty;
    }
}
