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

/* Loads and selects what the options name. `*metrics` is NULL if none was given. */
int cli_metrics_open(const struct cli_metric_options *options, struct kt_metrics **metrics,
                     struct kt_error *err);
void cli_metric_options_free(struct cli_metric_options *options);

#endif
