#include "fleet/explorer/stores.h"

#include <stdatomic.h>
#include <sys/stat.h>

#include "base/lock.h"
#include "fleet/explorer/digest_sum.h"
#include "fleet/history/reading.h"
#include "format/load.h"

#define MAX_THREADS 8
#define FILES_PER_THREAD 16
#define FILES_IN_ESTIMATE 125
#define LEAST_NS_BETWEEN_EMPTYINGS (3600 * KT_NS_PER_SECOND)

struct file_key {
    uint64_t store, sequence, end;
};

static void empty(struct kt_stores *stores)
{
    KT_VEC_EACH (interval, &stores->digested)
        free(interval->rows.data);
    kt_vec_free(&stores->digested);
    kt_intern_free(&stores->files);
    kt_digest_free(&stores->digest);
    stores->emptied_ns = kt_clock_ns(CLOCK_MONOTONIC);
}

void kt_stores_free(struct kt_stores *stores)
{
    empty(stores);
    for (size_t i = 0; stores->catalogs && i < stores->count; i++)
        kt_catalog_free(&stores->catalogs[i]);
    free(KT_TAKE(stores->catalogs));
}

static bool is_full(const struct kt_stores *stores)
{
    return stores->digest.bytes >= stores->max_bytes;
}

int kt_stores_refresh(struct kt_stores *stores, struct kt_error *err)
{
    if (!stores->catalogs || (is_full(stores) && kt_clock_ns(CLOCK_MONOTONIC) - stores->emptied_ns >
                                                     LEAST_NS_BETWEEN_EMPTYINGS))
        empty(stores);
    if (!stores->catalogs &&
        !(stores->catalogs = calloc(stores->count + 1, sizeof(*stores->catalogs))))
        return kt_fail_memory(err);
    for (size_t i = 0; i < stores->count; i++) {
        kt_catalog_free(&stores->catalogs[i]);
        if (kt_catalog_scan(stores->folders[i], &stores->catalogs[i], err))
            return -1;
    }
    return 0;
}

uint64_t kt_stores_newest_unix_ns(const struct kt_stores *stores)
{
    time_t newest = 0;

    for (size_t i = 0; i < stores->count; i++)
        KT_VEC_EACH (interval, &stores->catalogs[i].intervals)
            newest = KT_MAX(newest, interval->end);
    return (uint64_t)newest * KT_NS_PER_SECOND;
}

static const struct kt_digested *find(const struct kt_stores *stores, size_t store,
                                      const struct kt_interval *interval)
{
    const struct file_key key = {store, interval->sequence, (uint64_t)interval->end};
    uint32_t id;

    return kt_intern_find(&stores->files, &key, sizeof(key), &id) ? &stores->digested.items[id]
                                                                  : NULL;
}

struct file {
    size_t store;
    const struct kt_interval *interval;
};

/* Files that are read side by side. No thread outlives a batch, so the server can fork. */
struct batch {
    struct kt_stores *stores;
    pthread_mutex_t lock; /* of the stores */
    struct file files[MAX_THREADS * FILES_PER_THREAD];
    size_t count;
    _Atomic size_t next;
};

/* A file that fails here is left to the queries, which try it again and say what is wrong. */
static void remember(struct kt_stores *stores, const struct file *file,
                     const struct kt_profile *profile)
{
    const struct file_key key = {file->store, file->interval->sequence,
                                 (uint64_t)file->interval->end};
    struct kt_digested interval = {0};
    struct kt_error ignored;
    uint32_t id;

    if (!kt_vec_reserve(&stores->digested, stores->digested.count + 1) ||
        kt_intern_add(&stores->files, &key, sizeof(key), &id) < 0) {
        stores->digest.bytes = stores->max_bytes;
        return;
    }
    if (profile && kt_profile_span(profile).start_unix_ns)
        kt_digest_add(&stores->digest, profile, &interval, &ignored);
    stores->digested.items[stores->digested.count++] = interval;
}

static void *read_files(void *context)
{
    struct batch *batch = context;
    char path[PATH_MAX];
    struct stat status;
    struct kt_error ignored;

    for (size_t i; (i = atomic_fetch_add(&batch->next, 1)) < batch->count;) {
        const struct file *file = &batch->files[i];
        KT_CLEANUP(kt_profile_freep) struct kt_profile *profile = NULL;

        kt_interval_path(path, batch->stores->folders[file->store], file->interval,
                         KT_PART_PROFILE);
        /* Opening anything else could wait for ever, and only a query can be cancelled. */
        if (!stat(path, &status) && S_ISREG(status.st_mode))
            kt_profile_load(path, NULL, &profile, &ignored);
        KT_LOCK(&batch->lock);
        remember(batch->stores, file, profile);
    }
    return NULL;
}

