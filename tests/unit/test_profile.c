#include <math.h>

#include "profile/formula.h"
#include "profile/functions.h"
#include "profile/merge.h"
#include "profile_support.h"
#include "support.h"

#define AUTO_FORMULAS KT_CLEANUP(kt_formula_list_free) struct kt_formula_list

static struct kt_profile *filtered(const struct kt_profile *profile, struct kt_filter filter)
{
    struct kt_profile *result = kt_profile_new();
    struct kt_error err;

    assert_ok(kt_profile_merge(result, profile, &filter, &err));
    return result;
}

static void merging_conserves_every_column(void **state)
{
    AUTO_PROFILE *sum = kt_profile_new();
    const char *const keys[] = {"cgroup"};
    double expected[7] = {0};
    struct kt_error err;

    (void)state;
    for (uint64_t seed = 1; seed <= 50; seed++) {
        AUTO_PROFILE *part = test_random_profile(seed);
        assert_ok(kt_profile_merge(
            sum, part, &(struct kt_filter){.regroup = true, .keys = keys, .key_count = 1}, &err));
        for (size_t i = 0; i < KT_COUNT_OF(expected); i++)
            expected[i] += kt_profile_totals(part)[i];
    }
    assert_memory_equal(kt_profile_totals(sum), expected, sizeof(expected));
    for (size_t row = 0; row < kt_profile_row_count(sum); row++)
        for (size_t i = 0; i < KT_COUNT_OF(expected); i++)
            expected[i] -= kt_profile_row(sum, row).values[i];
    assert_memory_equal(expected, (double[7]){0}, sizeof(expected));

    uint32_t last_labels = 0;
    for (size_t row = 0; row < kt_profile_row_count(sum); row++)
        last_labels = KT_MAX(last_labels, kt_profile_row(sum, row).labels_id);
    assert_int_equal(last_labels + 1, 5);
}

static void keep_labels_and_add_a_host(struct kt_row *row, void *context)
{
    struct kt_label *labels = context;

    for (size_t i = 0; i < row->label_count; i++)
        labels[i] = row->labels[i];
    labels[row->label_count++] = (struct kt_label){"added", "here"};
    row->labels = labels;
}

static void drop_labels(struct kt_row *row, void *context)
{
    (void)context;
    row->label_count = 0;
}

static void relabelling_changes_every_row_or_none(void **state)
{
    AUTO_PROFILE *before = test_random_profile(3);
    AUTO_PROFILE *after = test_random_profile(3);
    struct kt_label labels[KT_PROFILE_MAX_LABELS];
    struct kt_error err;

    (void)state;
    assert_int_equal(kt_profile_relabel(after, drop_labels, NULL, &err), -1);
    assert_ok(kt_profile_relabel(after, keep_labels_and_add_a_host, labels, &err));
    for (size_t i = 0; i < kt_profile_row_count(before); i++) {
        const struct kt_row old = kt_profile_row(before, i), row = kt_profile_row(after, i);
        assert_int_equal(row.label_count, old.label_count + 1);
        assert_string_equal(kt_row_label(&row, "added"), "here");
        for (size_t j = 0; j < old.label_count; j++)
            assert_string_equal(kt_row_label(&row, old.labels[j].key), old.labels[j].value);
    }
}

static void a_cleared_profile_keeps_only_its_frames(void **state)
{
    AUTO_PROFILE *source = test_random_profile(4);
    AUTO_PROFILE *reused = filtered(source, (struct kt_filter){0});
    const size_t frames = kt_profile_frame_count(reused);
    struct kt_error err;

    (void)state;
    kt_profile_clear(reused);
    assert_int_equal(kt_profile_row_count(reused) + kt_profile_loss_count(reused), 0);
    assert_int_equal(kt_profile_frame_count(reused), frames);
    assert_ok(kt_profile_merge(reused, source, &(struct kt_filter){0}, &err));
    assert_int_equal(kt_profile_frame_count(reused), frames);
    assert_memory_equal(kt_profile_totals(reused), kt_profile_totals(source),
                        kt_profile_column_count(source) * sizeof(double));
}

