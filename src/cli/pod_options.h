/* The options about pods and containers that cost, top and agent share. */
#ifndef KT_CLI_POD_OPTIONS_H
#define KT_CLI_POD_OPTIONS_H

#include <argp.h>

#include "base/error.h"
#include "fleet/pods/options.h"

/* Fills a zeroed struct kt_pod_options. */
extern const struct argp cli_pods_argp;

/* Applies the option with this key, and leaves a failure to the caller. */
int cli_pods_set(struct kt_pod_options *pods, int key, const char *value, struct kt_error *err);

#endif
