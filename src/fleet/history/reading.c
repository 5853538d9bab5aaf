/* What the store's two queries share: the period, and the remarks on what they could not read. */
#include "fleet/history/reading.h"

#include <inttypes.h>
#include <stdarg.h>

#include "fleet/history/history.h"
#include "fleet/store/usage.h"

#define MAX_REMARKS 20

const char *kt_spell_time(char text[KT_TIME_TEXT_SIZE], uint64_t unix_ns)
{
    struct tm utc = {0};

    gmtime_r(&(time_t){(time_t)(unix_ns / KT_NS_PER_SECOND)}, &utc);
    strftime(text, KT_TIME_TEXT_SIZE, "%Y-%m-%dT%H:%M:%SZ", &utc);
    return text;
}

static bool has_gap(const struct kt_catalog *catalog)
{
    const size_t count = catalog->intervals.count;

    return count && catalog->intervals.items[count - 1].sequence >=
                        catalog->intervals.items[0].sequence + count;
}

int kt_reading_start(struct kt_reading *reading, struct kt_error *err)
{
    struct kt_catalog *catalog = &reading->catalog;

    if (kt_catalog_scan(reading->folder, catalog, err))
        return -1;
    /* A listing may miss a file that is added meanwhile. The next has all up to this one's last. */
    if (has_gap(catalog)) {
        const uint64_t last = catalog->intervals.items[catalog->intervals.count - 1].sequence;
        kt_catalog_free(catalog);
        if (kt_catalog_scan(reading->folder, catalog, err))
            return -1;
        catalog->intervals.count = kt_catalog_after(catalog, KT_LEVEL_INTERVAL, last);
    }
    for (int level = 0; level < KT_LEVEL_COUNT; level++)
        if (kt_catalog_count(catalog, level))
            return 0;
    return kt_fail(err,
                   "'%s' holds no interval from an agent; give an agent's --store, once its first "
                   "interval is over",
                   reading->folder);
}

void kt_reading_free(struct kt_reading *reading)
{
    KT_VEC_EACH (remark, &reading->remarks)
        free(*remark);
    kt_vec_free(&reading->remarks);
    kt_catalog_free(&reading->catalog);
}

int kt_reading_finish(const struct kt_reading *reading, const struct kt_notices *notices,
                      struct kt_error *err)
{
    KT_VEC_EACH (remark, &reading->remarks)
        kt_notice(notices, "%s", *remark);
    if (reading->unsaid)
        kt_notice(notices, "'%s' has %zu more such faults", reading->folder, reading->unsaid);
    if (reading->files_lost && !reading->files_read)
        return kt_fail(err, "'%s' has nothing of this period that can be read", reading->folder);
    return 0;
}

bool kt_reading_may_want(const struct kt_reading *reading, time_t earliest, time_t latest)
{
    const struct kt_filter *filter = reading->filter;

    return (uint64_t)latest >= filter->since_unix_ns / KT_NS_PER_SECOND &&
           (!filter->until_unix_ns ||
            (uint64_t)earliest <= filter->until_unix_ns / KT_NS_PER_SECOND);
}

bool kt_reading_wants(const struct kt_reading *reading, uint64_t end_unix_ns)
{
    const struct kt_filter *filter = reading->filter;

    return end_unix_ns > filter->since_unix_ns &&
           (!filter->until_unix_ns || end_unix_ns <= filter->until_unix_ns);
}

void kt_reading_remark(struct kt_reading *reading, const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    if (reading->remarks.count < MAX_REMARKS && kt_vec_reserve(&reading->remarks, MAX_REMARKS) &&
        vasprintf(&text, format, arguments) >= 0)
        reading->remarks.items[reading->remarks.count++] = text;
    else
        reading->unsaid++;
    va_end(arguments);
}

int kt_reading_skip(struct kt_reading *reading, const struct kt_error *cause)
{
    if (!kt_usage_is_lost(cause))
        return -1;
    reading->files_lost++;
    kt_reading_remark(reading, "%s; it is %s, and left out", cause->message,
                      cause->code == ENOENT ? "missing" : "damaged");
    return 0;
}

void kt_reading_check_gap(struct kt_reading *reading, const struct kt_entry *before,
                          const struct kt_entry *after)
{
    char from[KT_TIME_TEXT_SIZE], to[KT_TIME_TEXT_SIZE];

    if (after->first > before->last + 1 &&
        kt_reading_may_want(reading, before->latest, after->earliest))
        kt_reading_remark(reading,
                          "intervals %" PRIu64 " to %" PRIu64
                          " are missing from '%s'; they ended between %s and %s",
                          before->last + 1, after->first - 1, reading->folder,
                          kt_spell_time(from, before->latest * KT_NS_PER_SECOND),
                          kt_spell_time(to, after->earliest * KT_NS_PER_SECOND));
}
