/* Usage that the store cannot take: what is carried, and what the next agent finds of it. */
#include "support.h"

#include <errno.h>
#include <fcntl.h>

#include "fleet/history/history.h"
#include "fleet/store/journal.h"

#define RESERVE_BYTES (16 << 10)
#define FOREVER (36500ULL * 24 * 3600 * KT_NS_PER_SECOND)

static struct kt_error err;
static const struct kt_prices no_prices;
static _Atomic int writes_left = -1; /* before the disk is full; negative for no end */

/* The store syncs each new file, and so this is where a full disk stops it. */
int fsync(int fd)
{
    (void)fd;
    errno = ENOSPC;
    if (!writes_left)
        return -1;
    writes_left -= writes_left > 0;
    return 0;
}

int fdatasync(int fildes)
{
    (void)fildes;
    return 0;
}

struct agent {
    struct kt_journal journal;
    uint64_t prepared, committed; /* the tags that the marks would have */
};

static void prepare(void *context, uint64_t tag)
{
    ((struct agent *)context)->prepared = tag;
}

static void commit(void *context)
{
    struct agent *agent = context;

    agent->committed = agent->prepared;
}

/* The marks that the agent before committed must be the ones that this one asks for. */
static void start(struct agent *agent, const char *name)
{
    const struct kt_store_options options = {test_path(name), 1 << 30, .max_age_ns = FOREVER};

    agent->journal = (struct kt_journal){.follower = {prepare, commit, agent},
                                         .usage = {.identity.host = "h", .currency = ""}};
    kt_bill_init(&agent->journal.usage.bill, KT_BILL_ANY_DEPTH, 0);
    assert_ok(kt_store_open(&options, &agent->journal.store, &err));
    assert_ok(kt_journal_open_reserve(&agent->journal, RESERVE_BYTES, &err));
    assert_int_equal(kt_journal_tag(&agent->journal), agent->committed);
}

/* Nothing is written at the end, so this is as good as a kill. */
static void end(struct agent *agent)
{
    kt_store_free(agent->journal.store);
    kt_journal_free(&agent->journal);
}

/* An interval in which the cgroups from `first` on each used `seconds`. True if it was stored. */
static bool add(struct agent *agent, int first, int count, double seconds)
{
    KT_CLEANUP(kt_profile_freep) struct kt_profile *profile = kt_profile_new();
    KT_CLEANUP(kt_bill_free) struct kt_bill bill;
    const struct kt_span span = {1800000000 * KT_NS_PER_SECOND, KT_NS_PER_SECOND};
    char name[16];

    kt_bill_init(&bill, KT_BILL_ANY_DEPTH, 0);
    for (int i = first; i < first + count; i++) {
        snprintf(name, sizeof(name), "%d", i);
        struct kt_bill_row *row = kt_bill_row(&bill, name, true);
        row->cost = row->cpu_seconds = seconds;
    }
    return !kt_journal_add(&agent->journal, span, profile, &bill, &err);
}

static void load(const char *name, struct kt_bill *bill)
{
    KT_CLEANUP(kt_past_bill_free)
    struct kt_past_bill past = {.bill = bill, .prices = &no_prices};

    kt_bill_init(bill, KT_BILL_ANY_DEPTH, 0);
    assert_ok(kt_store_load_bill(test_path(name), &(struct kt_filter){0}, &(struct kt_notices){0},
                                 &past, &err));
}

static int total_of(const struct kt_bill *bill)
{
    double seconds = 0;

    KT_VEC_EACH (row, &bill->rows)
        seconds += row->cpu_seconds;
    return (int)seconds;
}

static void each_interval_is_billed_once_through_any_outages_and_kills(void **state)
{
    KT_CLEANUP(kt_bill_free) struct kt_bill bill;
    struct agent agent = {0};
    uint64_t seed = 5;
    const int count = 120;

    (void)state;
    start(&agent, "kills");
    for (int i = 0; i < count; i++) {
        writes_left = test_random(&seed) % 2 ? 0 : (int)(test_random(&seed) % 7);
        add(&agent, i, 1, 1);
        if (test_random(&seed) % 2) {
            end(&agent);
            start(&agent, "kills");
        }
    }
    writes_left = -1;
    assert_true(add(&agent, 0, 0, 0));
    end(&agent);
    load("kills", &bill);
    assert_int_equal(bill.rows.count, count);
    KT_VEC_EACH (row, &bill.rows)
        assert_true(row->cpu_seconds == 1);
}

static void a_torn_write_leaves_the_backlog_before_it(void **state)
{
    KT_CLEANUP(kt_bill_free) struct kt_bill bill;
    struct agent agent = {0};

    (void)state;
    writes_left = 0;
    start(&agent, "torn");
    assert_false(add(&agent, 0, 1, 1));
    const uint64_t tag = agent.committed;
    assert_false(add(&agent, 0, 1, 2));
    end(&agent);

    KT_AUTO_CLOSE int fd = open(test_path("torn/.reserve.0"), O_WRONLY | O_CLOEXEC);
    assert_int_equal(pwrite(fd, "torn", 4, 100), 4);
    agent.committed = tag;
    writes_left = -1;
    start(&agent, "torn");
    assert_true(add(&agent, 0, 1, 4));
    end(&agent);
    load("torn", &bill);
    assert_int_equal(total_of(&bill), 5);
}

static void a_full_reserve_keeps_the_total_and_the_dearest_cgroups(void **state)
{
    KT_CLEANUP(kt_bill_free) struct kt_bill bill;
    struct agent agent = {0};

    (void)state;
    writes_left = 0;
    start(&agent, "small");
    assert_false(add(&agent, 0, 4000, 1));
    assert_false(add(&agent, 4000, 1, 500));
    const size_t lost = agent.journal.rows_past_reserve;
    assert_in_range(lost, 1, 3500);
    end(&agent);

    writes_left = -1;
    start(&agent, "small");
    assert_true(add(&agent, 0, 0, 0));
    end(&agent);
    load("small", &bill);
    assert_int_equal(total_of(&bill), 4500);
    assert_int_equal(kt_bill_row(&bill, "4000", true)->cpu_seconds, 500);
    assert_int_equal(kt_bill_row(&bill, KT_BILL_LOST, false)->cpu_seconds, lost);
}

static void cgroups_past_the_limit_are_counted_and_stay_in_the_total(void **state)
{
    struct agent agent = {0};
    struct kt_bill *carried = &agent.journal.usage.bill;
    char name[16];

    (void)state;
    writes_left = 0;
    start(&agent, "many");
    agent.journal.reserve.file_bytes = 0; /* fitting so many rows into it would take seconds */
    for (int i = 0; i < KT_MAX_CARRIED_ROWS - 10; i++) {
        snprintf(name, sizeof(name), "%d", i);
        kt_bill_row(carried, name, true)->cpu_seconds = 1;
    }
    /* Of these, 10 are known, 10 find room and 30 do not. */
    assert_false(add(&agent, KT_MAX_CARRIED_ROWS - 20, 50, 1));
    assert_int_equal(agent.journal.lost_rows, 30);
    assert_int_equal(kt_bill_row(carried, KT_BILL_LOST, false)->cpu_seconds, 30);
    assert_int_equal(total_of(carried), KT_MAX_CARRIED_ROWS + 40);
    end(&agent);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_interval_is_billed_once_through_any_outages_and_kills),
        cmocka_unit_test(a_torn_write_leaves_the_backlog_before_it),
        cmocka_unit_test(a_full_reserve_keeps_the_total_and_the_dearest_cgroups),
        cmocka_unit_test(cgroups_past_the_limit_are_counted_and_stay_in_the_total),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
