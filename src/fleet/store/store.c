#include "fleet/store/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/infile.h"
#include "base/outfile.h"
#include "base/text.h"

#define BLOCK_BYTES 4096
#define NAME_SIZE 96
#define TIME_FORMAT "%Y%m%dT%H%M%SZ"

static const char *const endings[KT_PART_COUNT] = {".usage.json.gz", ".pb.gz"};

struct queue {
    const char *name;
    int progress_fd; /* -1 for a sink that is not in use */
    uint64_t done;   /* the last sequence number that needs no sending */
    struct kt_queue_stats stats;
};

struct kt_store {
    char folder[PATH_MAX - 2 * NAME_SIZE];
    bool temporary;
    int fd; /* the folder, which also carries the lock */
    uint64_t max_bytes, max_age_ns;
    uint64_t last_sequence;
    pthread_mutex_t mutex; /* guards the rest, and is never held over I/O */
    struct kt_interval_list list;
    uint64_t bytes;
    struct queue queues[KT_MAX_QUEUES];
};

KT_DEFINE_CLEANUP(DIR, closedir)
KT_DEFINE_CLEANUP(struct kt_store, kt_store_free)

static time_t seconds_on(clockid_t clock)
{
    return (time_t)(kt_clock_ns(clock) / KT_NS_PER_SECOND);
}

