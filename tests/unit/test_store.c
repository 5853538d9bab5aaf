/* The store's limits, roll-ups and bills, on made-up intervals whose right sums are known. */
#include "support.h"

#include "base/gzip.h"
#include "fleet/history/history.h"
#include "fleet/store/summary.h"

#define HOUR 3600
#define DAY (24 * HOUR)
#define NS(seconds) ((uint64_t)(seconds)*KT_NS_PER_SECOND)
#define BLOCKS(count) ((uint64_t)(count)*KT_STORE_BLOCK_BYTES)
#define FOREVER NS(36500LL * DAY)
#define STEP (20 * 60)

enum {
    CLICKHOUSE,
    PYROSCOPE
};

static struct kt_error err;
static const struct kt_prices no_prices;
static char said[8192];

/* The store syncs each file, and a busy disk would set the pace of these tests. */
int fsync(int fd)
{
    (void)fd;
    return 0;
}

static void listen_to(void *context, const char *message)
{
    (void)context;
    snprintf(said + strlen(said), sizeof(said) - strlen(said), "%s\n", message);
}

static const struct kt_notices notices = {.say = listen_to};

/* The start of a day in UTC, some days ago. */
static time_t days_ago(int days)
{
    return (time(NULL) / DAY - days) * DAY;
}

static void settle(struct kt_store *store)
{
    assert_true(kt_store_await_keeper(store, NS(600)));
}

static struct kt_store *open_with(const char *name, struct kt_store_options options, bool sinks)
{
    struct kt_store *store;

    options.folder = test_path(name);
    options.queues[CLICKHOUSE] = (struct kt_queue_options){"clickhouse", sinks, true};
    options.queues[PYROSCOPE] = (struct kt_queue_options){"pyroscope", sinks, false};
    assert_ok(kt_store_open(&options, &store, &err));
    settle(store);
    return store;
}

static struct kt_store *open_store(const char *name, uint64_t max_bytes, bool sinks)
{
    return open_with(name, (struct kt_store_options){.max_bytes = max_bytes, FOREVER}, sinks);
}

/* Adds an interval that ended half a second after `end`, in which one cgroup used `seconds`. */
static void add(struct kt_store *store, time_t end, int seconds)
{
    KT_CLEANUP(kt_usage_free)
    struct kt_usage usage = {
        .identity.host = "h", .span = {NS(end) - NS(1) / 2, NS(1)}, .currency = ""};
    KT_CLEANUP(kt_bytes_free) struct kt_bytes json = {0}, packed = {0};
    const struct kt_label unit = {"unit", "stored.service"};
    char profile[] = "x";

    kt_bill_init(&usage.bill, KT_BILL_ANY_DEPTH, 0);
    struct kt_bill_row *row =
        kt_bill_cgroup(&usage.bill, "forged.service", (struct kt_labels){&unit, 1});
    row->cpu_seconds = row->cost = seconds;
    assert_ok(kt_usage_encode(&usage, &json, &err) || kt_gzip(&json, &packed, &err));
    assert_ok(kt_store_add(store, end, (struct kt_bytes[]){packed, {profile, 1}}, &err));
    settle(store);
}

/* The CPU seconds that the store bills to the stored label. `said` gets the notices. */
static int billed(const char *name, time_t since, time_t until)
{
    const struct kt_filter filter = {.since_unix_ns = NS(since), .until_unix_ns = NS(until)};
    KT_CLEANUP(kt_bill_free) struct kt_bill bill;
    KT_CLEANUP(kt_past_bill_free)
    struct kt_past_bill past = {.bill = &bill, .by = "unit", .prices = &no_prices};

    *said = '\0';
    kt_bill_init(&bill, KT_BILL_ANY_DEPTH, 0);
    assert_ok(kt_store_load_bill(test_path(name), &filter, &notices, &past, &err));
    return (int)kt_bill_row(&bill, "stored.service", true)->cpu_seconds;
}

/* The path of a level's entry, counted from the oldest. */
static const char *file_of(const char *name, enum kt_level level, size_t index)
{
    KT_CLEANUP(kt_catalog_free) struct kt_catalog catalog = {0};
    static char path[PATH_MAX];

    assert_ok(kt_catalog_scan(test_path(name), &catalog, &err));
    require(index < kt_catalog_count(&catalog, level), "there is no such file");
    const struct kt_entry entry = kt_catalog_entry(&catalog, level, index);
    return kt_entry_path(path, test_path(name), &entry);
}

