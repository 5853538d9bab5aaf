/* A metric as data, for a page that evaluates it again on other sums. */
#ifndef KT_METRIC_POSTFIX_H
#define KT_METRIC_POSTFIX_H

#include "metric/metrics.h"

/*
 * Writes what kt_metrics_evaluate_named computes as tokens with spaces between: numbers, NaN, $N
 * for the value of names[N], + - * / % fmod pow min max d_ratio < > & | ^ on two values, and "if"
 * on THEN CONDITION ELSE. `%` truncates both sides first. The caller frees `*text`, which is NULL
 * for a metric that is too long or calls one of LIKWID's functions on a count.
 */
int kt_metrics_postfix(const struct kt_metrics *metrics, size_t index,
                       const struct kt_event_name *names, size_t count, double seconds, char **text,
                       struct kt_error *err);

#endif
