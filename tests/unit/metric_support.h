/* What the tests of ratios, formulas and plans share. The caller frees what each function makes. */
#ifndef KT_TESTS_METRIC_SUPPORT_H
#define KT_TESTS_METRIC_SUPPORT_H

#include "metric/plan.h"
#include "support.h"

/* Opens a catalog on the test's own folder "sys". `text` may be NULL. */
void test_parse_events(const char *text, struct kt_event_catalog **catalog,
                       struct kt_event_list *list);

/* The built-in metrics, with none selected. */
struct kt_metrics *test_open_metrics(void);

/* Writes a file of metrics, loads it and selects all of them. */
struct kt_metrics *test_load_metrics(const char *name, const char *text);

#endif
