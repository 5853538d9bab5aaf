/* Times through coarsening, files, merging and cutting; and growth against sampling noise. */
#include "support.h"

#include <math.h>

#include "format/pprof.h"
#include "profile/cut.h"
#include "profile/formula.h"
#include "profile/growth.h"
#include "profile/merge.h"
#include "profile/times.h"
#include "profile/wall.h"
#include "profile_support.h"

#define START (1700000000 * KT_NS_PER_SECOND + 123456)
#define MS KT_NS_PER_MS
#define PERIOD 10101010

/* The columns of new_profile. */
enum {
    CPU,
    SAMPLES,
    ASLEEP,
    RUNNABLE,
    WALL
};

static const struct kt_notices silence;

static struct kt_profile *new_profile(uint64_t start, uint64_t duration_ms, bool timed)
{
    static const char *const names[] = {"cpu-clock", "off-cpu", "runnable"};
    struct kt_profile *profile = kt_profile_new();
    struct kt_event_columns columns;
    struct kt_error err;

    for (size_t i = 0; i < KT_COUNT_OF(names); i++)
        assert_ok(kt_profile_add_event(profile, names[i], "nanoseconds", !i, i ? 0 : PERIOD,
                                       &columns, &err));
    assert_ok(kt_profile_cover(profile, (struct kt_span){start, duration_ms * MS}, &err));
    if (timed)
        kt_profile_keep_times(profile, start);
    return profile;
}

static void add(struct kt_profile *profile, unsigned function, const struct kt_value *values,
                size_t count, uint64_t at_ms, uint64_t for_ms)
{
    char name[16];
    uint32_t frames[2];
    struct kt_error err;

    snprintf(name, sizeof(name), "f%u", function);
    assert_ok(kt_profile_add_frame(profile, &(struct kt_frame){.function = "main"}, frames, &err));
    assert_ok(
        kt_profile_add_frame(profile, &(struct kt_frame){.function = name}, frames + 1, &err));
    assert_ok(kt_profile_add_sample_at(
        profile, &(struct kt_sample){frames, 2, .values = values, .value_count = count},
        (struct kt_span){kt_profile_span(profile).start_unix_ns + at_ms * MS, for_ms * MS}, &err));
}

static void run(struct kt_profile *profile, unsigned function, double samples, uint64_t at_ms)
{
    add(profile, function, (struct kt_value[]){{SAMPLES, samples}, {CPU, samples * PERIOD}}, 2,
        at_ms, 10);
}

static void wait_for(struct kt_profile *profile, unsigned function, uint64_t at_ms, uint64_t for_ms)
{
    add(profile, function, &(struct kt_value){ASLEEP, (double)(for_ms * MS)}, 1, at_ms, for_ms);
}

static struct kt_profile *cut_copy(const struct kt_profile *profile, struct kt_cut cut)
{
    struct kt_profile *copy = kt_profile_new();
    struct kt_error err;

    assert_ok(kt_profile_merge(copy, profile, NULL, &err));
    assert_ok(kt_profile_cut(&copy, &cut, &(struct kt_filter){0}, &silence, &err));
    return copy;
}

static uint64_t between(const struct kt_profile *profile, uint32_t column, uint64_t from_ms,
                        uint64_t until_ms)
{
    AUTO_PROFILE *part = cut_copy(profile, (struct kt_cut){.range = {from_ms * MS, until_ms * MS}});

    return (uint64_t)kt_profile_totals(part)[column];
}

static struct kt_profile *through_a_file(const struct kt_profile *profile, size_t *size)
{
    struct kt_profile *copy = kt_profile_new();
    KT_AUTO_FREE char *bytes = NULL;
    FILE *out = open_memstream(&bytes, size);
    struct kt_error err;

    assert_ok(kt_pprof_write(out, profile, &err));
    fclose(out);
    assert_ok(kt_pprof_decode(bytes, *size, copy, &err));
    return copy;
}

