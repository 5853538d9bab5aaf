/*
 * The keeper: the thread that holds the store within its limits. When room is short, things go in
 * this order, the oldest first:
 *
 *   1. usage files that are rolled up and sent, and whose profiles are gone;
 *   2. hours that are rolled up into days, while hours take over a quarter of the room;
 *   3. profiles;
 *   4. the other hours, and then days, which loses bills;
 *   5. usage that a sink has not taken.
 *
 * A roll-up's sources go all together, so a query finds either each of them or only their sum.
 * All here runs with the store's mutex held, and lets go of it for I/O.
 */
#include <string.h>
#include <sys/statvfs.h>

#include "fleet/store/state.h"

/* Free space that is kept beside the room for the next intervals, once the disk has been full. */
#define SPARE_BYTES (32 << 10)

enum need {
    NEEDS_NOTHING,
    NEEDS_ROOM,  /* for the next interval */
    NEEDS_BILLS, /* it is past a limit, so even bills may go */
};

struct round {
    struct kt_store *store;
    struct kt_clocks now;
    uint64_t ceiling; /* after a write found no room: what the store must shrink to */
    uint64_t room;    /* all that the store may take */
    bool rolling_failed;
};

static uint64_t total_bytes(const struct kt_store *store)
{
    return store->bytes[KT_LEVEL_INTERVAL] + store->bytes[KT_LEVEL_HOUR] +
           store->bytes[KT_LEVEL_DAY];
}

static bool is_older(const struct round *round, time_t end_at_boot, uint64_t age_ns)
{
    return kt_ages_of(&round->store->ages, end_at_boot, round->now) >
           (time_t)(age_ns / KT_NS_PER_SECOND);
}

static uint64_t newest_rollup_bytes(const struct kt_catalog *catalog)
{
    uint64_t blocks = 0;

    for (int level = KT_LEVEL_HOUR; level < KT_LEVEL_COUNT; level++)
        if (catalog->rollups[level].count)
            blocks += catalog->rollups[level].items[catalog->rollups[level].count - 1].blocks;
    return blocks * KT_STORE_BLOCK_BYTES;
}

/* Free space says nothing of quotas or of root's reserve, so it counts only after a write failed.
 */
static enum need measure_need(struct round *round)
{
    struct kt_store *store = round->store;
    struct statvfs disk = {0};

    if (store->disk_was_full) {
        pthread_mutex_unlock(&store->mutex);
        fstatvfs(store->fd, &disk);
        pthread_mutex_lock(&store->mutex);
    }

    const uint64_t total = total_bytes(store), next = store->last_interval_bytes;
    const uint64_t free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
    const uint64_t spare = SPARE_BYTES + 2 * next + newest_rollup_bytes(&store->catalog);
    const bool disk_is_short = disk.f_blocks && free_bytes < spare;

    round->room = disk_is_short ? KT_MIN(total, store->max_bytes) : store->max_bytes;
    if (total > store->max_bytes)
        return NEEDS_BILLS;
    /* When others have filled the disk, they would only take the room that old bills gave up. */
    if (total > round->ceiling && 2 * total >= (uint64_t)disk.f_blocks * disk.f_frsize)
        return NEEDS_BILLS;
    return total + next > store->max_bytes || total > round->ceiling || disk_is_short
               ? NEEDS_ROOM
               : NEEDS_NOTHING;
}

static void remove_part(struct kt_store *store, size_t index, enum kt_part part)
{
    struct kt_interval *kept = &store->catalog.intervals.items[index];
    const struct kt_interval interval = *kept;

    if (!interval.blocks[part])
        return;
    kt_queues_lose(store, &interval, part);
    store->bytes[KT_LEVEL_INTERVAL] -= (uint64_t)interval.blocks[part] * KT_STORE_BLOCK_BYTES;
    kept->blocks[part] = 0;
    pthread_mutex_unlock(&store->mutex);
    kt_store_unlink(store, &interval, part);
    pthread_mutex_lock(&store->mutex);
}