static uint64_t on_disk(uint64_t size)
{
    return (size + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

static const char *name_of(char name[NAME_SIZE], const struct kt_interval *interval,
                           enum kt_part part)
{
    char stamp[32];
    struct tm utc = {0};

    gmtime_r(&interval->end, &utc);
    strftime(stamp, sizeof(stamp), TIME_FORMAT, &utc);
    snprintf(name, NAME_SIZE, "%010" PRIu64 "-%s%s", interval->sequence, stamp, endings[part]);
    return name;
}

/* Accepts only what name_of gives, so that no other file in the folder is ever touched. */
static bool parse_name(const char *name, enum kt_part part, struct kt_interval *interval)
{
    char expected[NAME_SIZE], *rest;
    struct tm utc = {0};

    *interval = (struct kt_interval){.sequence = strtoull(name, &rest, 10)};
    if (*rest != '-' || interval->sequence > INT64_MAX || !strptime(rest + 1, TIME_FORMAT, &utc))
        return false;
    interval->end = timegm(&utc);
    return !strcmp(name, name_of(expected, interval, part));
}

const char *kt_interval_path(char path[PATH_MAX], const char *folder,
                             const struct kt_interval *interval, enum kt_part part)
{
    char name[NAME_SIZE];

    snprintf(path, PATH_MAX, "%s/%s", folder, name_of(name, interval, part));
    return path;
}

static int by_sequence(const void *left, const void *right)
{
    const struct kt_interval *a = left, *b = right;

    return KT_COMPARE(a->sequence, b->sequence);
}

int kt_store_scan(const char *folder, struct kt_interval_list *list, struct kt_error *err)
{
    KT_CLEANUP(closedirp) DIR *entries = opendir(folder);
    struct kt_interval interval;

    if (!entries)
        return kt_fail_errno(err, errno, "cannot read the store '%s'", folder);
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (parse_name(entry->d_name, KT_PART_PROFILE, &interval) &&
            !kt_vec_push(&list->intervals, interval))
            return kt_fail_memory(err);
    if (list->intervals.count)
        qsort(list->intervals.items, list->intervals.count, sizeof(interval), by_sequence);
    return 0;
}

static bool is_leftover(const struct kt_store *store, const char *name)
{
    char profile[NAME_SIZE];
    struct kt_interval interval;

    if (kt_starts_with(name, ".ktally-") && kt_ends_with(name, ".tmp"))
        return true;
    return parse_name(name, KT_PART_USAGE, &interval) &&
           faccessat(store->fd, name_of(profile, &interval, KT_PART_PROFILE), F_OK, AT_EACCESS) &&
           errno == ENOENT;
}

/* Removes what an agent that was killed had half written. */
static void remove_leftovers(const struct kt_store *store)
{
    KT_CLEANUP(closedirp) DIR *entries = opendir(store->folder);

    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (is_leftover(store, entry->d_name))
            unlinkat(store->fd, entry->d_name, 0);
}

static int load_intervals(struct kt_store *store, struct kt_error *err)
{
    const time_t boot = seconds_on(CLOCK_REALTIME) - seconds_on(CLOCK_BOOTTIME);
    char name[NAME_SIZE];
    struct stat status;

    if (kt_store_scan(store->folder, &store->list, err))
        return -1;
    KT_VEC_EACH (interval, &store->list.intervals) {
        for (int part = 0; part < KT_PART_COUNT; part++)
            if (!fstatat(store->fd, name_of(name, interval, part), &status, 0))
                interval->disk_bytes += on_disk(status.st_size);
        interval->end_at_boot = KT_MIN(interval->end - boot, seconds_on(CLOCK_BOOTTIME));
        store->bytes += interval->disk_bytes;
        store->last_sequence = interval->sequence;
    }
    return 0;
}

/* One write of a fixed size, in place: it cannot be torn, and needs no room on a full disk. */
static int save_progress(const struct kt_store *store, int sink, uint64_t done,
                         struct kt_error *err)
{
    char line[32];
    const int length = snprintf(line, sizeof(line), "%020" PRIu64 "\n", done);

    if (pwrite(store->queues[sink].progress_fd, line, length, 0) != length)
        return kt_fail_errno(err, errno, "cannot write '%s/%s.progress'", store->folder,
                             store->queues[sink].name);
    return 0;
}

static int load_progress(struct kt_store *store, int sink, bool in_use, struct kt_error *err)
{
    struct queue *queue = &store->queues[sink];
    char path[PATH_MAX], line[32];

    snprintf(path, sizeof(path), "%s/%s.progress", store->folder, store->queues[sink].name);
    if (kt_read_value(line, sizeof(line), "%s", path))
        queue->done = strtoull(line, NULL, 10);
    if (queue->done > INT64_MAX)
        queue->done = 0;
    /* Even with every interval gone, no number that a sink has passed may be used again. */
    store->last_sequence = KT_MAX(store->last_sequence, queue->done);
    if (!in_use)
        return 0;
    queue->progress_fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (queue->progress_fd < 0)
        return kt_fail_errno(err, errno, "cannot write '%s'", path);
    return save_progress(store, sink, queue->done, err);
}

static int make_folder(struct kt_store *store, const char *folder, struct kt_error *err)
{
    const char *scratch = getenv("TMPDIR");
    const int length = snprintf(store->folder, sizeof(store->folder), "%s%s",
                                folder    ? folder
                                : scratch ? scratch
                                          : "/tmp",
                                folder ? "" : "/ktally-XXXXXX");

    if ((size_t)length >= sizeof(store->folder))
        return kt_fail(err, "the store's path is too long");
    for (char *slash = store->folder; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(store->folder, 0755);
        *slash = '/';
    }
    /* Stacks and names say much about a machine, so other users may not read them. */
    if (folder ? mkdir(folder, 0750) && errno != EEXIST : !mkdtemp(store->folder))
        return kt_fail_errno(err, errno, "cannot make the store '%s'", store->folder);
    store->temporary = !folder;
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

int kt_store_open(const struct kt_store_options *options, struct kt_store **store,
                  struct kt_error *err)
{
    KT_CLEANUP(kt_store_freep) struct kt_store *made = malloc(sizeof(*made));

    if (!made)
        return kt_fail_memory(err);
    *made = (struct kt_store){.fd = -1,
                              .max_bytes = options->max_bytes,
                              .max_age_ns = options->max_age_ns,
                              .mutex = PTHREAD_MUTEX_INITIALIZER};
    for (int sink = 0; sink < KT_MAX_QUEUES; sink++)
        made->queues[sink] = (struct queue){options->queues[sink].name, .progress_fd = -1};
    if (make_folder(made, options->folder, err) || lock_folder(made, err))
        return -1;
    remove_leftovers(made);
    if (load_intervals(made, err))
        return -1;
    for (int sink = 0; sink < KT_MAX_QUEUES && made->queues[sink].name; sink++)
        if (load_progress(made, sink, options->queues[sink].in_use, err))
            return -1;
    *store = KT_TAKE(made);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

void kt_store_free(struct kt_store *store)
{
    if (!store)
        return;
    if (store->temporary)
        nftw(store->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    for (int sink = 0; sink < KT_MAX_QUEUES; sink++)
        kt_close_descriptor(&store->queues[sink].progress_fd);
    kt_close_descriptor(&store->fd);
    kt_vec_free(&store->list.intervals);
    free(store);
}

uint64_t kt_store_last_sequence(struct kt_store *store)
{
    return store->last_sequence;
}

const char *kt_store_folder(const struct kt_store *store)
{
    return store->folder;
}

static const char *aside_name(char path[2 * NAME_SIZE], const char *sink, const char *name)
{
    snprintf(path, 2 * NAME_SIZE, "refused-%s/%s", sink, name);
    return path;
}

static void remove_files(const struct kt_store *store, const struct kt_interval *interval)
{
    char name[NAME_SIZE], aside[2 * NAME_SIZE];

    for (int part = KT_PART_COUNT - 1; part >= 0; part--) {
        name_of(name, interval, part);
        for (int sink = 0; sink < KT_MAX_QUEUES && store->queues[sink].name; sink++)
            unlinkat(store->fd, aside_name(aside, store->queues[sink].name, name), 0);
        unlinkat(store->fd, name, 0);
    }
}

/* Makes room for `incoming` bytes. Only this thread changes the list, so it reads it unlocked. */
static void expire(struct kt_store *store, uint64_t incoming)
{
    const time_t oldest =
        seconds_on(CLOCK_BOOTTIME) - (time_t)(store->max_age_ns / KT_NS_PER_SECOND);
    struct kt_interval *items = store->list.intervals.items;
    uint64_t bytes = store->bytes;
    size_t count = 0;

    while (count < store->list.intervals.count &&
           (bytes + incoming > store->max_bytes || items[count].end_at_boot < oldest)) {
        remove_files(store, &items[count]);
        bytes -= items[count++].disk_bytes;
    }
    if (!count)
        return;
    pthread_mutex_lock(&store->mutex);
    for (size_t i = 0; i < count; i++)
        for (struct queue *queue = store->queues; queue < store->queues + KT_MAX_QUEUES; queue++)
            queue->stats.expired += queue->progress_fd >= 0 && items[i].sequence > queue->done;
    store->list.intervals.count -= count;
    memmove(items, items + count, store->list.intervals.count * sizeof(*items));
    store->bytes = bytes;
    pthread_mutex_unlock(&store->mutex);
}

static int write_parts(const struct kt_store *store, const struct kt_interval *interval,
                       const struct kt_bytes *parts, struct kt_error *err)
{
    char path[PATH_MAX];
    struct kt_outfile file;

    for (int part = 0; part < KT_PART_COUNT; part++) {
        if (kt_outfile_open(&file, kt_interval_path(path, store->folder, interval, part), err))
            return -1;
        fwrite(parts[part].data, 1, parts[part].size, file.stream);
        if (kt_outfile_commit(&file, err))
            return -1;
    }
    return 0;
}

int kt_store_add(struct kt_store *store, time_t end, const struct kt_bytes parts[KT_PART_COUNT],
                 struct kt_error *err)
{
    const struct kt_interval interval = {
        .sequence = store->last_sequence + 1,
        .end = end,
        .end_at_boot = seconds_on(CLOCK_BOOTTIME),
        .disk_bytes = on_disk(parts[KT_PART_USAGE].size) + on_disk(parts[KT_PART_PROFILE].size),
    };

    expire(store, interval.disk_bytes);
    int result = write_parts(store, &interval, parts, err);
    pthread_mutex_lock(&store->mutex);
    if (!result && !kt_vec_push(&store->list.intervals, interval))
        result = kt_fail_memory(err);
    store->bytes += result ? 0 : interval.disk_bytes;
    pthread_mutex_unlock(&store->mutex);
    if (result)
        remove_files(store, &interval);
    else
        store->last_sequence++;
    return result;
}

/* The index of the first interval after `sequence`. */
static size_t index_after(const struct kt_store *store, uint64_t sequence)
{
    size_t index = store->list.intervals.count;

    while (index && store->list.intervals.items[index - 1].sequence > sequence)
        index--;
    return index;
}

size_t kt_store_peek(struct kt_store *store, int sink, struct kt_interval *intervals, size_t limit)
{
    size_t count = 0;

    pthread_mutex_lock(&store->mutex);
    for (size_t i = index_after(store, store->queues[sink].done);
         i < store->list.intervals.count && count < limit; i++)
        intervals[count++] = store->list.intervals.items[i];
    pthread_mutex_unlock(&store->mutex);
    return count;
}

/* Intervals that expired in the meantime are counted already. */
static int advance(struct kt_store *store, int sink, uint64_t sequence, uint64_t *tally,
                   struct kt_error *err)
{
    struct queue *queue = &store->queues[sink];

    pthread_mutex_lock(&store->mutex);
    *tally += index_after(store, sequence) - index_after(store, queue->done);
    queue->done = sequence;
    pthread_mutex_unlock(&store->mutex);
    return save_progress(store, sink, sequence, err);
}

int kt_store_mark_sent(struct kt_store *store, int sink, const struct kt_interval *last,
                       struct kt_error *err)
{
    return advance(store, sink, last->sequence, &store->queues[sink].stats.sent, err);
}

int kt_store_set_aside(struct kt_store *store, int sink, const struct kt_interval *interval,
                       struct kt_error *err)
{
    char name[NAME_SIZE], aside[2 * NAME_SIZE];
    int result = 0;

    mkdirat(store->fd, aside_name(aside, store->queues[sink].name, ""), 0750);
    for (int part = 0; part < KT_PART_COUNT; part++) {
        aside_name(aside, store->queues[sink].name, name_of(name, interval, part));
        if (linkat(store->fd, name, store->fd, aside, 0) && errno != EEXIST && errno != ENOENT)
            result = kt_fail_errno(err, errno, "cannot make '%s/%s'", store->folder, aside);
    }
    return advance(store, sink, interval->sequence, &store->queues[sink].stats.refused, err)
               ? -1
               : result;
}

struct kt_store_stats kt_store_stats(struct kt_store *store)
{
    pthread_mutex_lock(&store->mutex);
    struct kt_store_stats stats = {.intervals = store->list.intervals.count, .bytes = store->bytes};
    for (int sink = 0; sink < KT_MAX_QUEUES; sink++) {
        const struct queue *queue = &store->queues[sink];
        stats.queues[sink] = queue->stats;
        if (queue->progress_fd >= 0)
            stats.queues[sink].waiting = stats.intervals - index_after(store, queue->done);
    }
    pthread_mutex_unlock(&store->mutex);
    return stats;
}