static void a_range_holds_just_its_samples_after_a_file(void **state)
{
    (void)state;
    for (uint64_t round = 0, seed = 1; round < 10; round++) {
        AUTO_PROFILE *profile = new_profile(START, 3000, true);
        const uint64_t from = test_random(&seed) % 150, until = from + 1 + test_random(&seed) % 149;
        uint64_t samples = 0, asleep = 0;
        struct kt_error err;
        size_t size;

        for (int i = 0; i < 300; i++) {
            const uint64_t at = test_random(&seed) % 250, length = 1 + test_random(&seed) % 50;
            run(profile, test_random(&seed) % 40, (double)(length % 4), at * 10);
            wait_for(profile, test_random(&seed) % 40, at * 10, length * 10);
            samples += at >= from && at < until ? length % 4 : 0;
            asleep += KT_MAX(KT_MIN(at + length, until), KT_MAX(at, from)) - KT_MAX(at, from);
        }
        assert_ok(kt_profile_derive_wall(profile, &err));

        AUTO_PROFILE *copy = through_a_file(profile, &size);
        assert_int_equal(between(copy, SAMPLES, from * 10, until * 10), samples);
        assert_int_equal(between(copy, ASLEEP, from * 10, until * 10), asleep * 10 * MS);
        assert_int_equal(between(copy, WALL, from * 10, until * 10),
                         samples * PERIOD + asleep * 10 * MS);

        AUTO_PROFILE *sliced =
            cut_copy(copy, (struct kt_cut){.by_time = true, .slice_ns = 70 * MS});
        assert_memory_equal(kt_profile_totals(sliced), kt_profile_totals(profile),
                            (WALL + 1) * sizeof(double));
    }
}

static void slices_are_named_by_their_start(void **state)
{
    AUTO_PROFILE *profile = new_profile(START, 5000, true);

    (void)state;
    run(profile, 1, 1, 0);
    run(profile, 1, 2, 4290);
    run(profile, 1, 4, 4300);

    AUTO_PROFILE *sliced = cut_copy(
        profile, (struct kt_cut){.range = {4000 * MS, 0}, .by_time = true, .slice_ns = 100 * MS});
    KT_AUTO_FREE char *text = test_fold(sliced, "time", NULL);
    assert_string_equal(text, "4.2;main;f1 2\n4.3;main;f1 4\n");
}

static void a_long_run_is_coarsened_and_loses_nothing(void **state)
{
    KT_CLEANUP(kt_timeline_free) struct kt_timeline timeline;
    double sum = 0;

    (void)state;
    kt_timeline_start(&timeline, START);
    timeline.allowance = 1000;
    for (uint64_t slice = 0; slice < 100000; slice++) {
        assert_true(kt_timeline_add(&timeline, slice % 10, 0, 1,
                                    (struct kt_span){START + slice * 10 * MS, 10 * MS}));
        assert_true(timeline.count <= 1531);
    }
    assert_int_equal(timeline.slice_ns, 10 * KT_NS_PER_SECOND);
    KT_VEC_EACH (row, &timeline.rows) {
        kt_moments_compact(row);
        KT_VEC_EACH (moment, row) {
            assert_true(moment->amount == 100 && moment->end == moment->first + 1);
            sum += moment->amount;
        }
    }
    assert_true(sum == 100000);
}

static void sources_merge_by_the_clock_in_any_order(void **state)
{
    struct kt_profile *sources[] = {new_profile(START + 1000 * MS, 1000, true),
                                    new_profile(START, 2000, true),
                                    new_profile(START + 2000 * MS, 1000, false)};
    struct kt_error err;

    (void)state;
    run(sources[0], 1, 1, 500);
    run(sources[1], 1, 2, 1500);
    run(sources[1], 1, 4, 0);
    for (unsigned function = 0; function < 1000; function++)
        run(sources[2], function, 1, 0);
    for (size_t first = 0; first < 3; first++) {
        AUTO_PROFILE *merged = kt_profile_new();
        for (size_t i = 0; i < 3; i++)
            assert_ok(kt_profile_merge(merged, sources[(first + i) % 3], NULL, &err));
        assert_int_equal(between(merged, SAMPLES, 1500, 1510), 3);
        assert_int_equal(between(merged, SAMPLES, 0, 1500), 4);
        assert_in_range(between(merged, SAMPLES, 2000, 2100), 97, 103);

        AUTO_PROFILE *folded = test_folded_profile("main 1\n");
        assert_true(kt_profile_has_times(merged));
        assert_ok(kt_profile_merge(merged, folded, NULL, &err));
        assert_false(kt_profile_has_times(merged));
    }
    for (size_t i = 0; i < 3; i++)
        kt_profile_free(sources[i]);
}

