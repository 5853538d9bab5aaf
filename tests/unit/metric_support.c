#include "metric_support.h"

void test_parse_events(const char *text, struct kt_event_catalog **catalog,
                       struct kt_event_list *list)
{
    struct kt_error err;

    assert_ok(kt_event_catalog_open(test_path("sys"), &(struct kt_notices){0}, catalog, &err));
    if (text)
        assert_ok(kt_event_list_parse(list, *catalog, text, &err));
}

struct kt_metrics *test_open_metrics(void)
{
    struct kt_metrics *metrics;
    struct kt_error err;

    assert_ok(kt_metrics_open(NULL, &metrics, &err));
    return metrics;
}

struct kt_metrics *test_load_metrics(const char *name, const char *text)
{
    struct kt_metrics *metrics = test_open_metrics();
    struct kt_error err;

    assert_ok(kt_metrics_load(metrics, test_write_text(name, text), &err));
    assert_ok(kt_metrics_select_all(metrics, KT_METRICS_FROM_FILE, &err));
    return metrics;
}
