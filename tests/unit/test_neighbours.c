/* The bounded series of victims and neighbours. */
#include "fleet/server/neighbours.h"
#include "support.h"

static void add_wait(struct kt_profile *profile, const char *victim, const char *behind,
                     double seconds)
{
    const struct kt_label labels[] = {{"behind", behind}, {"cgroup", victim}};
    struct kt_event_columns columns;
    struct kt_error err;

    assert_ok(kt_profile_add_event(profile, "runnable", "nanoseconds", false, 0, &columns, &err));

    const struct kt_value value = {columns.total, seconds * 1e9};
    const struct kt_sample sample = {
        .labels = labels, .label_count = 2, .values = &value, .value_count = 1};
    assert_ok(kt_profile_add_sample(profile, &sample, &err));
}

static void a_crowd_neither_hides_the_worst_pair_nor_loses_time(void **state)
{
    KT_CLEANUP(kt_neighbours_free) struct kt_neighbours neighbours = {.linger_ns = 5};
    KT_CLEANUP(kt_profile_freep) struct kt_profile *profile = kt_profile_new();
    KT_AUTO_FREE char *page = NULL;
    struct kt_error err;
    char name[32];
    size_t size;

    (void)state;
    for (int i = 0; i < 3 * KT_MAX_NEIGHBOUR_PAIRS; i++) {
        snprintf(name, sizeof(name), "crowd-%d", i);
        add_wait(profile, name, "[other]", 1);
    }
    add_wait(profile, "web", "bat\"ch\n", 5);
    add_wait(profile, "web", "web", 50);
    add_wait(profile, "web", "[idle]", 50);
    for (uint64_t now = 1; now <= 2; now++)
        assert_ok(kt_neighbours_add(&neighbours, profile, now, &err));

    FILE *out = open_memstream(&page, &size);
    kt_neighbours_write(out, &neighbours);
    fclose(out);
    assert_int_equal(neighbours.count, KT_MAX_NEIGHBOUR_PAIRS);
    assert_non_null(strstr(page, "{cgroup=\"web\",behind=\"bat\\\"ch \"} 10\n"));
    assert_non_null(strstr(page, "{cgroup=\"crowd-1\",behind=\"/[other]\"} 2\n"));
    assert_non_null(strstr(page, "{cgroup=\"[other]\",behind=\"[other]\"} 402\n"));

    kt_profile_clear(profile);
    add_wait(profile, "late", "/", 1);
    assert_ok(kt_neighbours_add(&neighbours, profile, 8, &err));
    assert_int_equal(neighbours.count, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crowd_neither_hides_the_worst_pair_nor_loses_time),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
