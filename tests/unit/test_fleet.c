/* The store, the usage file, the ledger and the backoff, without a kernel or a server. */
#include "support.h"

#include <inttypes.h>

#include "fleet/buffer.h"
#include "fleet/server/ledger.h"
#include "fleet/sinks/delivery.h"

#define FIXTURE "tests/fleet/fixture/store"

enum {
    CLICKHOUSE,
    PYROSCOPE
};

static struct kt_error err;

static struct kt_store *open_store(const char *name, uint64_t max_bytes)
{
    const struct kt_store_options options = {
        test_path(name), max_bytes, 3600 * KT_NS_PER_SECOND,
        .queues = {{"clickhouse", true, true}, {"pyroscope", true, false}}};
    struct kt_store *store;

    assert_ok(kt_store_open(&options, &store, &err));
    return store;
}

static void add(struct kt_store *store, time_t end)
{
    char text[] = "x";

    assert_ok(kt_store_add(store, end, (struct kt_bytes[]){{text, 1}, {text, 1}}, &err));
}

static void sinks_keep_their_own_progress_across_restarts(void **state)
{
    struct kt_store *store = open_store("progress", 1 << 20);
    struct kt_interval waiting[8];

    (void)state;
    /* The clock steps forward by years, then back. */
    add(store, time(NULL));
    add(store, time(NULL) + 100000000);
    add(store, 1000);
    assert_int_equal(kt_store_peek(store, CLICKHOUSE, waiting, 8), 3);
    assert_ok(kt_store_mark_sent(store, CLICKHOUSE, &waiting[1], &err));
    assert_ok(kt_store_set_aside(store, PYROSCOPE, &waiting[0], &err));
    kt_store_free(store);

    store = open_store("progress", 1 << 20);
    assert_int_equal(kt_store_peek(store, PYROSCOPE, waiting, 8), 2);
    assert_int_equal(kt_store_peek(store, CLICKHOUSE, waiting, 8), 1);
    assert_int_equal(waiting[0].end, 1000);
    kt_store_free(store);
}

static void limits_count_what_was_never_sent(void **state)
{
    struct kt_store *store = open_store("limits", 16384);
    struct kt_interval first;
    char path[PATH_MAX];

    (void)state;
    add(store, time(NULL));
    assert_int_equal(kt_store_peek(store, PYROSCOPE, &first, 1), 1);
    assert_ok(kt_store_set_aside(store, PYROSCOPE, &first, &err));
    kt_interval_path(path, test_path("limits/refused-pyroscope"), &first, KT_PART_PROFILE);
    assert_int_equal(access(path, F_OK), 0);
    for (int i = 0; i < 4; i++)
        add(store, time(NULL));
    assert_int_not_equal(access(path, F_OK), 0);

    const struct kt_store_stats stats = kt_store_stats(store);
    assert_int_equal(stats.bytes, 16384);
    assert_memory_equal(stats.queues,
                        ((struct kt_queue_stats[]){{.waiting = 2, .expired = 3},
                                                   {.waiting = 2, .refused = 1, .expired = 2}}),
                        2 * sizeof(stats.queues[0]));
    kt_store_free(store);
}

static void opening_clears_only_its_own_leftovers(void **state)
{
    static const char *const names[] = {"left/.ktally-0123.tmp",
                                        "left/0000000007-20260101T000000Z.usage.json.gz",
                                        "left/mine.pb.gz", "left/7-20260101T000000Z.pb.gz"};
    struct kt_interval next;

    (void)state;
    for (size_t i = 0; i < KT_COUNT_OF(names); i++)
        test_write_text(names[i], "x");
    test_write_text("left/pyroscope.progress", "41\n");
    struct kt_store *store = open_store("left", 1);
    add(store, time(NULL));
    for (size_t i = 0; i < KT_COUNT_OF(names); i++)
        assert_int_equal(access(test_path(names[i]), F_OK), i < 2 ? -1 : 0);
    assert_int_equal(kt_store_peek(store, PYROSCOPE, &next, 1), 1);
    assert_int_equal(next.sequence, 42);
    kt_store_free(store);
}

