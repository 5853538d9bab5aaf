/*
 * The keeper's writing of roll-ups. An hour's is made from intervals and a day's from hours; those
 * are its sources. All here is called with the store's mutex held, and lets go of it for I/O. An
 * index into the catalog stays valid meanwhile, because only the keeper removes entries.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "fleet/store/state.h"
#include "fleet/store/summary.h"

static const time_t period_seconds[KT_LEVEL_COUNT] = {
    [KT_LEVEL_HOUR] = 3600, [KT_LEVEL_DAY] = 86400};

bool kt_rollup_covering(const struct kt_catalog *catalog, enum kt_level level, uint64_t sequence,
                        struct kt_entry *cover)
{
    const size_t index = kt_catalog_after(catalog, level, sequence - 1);

    if (index == kt_catalog_count(catalog, level))
        return false;
    *cover = kt_catalog_entry(catalog, level, index);
    return cover->first <= sequence;
}

static bool share_period(enum kt_level level, const struct kt_entry *a, const struct kt_entry *b)
{
    return a->latest / period_seconds[level] == b->latest / period_seconds[level];
}

/* The index after the sources that belong in one roll-up with the one at `start`. */
static size_t end_of_run(const struct kt_catalog *catalog, enum kt_level level, size_t start)
{
    const struct kt_entry first = kt_catalog_entry(catalog, level - 1, start);
    struct kt_entry cover;
    size_t end = start + 1;

    for (; end < kt_catalog_count(catalog, level - 1); end++) {
        const struct kt_entry next = kt_catalog_entry(catalog, level - 1, end);
        if (!share_period(level, &first, &next) ||
            kt_rollup_covering(catalog, level, next.first, &cover))
            break;
    }
    return end;
}

/* Adds one file. Returns 1 if it is damaged or gone, and then leaves the sum as it was. */
static int add_file(struct kt_store *store, const struct kt_entry *entry, struct kt_summary *sum,
                    struct kt_error *err)
{
    KT_CLEANUP(kt_summary_free) struct kt_summary part = {0};
    char path[PATH_MAX];
    int result;

    pthread_mutex_unlock(&store->mutex);
    if (kt_summary_read(kt_entry_path(path, store->folder, entry), entry->level, &part, err))
        result = kt_usage_is_lost(err) ? 1 : -1;
    else if (kt_summary_merge(sum, &part, err))
        result = -1;
    else /* Folding is dear, so it waits until there is much to fold. */
        result = sum->charges.count > 2 * KT_SUMMARY_MAX_CHARGES
                     ? kt_summary_fold(sum, KT_SUMMARY_MAX_CHARGES, err)
                     : 0;
    pthread_mutex_lock(&store->mutex);
    return result;
}

static int write_file(struct kt_store *store, struct kt_entry *entry, struct kt_summary *sum,
                      struct kt_error *err)
{
    KT_CLEANUP(kt_bytes_free) struct kt_bytes packed = {0};
    char path[PATH_MAX];
    int result = -1;

    pthread_mutex_unlock(&store->mutex);
    if (mkdirat(store->fd, KT_ROLLUP_FOLDER, 0777) && errno != EEXIST)
        kt_error_set(err, false, errno, "cannot make '%s/" KT_ROLLUP_FOLDER "'", store->folder);
    else if (!kt_summary_fold(sum, KT_SUMMARY_MAX_CHARGES, err) &&
             !kt_summary_pack(sum, &packed, err))
        result = kt_store_write_file(kt_entry_path(path, store->folder, entry), &packed, err);
    /* The new name must be on the disk before the sources go. */
    if (!result) {
        KT_AUTO_CLOSE int fd = openat(store->fd, KT_ROLLUP_FOLDER, O_RDONLY | O_CLOEXEC);
        fsync(fd);
    }
    entry->blocks = kt_store_blocks(packed.size);
    pthread_mutex_lock(&store->mutex);
    return result;
}

/* Puts a written roll-up in the catalog, in place of `old` unless that is NULL. */
static void enter(struct kt_store *store, const struct kt_entry *entry, const struct kt_entry *old)
{
    const size_t index = kt_catalog_after(&store->catalog, entry->level, entry->first - 1);
    struct kt_entry *items = store->catalog.rollups[entry->level].items;
    size_t *count = &store->catalog.rollups[entry->level].count;
    char path[PATH_MAX], old_path[PATH_MAX];

    if (!old)
        memmove(items + index + 1, items + index, ((*count)++ - index) * sizeof(*items));
    items[index] = *entry;
    store->bytes[entry->level] += (uint64_t)entry->blocks * KT_STORE_BLOCK_BYTES;
    if (!old)
        return;
    store->bytes[entry->level] -= (uint64_t)old->blocks * KT_STORE_BLOCK_BYTES;
    pthread_mutex_unlock(&store->mutex);
    if (strcmp(kt_entry_path(path, store->folder, entry),
               kt_entry_path(old_path, store->folder, old)) != 0)
        unlink(old_path);
    pthread_mutex_lock(&store->mutex);
}

/*
 * Adds the sources from `start` up to `end` to `sum`, and writes that as a roll-up. With `old`, it
 * also spans what that did, and replaces it.
 */
static int write_rollup(struct kt_store *store, enum kt_level level, size_t start, size_t end,
                        struct kt_summary *sum, const struct kt_entry *old, struct kt_error *err)
{
    struct kt_entry made = old ? *old : kt_catalog_entry(&store->catalog, level - 1, start);

