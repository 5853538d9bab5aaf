#include "support.h"

#include <math.h>

#include "metric/group.h"

#define HOUR_NS (3600 * KT_NS_PER_SECOND)
#define GIB_HOUR (0x1p30 * 3600)
#define AUTO_PRICES KT_CLEANUP(kt_prices_free) struct kt_prices
#define AUTO_COUNTS KT_CLEANUP(kt_counts_free) struct kt_counts
#define AUTO_BILL KT_CLEANUP(kt_bill_free) struct kt_bill

static const struct kt_event_list no_events;

static void assert_near(double value, double expected)
{
    require(fabs(value - expected) <= 1e-9 * fmax(fabs(expected), 1e-6), "%.12g is not %.12g",
            value, expected);
}

static int load(struct kt_prices *prices, const char *text, struct kt_error *err)
{
    return kt_prices_load(prices, test_write_text("p.ini", text), err);
}

static void sheets_are_read_as_people_write_them(void **state)
{
    static const char *const sheets[] = {
        "cpu-hour=0.04\ngib-hour=0.005\n[events]\nsched:sched_switch=2/1000\ncpu/event=0x3c/=1",
        "\xef\xbb\xbf; ours\r\n[Prices]\r\n  CPU_HOUR :\xc2\xa0\"0.04\" # each\r\n\r\n\tGiB hour = "
        "5e-3\r\n"
        "[EVENTS]\r\n  sched:sched_switch = \"2 / 1e3\" ; each\r\n  cpu/event=0x3c/ = 1\r\n",
    };
    struct kt_error err;

    (void)state;
    for (size_t i = 0; i < KT_COUNT_OF(sheets); i++) {
        AUTO_PRICES prices = {0};
        assert_ok(load(&prices, sheets[i], &err));
        assert_near(prices.cpu_hour.amount, 0.04);
        assert_near(prices.gib_hour.amount, 0.005);
        assert_false(prices.host_hour.given);
        require(prices.events.count == 2, "%zu events", prices.events.count);
        assert_string_equal(prices.events.items[0].event, "sched:sched_switch");
        assert_near(prices.events.items[0].amount, 0.002);
        assert_string_equal(prices.events.items[1].event, "cpu/event=0x3c/");
    }
}

static void a_bad_price_is_refused_with_its_line(void **state)
{
    static const struct {
        const char *sheet, *message;
    } cases[] = {
        {"\n\ncpu-hour = -1", "p.ini:3: '-1' is negative"},
        {"cpu-hour = 1\r\ngib-hour = cheap", "p.ini:2: 'cheap' is not a price"},
        {"cpu-hour = 1,234", "p.ini:1: '1,234' has a comma"},
        {"cpu-hour = 1;5", "p.ini:1: '1;5' is not a price"},
        {"cpu-hour = 1 200", "not a price"},
        {"cpu-hour = nan", "not a price"},
        {"cpu-hour = inf", "not a price"},
        {"cpu-hour = 0x10", "not a price"},
        {"cpu-hour =", "not a price"},
        {"cpu-hour = 1e999", "above the highest"},
        {"cpu-hour = 1\ncpu-hour = 2", "p.ini:2: 'cpu-hour' is set twice"},
        {"cpu-hours = 1", "p.ini:1: unknown price"},
        {"[tenants]\ncpu-hour = 1", "p.ini:2: unknown section"},
        {"Our prices\ncpu-hour = -1", "p.ini:1: expected KEY = VALUE"},
        {"[events]\ncs = 1/0", "p.ini:2: '0' is not a count"},
        {"[events]\ncs = -1/10", "p.ini:2: '-1' is negative"},
        {"# nothing\ncurrency = EUR", "holds no price"},
    };
    struct kt_error err;

    (void)state;
    for (size_t i = 0; i < KT_COUNT_OF(cases); i++) {
        AUTO_PRICES prices = {0};
        assert_fails_with(load(&prices, cases[i].sheet, &err), cases[i].message);
        assert_false(kt_prices_given(&prices));
    }
}

static void a_line_holds_4096_bytes(void **state)
{
    AUTO_PRICES prices = {0};
    struct kt_error err;
    char sheet[5000];

    (void)state;
    snprintf(sheet, sizeof(sheet), "\ncpu-hour=%04087d", 2);
    assert_ok(load(&prices, sheet, &err));
    assert_near(prices.cpu_hour.amount, 2);
    snprintf(sheet, sizeof(sheet), "\ncpu-hour=%04088d", 2);
    assert_fails_with(load(&prices, sheet, &err), "p.ini:2: the line is longer than 4096 bytes");
}