static void focus_and_ignore_split_a_profile(void **state)
{
    regex_t pattern;

    (void)state;
    assert_int_equal(regcomp(&pattern, "^main|_\\[k\\]$", REG_EXTENDED), 0);
    for (uint64_t seed = 1; seed <= 30; seed++) {
        AUTO_PROFILE *whole = test_random_profile(seed);
        AUTO_PROFILE *with = filtered(whole, (struct kt_filter){.focus = &pattern});
        AUTO_PROFILE *without = filtered(whole, (struct kt_filter){.ignore = &pattern});
        assert_true(kt_profile_totals(with)[0] + kt_profile_totals(without)[0] ==
                    kt_profile_totals(whole)[0]);
    }
    regfree(&pattern);
}

static void a_cgroup_covers_only_what_is_below_it(void **state)
{
    static const struct kt_label where[] = {{"cgroup", "a"}, {"comm", "x"}, {"comm", "y"}};
    static const struct {
        const char *cgroup, *comm;
        bool passes;
    } cases[] = {{"a", "x", true},
                 {"a/b", "y", true},
                 {"ab", "x", false},
                 {"a", "xy", false},
                 {"", "x", false}};
    const struct kt_filter filter = {where, .where_count = KT_COUNT_OF(where)};

    (void)state;
    for (size_t i = 0; i < KT_COUNT_OF(cases); i++) {
        const struct kt_label labels[] = {{"cgroup", cases[i].cgroup}, {"comm", cases[i].comm}};
        assert_int_equal(kt_filter_passes_labels(&filter, labels, 2), cases[i].passes);
        assert_false(kt_filter_passes_labels(&filter, labels, 1));
    }
}

static void assert_functions(enum kt_function_scope scope, const char *pivot, const char *expected)
{
    AUTO_PROFILE *profile = test_folded_profile("m;f;f;g 1\nm;f;f 2\nm;h;f 4\nf;g;k 8\n");
    KT_CLEANUP(kt_functions_free) struct kt_functions functions = {0};
    char text[256] = "";
    struct kt_error err;

    assert_ok(kt_functions_build(&functions, profile, &(struct kt_view){0}, scope, pivot, &err));
    KT_VEC_EACH (function, &functions.rows)
        snprintf(text + strlen(text), sizeof(text) - strlen(text), "%s:%g/%g ", function->name,
                 function->self_weight, function->total_weight);
    assert_string_equal(text, expected);
}

static void recursion_counts_once(void **state)
{
    (void)state;
    assert_functions(KT_FUNCTIONS_ALL, NULL, "k:8/8 f:6/15 g:1/9 m:0/7 h:0/4 ");
    assert_functions(KT_FUNCTIONS_CALLERS, "f", "h:4/4 f:2/3 [root]:0/8 m:0/3 ");
    assert_functions(KT_FUNCTIONS_CALLEES, "f", "[self]:6/6 f:2/3 g:1/9 ");
}

/* Events with a leading '+' are read at the samples of the one before. */
static struct kt_profile *with_events(const char *const *names, const double *totals)
{
    struct kt_profile *profile = kt_profile_new();
    struct kt_event_columns columns;
    struct kt_error err;

    for (; *names; names++)
        assert_ok(kt_profile_add_event(profile, *names + (**names == '+'),
                                       strstr(*names, "clock") ? "nanoseconds" : "count",
                                       **names != '+', 0, &columns, &err));
    for (uint32_t i = 0; totals && i < kt_profile_column_count(profile); i++) {
        const struct kt_value value = {i, totals[i]};
        assert_ok(kt_profile_add_sample(
            profile, &(struct kt_sample){.values = &value, .value_count = 1}, &err));
    }
    return profile;
}

static double poisson(uint64_t *seed, double mean)
{
    for (int count = 0;; count++) {
        mean += log((double)((test_random(seed) >> 11) + 1) / 0x1p53);
        if (mean < 0)
            return count;
    }
}