    made.level = level;
    for (size_t i = start; i < end; i++) {
        const struct kt_entry source = kt_catalog_entry(&store->catalog, level - 1, i);
        if (store->closing)
            return kt_fail_code(err, ECANCELED, "the store is closing");
        const int result = add_file(store, &source, sum, err);
        if (result < 0)
            return -1;
        if (result)
            kt_notice(&store->notices, "%s; bills will lack it", err->message);
        made.last = KT_MAX(made.last, source.last);
        made.earliest = KT_MIN(made.earliest, source.earliest);
        made.latest = KT_MAX(made.latest, source.latest);
        made.end_at_boot = KT_MAX(made.end_at_boot, source.end_at_boot);
    }
    if (!kt_vec_reserve(&store->catalog.rollups[level], store->catalog.rollups[level].count + 1))
        return kt_fail_memory(err);
    if (write_file(store, &made, sum, err))
        return -1;
    enter(store, &made, old);
    return 0;
}

int kt_rollup_next(struct kt_store *store, struct kt_error *err)
{
    const struct kt_catalog *catalog = &store->catalog;
    KT_CLEANUP(kt_summary_free) struct kt_summary sum = {0};
    struct kt_entry cover;

    for (enum kt_level level = KT_LEVEL_HOUR; level < KT_LEVEL_COUNT; level++) {
        const size_t count = kt_catalog_count(catalog, level - 1);
        size_t start = 0;
        while (start < count &&
               kt_rollup_covering(catalog, level, kt_catalog_entry(catalog, level - 1, start).first,
                                  &cover))
            start = KT_MAX(start + 1, kt_catalog_after(catalog, level - 1, cover.last));

        const size_t end = start < count ? end_of_run(catalog, level, start) : count;
        if (end < count)
            return write_rollup(store, level, start, end, &sum, NULL, err) ? -1 : 1;
    }
    return 0;
}

/* The roll-up that the oldest source would continue. Its own sources are gone. */
static bool find_begun(const struct kt_catalog *catalog, enum kt_level level,
                       const struct kt_entry *oldest, struct kt_entry *begun)
{
    const size_t index = kt_catalog_after(catalog, level, oldest->first - 1);
    struct kt_entry day;

    if (!index)
        return false;
    *begun = kt_catalog_entry(catalog, level, index - 1);
    return share_period(level, begun, oldest) &&
           (level == KT_LEVEL_DAY || !kt_rollup_covering(catalog, KT_LEVEL_DAY, begun->last, &day));
}

/* A period that is still open is rolled up only as far as its sources are about to go. */
static int roll_oldest(struct kt_store *store, enum kt_level level, uint64_t through,
                       struct kt_error *err)
{
    const struct kt_catalog *catalog = &store->catalog;
    const struct kt_entry oldest = kt_catalog_entry(catalog, level - 1, 0);
    KT_CLEANUP(kt_summary_free) struct kt_summary sum = {0};
    size_t end = end_of_run(catalog, level, 0);
    struct kt_entry begun;
    int unread = 1;

    if (end == kt_catalog_count(catalog, level - 1)) {
        end = kt_catalog_after(catalog, level - 1, through);
        if (find_begun(catalog, level, &oldest, &begun) &&
            (unread = add_file(store, &begun, &sum, err)) < 0)
            return -1;
    }
    return write_rollup(store, level, 0, end, &sum, unread ? NULL : &begun, err);
}

/* Returns 1 if a level's entries before `end` hold more than this many intervals, or 0, or -1. */
static int sources_hold_more(struct kt_store *store, enum kt_level level, size_t end,
                             uint64_t intervals, struct kt_error *err)
{
    KT_CLEANUP(kt_summary_free) struct kt_summary sum = {0};

    for (size_t i = 0; i < end; i++) {
        const struct kt_entry source = kt_catalog_entry(&store->catalog, level, i);
        if (store->closing)
            return kt_fail_code(err, ECANCELED, "the store is closing");
        if (add_file(store, &source, &sum, err) < 0)
            return -1;
    }
    return sum.intervals > intervals;
}

/*
 * Reads a roll-up back. It is made anew if it has been damaged since it was written, or if it lacks
 * a source that could not be read then and has been mended since.
 */
static int check(struct kt_store *store, const struct kt_entry *cover, struct kt_error *err)
{
    const enum kt_level finer = cover->level - 1;
    const size_t end = kt_catalog_after(&store->catalog, finer, cover->last);
    KT_CLEANUP(kt_summary_free) struct kt_summary sum = {0};
    int result = add_file(store, cover, &sum, err);
    const uint64_t intervals = sum.intervals;

    kt_summary_free(&sum);
    if (result > 0)
        kt_notice(&store->notices, "%s; it is made anew", err->message);
    else if (!result && intervals <= cover->last - cover->first)
        result = sources_hold_more(store, finer, end, intervals, err);
    return result > 0 ? write_rollup(store, cover->level, 0, end, &sum, cover, err) : result;
}

int kt_rollup_secure(struct kt_store *store, enum kt_level level, uint64_t through, uint64_t *last,
                     struct kt_error *err)
{
    const struct kt_entry oldest = kt_catalog_entry(&store->catalog, level - 1, 0);
    struct kt_entry cover = {0};
    const bool existed = kt_rollup_covering(&store->catalog, level, oldest.first, &cover);

    if (!existed && roll_oldest(store, level, through, err))
        return -1;
    if (!kt_rollup_covering(&store->catalog, level, oldest.first, &cover) || cover.last > through ||
        cover.last < oldest.last)
        return 0;
    *last = cover.last;
    return existed && check(store, &cover, err) ? -1 : 1;
}
