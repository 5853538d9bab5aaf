/* Opening a store, and adding intervals to it. */
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/folder.h"
#include "base/outfile.h"
#include "base/text.h"
#include "fleet/store/state.h"
#include "fleet/store/temporary.h"

/* The longest waits for the keeper: to make room on a full disk, and to finish before closing. */
#define ROOM_WAIT_NS KT_NS_PER_SECOND
#define CLOSING_WAIT_NS (250 * KT_NS_PER_MS)

KT_DEFINE_CLEANUP(struct kt_store, kt_store_free)

/* A file that was being written, or a roll-up that a longer one has replaced. */
static bool is_leftover(const struct kt_catalog *catalog, const char *name)
{
    struct kt_entry found;

    if (!kt_rollup_parse_name(name, &found))
        return kt_starts_with(name, ".ktally-") && kt_ends_with(name, ".tmp");

    const size_t index = kt_catalog_after(catalog, found.level, found.last - 1);
    if (index == kt_catalog_count(catalog, found.level))
        return false;
    const struct kt_entry kept = kt_catalog_entry(catalog, found.level, index);
    return kept.first == found.first && kept.last > found.last;
}

/* Removes what an agent that was killed has left. */
static void remove_leftovers(const struct kt_store *store, const char *subfolder)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s", store->folder, subfolder);
    KT_AUTO_CLOSEDIR DIR *entries = opendir(path);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (is_leftover(&store->catalog, entry->d_name))
            unlinkat(dirfd(entries), entry->d_name, 0);
}

static uint32_t blocks_at(const char *path)
{
    struct stat status;

    return stat(path, &status) ? 0 : kt_store_blocks((uint64_t)status.st_size);
}

static int load_catalog(struct kt_store *store, struct kt_error *err)
{
    char path[PATH_MAX];

    if (kt_catalog_scan(store->folder, &store->catalog, err))
        return -1;
    store->ages = kt_ages_begin(&store->catalog, kt_clocks_now());
    KT_VEC_EACH (interval, &store->catalog.intervals) {
        for (int part = 0; part < KT_PART_COUNT; part++)
            interval->blocks[part] =
                blocks_at(kt_interval_path(path, store->folder, interval, part));
        store->last_interval_bytes = kt_interval_bytes(interval);
        store->bytes[KT_LEVEL_INTERVAL] += store->last_interval_bytes;
        store->last_sequence = interval->sequence;
    }
    for (int level = KT_LEVEL_HOUR; level < KT_LEVEL_COUNT; level++) {
        KT_VEC_EACH (entry, &store->catalog.rollups[level]) {
            entry->blocks = blocks_at(kt_entry_path(path, store->folder, entry));
            store->bytes[level] += (uint64_t)entry->blocks * KT_STORE_BLOCK_BYTES;
            store->last_sequence = KT_MAX(store->last_sequence, entry->last);
        }
    }
    return 0;
}

static int make_folder(struct kt_store *store, const char *folder, struct kt_error *err)
{
    if (!folder) {
        store->temporary = kt_temporary_store_make(store->folder, sizeof(store->folder));
        return store->temporary
                   ? 0
                   : kt_fail_errno(err, errno, "cannot make the store '%s'", store->folder);
    }
    if ((size_t)snprintf(store->folder, sizeof(store->folder), "%s", folder) >=
        sizeof(store->folder))
        return kt_fail(err, "the store's path is too long");
    for (char *slash = store->folder; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(store->folder, 0755);
        *slash = '/';
    }
    /* Stacks and names say much about a machine, so other users may not read them. */
    if (mkdir(folder, 0750) && errno != EEXIST)
        return kt_fail_errno(err, errno, "cannot make the store '%s'", store->folder);
    return 0;
}

static int lock_folder(struct kt_store *store, struct kt_error *err)
{
    store->fd = open(store->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->fd < 0 || faccessat(store->fd, ".", W_OK, AT_EACCESS))
        return kt_fail_errno(err, errno, "cannot use the store '%s'", store->folder);
    if (!flock(store->fd, LOCK_EX | LOCK_NB))
        return 0;
    if (errno != EWOULDBLOCK)
        return kt_fail_errno(err, errno, "cannot lock the store '%s'", store->folder);
    return kt_fail(err,
                   "the store '%s' is in use by another agent; stop it, or give this one "
                   "another --store",
                   store->folder);
}

static int open_queues(struct kt_store *store, struct kt_error *err)
{
    for (int i = 0; i < store->queue_count; i++) {
        kt_close_descriptor(&store->queues[i].progress_fd);
        kt_close_descriptor(&store->queues[i].bookmark_fd);
        if (kt_queue_open(store, &store->queues[i], err))
            return -1;
    }
    return 0;
}

static int start_keeper(struct kt_store *store, struct kt_error *err)
{
    const int cause = kt_thread_start(&store->keeper, kt_keeper_run, store);

    if (cause)
        return kt_fail_errno(err, cause, "cannot start a thread");
    store->keeper_started = true;
    pthread_setname_np(store->keeper, "keeper");
    return 0;
}

int kt_store_open(const struct kt_store_options *options, struct kt_store **store,
                  struct kt_error *err)
{
    KT_CLEANUP(kt_store_freep) struct kt_store *made = malloc(sizeof(*made));

