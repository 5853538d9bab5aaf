#include <math.h>

#include "host/cgroup.h"
#include "metric/counts.h"
#include "support.h"

static void charge(struct kt_counts *counts, struct kt_count_key key, uint64_t amount)
{
    struct kt_count_row *row = kt_counts_row(counts, &key);

    require(row, "out of memory");
    row->cpu_ns += amount;
    kt_count_add(&row->counts[0], &(struct kt_count){amount, 10, 10, KT_COUNT_COUNTED});
}

static uint64_t total_of(struct kt_counts *counts, const char *cgroup)
{
    const struct kt_count_row *row =
        kt_counts_row(counts, &(struct kt_count_key){.cgroup = cgroup});

    require(row, "out of memory");
    assert_int_equal(row->cpu_ns, row->counts[0].value);
    return row->cpu_ns;
}

static void adding_drops_the_keys_that_the_total_lacks(void **state)
{
    KT_CLEANUP(kt_counts_free) struct kt_counts span, total;
    struct kt_error err;

    (void)state;
    kt_counts_init(&span, KT_BY_CGROUP | KT_BY_PID, 1);
    kt_counts_init(&total, KT_BY_CGROUP, 1);
    span.elapsed_ns = 5;
    charge(&span, (struct kt_count_key){.cgroup = "a", .comm = "x", .pid = 7, .started = 1}, 1);
    charge(&span, (struct kt_count_key){.cgroup = "a", .comm = "x", .pid = 7, .started = 2}, 2);
    charge(&span, (struct kt_count_key){.cgroup = "b", .comm = "x", .pid = 7, .started = 2}, 4);
    assert_int_equal(span.rows.count, 3);
    assert_ok(kt_counts_add(&total, &span, &err));
    assert_ok(kt_counts_add(&total, &span, &err));
    assert_int_equal(total.rows.count, 2);
    assert_int_equal(total.elapsed_ns, 10);
    assert_int_equal(total_of(&total, "a"), 6);
    assert_null(total.rows.items[0].key.comm);
}

static void a_parent_includes_its_descendants_and_not_its_lookalikes(void **state)
{
    KT_CLEANUP(kt_counts_free) struct kt_counts leaves, tree = {0};
    struct kt_error err;

    (void)state;
    kt_counts_init(&leaves, KT_BY_CGROUP, 1);
    charge(&leaves, (struct kt_count_key){.cgroup = "a/b/c"}, 1);
    charge(&leaves, (struct kt_count_key){.cgroup = "a"}, 2);
    charge(&leaves, (struct kt_count_key){.cgroup = "ab"}, 4);
    charge(&leaves, (struct kt_count_key){.cgroup = ""}, 8);
    charge(&leaves, (struct kt_count_key){.kind = KT_ROW_IDLE}, 16);
    assert_ok(kt_counts_roll_up(&leaves, &tree, &err));
    assert_int_equal(tree.rows.count, 6);
    assert_int_equal(total_of(&tree, "a/b"), 1);
    assert_int_equal(total_of(&tree, "a"), 3);
    assert_int_equal(total_of(&tree, ""), 15);
}

static void scaling_follows_the_running_share(void **state)
{
    (void)state;
    assert_true(kt_count_scaled(&(struct kt_count){300, 100, 25, KT_COUNT_COUNTED}) == 1200);
    assert_true(kt_count_scaled(&(struct kt_count){300, 100, 100, KT_COUNT_COUNTED}) == 300);
    assert_true(isnan(kt_count_scaled(&(struct kt_count){0, 100, 0, KT_COUNT_NOT_COUNTED})));
    assert_true(isnan(kt_count_scaled(&(struct kt_count){.state = KT_COUNT_NOT_SUPPORTED})));
}

static void cgroup_paths_join_and_compare_by_whole_names(void **state)
{
    static const char *const joins[][3] = {
        {"", "", ""},         {"a", "", "a"},         {"", "b", "b"},        {"a/b", "..", "a"},
        {"a/b", "../..", ""}, {"a/b", "../c", "a/c"}, {"a", "..b", "a/..b"},
    };

    (void)state;
    for (size_t i = 0; i < KT_COUNT_OF(joins); i++) {
        KT_AUTO_FREE char *joined = kt_cgroup_path_join(joins[i][0], joins[i][1]);
        assert_string_equal(joined, joins[i][2]);
    }
    assert_string_equal(kt_cgroup_path_below("a/b/c", "a"), "b/c");
    assert_string_equal(kt_cgroup_path_below("a", "a"), "");
    assert_null(kt_cgroup_path_below("ab", "a"));
    assert_int_equal(kt_cgroup_path_depth("../../x"), -1);
    assert_int_equal(kt_cgroup_path_depth(""), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(adding_drops_the_keys_that_the_total_lacks),
        cmocka_unit_test(a_parent_includes_its_descendants_and_not_its_lookalikes),
        cmocka_unit_test(scaling_follows_the_running_share),
        cmocka_unit_test(cgroup_paths_join_and_compare_by_whole_names),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
