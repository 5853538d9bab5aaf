/*
 * The directory turns the ids of pods and containers into their names. A watcher reads the names
 * as soon as they appear, and they are kept for a while after they have gone, so a container that
 * lives between two drains keeps them. A look-up reads no file.
 */
#ifndef KT_FLEET_PODS_DIRECTORY_H
#define KT_FLEET_PODS_DIRECTORY_H

#include "base/error.h"
#include "fleet/pods/options.h"
#include "host/workload.h"

/* It borrows the options' strings and `node`, this host's name. Free it with its own `free`. */
int kt_directory_open(const struct kt_pod_options *options, const char *node,
                      const struct kt_notices *notices, struct kt_directory **directory,
                      struct kt_error *err);

#endif