static void any_sheet_gives_usable_prices_or_none(void **state)
{
    static const char *const pieces[] = {"cpu-hour=", "gib-hour", "=", "\n", "\n", "1", "-",  ".",
                                         "[events]",  "e",        "/", ":",  "\"", " ", "\r", "#"};
    uint64_t seed = 7;
    int accepted = 0;

    (void)state;
    for (int round = 0; round < 1500; round++) {
        AUTO_PRICES prices = {0};
        struct kt_error err;
        char sheet[256], *end = stpcpy(sheet, round % 2 ? "cpu-hour=1" : "[events]\ncs=1");
        for (uint64_t left = test_random(&seed) % 8; left; left--)
            end = stpcpy(end, pieces[test_random(&seed) % KT_COUNT_OF(pieces)]);
        const bool loaded = !load(&prices, sheet, &err);
        accepted += loaded;
        assert_int_equal(kt_prices_given(&prices), loaded);
        assert_true(prices.cpu_hour.amount >= 0 && isfinite(prices.cpu_hour.amount));
        KT_VEC_EACH (price, &prices.events)
            assert_true(price->amount >= 0 && isfinite(price->amount));
    }
    assert_in_range(accepted, 100, 1400);
}

static struct kt_count_row *use(struct kt_counts *span, enum kt_row_kind kind, const char *cgroup,
                                double cpu_hours, double gib_hours)
{
    struct kt_count_row *row =
        kt_counts_row(span, &(struct kt_count_key){.kind = kind, .cgroup = cgroup});

    require(row, "no memory");
    row->cpu_ns += (uint64_t)(cpu_hours * (double)HOUR_NS);
    row->memory_byte_seconds += gib_hours * GIB_HOUR;
    return row;
}

static void start_hour(struct kt_counts *span, size_t event_count)
{
    kt_counts_init(span, KT_BY_CGROUP, event_count);
    span->elapsed_ns = HOUR_NS;
    span->cpu_count = 4;
}

static double cost_of(struct kt_bill *bill, const char *name, bool is_cgroup)
{
    return kt_bill_row(bill, name, is_cgroup)->cost;
}

static void depth_charges_descendants_to_an_ancestor(void **state)
{
    const struct kt_prices prices = {.cpu_hour = {true, 10}, .gib_hour = {true, 1}};
    const struct kt_tariff tariff = {&prices, .events = &no_events};
    static const struct {
        unsigned depth;
        size_t rows;
        const char *name;
        double cost;
    } cases[] = {
        {0, 2, "", 27}, {1, 3, "a", 22}, {2, 4, "a/b", 20}, {KT_BILL_ANY_DEPTH, 5, "a/b", 10}};
    AUTO_COUNTS span;
    struct kt_error err;

    (void)state;
    start_hour(&span, 0);
    use(&span, KT_ROW_TASKS, "a", 0, 2);
    use(&span, KT_ROW_TASKS, "a/b", 1, 0);
    use(&span, KT_ROW_TASKS, "a/b/c", 1, 0);
    use(&span, KT_ROW_TASKS, "ab", 0.5, 0);
    use(&span, KT_ROW_LOST, NULL, 0.1, 0);
    use(&span, KT_ROW_IDLE, NULL, 1.4, 0);
    for (size_t i = 0; i < KT_COUNT_OF(cases); i++) {
        AUTO_BILL bill;
        kt_bill_init(&bill, cases[i].depth, 0);
        assert_ok(kt_bill_charge(&bill, &tariff, &span, 0, &err));
        assert_int_equal(bill.rows.count, cases[i].rows);
        assert_near(cost_of(&bill, cases[i].name, true), cases[i].cost);
        assert_near(cost_of(&bill, KT_BILL_LOST, false), 1);
    }
}

static void a_host_price_is_split_by_cpu_time_and_memory(void **state)
{
    struct kt_prices prices = {.host_hour = {true, 12}, .gib_hour = {true, 0.5}};
    struct kt_tariff tariff = {&prices, &no_events, .memory_bytes = 8ULL << 30};
    AUTO_COUNTS span;
    AUTO_BILL bill;
    struct kt_error err;

    (void)state;
    start_hour(&span, 0);
    use(&span, KT_ROW_TASKS, KT_BILL_IDLE, 1, 2);
    kt_bill_init(&bill, KT_BILL_ANY_DEPTH, 0);
    assert_ok(kt_bill_charge(&bill, &tariff, &span, 2 * HOUR_NS, &err));
    assert_near(cost_of(&bill, KT_BILL_IDLE, true), 3);
    assert_near(cost_of(&bill, KT_BILL_IDLE, false), 6);
    assert_near(cost_of(&bill, KT_BILL_OTHER, false), 3);

    prices.gib_hour.amount = 2;
    assert_fails_with(kt_tariff_check(&tariff, &err), "memory alone costs 16");
}

