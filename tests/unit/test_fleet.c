/* The usage file, the ledger and the backoff, without a kernel or a server. */
#include "support.h"

#include <inttypes.h>

#include "fleet/buffer.h"
#include "fleet/server/ledger.h"
#include "fleet/sinks/delivery.h"

#define FIXTURE "tests/inputs/fleet/store"

static struct kt_error err;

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
    assert_fails_with(kt_usage_read(test_write_text("usage", "{\"version\":3}"), &newer, &err),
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

static void a_crowded_branch_gives_way_in_the_ledger(void **state)
{
    KT_CLEANUP(kt_ledger_free) struct kt_ledger ledger = {.max_cgroups = 100};
    KT_CLEANUP(kt_buffer_free) struct kt_buffer page = {0};
    KT_CLEANUP(kt_bill_free) struct kt_bill bill;
    char name[64];

    (void)state;
    kt_bill_init(&bill, KT_BILL_ANY_DEPTH, 0);
    for (int i = 0; i < 620; i++) {
        snprintf(name, sizeof(name), i / 20 == 15 ? "all/good/%d" : "all/odd/%d/x", i);
        kt_bill_row(&bill, name, true)->cpu_seconds++;
    }
    assert_ok(kt_ledger_add(&ledger, &bill, 100, &err));
    assert_true(ledger.accounts.count <= 100);
    assert_ok(kt_buffer_open(&page, &err));
    kt_ledger_write(page.out, &ledger);
    assert_ok(kt_buffer_flush(&page, &err));
    for (int i = 300; i < 320; i++) {
        snprintf(name, sizeof(name), "{cgroup=\"all/good/%d\"} 1\n", i);
        assert_non_null(strstr(page.data, name));
    }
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

/* Adds an interval in which the cgroup "a" has this count, and returns the page. Free it. */
static char *page_after(struct kt_ledger *ledger, struct kt_count count)
{
    KT_CLEANUP(kt_buffer_free) struct kt_buffer page = {0};
    KT_CLEANUP(kt_bill_free) struct kt_bill bill;

    kt_bill_init(&bill, KT_BILL_ANY_DEPTH, 1);
    *kt_bill_row(&bill, "a", true)->counts = count;
    assert_ok(kt_ledger_add(ledger, &bill, 100, &err));
    assert_ok(kt_buffer_open(&page, &err));
    kt_ledger_write(page.out, ledger);
    assert_ok(kt_buffer_flush(&page, &err));
    return strdup(page.data);
}

static void an_interval_without_a_turn_is_unknown_and_then_estimated(void **state)
{
    KT_CLEANUP(kt_ledger_free)
    struct kt_ledger ledger = {
        .max_cgroups = 20, .events = (const char *[]){"e"}, .event_count = 1};
    const uint64_t second = KT_NS_PER_SECOND;
    const struct kt_count missed = {.enabled_ns = 2 * second};

    (void)state;
    KT_AUTO_FREE char *unseen = page_after(&ledger, missed);
    assert_null(strstr(unseen, "events_total{"));
    assert_non_null(strstr(unseen, "event_unknown_seconds{cgroup=\"a\",event=\"e\"} 2\n"));

    KT_AUTO_FREE char *seen =
        page_after(&ledger, (struct kt_count){100, second, second / 10, KT_COUNT_COUNTED});
    assert_non_null(strstr(seen, "events_total{cgroup=\"a\",event=\"e\"} 3000\n"));
    assert_null(strstr(seen, "event_unknown_seconds{"));

    KT_AUTO_FREE char *later = page_after(&ledger, missed);
    assert_non_null(strstr(later, "events_total{cgroup=\"a\",event=\"e\"} 5000\n"));
    assert_non_null(strstr(later, "running_seconds_total{cgroup=\"a\",event=\"e\"} 0.1\n"));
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
        cmocka_unit_test(damaged_usage_is_an_error_and_never_a_crash),
        cmocka_unit_test(the_ledger_is_bounded_and_loses_nothing),
        cmocka_unit_test(a_crowded_branch_gives_way_in_the_ledger),
        cmocka_unit_test(a_cgroup_cannot_pose_as_the_idle_row),
        cmocka_unit_test(an_interval_without_a_turn_is_unknown_and_then_estimated),
        cmocka_unit_test(backoff_doubles_to_a_minute_with_jitter),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