static void times_cost_a_file_about_two_bytes_a_sample(void **state)
{
    size_t sizes[2];

    (void)state;
    for (int timed = 0; timed < 2; timed++) {
        AUTO_PROFILE *profile = new_profile(START, 30000, timed);
        for (uint64_t seed = 1, at = 0; at < 30000; at += 10)
            run(profile, test_random(&seed) % 300, 1, at);
        kt_profile_free(through_a_file(profile, &sizes[timed]));
    }
    assert_in_range(sizes[1] - sizes[0], 3000, 2.2 * 3000);
}

static void damaged_times_are_refused_or_stay_within_the_values(void **state)
{
    AUTO_PROFILE *profile = new_profile(START, 3000, true);
    KT_AUTO_FREE uint8_t *bytes = NULL;
    struct kt_error err;
    size_t size, refused = 0;
    uint64_t seed = 1;

    (void)state;
    for (unsigned i = 0; i < 12; i++) {
        run(profile, i % 3, 1 + i % 2, 200 * (uint64_t)i);
        wait_for(profile, i % 4, 100 * (uint64_t)i, 300);
    }
    assert_ok(kt_pprof_encode(profile, &bytes, &size, &err));
    for (int round = 0; round < 1500; round++) {
        AUTO_PROFILE *copy = kt_profile_new();
        uint8_t *byte = bytes + size - 1 - test_random(&seed) % 150, saved = *byte;
        *byte = (uint8_t)test_random(&seed);
        if (kt_pprof_decode(bytes, size, copy, &err))
            refused++;
        else if (kt_profile_has_times(copy) && kt_profile_span(copy).duration_ns > 20 * MS)
            assert_true(between(copy, SAMPLES, 10, 0) <= 18);
        *byte = saved;
    }
    assert_in_range(refused, 100, 1400);
}

static unsigned poisson(uint64_t *seed, double mean)
{
    unsigned count = 0;

    while ((mean += log((double)(test_random(seed) % 1000000 + 1) / 1000001)) > 0)
        count++;
    return count;
}

/* 40 functions, of which the first has `hottest` samples and the rest share 2,000 unevenly. */
static struct kt_profile *sampled(uint64_t *seed, double hottest, double factor)
{
    struct kt_profile *profile = new_profile(START, 1000, false);

    run(profile, 0, poisson(seed, hottest), 0);
    for (unsigned i = 1; i < 40; i++)
        run(profile, i, poisson(seed, factor * 2000 / 4.2535 / i), 0);
    return profile;
}

/* Of 300 pairs of runs, how many fail. */
static unsigned failures(double limit, double hottest, double hottest_factor, double factor)
{
    unsigned count = 0;

    for (uint64_t round = 0, seed = 7; round < 300; round++) {
        AUTO_PROFILE *base = sampled(&seed, hottest, 1);
        AUTO_PROFILE *now = sampled(&seed, hottest * hottest_factor, factor);
        KT_CLEANUP(kt_growths_free) struct kt_growths growths = {0};
        struct kt_view view;
        struct kt_diff diff;
        struct kt_error err;
        assert_ok(kt_view_init(&view, now, NULL, 0, NULL, &err));
        assert_ok(kt_diff_init(&diff, now, &view, base, &err));
        assert_ok(kt_growths_find(&growths, now, &view, &diff, limit, &err));
        count += growths.found.count > 0;
    }
    print_message("limit %g, growth %g and %g: %u of 300 fail\n", limit, hottest_factor, factor,
                  count);
    return count;
}

