/*
 * The names of a store's files. Parsing accepts only what the naming gives, so that no other file
 * in the folder is ever touched. A week has 120,000 names and every query reads them all, which
 * is why they are parsed without strptime.
 */
#include "fleet/store/catalog.h"

#include <inttypes.h>

#include "base/folder.h"
#include "base/text.h"

#define SEQUENCE_DIGITS 10
#define MAX_SEQUENCE_DIGITS 18
#define STAMP_SIZE 24

static const char *const part_endings[KT_PART_COUNT] = {".usage.json.gz", ".pb.gz"};
static const char *const level_endings[KT_LEVEL_COUNT] = {
    [KT_LEVEL_HOUR] = ".hour.jsonl.gz", [KT_LEVEL_DAY] = ".day.jsonl.gz"};

static const char *spell_time(char stamp[STAMP_SIZE], time_t time)
{
    struct tm utc = {0};

    gmtime_r(&time, &utc);
    strftime(stamp, STAMP_SIZE, "%Y%m%dT%H%M%SZ", &utc);
    return stamp;
}

const char *kt_interval_name(char name[KT_STORE_NAME_SIZE], const struct kt_interval *interval,
                             enum kt_part part)
{
    char stamp[STAMP_SIZE];

    snprintf(name, KT_STORE_NAME_SIZE, "%010" PRIu64 "-%s%s", interval->sequence,
             spell_time(stamp, interval->end), part_endings[part]);
    return name;
}

const char *kt_interval_path(char path[PATH_MAX], const char *folder,
                             const struct kt_interval *interval, enum kt_part part)
{
    char name[KT_STORE_NAME_SIZE];

    snprintf(path, PATH_MAX, "%s/%s", folder, kt_interval_name(name, interval, part));
    return path;
}

const char *kt_entry_path(char path[PATH_MAX], const char *folder, const struct kt_entry *entry)
{
    const struct kt_interval interval = {.sequence = entry->first, .end = entry->latest};
    char earliest[STAMP_SIZE], latest[STAMP_SIZE];

    if (entry->level == KT_LEVEL_INTERVAL)
        return kt_interval_path(path, folder, &interval, KT_PART_USAGE);
    snprintf(path, PATH_MAX, "%s/" KT_ROLLUP_FOLDER "/%010" PRIu64 "-%s-%010" PRIu64 "-%s%s",
             folder, entry->first, spell_time(earliest, entry->earliest), entry->last,
             spell_time(latest, entry->latest), level_endings[entry->level]);
    return path;
}

static uint64_t number_at(const char *text, size_t digits)
{
    uint64_t number = 0;

    for (size_t i = 0; i < digits; i++)
        number = 10 * number + (uint64_t)(text[i] - '0');
    return number;
}

/* Reads "SEQUENCE-TIME", and returns the text after it, or NULL. */
static const char *parse_point(const char *text, uint64_t *sequence, time_t *time)
{
    const size_t digits = strspn(text, KT_DIGITS);

    if (digits < SEQUENCE_DIGITS || digits > MAX_SEQUENCE_DIGITS ||
        (digits > SEQUENCE_DIGITS && *text == '0') || text[digits] != '-')
        return NULL;
    const char *stamp = text + digits + 1;
    if (strspn(stamp, KT_DIGITS) != 8 || stamp[8] != 'T' || strspn(stamp + 9, KT_DIGITS) != 6 ||
        stamp[15] != 'Z')
        return NULL;

    const struct tm given = {.tm_year = (int)number_at(stamp, 4) - 1900,
                             .tm_mon = (int)number_at(stamp + 4, 2) - 1,
                             .tm_mday = (int)number_at(stamp + 6, 2),
                             .tm_hour = (int)number_at(stamp + 9, 2),
                             .tm_min = (int)number_at(stamp + 11, 2),
                             .tm_sec = (int)number_at(stamp + 13, 2)};
    struct tm real = given;

    *sequence = number_at(text, digits);
    *time = timegm(&real);
    /* timegm carries a field that is too large into the next one. */
    return *sequence && *time >= 0 && real.tm_mon == given.tm_mon &&
                   real.tm_mday == given.tm_mday && real.tm_min == given.tm_min &&
                   real.tm_sec == given.tm_sec
               ? stamp + 16
               : NULL;
}

static bool parse_interval(const char *name, struct kt_interval *interval)
{
    *interval = (struct kt_interval){0};
    const char *ending = parse_point(name, &interval->sequence, &interval->end);

    for (int part = 0; ending && part < KT_PART_COUNT; part++)
        interval->blocks[part] = !strcmp(ending, part_endings[part]);
    return kt_interval_bytes(interval);
}

bool kt_rollup_parse_name(const char *name, struct kt_entry *entry)
{
    *entry = (struct kt_entry){.blocks = 1};
    const char *rest = parse_point(name, &entry->first, &entry->earliest);

    rest = rest && *rest == '-' ? parse_point(rest + 1, &entry->last, &entry->latest) : NULL;
    for (entry->level = KT_LEVEL_HOUR; rest && entry->level < KT_LEVEL_COUNT; entry->level++)
        if (!strcmp(rest, level_endings[entry->level]))
            return entry->first <= entry->last;
    return false;
}