static void read_batch(struct batch *batch)
{
    pthread_t helpers[MAX_THREADS];
    size_t started = 0;

    while ((started + 1) * FILES_PER_THREAD < batch->count &&
           !kt_thread_start(&helpers[started], read_files, batch))
        started++;
    read_files(batch);
    while (started)
        pthread_join(helpers[--started], NULL);
}

/* Multiples of the golden ratio spread evenly, and fall in step with no job that repeats. */
static bool is_taken(const struct kt_interval *interval, size_t stride)
{
    return interval->sequence * 0x9e3779b97f4a7c15 <= UINT64_MAX / stride;
}

struct file_counts {
    size_t wanted, missing;
};

/* Counts the period's profiles, and puts up to `room` of those not yet read in the batch. */
static struct file_counts survey(const struct kt_stores *stores, const struct kt_filter *period,
                                 size_t stride, struct batch *batch, size_t room)
{
    const struct kt_reading reading = {.filter = period};
    struct file_counts files = {0};

    for (size_t store = 0; store < stores->count; store++) {
        for (size_t i = stores->catalogs[store].intervals.count; i--;) {
            const struct kt_interval *interval = &stores->catalogs[store].intervals.items[i];
            if (!interval->blocks[KT_PART_PROFILE] || !is_taken(interval, stride) ||
                !kt_reading_may_want(&reading, interval->end, interval->end))
                continue;
            files.wanted++;
            if (!find(stores, store, interval) && files.missing++ < room)
                batch->files[batch->count++] = (struct file){store, interval};
        }
    }
    return files;
}

size_t kt_stores_stride(const struct kt_stores *stores, const struct kt_filter *period)
{
    const struct file_counts files = survey(stores, period, 1, NULL, 0);

    return files.missing < 4 * FILES_IN_ESTIMATE ? 1 : files.wanted / FILES_IN_ESTIMATE;
}

bool kt_stores_fill(struct kt_stores *stores, const struct kt_filter *period, size_t stride,
                    size_t threads, struct kt_progress *progress)
{
    struct batch batch = {stores, .lock = PTHREAD_MUTEX_INITIALIZER};

    if (is_full(stores))
        return false;

    const struct file_counts files =
        survey(stores, period, stride, &batch, KT_MIN(threads, MAX_THREADS) * FILES_PER_THREAD);
    read_batch(&batch);
    progress->total = files.wanted;
    progress->done = files.wanted - files.missing + batch.count;
    return files.missing > batch.count && !is_full(stores);
}

struct summing {
    struct kt_stores *stores;
    size_t store;
    struct kt_digest_sum sum;
};

static void summing_free(struct summing *summing)
{
    kt_digest_sum_free(&summing->sum);
}

static int add_known(void *context, const struct kt_interval *interval, struct kt_error *err)
{
    struct summing *summing = context;
    const struct kt_digested *known = find(summing->stores, summing->store, interval);

    if (!is_taken(interval, summing->sum.stride))
        return 1;
    if (!known || !known->rows.data)
        return 0;
    if (kt_reading_wants(&(struct kt_reading){.filter = summing->sum.filter},
                         known->span.start_unix_ns + known->span.duration_ns) &&
        kt_digest_sum_add(&summing->sum, known, err))
        return -1;
    return 1;
}

static int add_read(void *context, struct kt_profile **profile, const char *path,
                    struct kt_error *err)
{
    struct summing *summing = context;
    struct kt_digested interval;
    const bool failed = kt_digest_add(&summing->stores->digest, *profile, &interval, err) ||
                        kt_digest_sum_add(&summing->sum, &interval, err);

    free(interval.rows.data);
    return failed ? kt_fail_within(err, "cannot add '%s'", path) : 0;
}

int kt_stores_sum(struct kt_stores *stores, const struct kt_filter *filter, size_t stride,
                  const struct kt_notices *notices, struct kt_progress *progress,
                  struct kt_profile **profile, struct kt_error *err)
{
    KT_CLEANUP(summing_free)
    struct summing summing = {stores, .sum = {&stores->digest, filter, .stride = stride}};
    const struct kt_profile_walk walk = {add_known, add_read, &summing, progress};

    for (; summing.store < stores->count; summing.store++)
        if (kt_store_walk_profiles(stores->folders[summing.store], filter, notices, &walk, err))
            return -1;
    return kt_digest_sum_finish(&summing.sum, profile, err);
}
