/* What a store makes of the clock at start-up, and of the folders that killed agents left. */
#include "support.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "fleet/store/ages.h"
#include "fleet/store/temporary.h"

#define HOUR 3600L
#define DAY (24 * HOUR)
#define TODAY (20000 * DAY)
#define AHEAD (500 * DAY)
#define UP 100 /* seconds since boot, when the store is opened */

/* The age of an interval of three days ago, `later` seconds into a run, with the date `then`. */
static time_t age_of_oldest(const time_t *newer, size_t count, time_t date, time_t later,
                            time_t then)
{
    KT_CLEANUP(kt_catalog_free) struct kt_catalog catalog = {0};

    for (size_t i = 0; i <= count; i++)
        require(kt_vec_push(&catalog.intervals,
                            (struct kt_interval){.end = i ? newer[i - 1] : TODAY - 3 * DAY}),
                "out of memory");

    const struct kt_ages ages = kt_ages_begin(&catalog, (struct kt_clocks){UP, date});
    return kt_ages_of(&ages, catalog.intervals.items[0].end_at_boot,
                      (struct kt_clocks){UP + later, then});
}

static void a_right_clock_gives_the_ages_at_once(void **state)
{
    const time_t newer[] = {TODAY - 2 * HOUR, TODAY - HOUR, TODAY - 10};

    (void)state;
    assert_int_equal(age_of_oldest(newer, 3, TODAY, 0, TODAY), 3 * DAY);
    assert_int_equal(age_of_oldest(newer, 3, TODAY, 5, TODAY + AHEAD), 3 * DAY + 5);
}

static void a_clock_that_is_ahead_at_the_start_ages_nothing(void **state)
{
    const time_t newer[] = {TODAY - 2 * HOUR, TODAY - HOUR, TODAY, TODAY + AHEAD};

    (void)state;
    assert_int_equal(age_of_oldest(newer, 3, TODAY + AHEAD, 60, TODAY + AHEAD + 60), 3 * DAY + 60);
    /* It is set right within the hour. */
    assert_int_equal(age_of_oldest(newer, 3, TODAY + AHEAD, DAY, TODAY + DAY), 4 * DAY);
    /* The agent starts again with the wrong date, and with the right one. */
    assert_int_equal(age_of_oldest(newer, 4, TODAY + AHEAD + 60, 0, TODAY + AHEAD + 60),
                     3 * DAY + 60);
    assert_int_equal(age_of_oldest(newer, 4, TODAY + 60, 0, TODAY + 60), 3 * DAY + 60);
}

static void a_long_stop_counts_after_an_hour(void **state)
{
    const time_t newest = TODAY;

    (void)state;
    assert_int_equal(age_of_oldest(&newest, 1, TODAY + AHEAD, HOUR, TODAY + AHEAD + HOUR),
                     3 * DAY + AHEAD + HOUR);
}

static void only_an_abandoned_queue_is_removed(void **state)
{
    enum {
        RUNNING,
        KILLED,
        STARTING,
        NEXT,
        COUNT
    };
    const struct timespec long_ago[2] = {{0}};
    char folders[COUNT][PATH_MAX], link[PATH_MAX];

    (void)state;
    setenv("TMPDIR", test_path(""), 1);
    for (int i = 0; i < NEXT; i++)
        assert_true(kt_temporary_store_make(folders[i], PATH_MAX));

    KT_AUTO_CLOSE int lock = open(folders[RUNNING], O_RDONLY | O_CLOEXEC);
    snprintf(link, sizeof(link), "%s", test_path("ktally-queue-linked"));
    assert_false(flock(lock, LOCK_EX) || mkdir(test_path("kept"), 0700) || symlink("kept", link) ||
                 utimensat(AT_FDCWD, link, long_ago, 0) ||
                 utimensat(AT_FDCWD, folders[RUNNING], long_ago, 0) ||
                 utimensat(AT_FDCWD, folders[KILLED], long_ago, 0));
    assert_true(kt_temporary_store_make(folders[NEXT], PATH_MAX));
    for (int i = 0; i < COUNT; i++)
        assert_int_equal(!access(folders[i], F_OK), i != KILLED);
    assert_int_equal(access(link, F_OK), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_right_clock_gives_the_ages_at_once),
        cmocka_unit_test(a_clock_that_is_ahead_at_the_start_ages_nothing),
        cmocka_unit_test(a_long_stop_counts_after_an_hour),
        cmocka_unit_test(only_an_abandoned_queue_is_removed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