static void damaged_usage_is_an_error_and_never_a_crash(void **state)
{
    KT_CLEANUP(kt_usage_free) struct kt_usage usage = {0}, newer = {0};
    KT_CLEANUP(kt_bytes_free) struct kt_bytes json = {0};
    uint64_t seed = 7;
    int refused = 0;

    (void)state;
    assert_ok(kt_usage_read(FIXTURE "/0000000001-20260101T000010Z.usage.json.gz", &usage, &err));
    assert_int_equal(kt_usage_cpu_ns(&usage.bill.rows.items[0]), 2000000000);
    assert_int_equal(usage.bill.rows.items[0].counts[0].value, 2000);
    assert_ok(kt_usage_encode(&usage, &json, &err));
    for (int round = 0; round < 300; round++) {
        KT_CLEANUP(kt_usage_free) struct kt_usage read = {0};
        char *byte = (char *)json.data + test_random(&seed) % json.size, was = *byte;
        *byte = "0\"{}[],:-x"[test_random(&seed) % 10];
        refused += kt_usage_read(test_write("usage", json.data, json.size), &read, &err) != 0;
        *byte = was;
    }
    assert_in_range(refused, 150, 299);
    assert_fails_with(kt_usage_read(test_write_text("usage", "{\"version\":2}"), &newer, &err),
                      "newer ktally");
}

static bool never(void *context, const char *cgroup)
{
    (void)context, (void)cgroup;
    return false;
}

static void the_ledger_is_bounded_and_loses_nothing(void **state)
{
    KT_CLEANUP(kt_ledger_free) struct kt_ledger ledger = {.max_cgroups = 20, .linger_ns = 10};
    KT_CLEANUP(kt_buffer_free) struct kt_buffer page = {0};
    KT_CLEANUP(kt_bill_free) struct kt_bill bill;
    uint64_t seed = 3;
    double total = 0;
    char name[32];

    (void)state;
    kt_bill_init(&bill, KT_BILL_ANY_DEPTH, 0);
    for (int i = 0; i < 500; i++) {
        const uint64_t number = test_random(&seed);
        snprintf(name, sizeof(name), "%" PRIu64 "/%" PRIu64 "\xff", number % 9, number % 70);
        kt_bill_row(&bill, name, true)->cpu_seconds++;
    }
    assert_ok(kt_ledger_add(&ledger, &bill, 100, &err));
    kt_ledger_prune(&ledger, 105, never, NULL);
    assert_int_equal(ledger.accounts.count, 20);
    assert_ok(kt_buffer_open(&page, &err));
    kt_ledger_write(page.out, &ledger);
    assert_ok(kt_buffer_flush(&page, &err));
    for (const char *at = page.data; (at = strstr(at + 1, "cpu_seconds_total{"));)
        total += strtod(strchr(at, ' '), NULL);
    assert_int_equal(total, 500);
    for (int depth = 0; depth < 2; depth++)
        kt_ledger_prune(&ledger, 111, never, NULL);
    assert_int_equal(ledger.accounts.count, 1);
}

static void a_cgroup_cannot_pose_as_the_idle_row(void **state)
{
    KT_CLEANUP(kt_ledger_free) struct kt_ledger ledger = {.max_cgroups = 20};
    KT_CLEANUP(kt_buffer_free) struct kt_buffer page = {0};
    KT_CLEANUP(kt_bill_free) struct kt_bill bill;

    (void)state;
    kt_bill_init(&bill, KT_BILL_ANY_DEPTH, 0);
    kt_bill_row(&bill, "[idle]", false)->cost = 5;
    kt_bill_row(&bill, "[idle]", true)->cost = 7;
    assert_ok(kt_ledger_add(&ledger, &bill, 100, &err));
    assert_ok(kt_buffer_open(&page, &err));
    kt_ledger_write(page.out, &ledger);
    assert_ok(kt_buffer_flush(&page, &err));
    assert_non_null(strstr(page.data, "cost_total{cgroup=\"[idle]\"} 5\n"));
    assert_non_null(strstr(page.data, "cost_total{cgroup=\"/[idle]\"} 7\n"));
}

static void backoff_doubles_to_a_minute_with_jitter(void **state)
{
    (void)state;
    assert_int_equal(kt_backoff_ns(1, 0), 500 * KT_NS_PER_MS);
    assert_int_equal(kt_backoff_ns(3, 0), 2000 * KT_NS_PER_MS);
    assert_int_equal(kt_backoff_ns(3, UINT32_MAX), 1000 * KT_NS_PER_MS);
    assert_int_equal(kt_backoff_ns(100000, 0), 60 * KT_NS_PER_SECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sinks_keep_their_own_progress_across_restarts),
        cmocka_unit_test(limits_count_what_was_never_sent),
        cmocka_unit_test(opening_clears_only_its_own_leftovers),
        cmocka_unit_test(damaged_usage_is_an_error_and_never_a_crash),
        cmocka_unit_test(the_ledger_is_bounded_and_loses_nothing),
        cmocka_unit_test(a_cgroup_cannot_pose_as_the_idle_row),
        cmocka_unit_test(backoff_doubles_to_a_minute_with_jitter),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