static void sinks_keep_their_own_progress_across_restarts(void **state)
{
    struct kt_store *store = open_store("progress", 1 << 20, true);
    struct kt_interval waiting[8];

    (void)state;
    /* The clock steps forward by years, then back. */
    add(store, time(NULL), 1);
    add(store, time(NULL) + 100000000, 2);
    add(store, 1000, 4);
    assert_int_equal(kt_store_peek(store, CLICKHOUSE, waiting, 8), 3);
    assert_ok(kt_store_mark_sent(store, CLICKHOUSE, &waiting[1], &err));
    assert_ok(kt_store_set_aside(store, PYROSCOPE, &waiting[0], &err));
    assert_ok(
        kt_store_set_bookmark(store, PYROSCOPE, &(struct kt_bookmark){2, 7, true, false}, &err));
    kt_store_free(store);

    store = open_store("progress", 1 << 20, true);
    assert_int_equal(kt_store_peek(store, PYROSCOPE, waiting, 8), 2);
    assert_int_equal(kt_store_peek(store, CLICKHOUSE, waiting, 8), 1);
    assert_int_equal(waiting[0].end, 1000);
    assert_int_equal(kt_store_bookmark(store, PYROSCOPE).requests, 7);
    kt_store_free(store);
    assert_int_equal(billed("progress", 0, 0), 7);
    assert_int_equal(billed("progress", 2000, time(NULL) + 10), 1);
}

static void unsent_usage_is_the_last_to_go(void **state)
{
    struct kt_store *store = open_store("limits", BLOCKS(12), true);
    const time_t start = days_ago(1);
    struct kt_interval waiting[16];
    char aside[PATH_MAX];

    (void)state;
    add(store, start, 1);
    assert_int_equal(kt_store_peek(store, PYROSCOPE, waiting, 1), 1);
    assert_ok(kt_store_set_aside(store, PYROSCOPE, waiting, &err));
    kt_interval_path(aside, test_path("limits/refused-pyroscope"), waiting, KT_PART_PROFILE);
    assert_int_equal(access(aside, F_OK), 0);
    for (int i = 1; i < 11; i++)
        add(store, start + i, 1);
    assert_int_not_equal(access(aside, F_OK), 0);

    struct kt_store_stats stats = kt_store_stats(store);
    assert_memory_equal(stats.queues,
                        ((struct kt_queue_stats[]){{.waiting = 11, .expired = 10},
                                                   {.waiting = 1, .refused = 1, .expired = 9}}),
                        2 * sizeof(stats.queues[0]));
    for (int i = 11; i < 20; i++)
        add(store, start + i, 1);
    stats = kt_store_stats(store);
    assert_int_equal(stats.bytes, BLOCKS(12));
    assert_int_equal(stats.queues[CLICKHOUSE].expired_usage, 10);
    assert_int_equal(stats.queues[CLICKHOUSE].waiting, 10);
    kt_store_free(store);
    assert_int_equal(billed("limits", 0, 0), 20);
}

static void opening_clears_only_its_own_leftovers(void **state)
{
    static const char *const names[] = {
        "left/.ktally-0123.tmp",
        "left/" KT_ROLLUP_FOLDER
        "/0000000001-20260101T000000Z-0000000002-20260101T000001Z.hour.jsonl.gz",
        "left/" KT_ROLLUP_FOLDER
        "/0000000001-20260101T000000Z-0000000003-20260101T000002Z.hour.jsonl.gz",
        "left/mine.pb.gz",
        "left/7-20260101T000000Z.pb.gz",
        "left/0000000007-20260231T000000Z.pb.gz"};
    struct kt_interval next;

    (void)state;
    for (size_t i = 0; i < KT_COUNT_OF(names); i++)
        test_write_text(names[i], "x");
    test_write_text("left/pyroscope.progress", "41\n");
    struct kt_store *store = open_store("left", 1 << 20, true);
    add(store, time(NULL), 1);
    for (size_t i = 0; i < KT_COUNT_OF(names); i++)
        assert_int_equal(access(test_path(names[i]), F_OK), i < 2 ? -1 : 0);
    assert_int_equal(kt_store_peek(store, PYROSCOPE, &next, 1), 1);
    assert_int_equal(next.sequence, 42);
    kt_store_free(store);
}

