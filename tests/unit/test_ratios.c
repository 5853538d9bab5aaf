/* The built-in ratios, and the names by which events are found. */
#include <math.h>

#include "metric/names.h"
#include "metric/ratio.h"
#include "metric_support.h"

#define MAX_EVENTS 16

struct ratio_case {
    const char *events;
    double values[MAX_EVENTS];
    double wall_ns;
    const char *expected; /* each ratio, with its grade after a '!' */
};

static void check_ratios(const struct ratio_case *test, const struct kt_ratio_event *events,
                         size_t count)
{
    char text[1024] = "";
    size_t used = 0;

    for (size_t i = 0; i < count; i++) {
        struct kt_ratio ratios[KT_MAX_RATIOS];
        const size_t found = kt_ratios_of(events, test->values, count, i, test->wall_ns, ratios);
        for (const struct kt_ratio *each = ratios; each < ratios + found; each++)
            used += (size_t)snprintf(
                text + used, sizeof(text) - used, "%.*f%s %s%s; ", each->decimals, each->value,
                each->percent ? "%" : "", each->label,
                (const char *[]){"", "!green", "!yellow", "!magenta", "!red"}[each->grade]);
    }
    assert_string_equal(text, test->expected);
}

static void ratios_follow_perf(void **state)
{
    static const struct ratio_case cases[] = {
        /* The example of the perf-stat manual. */
        {"task-clock,cycles,instructions,branches,branch-misses",
         {83723.452481e6, 229570665834, 313163853778, 69704684856, 2078861393},
         83.409183620e9,
         "1.004 CPUs utilized; 2.742 GHz; 1.36 insn per cycle; 832.559 M/sec; "
         "2.98% of all branches; "},
        /* https://github.com/rust-lang/rust/pull/77257 */
        {"task-clock,cycles,stalled-cycles-frontend,stalled-cycles-backend,instructions,branches,"
         "branch-misses",
         {2275.67e6, 5117221678, 299655943, 2284213395, 8051871959, 1359589402, 7359347},
         0,
         "2.249 GHz; 5.86% frontend cycles idle; 44.64% backend cycles idle!yellow; "
         "1.57 insn per cycle; 0.28 stalled cycles per insn; 597.446 M/sec; "
         "0.54% of all branches; "},
        {"cache-references,cache-misses,L1-dcache-loads,L1-dcache-load-misses,L1-icache-loads,"
         "L1-icache-load-misses,LLC-loads,LLC-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,"
         "iTLB-load-misses",
         {100, 5, 100, 6, 100, 10, 100, 11, 100, 20, 100, 21},
         0,
         "5.00% of all cache refs; 6.00% of all L1-dcache accesses!yellow; "
         "10.00% of all L1-icache accesses!yellow; 11.00% of all LL-cache accesses!magenta; "
         "20.00% of all dTLB cache accesses!magenta; 21.00% of all iTLB cache accesses!red; "},
        {"cycles,stalled-cycles-frontend,stalled-cycles-backend",
         {100, 51, 51},
         0,
         "51.00% frontend cycles idle!red; 51.00% backend cycles idle!magenta; "},
        {"cycles,stalled-cycles-frontend,stalled-cycles-backend",
         {100, 31, 76},
         0,
         "31.00% frontend cycles idle!magenta; 76.00% backend cycles idle!red; "},
        {"cpu-clock,cs,faults,migrations",
         {2e9, 10, 5e3, 7e9},
         0,
         "5.000 /sec; 2.500 K/sec; 3.500 G/sec; "},
        {"l1d-loads,L1-dcache-misses,PERF_COUNT_HW_CACHE_LL:READ:ACCESS,LLC-misses",
         {100, 2, 100, 3},
         0,
         "2.00% of all L1-dcache accesses; 3.00% of all LL-cache accesses; "},
        {"branches,branch-misses", {100, 0}, 0, ""},
        {"cycles,instructions", {NAN, 100}, 0, ""},
        {"cycles:k,instructions:u", {100, 100}, 0, ""},
        {"cycles:k,cycles:u,instructions:u", {100, 200, 100}, 0, "0.50 insn per cycle; "},
        {"cycles,{cycles,instructions}", {100, 400, 100}, 0, "0.25 insn per cycle; "},
        {"cycles,{branches,instructions}", {100, 400, 100}, 0, ""},
    };

    (void)state;
    for (const struct ratio_case *test = cases; test < cases + KT_COUNT_OF(cases); test++) {
        struct kt_ratio_event events[MAX_EVENTS], named[MAX_EVENTS];
        struct kt_event_catalog *catalog;
        struct kt_event_list list = {0};
        test_parse_events(test->events, &catalog, &list);
        for (size_t i = 0; i < list.events.count; i++) {
            events[i] = kt_ratio_event_of(&list, i);
            named[i] = kt_ratio_event_named(list.events.items[i].name);
        }
        check_ratios(test, events, list.events.count);
        if (!strchr(test->events, '{'))
            check_ratios(test, named, list.events.count);
        kt_event_list_free(&list);
        kt_event_catalog_free(catalog);
    }
}

static int find_among(const char *wanted, const char *first, const char *second)
{
    struct kt_event_name names[2];

    kt_event_name_read(&names[0], first);
    kt_event_name_read(&names[1], second);
    return kt_event_name_find(names, 2, wanted);
}

static void names_match_across_spellings(void **state)
{
    (void)state;
    assert_int_equal(find_among("cpu-cycles", "x", "cpu/CPU_CYCLES/"), 1);
    assert_int_equal(find_among("cpu-cycles", "cycles", "cpu-cycles"), 1);
    assert_int_equal(find_among("software/cs,name=cs/", "x", "context_switches"), 1);
    assert_int_equal(find_among("faults", "x", "page-faults/period=1/"), 1);
    assert_int_equal(find_among("INSTR_RETIRED_ANY:FIXC0", "instructions:k", "instructions:u"), 1);
    assert_int_equal(find_among("cycles", "instructions:u", "cycles:u"), 1);
    assert_int_equal(find_among("cycles", "instructions", "cycles:u"), -1);
    assert_int_equal(find_among("cycles:k", "instructions:u", "cycles:u"), -1);
    assert_int_equal(find_among("cycles", "cpu_atom/cycles/", "cpu_core/cycles/"), -1);
    assert_int_equal(find_among("CAS_COUNT_RD:MBOX1C0", "CAS_COUNT_RD", "x"), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ratios_follow_perf),
        cmocka_unit_test(names_match_across_spellings),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
