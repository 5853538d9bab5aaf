/* The public API's contracts: options of other versions, ranges, errors and ownership. */
#include <ktally/ktally.h>
#include <math.h>
#include <sys/mman.h>

#include "support.h"

#define PAGES 2000

static void options_are_checked_by_size(void **state)
{
    const pid_t self = getpid();
    struct {
        struct ktally_options known;
        uint64_t later;
    } newer = {{.size = sizeof(newer), .pids = &self, .pid_count = 1, .by = "user"}, 1};
    struct ktally_events *events;
    struct ktally_counter *counter;
    struct ktally_sampler *sampler;
    struct ktally_error err;

    (void)state;
    assert_ok(ktally_events_new(&events, &err));
    assert_fails_with(ktally_events_add(events, "cs,page-fault", &err), "page-faults");
    assert_int_equal(ktally_events_add(events, "page-fault", NULL), -1);
    assert_fails_with(ktally_events_load_table(events, test_path("gone.json"), &err), "gone.json");
    assert_ok(ktally_events_add(events, "cs,faults", &err));
    assert_int_equal(ktally_events_count(events), 2);
    assert_null(ktally_events_name(events, 2));

    assert_fails_with(ktally_counter_start(&newer.known, events, NULL, &counter, &err), "upgrade");
    newer.later = 0;
    assert_fails_with(ktally_counter_start(&newer.known, events, NULL, &counter, &err), "'user'");
    assert_fails_with(ktally_sampler_start(&newer.known, events, &sampler, &err), "'user'");
    newer.known.by = "comm, pid, user";
    assert_fails_with(ktally_sampler_start(&newer.known, events, &sampler, &err), "'user'");
    newer.known.pid_count = 0;
    assert_fails_with(ktally_sampler_start(&newer.known, events, &sampler, &err), "one target");
    newer.known.size = 0;
    assert_fails_with(ktally_sampler_start(&newer.known, events, &sampler, &err), "size");
    ktally_events_free(events);
}

static void metrics_take_the_callers_counts(void **state)
{
    static const char *const names[] = {"task-clock", "cs"};
    static const double values[] = {2e9, 1000};
    struct ktally_metrics *metrics;
    struct ktally_error err;

    (void)state;
    assert_ok(ktally_metrics_new(&metrics, &err));
    assert_ok(ktally_metrics_load(metrics, "examples/metrics.json", &err));
    assert_ok(ktally_metrics_select(metrics, "run_length,work_rate", &err));
    assert_string_equal(ktally_metrics_unit(metrics, 0), "us");
    assert_true(ktally_metrics_evaluate(metrics, 0, names, values, 2, NULL) == 2000);
    assert_true(isnan(ktally_metrics_evaluate(metrics, 1, names, values, 2, &err)));
    assert_string_equal(err.message, "instructions was not measured");
    assert_true(isnan(ktally_metrics_evaluate(metrics, 2, names, values, 2, &err)));
    assert_null(ktally_metrics_name(metrics, 2));
    ktally_metrics_free(metrics);
}

static void profiles_are_read_walked_and_written(void **state)
{
    struct ktally_profile *profile;
    struct ktally_error err;

    (void)state;
    assert_ok(ktally_profile_read(test_write_text("in.folded", "main;work 7\n"), &profile, &err));
    assert_ok(ktally_profile_write(profile, test_path("out.pb.gz"), &err));
    assert_ok(ktally_profile_write(profile, test_path("out.svg"), &err));
    assert_fails_with(ktally_profile_write(profile, test_path("out.png"), &err),
                      "end it in .folded");
    assert_int_equal(access(test_path("out.png"), F_OK), -1);
    ktally_profile_free(profile);

    assert_ok(ktally_profile_read(test_path("out.pb.gz"), &profile, &err));
    assert_int_equal(ktally_profile_rows(profile), 1);
    assert_string_equal(ktally_profile_event_name(profile, 0), "samples");
    assert_string_equal(ktally_profile_frame(profile, 0, 1), "work");
    assert_true(ktally_profile_value(profile, 0, 0) == 7);
    assert_null(ktally_profile_frame(profile, 0, 2));
    assert_null(ktally_profile_frame(profile, 1, 0));
    assert_null(ktally_profile_label(profile, 1, "comm"));
    assert_true(isnan(ktally_profile_samples(profile, 0, ktally_profile_events(profile))));
    ktally_profile_free(profile);
}

static void touch_pages(void)
{
    const size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, PAGES * page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    require(pages != MAP_FAILED, "out of memory");
    madvise(pages, PAGES * page, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < PAGES; i++)
        pages[i * page] = 1;
    munmap(pages, PAGES * page);
}

static void each_drain_has_its_own_span(void **state)
{
    const pid_t self = getpid();
    const struct ktally_options options = {
        .size = sizeof(options), .pids = &self, .pid_count = 1, .by = "pid"};
    struct ktally_events *events;
    struct ktally_counter *counter;
    const struct ktally_counts *counts;
    struct ktally_error err;

    (void)state;
    if (geteuid() && !getenv("CI"))
        skip();
    assert_ok(ktally_events_new(&events, &err));
    assert_ok(ktally_events_add(events, "faults", &err));
    assert_ok(ktally_counter_start(&options, events, NULL, &counter, &err));
    for (int round = 0; round < 3; round++) {
        touch_pages();
        assert_ok(ktally_counter_drain(counter, &counts, &err));
        assert_int_equal(ktally_counts_rows(counts), 1);
        assert_in_range((uint64_t)ktally_counts_value(counts, 0, 0), PAGES, 2 * PAGES - 1);
    }
    assert_int_equal(strtol(ktally_counts_label(counts, 0, "pid"), NULL, 10), self);
    assert_null(ktally_counts_label(counts, 0, "cgroup"));
    assert_true(ktally_counts_running(counts, 0, 0) == 1 && ktally_counts_seconds(counts) > 0);
    assert_true(isnan(ktally_counts_value(counts, 1, 0)));
    assert_true(isnan(ktally_counts_metric(counts, 0, 0, NULL)));
    ktally_counter_free(counter);
    ktally_events_free(events);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_are_checked_by_size),
        cmocka_unit_test(metrics_take_the_callers_counts),
        cmocka_unit_test(profiles_are_read_walked_and_written),
        cmocka_unit_test(each_drain_has_its_own_span),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