/* Removes a level's entries up to a sequence number. */
static void remove_through(struct kt_store *store, enum kt_level level, uint64_t last)
{
    struct kt_catalog *catalog = &store->catalog;
    const size_t count = kt_catalog_after(catalog, level, last);
    char path[PATH_MAX];

    if (!count)
        return;
    if (level == KT_LEVEL_INTERVAL) {
        for (size_t i = 0; i < count; i++) {
            remove_part(store, i, KT_PART_PROFILE);
            remove_part(store, i, KT_PART_USAGE);
        }
        catalog->intervals.count -= count;
        memmove(catalog->intervals.items, catalog->intervals.items + count,
                catalog->intervals.count * sizeof(struct kt_interval));
        return;
    }

    struct kt_entry *items = catalog->rollups[level].items;
    for (size_t i = 0; i < count; i++) {
        store->bytes[level] -= (uint64_t)items[i].blocks * KT_STORE_BLOCK_BYTES;
        pthread_mutex_unlock(&store->mutex);
        unlink(kt_entry_path(path, store->folder, &items[i]));
        pthread_mutex_lock(&store->mutex);
    }
    catalog->rollups[level].count -= count;
    memmove(items, items + count, catalog->rollups[level].count * sizeof(*items));
}

/* Finds the oldest interval with a profile, unless that is the newest, which always stays. */
static bool find_oldest_profile(struct kt_store *store, size_t *index)
{
    const struct kt_catalog *catalog = &store->catalog;

    for (*index = kt_catalog_after(catalog, KT_LEVEL_INTERVAL, store->profiles_gone);
         *index + 1 < catalog->intervals.count; ++*index) {
        if (catalog->intervals.items[*index].blocks[KT_PART_PROFILE])
            return true;
        store->profiles_gone = catalog->intervals.items[*index].sequence;
    }
    return false;
}

static bool remove_oldest_profile(struct kt_store *store)
{
    size_t index;

    if (!find_oldest_profile(store, &index))
        return false;
    remove_part(store, index, KT_PART_PROFILE);
    return true;
}

bool kt_keeper_remove_profile(struct kt_store *store)
{
    KT_LOCK(&store->mutex);

    return remove_oldest_profile(store);
}

/* Takes the result of a kt_rollup_ function, and tells whether it got anywhere. */
static bool succeeded(struct round *round, int result, const struct kt_error *err)
{
    struct kt_store *store = round->store;

    if (result >= 0) {
        store->said_rolling_fails &= !result;
        return result;
    }
    /* For want of room it is tried again as soon as something has been removed. */
    store->disk_was_full |= kt_store_is_disk_full(err);
    round->rolling_failed = !kt_store_is_disk_full(err);
    if (round->rolling_failed && !store->said_rolling_fails && !store->closing) {
        kt_notice(&store->notices, "cannot roll up usage: %s", err->message);
        store->said_rolling_fails = true;
    }
    return false;
}

/* Leaves the oldest entries of a level to their roll-up, if none of them is past `through`. */
static bool shed(struct round *round, enum kt_level level, uint64_t through)
{
    struct kt_store *store = round->store;
    struct kt_error err;
    uint64_t last = 0;

    if (round->rolling_failed || !kt_catalog_after(&store->catalog, level, through) ||
        !succeeded(round, kt_rollup_secure(store, level + 1, through, &last, &err), &err))
        return false;
    remove_through(store, level, last);
    return true;
}

/* The last sequence number that lies before all of a level's entries. */
static uint64_t before_level(const struct kt_store *store, enum kt_level level)
{
    return kt_catalog_count(&store->catalog, level)
               ? kt_catalog_entry(&store->catalog, level, 0).first - 1
               : UINT64_MAX;
}

static bool shed_hours(struct round *round)
{
    return shed(round, KT_LEVEL_HOUR, before_level(round->store, KT_LEVEL_INTERVAL));
}

/* Usage is spent once its profile is gone and the sinks have it. */
static uint64_t last_spent(const struct kt_store *store)
{
    return KT_MIN(store->profiles_gone, kt_queues_usage_sent(store));
}

static bool expire_rollup(const struct round *round, enum kt_level level)
{
    struct kt_store *store = round->store;
    struct kt_entry day;

    if (!kt_catalog_count(&store->catalog, level))
        return false;

    const struct kt_entry oldest = kt_catalog_entry(&store->catalog, level, 0);
    if (!is_older(round, oldest.end_at_boot, store->keep_usage_ns) ||
        (level == KT_LEVEL_HOUR &&
         kt_rollup_covering(&store->catalog, KT_LEVEL_DAY, oldest.first, &day)))
        return false;
    for (enum kt_level finer = KT_LEVEL_INTERVAL; finer <= level; finer++)
        remove_through(store, finer, oldest.last);
    return true;
}