/* Whatever the size, no usage is lost, and the bills of adjoining periods add up. */
static void bills_outlive_profiles(void **state)
{
    static const int sizes[] = {8, 21, 150, 1000};
    const time_t start = days_ago(4);
    const int count = 2 * DAY / STEP + 7;
    uint64_t seed = 11;

    (void)state;
    for (size_t i = 0; i < KT_COUNT_OF(sizes); i++) {
        char name[32];
        snprintf(name, sizeof(name), "size%d", sizes[i]);
        struct kt_store *store = open_store(name, BLOCKS(sizes[i]), false);
        for (int j = 0; j < count; j++) {
            add(store, start + j * STEP, 1);
            assert_in_range(kt_store_stats(store).bytes, 1, BLOCKS(sizes[i]));
            if (test_random(&seed) % 16)
                continue;
            kt_store_free(store);
            assert_int_equal(billed(name, 0, 0), j + 1);
            store = open_store(name, BLOCKS(sizes[i]), false);
        }
        kt_store_free(store);
        assert_int_equal(billed(name, start + DAY, start + 2 * DAY), DAY / STEP);
        assert_string_equal(said, "");
        for (int round = 0; round < 40; round++) {
            const int before = (int)(test_random(&seed) % count) + 1;
            const time_t cut = start + before * STEP;
            const int later = billed(name, cut, 0), earlier = billed(name, 0, cut);
            assert_int_equal(earlier + later, count);
            assert_true(earlier == before || (sizes[i] < 1000 && strstr(said, "only as a sum")));
        }
    }
}

static void usage_is_kept_for_its_own_time(void **state)
{
    const struct kt_store_options usual = {
        .max_bytes = 1 << 30, .max_age_ns = NS(7 * DAY), .keep_usage_ns = NS(400 * DAY)};
    struct kt_store *store = open_store("ages", 1 << 30, false);
    static const int ages[] = {402, 398, 30, 5, 0};

    (void)state;
    for (size_t i = 0; i < KT_COUNT_OF(ages); i++)
        add(store, days_ago(ages[i]), 1 << i);
    kt_store_free(store);
    /* A sink that has taken nothing keeps the usage files, though not the profiles. */
    store = open_with("ages", usual, true);
    assert_int_equal(kt_store_stats(store).queues[CLICKHOUSE].waiting, 4);
    assert_int_equal(kt_store_stats(store).queues[PYROSCOPE].waiting, 2);
    kt_store_free(store);
    store = open_with("ages", usual, false);
    assert_int_equal(kt_store_stats(store).intervals, 2);
    kt_store_free(store);
    assert_int_equal(billed("ages", 0, 0), 2 + 4 + 8 + 16);
    assert_string_equal(said, "");
}

static void add_hours(const char *name, time_t start, int hours)
{
    struct kt_store *store = open_store(name, 1 << 30, false);

    for (int i = 0; i < hours * HOUR / STEP; i++)
        add(store, start + i * STEP, 1);
    kt_store_free(store);
}

static void a_long_bill_opens_intervals_only_at_its_ends(void **state)
{
    const time_t start = days_ago(2);

    (void)state;
    add_hours("long", start, 6);
    for (size_t i = 3; i < 12; i++)
        assert_int_equal(truncate(file_of("long", KT_LEVEL_INTERVAL, i), 0), 0);
    assert_int_equal(billed("long", start + STEP, start + 4 * HOUR + STEP), 12);
    assert_string_equal(said, "");
}

static void damage_costs_only_itself_and_is_named(void **state)
{
    const time_t start = days_ago(2);
    char profile[PATH_MAX];

    (void)state;
    add_hours("damage", start, 4);
    /* The sources stand in for a damaged roll-up, and it is made anew before they go. */
    assert_int_equal(truncate(file_of("damage", KT_LEVEL_HOUR, 0), 30), 0);
    assert_int_equal(billed("damage", 0, 0), 12);
    assert_int_equal(truncate(file_of("damage", KT_LEVEL_INTERVAL, 9), 20), 0);
    assert_int_equal(unlink(file_of("damage", KT_LEVEL_INTERVAL, 10)), 0);
    assert_int_equal(billed("damage", 0, 0), 10);
    assert_non_null(strstr(strstr(said, "0000000010-"), "damaged"));
    assert_non_null(strstr(strstr(said, "0000000011-"), "missing"));
    kt_interval_path(profile, test_path("damage"),
                     &(struct kt_interval){.sequence = 11, .end = start + 10 * STEP},
                     KT_PART_PROFILE);
    assert_int_equal(unlink(profile), 0);
    assert_int_equal(billed("damage", 0, 0), 10);
    assert_non_null(strstr(said, "intervals 11 to 11 are missing"));
    assert_int_equal(billed("damage", 0, start + HOUR), 3);
    assert_string_equal(said, "");

    struct kt_store *store = open_store("damage", BLOCKS(8), false);
    add(store, start + DAY, 1);
    add(store, start + DAY + 1, 1);
    add(store, start + DAY + 2, 1);
    kt_store_free(store);
    assert_int_equal(billed("damage", 0, 0), 13);
    assert_non_null(strstr(said, "lacks 2 intervals"));
}

