/* The choice of events for metrics, and their groups. */
#include "metric_support.h"

/* `expected` has a '+' before each event that is in the group of the one before it. */
static void check_plan(struct kt_metrics *metrics, const char *given, const char *expected)
{
    struct kt_event_catalog *catalog;
    struct kt_event_list list = {0};
    struct kt_plan *plan;
    struct kt_error err;
    char text[1024] = "";

    test_parse_events(given, &catalog, &list);
    assert_ok(kt_plan_make(metrics, catalog, &list, &plan, &err));
    for (size_t i = 0, used = 0; i < list.events.count; i++)
        used += (size_t)snprintf(text + used, sizeof(text) - used, "%s%s",
                                 list.events.items[i].leader != i ? "+"
                                 : i                              ? " "
                                                                  : "",
                                 list.events.items[i].name);
    assert_string_equal(text, expected);
    kt_plan_free(plan);
    kt_event_list_free(&list);
    kt_event_catalog_free(catalog);
    kt_metrics_free(metrics);
}

static struct kt_metrics *built_in(const char *names)
{
    struct kt_metrics *metrics = test_open_metrics();
    struct kt_error err;

    assert_ok(kt_metrics_select(metrics, names, &err));
    return metrics;
}

static struct kt_metrics *one_metric(const char *formula, const char *constraint)
{
    char text[512];

    snprintf(text, sizeof(text),
             "[{\"MetricName\":\"m\",\"MetricExpr\":\"%s\",\"MetricConstraint\":\"%s\"}]", formula,
             constraint);
    return test_load_metrics("one.json", text);
}

static void plans_open_just_what_is_needed_in_groups(void **state)
{
    (void)state;
    check_plan(built_in("ipc"), NULL, "instructions+cycles");
    check_plan(built_in("ipc"), "{cpu-cycles,instructions}", "cpu-cycles+instructions");
    check_plan(built_in("ipc"), "cycles", "cycles instructions+cycles");
    check_plan(built_in("ipc,branch"), NULL, "instructions+cycles+branch-misses+branches");
    check_plan(built_in("cpus_utilized,switches_per_second"), "cs", "cs task-clock");
    check_plan(one_metric("cycles / branches", "NO_GROUP_EVENTS"), NULL, "cycles branches");
    check_plan(one_metric("cycles if #num_cpus > 0 else branches", ""), NULL, "cycles");
    check_plan(one_metric("gone if has_event(gone) else cs / branches", ""), NULL, "cs branches");
    check_plan(test_load_metrics("G.txt",
                                 "EVENTSET\nFIXC0 INSTR_RETIRED_ANY\nFIXC1 CPU_CLK_UNHALTED_CORE\n"
                                 "PMC1 MERGE\n\nMETRICS\nA FIXC0/time\nB FIXC1\n"),
               NULL, "INSTR_RETIRED_ANY:FIXC0+CPU_CLK_UNHALTED_CORE:FIXC1");
}

static void topdown_events_are_led_by_slots(void **state)
{
    static const char *const files[][2] = {{"type", "4"},
                                           {"format/event", "config:0-7"},
                                           {"format/umask", "config:8-15"},
                                           {"events/slots", "event=0,umask=4"},
                                           {"events/topdown-retiring", "event=0,umask=0x80"}};
    char path[128];

    (void)state;
    for (size_t i = 0; i < KT_COUNT_OF(files); i++) {
        snprintf(path, sizeof(path), "sys/bus/event_source/devices/cpu/%s", files[i][0]);
        test_write_text(path, files[i][1]);
    }
    check_plan(one_metric("cycles / topdown\\\\-retiring", "NO_GROUP_EVENTS"), NULL,
               "slots+topdown-retiring cycles");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plans_open_just_what_is_needed_in_groups),
        cmocka_unit_test(topdown_events_are_led_by_slots),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