static void intervals_cover_the_true_ratio(void **state)
{
    static const double means[][2] = {{2, 50}, {20, 20}, {200, 8}, {300, 300}};
    AUTO_PROFILE *profile =
        with_events((const char *[]){"a", "b", NULL}, (double[]){70, 10, 30, 10});
    AUTO_FORMULAS list = {0};
    uint64_t seed = 7;
    struct kt_error err;

    (void)state;
    assert_ok(kt_formula_list_parse(&list, profile, "a/b", &err));
    for (size_t i = 0; i < KT_COUNT_OF(means); i++) {
        const double truth = 7 * means[i][0] / (3 * means[i][1]);
        int covered = 0;
        for (int round = 0; round < 2000; round++) {
            const double a = poisson(&seed, means[i][0]), b = poisson(&seed, means[i][1]);
            const struct kt_estimate estimate =
                kt_formula_estimate(list.formulas.items, (double[]){7 * a, a, 3 * b, b});
            covered += estimate.low <= truth && truth <= estimate.high;
        }
        assert_in_range(covered, 1880, 1985);
    }
}

static void few_samples_are_not_reliable(void **state)
{
    static const struct {
        double a, b;
        bool reliable;
    } cases[] = {{100, 100, true}, {0, 100, true}, {3, 3, false},
                 {1000, 3, false}, {0, 5, false},  {50, 0, false}};
    AUTO_PROFILE *profile =
        with_events((const char *[]){"a", "b", NULL}, (double[]){2000, 2000, 500, 500});
    AUTO_FORMULAS list = {0};
    struct kt_error err;

    (void)state;
    assert_ok(kt_formula_list_parse(&list, profile, "a/b", &err));
    for (size_t i = 0; i < KT_COUNT_OF(cases); i++) {
        const double values[] = {cases[i].a, cases[i].a, cases[i].b, cases[i].b};
        const struct kt_estimate estimate = kt_formula_estimate(list.formulas.items, values);
        assert_int_equal(estimate.reliable, cases[i].reliable);
        assert_true(cases[i].b ? estimate.high > estimate.value : isnan(estimate.value));
    }
}

/* A function runs in 40 turns of the counters, with 10 samples in each turn that the event gets. */
static void intervals_cover_the_true_ratio_of_a_multiplexed_event(void **state)
{
    AUTO_PROFILE *profile =
        with_events((const char *[]){"a", "b", NULL}, (double[]){800, 400, 4e4, 4e4});
    AUTO_FORMULAS list = {0};
    uint64_t seed = 7;
    struct kt_error err;
    int covered = 0;

    (void)state;
    assert_ok(kt_formula_list_parse(&list, profile, "a/b", &err));
    assert_false(kt_formula_estimate(list.formulas.items, kt_profile_totals(profile)).scaled);
    kt_profile_add_multiplexing(profile, 0, (struct kt_multiplexing){2, 1, 10});
    for (int round = 0; round < 2000; round++) {
        double samples = 0;
        for (int turn = 0; turn < 40; turn++)
            samples += test_random(&seed) >> 20 & 1 ? 10 : 0;
        const struct kt_estimate estimate =
            kt_formula_estimate(list.formulas.items, (double[]){2 * samples, samples, 4e4, 4e4});
        assert_true(estimate.scaled);
        covered += estimate.low <= 0.01 && 0.01 <= estimate.high;
    }
    assert_in_range(covered, 1880, 1995);
}

static void an_event_that_never_had_a_turn_gives_no_ratio(void **state)
{
    AUTO_PROFILE *profile = with_events((const char *[]){"a", "b", NULL}, (double[]){0, 0, 99, 99});
    AUTO_FORMULAS list = {0};
    struct kt_error err;

    (void)state;
    kt_profile_add_multiplexing(profile, 0, (struct kt_multiplexing){.enabled_ns = 5});
    assert_ok(kt_formula_list_parse(&list, profile, "a/b", &err));
    assert_true(isnan(kt_formula_estimate(list.formulas.items, kt_profile_totals(profile)).value));
}

static void assert_builtin(const char *const *names, const double *totals, const char *expected)
{
    AUTO_PROFILE *profile = with_events(names, totals);
    AUTO_FORMULAS list = {0};
    char text[256] = "";
    struct kt_error err;

    assert_ok(kt_formula_list_add_builtin(&list, profile, &err));
    KT_VEC_EACH (formula, &list.formulas)
        snprintf(text + strlen(text), sizeof(text) - strlen(text), "%s=%g%s ", formula->name,
                 kt_formula_estimate(formula, totals).value, formula->unit);
    assert_string_equal(text, expected);
}

