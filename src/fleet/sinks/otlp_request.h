/* Some of an interval's rows as one request of OTLP, with a resource for each cgroup. */
#ifndef KT_FLEET_OTLP_REQUEST_H
#define KT_FLEET_OTLP_REQUEST_H

#include "fleet/sinks/series.h"

/* Encodes the rows from `first` up to `end`, the same way each time. The caller frees `request`. */
int kt_otlp_encode(const struct kt_series *series, size_t first, size_t end,
                   struct kt_bytes *request, struct kt_error *err);

#endif
