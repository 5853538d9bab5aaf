#include "support.h"

#include <string.h>

#include "format/flame/stacks.h"

static struct kt_profile *random_profile(unsigned *seed, size_t row_count)
{
    static const char *const names[] = {"b", "a", "é", "日本語の長い関数の名前", "<&>", "ab"};
    struct kt_profile *profile = kt_profile_new();
    struct kt_event_columns columns;
    struct kt_error err;
    uint32_t frames[8];

    assert_int_equal(
        kt_profile_add_event(profile, "cpu-clock", "nanoseconds", true, 0, &columns, &err), 0);
    while (row_count--) {
        const struct kt_label labels[] = {{"cgroup", names[rand_r(seed) % 3]}, {"comm", "a"}};
        const struct kt_value values[] = {{columns.total, rand_r(seed) % 99 / 4.0},
                                          {columns.samples, 1 + rand_r(seed) % 9}};
        const struct kt_sample sample = {
            frames, rand_r(seed) % KT_COUNT_OF(frames), labels, rand_r(seed) % 3, values, 2};
        for (size_t i = 0; i < sample.depth; i++) {
            const struct kt_frame frame = {names[rand_r(seed) % KT_COUNT_OF(names)],
                                           .address = rand_r(seed) % 2};
            assert_int_equal(kt_profile_add_frame(profile, &frame, &frames[i], &err), 0);
        }
        assert_int_equal(kt_profile_add_sample(profile, &sample, &err), 0);
    }
    return profile;
}

static void assert_sorted(const struct kt_flame_stacks *stacks)
{
    for (size_t i = 1; i < stacks->stacks.count; i++) {
        const struct kt_flame_stack *stack = &stacks->stacks.items[i], *before = stack - 1;
        const size_t shared = kt_flame_stacks_shared(stacks, i);
        if (shared == stack->depth) {
            assert_int_equal(before->depth, shared);
            assert_true(before->cgroup <= stack->cgroup);
        } else if (shared < before->depth) {
            assert_true(stacks->frames.items[before->start + shared] <
                        stacks->frames.items[stack->start + shared]);
        }
    }
}

static void assert_written(__typeof__(kt_flame_write_svg) *writer, const struct kt_profile *profile,
                           const struct kt_flame_options *options, const char *ending)
{
    KT_AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    struct kt_error err;

    assert_int_equal(writer(out, profile, options, &err), 0);
    assert_int_equal(fclose(out), 0);
    assert_string_equal(text + size - strlen(ending), ending);
    assert_null(strstr(text, "<&>"));
}

static void random_diffs_are_sorted_and_keep_their_weight(void **state)
{
    (void)state;
    for (unsigned round = 0, seed = 1; round < 40; round++) {
        KT_CLEANUP(kt_profile_freep) struct kt_profile *now = random_profile(&seed, 1 + round * 9);
        KT_CLEANUP(kt_profile_freep) struct kt_profile *base = random_profile(&seed, 1 + round);
        KT_CLEANUP(kt_flame_stacks_free) struct kt_flame_stacks stacks = {0};
        struct kt_view view;
        struct kt_diff diff;
        const struct kt_flame_options options = {&view, .diff = &diff, .title = "<&>\xff"};
        struct kt_error err;
        double sums[2 + KT_DIFF_COLUMN_COUNT];

        assert_int_equal(kt_view_init(&view, now, NULL, 0, NULL, &err), 0);
        assert_int_equal(kt_diff_init(&diff, now, &view, base, &err), 0);
        assert_int_equal(kt_flame_stacks_build(&stacks, now, &options, &err), 0);
        assert_sorted(&stacks);
        kt_flame_stacks_sum(&stacks, 0, stacks.stacks.count, sums);
        assert_memory_equal(sums, kt_profile_totals(now), 2 * sizeof(*sums));
        assert_float_equal(sums[2], sums[view.column], 0.001);
        assert_float_equal(sums[2 + KT_DIFF_BEFORE], kt_profile_totals(base)[0], 0.001);
        assert_float_equal(sums[2 + KT_DIFF_AFTER], kt_profile_totals(now)[0], 0.001);
        assert_written(kt_flame_write_html, now, &options, "</html>\n");
        assert_written(kt_flame_write_svg, now, &options, "</svg>\n");
    }
}

static void a_profile_with_no_events_is_drawn(void **state)
{
    KT_CLEANUP(kt_profile_freep) struct kt_profile *profile = kt_profile_new();
    struct kt_view view;
    const struct kt_flame_options options = {.view = &view};
    struct kt_error err;

    (void)state;
    assert_int_equal(kt_view_init(&view, profile, NULL, 0, NULL, &err), 0);
    assert_written(kt_flame_write_html, profile, &options, "</html>\n");
    assert_written(kt_flame_write_svg, profile, &options, "</svg>\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_diffs_are_sorted_and_keep_their_weight),
        cmocka_unit_test(a_profile_with_no_events_is_drawn),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