/* The hour is damaged when its day is rolled up, and made anew only later. */
static void a_day_takes_in_an_hour_that_was_mended(void **state)
{
    const time_t start = days_ago(3);

    (void)state;
    add_hours("mended", start, 3);
    assert_int_equal(truncate(file_of("mended", KT_LEVEL_HOUR, 0), 30), 0);
    add_hours("mended", start + DAY, 2);
    assert_int_equal(billed("mended", 0, 0), 15);
    kt_store_free(open_store("mended", BLOCKS(8), false));
    assert_int_equal(billed("mended", 0, 0), 15);
    assert_string_equal(said, "");
}

static void an_hour_that_is_lost_whole_is_named(void **state)
{
    const time_t start = days_ago(2);

    (void)state;
    add_hours("lost", start, 1);
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(truncate(file_of("lost", KT_LEVEL_INTERVAL, i), 0), 0);
    add_hours("lost", start + HOUR, 1);
    kt_store_free(open_store("lost", BLOCKS(9), false));
    assert_int_equal(billed("lost", 0, 0), 3);
    assert_non_null(strstr(said, "lacks 3 intervals"));
}

static void move_to_both(const char *path)
{
    char to[PATH_MAX];

    snprintf(to, sizeof(to), "%s%s", test_path("both"), path + strlen(test_path("other")));
    assert_int_equal(rename(path, to), 0);
}

static void stores_in_one_folder_add_up_or_are_refused(void **state)
{
    const time_t start = days_ago(2);
    KT_CLEANUP(kt_bill_free) struct kt_bill bill;
    KT_CLEANUP(kt_past_bill_free)
    struct kt_past_bill past = {.bill = &bill, .prices = &no_prices};

    (void)state;
    kt_bill_init(&bill, KT_BILL_ANY_DEPTH, 0);
    add_hours("both", start, 3);
    add_hours("other", start + STEP + 1, 3);
    for (size_t i = 0; i < 9; i++)
        move_to_both(file_of("other", KT_LEVEL_INTERVAL, i));
    assert_int_equal(billed("both", 0, 0), 18);
    move_to_both(file_of("other", KT_LEVEL_HOUR, 1));
    assert_int_equal(
        kt_store_load_bill(test_path("both"), &(struct kt_filter){0}, &notices, &past, &err), -1);
    assert_non_null(strstr(err.message, "several agents"));
}

static void a_trend_takes_each_step_from_files_that_fit_it(void **state)
{
    static const int steps[] = {STEP, HOUR, 5 * HOUR, DAY};
    const time_t start = days_ago(3);

    (void)state;
    add_hours("trend", start, 26);
    for (size_t i = 0; i < KT_COUNT_OF(steps); i++) {
        KT_CLEANUP(kt_bill_free) struct kt_bill bill;
        KT_CLEANUP(kt_past_bill_free)
        struct kt_past_bill past = {&bill, "unit", &no_prices, .step_ns = NS(steps[i])};
        int total = 0;
        *said = '\0';
        kt_bill_init(&bill, KT_BILL_ANY_DEPTH, 0);
        assert_ok(
            kt_store_load_bill(test_path("trend"), &(struct kt_filter){0}, &notices, &past, &err));
        assert_string_equal(said, "");
        KT_VEC_EACH (step, &past.steps) {
            const time_t from = (time_t)(step->start_ns / KT_NS_PER_SECOND);
            const int seconds = (int)step->bill.rows.items[0].cpu_seconds;
            assert_int_equal(seconds, billed("trend", from, from + steps[i]));
            total += seconds;
        }
        assert_int_equal(total, billed("trend", 0, 0));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sinks_keep_their_own_progress_across_restarts),
        cmocka_unit_test(unsent_usage_is_the_last_to_go),
        cmocka_unit_test(opening_clears_only_its_own_leftovers),
        cmocka_unit_test(bills_outlive_profiles),
        cmocka_unit_test(usage_is_kept_for_its_own_time),
        cmocka_unit_test(a_long_bill_opens_intervals_only_at_its_ends),
        cmocka_unit_test(damage_costs_only_itself_and_is_named),
        cmocka_unit_test(a_day_takes_in_an_hour_that_was_mended),
        cmocka_unit_test(an_hour_that_is_lost_whole_is_named),
        cmocka_unit_test(stores_in_one_folder_add_up_or_are_refused),
        cmocka_unit_test(a_trend_takes_each_step_from_files_that_fit_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