static void only_growth_beyond_the_noise_fails(void **state)
{
    (void)state;
    assert_in_range(failures(0, 0, 1, 1), 0, 14);
    assert_in_range(failures(0.1, 0, 1, 1), 0, 14);
    assert_in_range(failures(0.1, 0, 1, 1.2), 285, 300);
    assert_in_range(failures(0.1, 2000, 1.2, 0.8), 285, 300);
    assert_in_range(failures(0.3, 0, 1, 1.1), 0, 45);
}

#define QUANTUM (1U << 26)

/* 20 functions that each sleep for `mean` quanta: exactly, or as the agent would sample that. */
static struct kt_profile *slept(uint64_t *seed, double mean, bool exact)
{
    struct kt_profile *profile = new_profile(START, 1000, exact);
    struct kt_error err;

    for (unsigned i = 0; i < 20; i++)
        add(profile, i, &(struct kt_value){ASLEEP, QUANTUM * (exact ? mean : poisson(seed, mean))},
            1, 0, 1000);
    if (!exact)
        assert_ok(kt_profile_note_wait_weight(profile, "off-cpu", QUANTUM, &err));
    assert_ok(kt_profile_derive_wall(profile, &err));
    return profile;
}

/* 1 if the value grew by over a tenth, 0 if not, and -1 if that cannot be told. */
static int verdict(const struct kt_profile *base, const struct kt_profile *now, const char *value)
{
    KT_CLEANUP(kt_growths_free) struct kt_growths growths = {0};
    struct kt_view view;
    struct kt_diff diff;
    struct kt_error err;

    assert_ok(kt_view_init(&view, now, NULL, 0, value, &err));
    assert_ok(kt_diff_init(&diff, now, &view, base, &err));
    return kt_growths_find(&growths, now, &view, &diff, 0.1, &err) ?: growths.found.count > 0;
}

static int wait_failures(bool exact_base, double factor, const char *value)
{
    int count = 0;

    for (uint64_t round = 0, seed = 7; round < 100; round++) {
        AUTO_PROFILE *base = slept(&seed, 10, exact_base), *now = slept(&seed, 10 * factor, false);
        count += verdict(base, now, value);
    }
    return count;
}

static void sampled_waits_fail_only_beyond_their_noise(void **state)
{
    AUTO_PROFILE *base = slept(NULL, 1, true), *now = slept(NULL, 1.125, true);

    (void)state;
    assert_in_range(wait_failures(false, 1, "off-cpu"), 0, 6);
    assert_in_range(wait_failures(false, 1, "wall"), 0, 6);
    assert_in_range(wait_failures(true, 1, "off-cpu"), 0, 6);
    assert_in_range(wait_failures(false, 1.6, "off-cpu"), 95, 100);
    assert_in_range(wait_failures(true, 1.6, "wall"), 95, 100);
    assert_int_equal(verdict(base, now, "off-cpu"), 1);
}

static struct kt_estimate estimate_sleep(const struct kt_profile *profile)
{
    KT_CLEANUP(kt_formula_list_free) struct kt_formula_list list = {0};
    struct kt_error err;

    assert_ok(kt_formula_list_parse(&list, profile, "off-cpu/runnable", &err));
    return kt_formula_estimate(list.formulas.items, kt_profile_totals(profile));
}

static void waits_are_as_sure_as_their_coarsest_source(void **state)
{
    const struct kt_value values[] = {{ASLEEP, 100.0 * QUANTUM}, {RUNNABLE, QUANTUM}};
    AUTO_PROFILE *profile = new_profile(START, 1000, false);
    AUTO_PROFILE *coarse = new_profile(START, 1000, false);
    struct kt_error err;

    (void)state;
    add(profile, 0, values, 2, 0, 1000);
    assert_int_equal(verdict(profile, profile, "off-cpu"), -1);
    assert_false(estimate_sleep(profile).reliable);

    assert_ok(kt_profile_note_wait_weight(profile, "off-cpu", 0, &err));
    assert_ok(kt_profile_note_wait_weight(profile, "runnable", 0, &err));
    assert_true(estimate_sleep(profile).reliable && estimate_sleep(profile).high == 100);

    assert_ok(kt_profile_note_wait_weight(coarse, "off-cpu", QUANTUM - 1, &err));
    assert_ok(kt_profile_merge(profile, coarse, NULL, &err));
    /* The 95% interval of a Poisson count of 100. */
    assert_true(fabs(estimate_sleep(profile).low - 81.36) < 0.05);
    assert_true(fabs(estimate_sleep(profile).high - 121.63) < 0.05);
}

