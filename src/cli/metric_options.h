/* The options -M, --metrics and --metric. */
#ifndef KT_CLI_METRIC_OPTIONS_H
#define KT_CLI_METRIC_OPTIONS_H

#include <argp.h>

#include "metric/metrics.h"

/* Filled by cli_metric_argp. The strings are the command line's. */
struct cli_metric_options {
    KT_VEC(const char *) names;
    KT_VEC(const char *) paths;
    KT_VEC(const char *) definitions;
};

extern const struct argp cli_metric_argp;

bool cli_metrics_given(const struct cli_metric_options *options);

/* Loads and selects what the options name; without -M, also all that have one of these origins. */
int cli_metrics_select(const struct cli_metric_options *options, unsigned origins,
                       struct kt_metrics **metrics, struct kt_error *err);

/* The same for a command that evaluates them. `*metrics` is NULL if no option was given. */
int cli_metrics_open(const struct cli_metric_options *options, struct kt_metrics **metrics,
                     struct kt_error *err);
void cli_metric_options_free(struct cli_metric_options *options);

#endif
