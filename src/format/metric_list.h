/* The listing of metrics. It resolves no event, so it is the same on any CPU. */
#ifndef KT_FORMAT_METRIC_LIST_H
#define KT_FORMAT_METRIC_LIST_H

#include <stdio.h>

#include "metric/metrics.h"

/*
 * Writes the selected metrics whose name, group or description holds `word` (all, if it is NULL):
 * as text, or as one JSON object a line.
 */
int kt_metric_list_write(FILE *out, const struct kt_metrics *metrics, const char *word, bool json,
                         struct kt_error *err);

#endif