static void waits_of_unknown_weight_take_none_from_another_source(void **state)
{
    const struct kt_value values[] = {{ASLEEP, 100.0 * QUANTUM}, {RUNNABLE, QUANTUM}};
    struct kt_error err;

    (void)state;
    for (size_t known = 0; known < 2; known++) {
        AUTO_PROFILE *first = new_profile(START, 1000, false);
        AUTO_PROFILE *second = new_profile(START, 1000, false);
        struct kt_profile *weighed = known ? second : first;
        add(first, 0, values, 2, 0, 1000);
        add(second, 0, values, 2, 0, 1000);
        assert_ok(kt_profile_note_wait_weight(weighed, "off-cpu", 0, &err));
        assert_ok(kt_profile_note_wait_weight(weighed, "runnable", 0, &err));
        assert_int_equal(verdict(weighed, weighed, "off-cpu"), 0);

        assert_ok(kt_profile_merge(first, second, NULL, &err));
        assert_int_equal(verdict(first, first, "off-cpu"), -1);
        assert_false(estimate_sleep(first).reliable);
    }
}

/* Each source is some of the 200 tenths of a second, so a table of them has the right answer. */
static void measured_time_is_the_union_of_the_sources_in_any_order(void **state)
{
    (void)state;
    for (uint64_t round = 0, seed = 1; round < 200; round++) {
        AUTO_PROFILE *left = kt_profile_new(), *right = kt_profile_new();
        bool measured[200] = {0};
        uint64_t all = 0, in_range = 0, first = 200;
        struct kt_error err;
        size_t size;

        for (uint64_t count = 1 + round % 20; count; count--) {
            const uint64_t at = test_random(&seed) % 180, length = 1 + test_random(&seed) % 20;
            AUTO_PROFILE *source = new_profile(START + at * 100 * MS, length * 100, true);
            run(source, 0, 1, 0);
            assert_ok(kt_profile_merge(test_random(&seed) % 2 ? left : right, source, NULL, &err));
            memset(measured + at, true, length);
            first = KT_MIN(first, at);
        }

        AUTO_PROFILE *stored = through_a_file(right, &size);
        assert_ok(kt_profile_merge(left, stored, NULL, &err));
        for (uint64_t i = 0; i < 200; i++) {
            all += measured[i];
            in_range += measured[i] && i < first + 90;
        }
        assert_int_equal(kt_profile_measured_ns(left), all * 100 * MS);

        AUTO_PROFILE *part = cut_copy(left, (struct kt_cut){.range = {0, 9000 * MS}});
        assert_int_equal(kt_profile_measured_ns(part), in_range * 100 * MS);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_range_holds_just_its_samples_after_a_file),
        cmocka_unit_test(slices_are_named_by_their_start),
        cmocka_unit_test(a_long_run_is_coarsened_and_loses_nothing),
        cmocka_unit_test(sources_merge_by_the_clock_in_any_order),
        cmocka_unit_test(measured_time_is_the_union_of_the_sources_in_any_order),
        cmocka_unit_test(times_cost_a_file_about_two_bytes_a_sample),
        cmocka_unit_test(damaged_times_are_refused_or_stay_within_the_values),
        cmocka_unit_test(only_growth_beyond_the_noise_fails),
        cmocka_unit_test(sampled_waits_fail_only_beyond_their_noise),
        cmocka_unit_test(waits_are_as_sure_as_their_coarsest_source),
        cmocka_unit_test(waits_of_unknown_weight_take_none_from_another_source),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
