/*
 * Each sink's progress through the store's intervals. SINK.progress holds the last interval that is
 * done, and SINK.bookmark the place within the next one. Each is one write of a fixed size, in
 * place: it cannot be torn, and needs no room on a full disk.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/infile.h"
#include "fleet/store/state.h"

#define ASIDE_SIZE (2 * KT_STORE_NAME_SIZE)

static int overwrite(const struct kt_store *store, const struct kt_queue *queue, int fd,
                     const char *line, struct kt_error *err)
{
    if (pwrite(fd, line, strlen(line), 0) < 0)
        return kt_fail_errno(err, errno, "cannot note the progress of %s in '%s'",
                             queue->options.name, store->folder);
    return 0;
}

static int save_progress(const struct kt_store *store, const struct kt_queue *queue, uint64_t done,
                         struct kt_error *err)
{
    char line[32];

    snprintf(line, sizeof(line), "%020" PRIu64 "\n", done);
    return overwrite(store, queue, queue->progress_fd, line, err);
}

struct kt_bookmark kt_store_bookmark(const struct kt_store *store, int queue)
{
    return store->queues[queue].bookmark;
}

int kt_store_set_bookmark(struct kt_store *store, int queue, const struct kt_bookmark *bookmark,
                          struct kt_error *err)
{
    struct kt_queue *own = &store->queues[queue];
    char line[64];

    own->bookmark = *bookmark;
    snprintf(line, sizeof(line), "%020" PRIu64 " %020" PRIu64 " %d %d\n", bookmark->sequence,
             bookmark->requests, bookmark->awaits_reply, bookmark->refused);
    return overwrite(store, own, own->bookmark_fd, line, err);
}

/* Reads the file's first numbers, which are 0 where it has none. */
static int open_numbers(const struct kt_store *store, const struct kt_queue *queue,
                        const char *ending, uint64_t numbers[4], int *fd, struct kt_error *err)
{
    char path[PATH_MAX], line[64], *rest = line;

    snprintf(path, sizeof(path), "%s/%s.%s", store->folder, queue->options.name, ending);
    if (!kt_read_value(line, sizeof(line), "%s", path))
        *line = '\0';
    for (int i = 0; i < 4; i++)
        numbers[i] = strtoull(rest, &rest, 10);
    if (queue->options.in_use && (*fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666)) < 0)
        return kt_fail_errno(err, errno, "cannot write '%s'", path);
    return 0;
}

int kt_queue_open(struct kt_store *store, struct kt_queue *queue, struct kt_error *err)
{
    uint64_t progress[4], mark[4];

    if (open_numbers(store, queue, "progress", progress, &queue->progress_fd, err) ||
        open_numbers(store, queue, "bookmark", mark, &queue->bookmark_fd, err))
        return -1;
    queue->done = progress[0] > INT64_MAX / 10 ? 0 : progress[0];
    /* Even with every interval gone, no number that a sink has passed may be used again. */
    store->last_sequence = KT_MAX(store->last_sequence, queue->done);
    if (!queue->options.in_use)
        return 0;

    /* Someone who removes the progress wants whole intervals sent again. */
    if (lseek(queue->progress_fd, 0, SEEK_END) > 0)
        queue->bookmark = (struct kt_bookmark){mark[0], mark[1], mark[2], mark[3]};
    if (save_progress(store, queue, queue->done, err))
        return -1;
    return kt_store_set_bookmark(store, (int)(queue - store->queues), &queue->bookmark, err);
}

static size_t index_after(const struct kt_store *store, uint64_t sequence)
{
    return kt_catalog_after(&store->catalog, KT_LEVEL_INTERVAL, sequence);
}

size_t kt_store_peek(struct kt_store *store, int queue, struct kt_interval *intervals, size_t limit)
{
    KT_LOCK(&store->mutex);
    size_t count = 0;

    for (size_t i = index_after(store, store->queues[queue].done);
         i < store->catalog.intervals.count && count < limit; i++)
        intervals[count++] = store->catalog.intervals.items[i];
    return count;
}