static void a_reservation_is_paid_for_out_of_idle_time(void **state)
{
    const struct kt_prices prices = {.host_hour = {true, 12}, .gib_hour = {true, 0.5}};
    const struct kt_tariff tariff = {&prices, &no_events, .reserved = true,
                                     .memory_bytes = 8ULL << 30};
    AUTO_COUNTS span;
    AUTO_BILL bill;
    struct kt_error err;

    (void)state;
    start_hour(&span, 0);
    struct kt_count_row *pod = use(&span, KT_ROW_TASKS, "pod", 1, 2);
    pod->unused_cpu_seconds = 3600;
    pod->unused_byte_seconds = 2 * GIB_HOUR;
    kt_bill_init(&bill, KT_BILL_ANY_DEPTH, 0);
    assert_ok(kt_bill_charge(&bill, &tariff, &span, 2 * HOUR_NS, &err));
    const struct kt_bill_row *row = kt_bill_row(&bill, "pod", true);
    assert_near(row->cost, 6);
    assert_near(row->unused.cost, 3);
    assert_near(row->extra_cost, 4);
    assert_near(cost_of(&bill, KT_BILL_IDLE, false), 3);
    assert_near(cost_of(&bill, KT_BILL_OTHER, false), 3);
}

static void rows_are_grouped_by_several_keys(void **state)
{
    static const struct kt_label labels[][2] = {{{"namespace", "a"}, {"workload", "b\tc"}},
                                                {{"namespace", "a\tb"}, {"workload", "c"}}};
    struct kt_bill_keys keys;
    AUTO_BILL bill;
    AUTO_BILL grouped;
    struct kt_error err;

    (void)state;
    kt_bill_init(&bill, KT_BILL_ANY_DEPTH, 0);
    kt_bill_cgroup(&bill, "1", (struct kt_labels){labels[0], 2})->cost = 1;
    kt_bill_cgroup(&bill, "2", (struct kt_labels){labels[0], 2})->cost = 2;
    kt_bill_cgroup(&bill, "3", (struct kt_labels){labels[1], 2})->cost = 4;
    kt_bill_cgroup(&bill, "4", (struct kt_labels){labels[0], 1})->cost = 8;
    kt_bill_row(&bill, "5", true)->cost = 16;
    kt_bill_row(&bill, KT_BILL_IDLE, false)->cost = 32;
    assert_ok(kt_bill_keys_parse(&keys, "namespace, workload,namespace", &err));
    assert_ok(kt_bill_regroup(&bill, &keys, &grouped, &err));
    assert_near(cost_of(&grouped, "a\tb c", true), 3);
    assert_near(cost_of(&grouped, "a b\tc", true), 4);
    assert_near(cost_of(&grouped, "a\t[none]", true), 8);
    assert_near(cost_of(&grouped, "[none]\t[none]", false), 16);
    assert_near(cost_of(&grouped, "[idle]\t[idle]", false), 32);
    assert_fails_with(kt_bill_keys_parse(&keys, "namespace,", &err), "a key is empty");
}

static void rows_always_add_up_to_the_host_price(void **state)
{
    static const char *const cgroups[] = {"", "a", "a/b", "c"};
    uint64_t seed = 11;

    (void)state;
    for (int round = 0; round < 500; round++) {
        const struct kt_prices prices = {.host_hour = {true, 8},
                                         .cpu_hour = {round % 3 == 0, round % 3 ? 0 : 5},
                                         .gib_hour = {true, 0.25}};
        const struct kt_tariff tariff = {&prices, &no_events, round % 2, round % 5 < 2,
                                         .memory_bytes = 16ULL << 30};
        AUTO_COUNTS span;
        AUTO_BILL bill;
        struct kt_error err;
        double sum = 0, by_other_rule = 0;
        start_hour(&span, 0);
        kt_bill_init(&bill, (unsigned)round % 4, 0);
        for (uint64_t left = test_random(&seed) % 6; left; left--)
            use(&span, KT_ROW_TASKS, cgroups[test_random(&seed) % 4],
                (double)(test_random(&seed) % 200) / 100, (double)(test_random(&seed) % 8))
                ->unused_cpu_seconds += (double)(test_random(&seed) % 3) * 2500;
        for (int twice = 0; twice < 2; twice++)
            assert_ok(
                kt_bill_charge(&bill, &tariff, &span, test_random(&seed) % (5 * HOUR_NS), &err));
        KT_VEC_EACH (row, &bill.rows) {
            const double other = row->cost + (bill.reserved ? -1 : 1) * row->unused.surcharge;
            assert_true(row->cost >= 0 && other >= -1e-12 && row->cpu_seconds >= 0);
            by_other_rule += other;
            sum += row->cost;
        }
        assert_near(sum, 16);
        assert_near(by_other_rule, 16);
    }
}

