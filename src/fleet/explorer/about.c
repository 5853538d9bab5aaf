/* What the page needs before it can ask for anything else: when there is data, and its labels. */
#include "base/text.h"
#include "fleet/explorer/answers.h"
#include "fleet/history/query.h"
#include "fleet/history/reading.h"
#include "fleet/store/summary.h"

/* A fleet's labels are those of the last minutes of its data. */
#define RECENT_NS (600 * KT_NS_PER_SECOND)

struct about {
    uint64_t first, last; /* the seconds in which the oldest and the newest interval ended */
    uint64_t interval_seconds;
    struct kt_intern usage_keys, sample_keys;
};

static void about_free(struct about *about)
{
    kt_intern_free(&about->usage_keys);
    kt_intern_free(&about->sample_keys);
}

static bool add_keys(struct kt_intern *keys, struct kt_labels labels)
{
    for (size_t i = 0; i < labels.count; i++)
        if (!kt_intern_string(keys, labels.items[i].key))
            return false;
    return true;
}

/* A file that cannot be read only lacks its labels here. The bills say what is wrong with it. */
static bool add_keys_of_file(struct about *about, const char *folder, const struct kt_entry *entry)
{
    KT_CLEANUP(kt_summary_free) struct kt_summary summary = {0};
    char path[PATH_MAX];
    struct kt_error ignored;

    kt_summary_read(kt_entry_path(path, folder, entry), entry->level, &summary, &ignored);
    KT_VEC_EACH (charge, &summary.charges)
        if (!add_keys(&about->usage_keys, charge->host) ||
            !add_keys(&about->usage_keys, charge->labels))
            return false;
    return true;
}

/* The shortest of the last few gaps, since a longer one may be a restart. */
static uint64_t interval_seconds_of(const struct kt_catalog *catalog)
{
    const struct kt_interval *items = catalog->intervals.items;
    const size_t count = catalog->intervals.count;
    uint64_t gaps[2] = {0};

    /* The newest is left out: an agent that stops cuts it short. */
    for (size_t i = 0; i < KT_COUNT_OF(gaps) && i + 3 <= count; i++)
        gaps[i] = (uint64_t)labs(items[count - 2 - i].end - items[count - 3 - i].end);
    return KT_MIN(gaps[0], gaps[1]);
}

static int describe_store(struct about *about, const char *folder, struct kt_error *err)
{
    KT_CLEANUP(kt_reading_free) struct kt_reading reading = {.folder = folder};

    if (kt_reading_start(&reading, err))
        return -1;
    about->interval_seconds =
        KT_MAX(about->interval_seconds, interval_seconds_of(&reading.catalog));
    for (enum kt_level level = 0; level < KT_LEVEL_COUNT; level++) {
        const size_t count = kt_catalog_count(&reading.catalog, level);
        for (size_t i = 0; i < count; i++) {
            const struct kt_entry entry = kt_catalog_entry(&reading.catalog, level, i);
            about->first = KT_MIN(about->first, (uint64_t)entry.earliest);
            about->last = KT_MAX(about->last, (uint64_t)entry.latest);
            if (i + 1 == count && !add_keys_of_file(about, folder, &entry))
                return kt_fail_memory(err);
        }
    }
    return 0;
}

static int describe_stores(struct about *about, const struct kt_stores *stores,
                           struct kt_error *err)
{
    for (size_t i = 0; i < stores->count; i++)
        if (describe_store(about, stores->folders[i], err))
            return -1;
    return kt_digest_list_keys(&stores->digest, &about->sample_keys) ? 0 : kt_fail_memory(err);
}

static int load_keys(struct kt_query *query, const char *table, uint64_t since_unix_ns,
                     struct kt_intern *keys, struct kt_error *err)
{
    fprintf(query->sql, "SELECT DISTINCT arrayJoin(label_keys) FROM %s WHERE 1", table);
    kt_query_ended(query, since_unix_ns, 0);
    if (kt_query_run(query, NULL, err))
        return -1;
    while (kt_query_more(query)) {
        const char *key = kt_query_string(query);
        if (!kt_starts_with(key, "__") && !kt_intern_clean(keys, key))
            return kt_fail_memory(err);
    }
    return kt_intern_string(keys, "host") ? kt_query_check(query, err) : kt_fail_memory(err);
}

static int describe_fleet(struct about *about, const char *url, struct kt_error *err)
{
    KT_CLEANUP(kt_query_free) struct kt_query query = {0};

    if (kt_query_open(&query, url, err))
        return -1;
    fputs("SELECT toUInt64(min(time)), toUInt64(max(time)), "
          "toUInt64(argMax(duration_ns, time)) FROM ktally_usage_v1 "
          "WHERE day IN (SELECT arrayJoin([min(day), max(day)]) FROM ktally_usage_v1)",
          query.sql);
    if (kt_query_run(&query, NULL, err))
        return -1;
    about->first = kt_query_u64(&query);
    about->last = kt_query_u64(&query);
    about->interval_seconds = kt_query_u64(&query) / KT_NS_PER_SECOND;
    if (!about->last)
        return kt_fail(err, "ClickHouse holds no usage yet; wait for an agent's first batch");

    const uint64_t last_ns = about->last * KT_NS_PER_SECOND;
    const uint64_t since_ns = last_ns - KT_MIN(last_ns, RECENT_NS);
    if (kt_query_check(&query, err) ||
        load_keys(&query, "ktally_usage_v1", since_ns, &about->usage_keys, err))
        return -1;
    return load_keys(&query, "ktally_samples_v1", since_ns, &about->sample_keys, err);
}

static json_t *list_of(const struct kt_intern *keys)
{
    json_auto_t *list = json_array();

    for (uint32_t id = 0; id < kt_intern_count(keys); id++)
        if (json_array_append_new(list, json_string(kt_intern_bytes(keys, id))))
            return NULL;
    return json_incref(list);
}

int kt_answer_about(const struct kt_asking *asking, struct kt_error *err)
{
    const struct kt_archive *archive = asking->archive;
    KT_CLEANUP(about_free) struct about about = {.first = UINT64_MAX};

    if (!kt_intern_string(&about.usage_keys, "cgroup") ||
        !kt_intern_string(&about.sample_keys, "comm") ||
        !kt_intern_string(&about.sample_keys, "cgroup"))
        return kt_fail_memory(err);
    if (archive->clickhouse ? describe_fleet(&about, archive->clickhouse, err)
                            : describe_stores(&about, &archive->stores, err))
        return -1;

    json_auto_t *answer = json_pack(
        "{sI sI sI so so}", "first", (json_int_t)about.first, "last", (json_int_t)about.last,
        "interval", (json_int_t)about.interval_seconds, "usage_keys", list_of(&about.usage_keys),
        "sample_keys", list_of(&about.sample_keys));
    return !answer || json_dumpf(answer, asking->out, JSON_COMPACT) ? kt_fail_memory(err) : 0;
}