    if (!made)
        return kt_fail_memory(err);
    *made = (struct kt_store){.fd = -1,
                              .max_bytes = options->max_bytes,
                              .max_age_ns = options->max_age_ns,
                              .keep_usage_ns = KT_MAX(options->keep_usage_ns, options->max_age_ns),
                              .notices = options->notices,
                              .rounds_asked = 1,
                              .mutex = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
    for (int i = 0; i < KT_MAX_QUEUES && options->queues[i].name; i++)
        made->queues[made->queue_count++] =
            (struct kt_queue){options->queues[i], .progress_fd = -1, .bookmark_fd = -1};
    if (make_folder(made, options->folder, err) || lock_folder(made, err) ||
        load_catalog(made, err))
        return -1;
    remove_leftovers(made, ".");
    remove_leftovers(made, KT_ROLLUP_FOLDER);
    /* A store that has filled its disk must not keep the agent from starting. */
    while (open_queues(made, err))
        if (!kt_store_is_disk_full(err) || !kt_keeper_remove_profile(made))
            return -1;
    if (start_keeper(made, err))
        return -1;
    *store = KT_TAKE(made);
    return 0;
}

/* With the mutex held. Returns the round's number. */
static uint64_t ask_keeper(struct kt_store *store)
{
    pthread_cond_broadcast(&store->changed);
    return ++store->rounds_asked;
}

static bool await_round(struct kt_store *store, uint64_t round, uint64_t timeout_ns)
{
    const uint64_t deadline = kt_clock_ns(CLOCK_MONOTONIC) + timeout_ns;
    const struct timespec until = {(time_t)(deadline / KT_NS_PER_SECOND),
                                   (long)(deadline % KT_NS_PER_SECOND)};

    while (store->rounds_done < round)
        if (pthread_cond_clockwait(&store->changed, &store->mutex, CLOCK_MONOTONIC, &until))
            return false;
    return true;
}

bool kt_store_await_keeper(struct kt_store *store, uint64_t timeout_ns)
{
    KT_LOCK(&store->mutex);

    return await_round(store, ask_keeper(store), timeout_ns);
}

void kt_store_free(struct kt_store *store)
{
    if (!store)
        return;
    if (store->keeper_started) {
        pthread_mutex_lock(&store->mutex);
        await_round(store, store->rounds_asked, CLOSING_WAIT_NS);
        store->closing = true;
        ask_keeper(store);
        pthread_mutex_unlock(&store->mutex);
        pthread_join(store->keeper, NULL);
    }
    if (store->temporary)
        kt_temporary_store_remove(store->folder);
    for (int i = 0; i < store->queue_count; i++) {
        kt_close_descriptor(&store->queues[i].progress_fd);
        kt_close_descriptor(&store->queues[i].bookmark_fd);
    }
    kt_close_descriptor(&store->fd);
    kt_catalog_free(&store->catalog);
    free(store);
}

const char *kt_store_folder(const struct kt_store *store)
{
    return store->folder;
}

uint64_t kt_store_last_sequence(struct kt_store *store)
{
    KT_LOCK(&store->mutex);

    return store->last_sequence;
}

int kt_store_write_file(const char *path, const struct kt_bytes *bytes, struct kt_error *err)
{
    struct kt_outfile file;

    if (kt_outfile_open(&file, path, err))
        return -1;
    fwrite(bytes->data, 1, bytes->size, file.stream);
    return kt_outfile_commit(&file, err);
}

static void await_room(struct kt_store *store)
{
    KT_LOCK(&store->mutex);

    store->write_found_no_room = true;
    await_round(store, ask_keeper(store), ROOM_WAIT_NS);
}

/* The keeper leaves room for an interval like the last. A larger one may have to wait for more. */
static int write_part(struct kt_store *store, struct kt_interval *interval, enum kt_part part,
                      const struct kt_bytes *bytes, struct kt_error *err)
{
    char path[PATH_MAX];

    kt_interval_path(path, store->folder, interval, part);
    if (kt_store_write_file(path, bytes, err)) {
        if (!kt_store_is_disk_full(err))
            return -1;
        await_room(store);
        if (kt_store_write_file(path, bytes, err))
            return -1;
    }
    interval->blocks[part] = kt_store_blocks(bytes->size);
    return 0;
}

/* Returns the new interval's sequence number, or 0 when memory runs out. */
static uint64_t expect_interval(struct kt_store *store, const struct kt_bytes *parts)
{
    KT_LOCK(&store->mutex);

    store->last_interval_bytes = 0;
    for (int part = 0; part < KT_PART_COUNT; part++)
        store->last_interval_bytes +=
            (uint64_t)kt_store_blocks(parts[part].size) * KT_STORE_BLOCK_BYTES;
    return kt_vec_reserve(&store->catalog.intervals, store->catalog.intervals.count + 1)
               ? store->last_sequence + 1
               : 0;
}

int kt_store_add(struct kt_store *store, time_t end, const struct kt_bytes parts[KT_PART_COUNT],
                 struct kt_error *err)
{
    struct kt_interval interval = {.sequence = expect_interval(store, parts),
                                   .end = end,
                                   .end_at_boot = kt_clocks_now().since_boot};

    if (!interval.sequence)
        return kt_fail_memory(err);
    if (write_part(store, &interval, KT_PART_USAGE, &parts[KT_PART_USAGE], err))
        return -1;
    const struct kt_bytes *profile = &parts[KT_PART_PROFILE];
    const int result =
        profile->size ? write_part(store, &interval, KT_PART_PROFILE, profile, err) : 0;

    KT_LOCK(&store->mutex);
    store->catalog.intervals.items[store->catalog.intervals.count++] = interval;
    store->bytes[KT_LEVEL_INTERVAL] += kt_interval_bytes(&interval);
    store->last_sequence = interval.sequence;
    ask_keeper(store);
    return result;
}
