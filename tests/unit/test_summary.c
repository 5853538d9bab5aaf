/* One roll-up: what it folds when it is crowded, and how it reads when it is damaged. */
#include "support.h"

#include <inttypes.h>

#include "base/gzip.h"
#include "fleet/store/summary.h"

static struct kt_error err;

static void charge(struct kt_summary *summary, const char *path, const char *unit)
{
    const struct kt_label label = {"unit", unit};
    const struct kt_charge one = {path, "", .labels = {&label, 1}, .is_cgroup = true, .cpu_ns = 1};

    assert_ok(kt_summary_add(summary, &one, &err));
}

static void a_crowded_tenant_is_folded_and_its_neighbours_are_not(void **state)
{
    KT_CLEANUP(kt_summary_free) struct kt_summary summary = {0};
    uint64_t seed = 5, total = 0, neighbours = 0;
    char path[128];

    (void)state;
    for (int i = 0; i < 3000; i++) {
        const uint64_t number = test_random(&seed);
        snprintf(path, sizeof(path), "s/flat.service/%d", i);
        charge(&summary, path, "flat.service");
        snprintf(path, sizeof(path), "s/deep.service/%" PRIu64 "/%" PRIu64 "-x/%d", number % 3,
                 number % 50, i);
        charge(&summary, path, "deep.service");
    }
    for (int i = 0; i < 40; i++) {
        snprintf(path, sizeof(path), "s/good%d.service/worker", i);
        charge(&summary, path, "good");
    }
    assert_ok(kt_summary_fold(&summary, 100, &err));
    assert_in_range(summary.charges.count, 90, 100);
    assert_in_range(summary.folded, 5900, 6000);
    KT_VEC_EACH (kept, &summary.charges) {
        total += kept->cpu_ns;
        neighbours += strstr(kept->name, "/worker") != NULL;
        assert_int_equal(kept->labels.count, 1);
    }
    assert_int_equal(total, 6040);
    assert_int_equal(neighbours, 40);
}

static void folded_pods_stay_in_their_namespaces(void **state)
{
    KT_CLEANUP(kt_summary_free) struct kt_summary summary = {0};
    uint64_t flood = 0, neighbour = 0;
    char path[128], workload[32];

    (void)state;
    for (int i = 0; i < 1000; i++) {
        const bool floods = i % 100;
        snprintf(path, sizeof(path), "kubepods/pod%032x", i);
        snprintf(workload, sizeof(workload), "job%d", floods ? i : 0);
        const struct kt_label labels[] = {{"pod", path + strlen("kubepods/pod")},
                                          {"namespace", floods ? "flood" : "neighbour"},
                                          {"workload", workload}};
        const struct kt_charge one = {path, "", .labels = {labels, 3}, .is_cgroup = true,
                                      .cpu_ns = floods ? 2 : 1};
        assert_ok(kt_summary_add(&summary, &one, &err));
    }
    /* As an hour is folded, and then its day. */
    assert_ok(kt_summary_fold(&summary, 50, &err) || kt_summary_fold(&summary, 20, &err));
    assert_in_range(summary.charges.count, 20, 200);
    KT_VEC_EACH (kept, &summary.charges) {
        flood += strcmp(kt_labels_text(kept->labels, "namespace"), "flood") ? 0 : kept->cpu_ns;
        neighbour += strcmp(kt_labels_text(kept->labels, "workload"), "job0") ? 0 : kept->cpu_ns;
        if (!strcmp(kept->name, "kubepods"))
            assert_int_equal(kt_workload_without_strays(kept->labels).count, 0);
    }
    assert_int_equal(flood, 1980);
    assert_int_equal(neighbour, 10);
}

static void a_damaged_rollup_is_an_error_and_never_a_crash(void **state)
{
    KT_CLEANUP(kt_summary_free) struct kt_summary summary = {0};
    KT_CLEANUP(kt_bytes_free) struct kt_bytes packed = {0};
    uint64_t seed = 9;
    char text[4096];
    int refused = 0;

    (void)state;
    charge(&summary, "a", "a.service");
    charge(&summary, "b", "b.service");
    assert_ok(kt_summary_pack(&summary, &packed, &err));
    for (size_t size = 0; size < packed.size; size++) {
        KT_CLEANUP(kt_summary_free) struct kt_summary read = {0};
        assert_int_equal(
            kt_summary_read(test_write("cut", packed.data, size), KT_LEVEL_HOUR, &read, &err), -1);
    }
    gzFile file = gzopen(test_write("whole", packed.data, packed.size), "r");
    const int size = gzread(file, text, sizeof(text));
    gzclose(file);
    for (int round = 0; round < 300; round++) {
        KT_CLEANUP(kt_summary_free) struct kt_summary read = {0};
        char *byte = text + test_random(&seed) % size, was = *byte;
        *byte = "0\"{}[],:-\n"[test_random(&seed) % 10];
        refused += kt_summary_read(test_write("odd", text, size), KT_LEVEL_HOUR, &read, &err) != 0;
        *byte = was;
    }
    assert_in_range(refused, 150, 299);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crowded_tenant_is_folded_and_its_neighbours_are_not),
        cmocka_unit_test(folded_pods_stay_in_their_namespaces),
        cmocka_unit_test(a_damaged_rollup_is_an_error_and_never_a_crash),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
