/* The table of names, which the watcher's thread fills and any thread reads. */
#include "fleet/pods/directory.h"

#include <stdatomic.h>
#include <string.h>

#include "base/hash.h"
#include "base/lock.h"
#include "base/map.h"
#include "fleet/pods/name_files.h"

#define PERIOD_MS 60000
/* How long names are kept once they are neither in a file nor asked for. */
#define KEPT_NS (600 * KT_NS_PER_SECOND)
#define KEPT_IN_A_CROWD_NS (30 * KT_NS_PER_SECOND)
#define CROWD 8192
#define HUNG_NS (10 * KT_NS_PER_SECOND)

struct entry {
    struct kt_labels names;
    uint64_t stamp;
    uint64_t used_ns;
    char key[];
};

struct table {
    struct kt_directory directory; /* the first, so that one pointer serves for both */
    struct kt_pod_options options;
    const char *node;
    struct kt_notices notices;
    struct kt_watcher *watcher;
    _Atomic uint64_t looking_since_ns; /* 0 between two looks */
    pthread_mutex_t lock; /* guards what follows, and is never held while a file is read */
    struct kt_map entries;
    struct kt_error pods_trouble, containers_trouble;
    bool told_pods, told_containers;
};

static void entry_free(void *value)
{
    struct entry *entry = value;

    if (entry)
        free((void *)entry->names.items);
    free(entry);
}

static struct entry *use(const struct table *table, const char *key)
{
    struct entry *entry = kt_map_get(&table->entries, kt_hash(key, strlen(key)));

    if (!entry || strcmp(entry->key, key) != 0)
        return NULL;
    entry->used_ns = kt_clock_ns(CLOCK_MONOTONIC_COARSE);
    return entry;
}

/* Without memory the names are missing until the next look. */
static void put(void *context, const char *key, struct kt_labels names, uint64_t stamp)
{
    const uint64_t hash = kt_hash(key, strlen(key));
    struct entry *entry = calloc(1, sizeof(*entry) + strlen(key) + 1);
    struct table *table = context;

    if (!entry)
        return;
    stpcpy(entry->key, key);
    entry->stamp = stamp;
    entry->used_ns = kt_clock_ns(CLOCK_MONOTONIC_COARSE);

    KT_LOCK(&table->lock);
    struct entry *earlier = kt_map_get(&table->entries, hash);
    const bool added =
        kt_labels_copy(names, &entry->names) && kt_map_put(&table->entries, hash, entry);
    entry_free(added ? earlier : entry);
}

static bool keep(void *context, const char *key, uint64_t stamp)
{
    struct table *table = context;

    KT_LOCK(&table->lock);
    const struct entry *entry = use(table, key);
    return entry && entry->stamp == stamp;
}

static bool drop_if_old(uint64_t hash, void *value, void *before_ns)
{
    const struct entry *entry = value;

    (void)hash;
    if (entry->used_ns >= *(const uint64_t *)before_ns)
        return false;
    entry_free(value);
    return true;
}

static int look(struct kt_watcher *watcher, void *context)
{
    struct table *table = context;
    struct kt_name_reading reading = {&table->options, table->node, watcher, put, keep,
                                      .context = table};
    uint64_t before_ns = kt_clock_ns(CLOCK_MONOTONIC_COARSE);

    table->looking_since_ns = before_ns;
    kt_name_files_read(&reading);
    table->looking_since_ns = 0;

    KT_LOCK(&table->lock);
    table->pods_trouble = reading.pods_trouble;
    table->containers_trouble = reading.containers_trouble;
    before_ns -= KT_MIN(before_ns, table->entries.count > CROWD ? KEPT_IN_A_CROWD_NS : KEPT_NS);
    kt_map_sweep(&table->entries, drop_if_old, &before_ns);
    return PERIOD_MS;
}

static bool add_names(const struct table *table, const char *key, struct kt_workload *workload)
{
    const struct entry *entry = use(table, key);

    for (size_t i = 0; entry && i < entry->names.count; i++)
        kt_workload_add(workload, entry->names.items[i].key, entry->names.items[i].value);
    return entry;
}

static bool has_hung(const struct table *table)
{
    const uint64_t since_ns = table->looking_since_ns;

    return since_ns && kt_clock_ns(CLOCK_MONOTONIC_COARSE) > since_ns + HUNG_NS;
}

/* A file that cannot be read is mentioned only once a name is missed. */
static void name(struct kt_directory *directory, struct kt_workload *workload)
{
    const char *pod = kt_labels_find(kt_workload_labels(workload), "pod");
    const char *container = kt_labels_find(kt_workload_labels(workload), "container");
    struct table *table = (struct table *)directory;
    const struct kt_error *trouble = pod ? &table->pods_trouble : &table->containers_trouble;
    bool *told = pod ? &table->told_pods : &table->told_containers;
    char key[KT_NAME_KEY_SIZE];

    KT_LOCK(&table->lock);
    bool named = add_names(table, pod ? pod : container, workload);
    if (pod && container) {
        snprintf(key, sizeof(key), KT_CONTAINER_IN_POD, pod, container);
        named = add_names(table, key, workload);
    }
    if (named || *told || (!*trouble->message && !has_hung(table)))
        return;
    *told = true;
    kt_notice(&table->notices, "some %s have no names: %s; check %s", pod ? "pods" : "containers",
              has_hung(table) ? "a read of one of their files hangs" : trouble->message,
              pod ? "--pod-logs" : "--docker-root and --podman-root");
}

static void table_free(struct kt_directory *directory)
{
    struct table *table = (struct table *)directory;

    if (!kt_watcher_stop(table->watcher))
        return;
    kt_map_free(&table->entries, entry_free);
    pthread_mutex_destroy(&table->lock);
    free(table);
}

int kt_directory_open(const struct kt_pod_options *options, const char *node,
                      const struct kt_notices *notices, struct kt_directory **directory,
                      struct kt_error *err)
{
    struct table *table = malloc(sizeof(*table));

    if (!table)
        return kt_fail_memory(err);
    *table = (struct table){
        {name, table_free}, *options, node, *notices, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (kt_watcher_start(look, table, &table->watcher, err)) {
        table_free(&table->directory);
        return -1;
    }
    *directory = &table->directory;
    return 0;
}