/* Intervals that expired in the meantime are counted already. */
static int advance(struct kt_store *store, struct kt_queue *queue, uint64_t sequence,
                   uint64_t *tally, struct kt_error *err)
{
    pthread_mutex_lock(&store->mutex);
    const uint64_t done = KT_MAX(sequence, queue->done);
    *tally += index_after(store, done) - index_after(store, queue->done);
    queue->done = done;
    pthread_mutex_unlock(&store->mutex);
    return save_progress(store, queue, done, err);
}

int kt_store_mark_sent(struct kt_store *store, int queue, const struct kt_interval *last,
                       struct kt_error *err)
{
    struct kt_queue *own = &store->queues[queue];

    return advance(store, own, last->sequence, &own->stats.sent, err);
}

static const char *aside_name(char path[ASIDE_SIZE], const struct kt_queue *queue, const char *name)
{
    snprintf(path, ASIDE_SIZE, "refused-%s/%s", queue->options.name, name);
    return path;
}

int kt_store_set_aside(struct kt_store *store, int queue, const struct kt_interval *interval,
                       struct kt_error *err)
{
    struct kt_queue *own = &store->queues[queue];
    char name[KT_STORE_NAME_SIZE], aside[ASIDE_SIZE];
    int result = 0;

    mkdirat(store->fd, aside_name(aside, own, ""), 0750);
    for (int part = 0; part < KT_PART_COUNT; part++) {
        aside_name(aside, own, kt_interval_name(name, interval, part));
        if (linkat(store->fd, name, store->fd, aside, 0) && errno != EEXIST && errno != ENOENT)
            result = kt_fail_errno(err, errno, "cannot make '%s/%s'", store->folder, aside);
    }
    return advance(store, own, interval->sequence, &own->stats.refused, err) ? -1 : result;
}

void kt_store_unlink(const struct kt_store *store, const struct kt_interval *interval,
                     enum kt_part part)
{
    char name[KT_STORE_NAME_SIZE], aside[ASIDE_SIZE];

    unlinkat(store->fd, kt_interval_name(name, interval, part), 0);
    for (int i = 0; i < store->queue_count; i++)
        unlinkat(store->fd, aside_name(aside, &store->queues[i], name), 0);
}

void kt_queues_lose(struct kt_store *store, const struct kt_interval *interval, enum kt_part part)
{
    for (struct kt_queue *queue = store->queues; queue < store->queues + store->queue_count;
         queue++) {
        if (!queue->options.in_use || interval->sequence <= queue->done)
            continue;
        if (part == KT_PART_PROFILE)
            queue->stats.expired++;
        else if (queue->options.takes_usage)
            queue->stats.expired_usage++;
        if (!queue->options.takes_usage)
            queue->done = interval->sequence;
    }
}

uint64_t kt_queues_usage_sent(const struct kt_store *store)
{
    uint64_t sent = UINT64_MAX;

    for (int i = 0; i < store->queue_count; i++)
        if (store->queues[i].options.in_use && store->queues[i].options.takes_usage)
            sent = KT_MIN(sent, store->queues[i].done);
    return sent;
}

struct kt_store_stats kt_store_stats(struct kt_store *store)
{
    KT_LOCK(&store->mutex);
    struct kt_store_stats stats = {.intervals = store->catalog.intervals.count};

    for (int level = 0; level < KT_LEVEL_COUNT; level++)
        stats.bytes += store->bytes[level];
    for (int i = 0; i < store->queue_count; i++) {
        const struct kt_queue *queue = &store->queues[i];
        stats.queues[i] = queue->stats;
        if (queue->options.in_use)
            stats.queues[i].waiting = stats.intervals - index_after(store, queue->done);
    }
    return stats;
}