static void builtin_ratios_follow_the_events(void **state)
{
    (void)state;
    assert_builtin((const char *[]){"cycles", "+instructions", "+branches", "+branch-misses", NULL},
                   (double[]){1000, 10, 2500, 200, 3}, "ipc=2.5 branch_miss_pct=1.5% ");
    assert_builtin((const char *[]){"cycles:u", "+instructions:k", NULL}, (double[]){9, 9, 9}, "");
    assert_builtin((const char *[]){"cpu-clock/freq=99/", "page-faults/period=1/", NULL},
                   (double[]){2e9, 198, 50, 50}, "page-faults/period=1//cpu-second=25 ");
    assert_builtin((const char *[]){"cpu-clock", "gpu-samples", "+snapshots", "+issued", "+stalled",
                                    "+active-lanes", "+lanes", NULL},
                   (double[]){1e9, 99, 15, 15, 10, 4, 6, 320, 640},
                   "issue_rate=40% stall_share=60% lane_utilisation=50% ");
}

static void ratio_terms_are_found_in_any_spelling(void **state)
{
    const double totals[] = {10, 1, 20, 2, 30, 3, 40, 4};
    AUTO_PROFILE *profile = with_events(
        (const char *[]){"cpu/event=0x3c/", "page-faults:u", "cycles:u", "cycles:k", NULL}, totals);
    AUTO_FORMULAS list = {0};
    struct kt_error err;

    (void)state;
    assert_ok(kt_formula_list_parse(&list, profile, "cpu/event=0x3c//Faults", &err));
    assert_ok(kt_formula_list_parse(&list, profile, "cycles:k/samples", &err));
    assert_true(kt_formula_estimate(&list.formulas.items[0], totals).value == 0.5);
    assert_true(kt_formula_estimate(&list.formulas.items[1], totals).value == 10);
    assert_fails_with(kt_formula_list_parse(&list, profile, "cycles/faults", &err),
                      "more than one");
    assert_fails_with(kt_formula_list_parse(&list, profile, "faults", &err), "EVENT/EVENT");
}

static void folded_counts_join_a_cpu_event_but_no_gpu_event(void **state)
{
    AUTO_PROFILE *folded = test_folded_profile("a 5\n");
    AUTO_PROFILE *cpu = with_events((const char *[]){"cpu-clock", NULL}, (double[]){2000, 2});
    AUTO_PROFILE *gpu = with_events((const char *[]){"gpu-samples", NULL}, (double[]){2, 2});
    struct kt_error err;

    (void)state;
    assert_ok(kt_profile_merge(cpu, folded, NULL, &err));
    assert_ok(kt_profile_merge(gpu, folded, NULL, &err));
    assert_memory_equal(kt_profile_totals(cpu), ((double[]){7000, 7}), 2 * sizeof(double));
    assert_memory_equal(kt_profile_totals(gpu), ((double[]){2, 2, 5}), 3 * sizeof(double));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(merging_conserves_every_column),
        cmocka_unit_test(relabelling_changes_every_row_or_none),
        cmocka_unit_test(a_cleared_profile_keeps_only_its_frames),
        cmocka_unit_test(focus_and_ignore_split_a_profile),
        cmocka_unit_test(a_cgroup_covers_only_what_is_below_it),
        cmocka_unit_test(recursion_counts_once),
        cmocka_unit_test(intervals_cover_the_true_ratio),
        cmocka_unit_test(intervals_cover_the_true_ratio_of_a_multiplexed_event),
        cmocka_unit_test(an_event_that_never_had_a_turn_gives_no_ratio),
        cmocka_unit_test(few_samples_are_not_reliable),
        cmocka_unit_test(builtin_ratios_follow_the_events),
        cmocka_unit_test(ratio_terms_are_found_in_any_spelling),
        cmocka_unit_test(folded_counts_join_a_cpu_event_but_no_gpu_event),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