static bool expire(struct round *round)
{
    struct kt_store *store = round->store;
    const struct kt_catalog *catalog = &store->catalog;
    uint64_t through = 0;
    size_t index;

    if (find_oldest_profile(store, &index) &&
        is_older(round, catalog->intervals.items[index].end_at_boot, store->max_age_ns))
        return remove_oldest_profile(store);

    const uint64_t spent = last_spent(store);
    KT_VEC_EACH (interval, &catalog->intervals) {
        if (interval->sequence > spent ||
            !is_older(round, interval->end_at_boot, store->max_age_ns))
            break;
        through = interval->sequence;
    }
    return shed(round, KT_LEVEL_INTERVAL, through) || expire_rollup(round, KT_LEVEL_DAY) ||
           expire_rollup(round, KT_LEVEL_HOUR);
}

static void say_bills_go(struct kt_store *store)
{
    if (!store->said_bills_go)
        kt_notice(&store->notices,
                  "usage alone fills the store '%s', so the oldest is removed before its time; "
                  "raise --max-size, or give it a larger disk",
                  store->folder);
    store->said_bills_go = true;
}

/* Removes the oldest roll-up whose sources are gone, unless it is the only one. */
static bool remove_oldest_rollup(struct kt_store *store)
{
    const struct kt_catalog *catalog = &store->catalog;
    const uint64_t before_intervals = before_level(store, KT_LEVEL_INTERVAL);
    const size_t hours = kt_catalog_after(catalog, KT_LEVEL_HOUR, before_intervals);
    const size_t days = kt_catalog_after(catalog, KT_LEVEL_DAY, before_intervals);
    const enum kt_level level = days ? KT_LEVEL_DAY : KT_LEVEL_HOUR;

    if (hours + days < 2)
        return false;
    say_bills_go(store);

    const uint64_t last = kt_catalog_entry(catalog, level, 0).last;
    remove_through(store, KT_LEVEL_HOUR, last);
    remove_through(store, KT_LEVEL_DAY, last);
    return true;
}

static bool remove_unsent_usage(struct round *round)
{
    struct kt_store *store = round->store;

    if (store->catalog.intervals.count < 2)
        return false;

    const uint64_t oldest = store->catalog.intervals.items[0].sequence;
    say_bills_go(store);
    if (shed(round, KT_LEVEL_INTERVAL, oldest) ||
        shed(round, KT_LEVEL_INTERVAL, store->last_sequence - 1))
        return true;
    if (!store->closing)
        remove_through(store, KT_LEVEL_INTERVAL, oldest);
    return true;
}

static bool make_room(struct round *round)
{
    struct kt_store *store = round->store;
    const enum need need = measure_need(round);

    if (need == NEEDS_NOTHING)
        return false;
    if (shed(round, KT_LEVEL_INTERVAL, last_spent(store)) ||
        (store->bytes[KT_LEVEL_HOUR] > KT_MAX(round->room / 4, 2 * KT_STORE_BLOCK_BYTES) &&
         shed_hours(round)))
        return true;
    if (store->closing || remove_oldest_profile(store))
        return true;
    return need == NEEDS_BILLS && (shed_hours(round) || store->closing ||
                                   remove_oldest_rollup(store) || remove_unsent_usage(round));
}

static void run_round(struct kt_store *store)
{
    struct round round = {store, kt_clocks_now(), .ceiling = UINT64_MAX};
    struct kt_error err;

    if (store->write_found_no_room) {
        round.ceiling = total_bytes(store) - KT_MIN(total_bytes(store), store->last_interval_bytes);
        store->disk_was_full = true;
        store->write_found_no_room = false;
    }
    while (!store->closing &&
           (expire(&round) || make_room(&round) ||
            (!round.rolling_failed && succeeded(&round, kt_rollup_next(store, &err), &err))))
        continue;
}

void *kt_keeper_run(void *context)
{
    struct kt_store *store = context;
    KT_LOCK(&store->mutex);

    while (!store->closing) {
        const uint64_t asked = store->rounds_asked;
        if (asked == store->rounds_done) {
            pthread_cond_wait(&store->changed, &store->mutex);
            continue;
        }
        run_round(store);
        store->rounds_done = asked;
        pthread_cond_broadcast(&store->changed);
    }
    return NULL;
}