static int compare_intervals(const void *left, const void *right)
{
    const struct kt_interval *a = left, *b = right;

    return a->sequence != b->sequence ? KT_COMPARE(a->sequence, b->sequence)
                                      : KT_COMPARE(a->end, b->end);
}

static int scan_intervals(const char *folder, struct kt_catalog *catalog, struct kt_error *err)
{
    KT_AUTO_CLOSEDIR DIR *entries = opendir(folder);
    struct kt_interval found;
    size_t kept = 0;

    if (!entries)
        return kt_fail_errno(err, errno, "cannot read the store '%s'", folder);
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (parse_interval(entry->d_name, &found) && !kt_vec_push(&catalog->intervals, found))
            return kt_fail_memory(err);

    struct kt_interval *items = catalog->intervals.items;
    if (items)
        qsort(items, catalog->intervals.count, sizeof(*items), compare_intervals);
    KT_VEC_EACH (file, &catalog->intervals) {
        if (!kept || compare_intervals(&items[kept - 1], file))
            items[kept++] = *file;
        for (int part = 0; part < KT_PART_COUNT; part++)
            items[kept - 1].blocks[part] |= file->blocks[part];
    }
    catalog->intervals.count = kept;
    return 0;
}

static int scan_rollups(const char *folder, struct kt_catalog *catalog, struct kt_error *err)
{
    char path[PATH_MAX];
    struct kt_entry found;

    snprintf(path, sizeof(path), "%s/" KT_ROLLUP_FOLDER, folder);
    KT_AUTO_CLOSEDIR DIR *entries = opendir(path);
    if (!entries)
        return errno == ENOENT ? 0 : kt_fail_errno(err, errno, "cannot read '%s'", path);
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (kt_rollup_parse_name(entry->d_name, &found) &&
            !kt_vec_push(&catalog->rollups[found.level], found))
            return kt_fail_memory(err);
    return 0;
}

static int longest_first(const void *left, const void *right)
{
    const struct kt_entry *a = left, *b = right;

    return a->first != b->first ? KT_COMPARE(a->first, b->first) : KT_COMPARE(b->last, a->last);
}

/* A roll-up grows by being replaced with a longer one, and for a moment both are there. */
static void drop_replaced(struct kt_catalog *catalog, enum kt_level level)
{
    struct kt_entry *items = catalog->rollups[level].items;
    size_t kept = 0;

    if (items)
        qsort(items, catalog->rollups[level].count, sizeof(*items), longest_first);
    KT_VEC_EACH (entry, &catalog->rollups[level]) {
        if (!kept || entry->first > items[kept - 1].last)
            items[kept++] = *entry;
        else if (entry->last > items[kept - 1].last)
            catalog->rollups_overlap = true;
    }
    catalog->rollups[level].count = kept;
}

/*
 * An agent may be at work. It writes a roll-up before it removes what that covers, so roll-ups
 * are listed last. They are listed twice, because one pass may miss both a file that is added
 * and the one that it replaces.
 */
int kt_catalog_scan(const char *folder, struct kt_catalog *catalog, struct kt_error *err)
{
    if (scan_intervals(folder, catalog, err))
        return -1;
    for (int pass = 0; pass < 2; pass++)
        if (scan_rollups(folder, catalog, err))
            return -1;
    drop_replaced(catalog, KT_LEVEL_HOUR);
    drop_replaced(catalog, KT_LEVEL_DAY);
    return 0;
}

void kt_catalog_free(struct kt_catalog *catalog)
{
    kt_vec_free(&catalog->intervals);
    for (int level = 0; level < KT_LEVEL_COUNT; level++)
        kt_vec_free(&catalog->rollups[level]);
}

size_t kt_catalog_count(const struct kt_catalog *catalog, enum kt_level level)
{
    return level == KT_LEVEL_INTERVAL ? catalog->intervals.count : catalog->rollups[level].count;
}

struct kt_entry kt_catalog_entry(const struct kt_catalog *catalog, enum kt_level level,
                                 size_t index)
{
    if (level != KT_LEVEL_INTERVAL)
        return catalog->rollups[level].items[index];

    const struct kt_interval *interval = &catalog->intervals.items[index];
    return (struct kt_entry){.first = interval->sequence,
                             .last = interval->sequence,
                             .earliest = interval->end,
                             .latest = interval->end,
                             .end_at_boot = interval->end_at_boot,
                             .blocks = interval->blocks[KT_PART_USAGE]};
}

size_t kt_catalog_after(const struct kt_catalog *catalog, enum kt_level level, uint64_t sequence)
{
    size_t low = 0, high = kt_catalog_count(catalog, level);

    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (kt_catalog_entry(catalog, level, middle).last > sequence)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}