static void a_multiplexed_event_is_priced_at_its_estimate(void **state)
{
    struct kt_event event = {.name = (char[]){"instructions"}, .scale = 1};
    const struct kt_event_list events = {{&event, 1, 1}};
    AUTO_PRICES prices = {0};
    const struct kt_tariff tariff = {&prices, .events = &events};
    AUTO_COUNTS span;
    AUTO_BILL bill;
    struct kt_error err;

    (void)state;
    assert_ok(kt_prices_set(&prices, "event-price", "instructions=3/1e9", &err));
    start_hour(&span, 1);
    kt_bill_init(&bill, KT_BILL_ANY_DEPTH, 1);
    struct kt_count *count = use(&span, KT_ROW_TASKS, "a", 1, 0)->counts;
    *count = (struct kt_count){2000000000, 100, 50, KT_COUNT_COUNTED};
    assert_ok(kt_bill_charge(&bill, &tariff, &span, 0, &err));
    assert_near(cost_of(&bill, "a", true), 12);
    assert_near(kt_bill_row(&bill, "a", true)->uncounted.cost, 6);

    count->state = KT_COUNT_NOT_SUPPORTED;
    assert_fails_with(kt_bill_charge(&bill, &tariff, &span, 0, &err), "does not count it");
}

/* Bills a span in which the cgroups "a" and "b" have these counts, and returns a's row. */
static struct kt_bill_row charge_counts(const struct kt_tariff *tariff, struct kt_count a,
                                        struct kt_count b)
{
    AUTO_COUNTS span;
    AUTO_BILL bill;
    struct kt_error err;

    start_hour(&span, 1);
    kt_bill_init(&bill, KT_BILL_ANY_DEPTH, 1);
    *use(&span, KT_ROW_TASKS, "a", 1, 0)->counts = a;
    *use(&span, KT_ROW_TASKS, "b", 1, 0)->counts = b;
    *use(&span, KT_ROW_IDLE, NULL, 2, 0)->counts = (struct kt_count){1, 900, 900, KT_COUNT_COUNTED};
    assert_ok(kt_bill_charge(&bill, tariff, &span, 0, &err));

    const struct kt_bill_row *row = kt_bill_row(&bill, "a", true);
    return (struct kt_bill_row){.cost = row->cost, .uncounted = row->uncounted};
}

static void a_priced_event_without_a_counter_is_estimated_or_unknown(void **state)
{
    struct kt_event event = {.name = (char[]){"instructions"}, .scale = 1};
    const struct kt_event_list events = {{&event, 1, 1}};
    AUTO_PRICES prices = {0};
    KT_CLEANUP(kt_estimator_free) struct kt_estimator estimator = {0};
    const struct kt_tariff tariff = {&prices, .events = &events, .estimator = &estimator};
    const struct kt_count missed = {.enabled_ns = 100}, slow = {50, 50, 50, KT_COUNT_COUNTED},
                          fast = {500, 50, 50, KT_COUNT_COUNTED};
    const struct {
        struct kt_count a, b;
        double cost, estimated, unknown_seconds;
    } spans[] = {
        {missed, missed, 0, 0, 100e-9}, /* nothing gives a rate yet */
        {missed, slow, 200, 200, 0},    /* the other cgroup does */
        {fast, slow, 1000, 0, 0},
        {missed, slow, 2000, 2000, 0},                        /* its own rate comes first */
        {{3, 100, 0, KT_COUNT_COUNTED}, slow, 2000, 1994, 0}, /* a turn too brief to be timed */
        {{0}, slow, 0, 0, 0},                                 /* it only held memory */
    };
    struct kt_error err;

    (void)state;
    assert_ok(kt_prices_set(&prices, "event-price", "instructions=2", &err));
    for (size_t i = 0; i < KT_COUNT_OF(spans); i++) {
        const struct kt_bill_row row = charge_counts(&tariff, spans[i].a, spans[i].b);
        assert_near(row.cost, spans[i].cost);
        assert_near(row.uncounted.cost, spans[i].estimated);
        assert_near(row.uncounted.unknown_seconds, spans[i].unknown_seconds);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sheets_are_read_as_people_write_them),
        cmocka_unit_test(a_bad_price_is_refused_with_its_line),
        cmocka_unit_test(a_line_holds_4096_bytes),
        cmocka_unit_test(any_sheet_gives_usable_prices_or_none),
        cmocka_unit_test(depth_charges_descendants_to_an_ancestor),
        cmocka_unit_test(a_host_price_is_split_by_cpu_time_and_memory),
        cmocka_unit_test(a_reservation_is_paid_for_out_of_idle_time),
        cmocka_unit_test(rows_are_grouped_by_several_keys),
        cmocka_unit_test(rows_always_add_up_to_the_host_price),
        cmocka_unit_test(a_multiplexed_event_is_priced_at_its_estimate),
        cmocka_unit_test(a_priced_event_without_a_counter_is_estimated_or_unknown),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
