/* Prometheus's text format, version 0.0.4. The caller checks the stream for errors. */
#ifndef KT_FORMAT_PROMETHEUS_H
#define KT_FORMAT_PROMETHEUS_H

#include <stdio.h>

#include "profile/profile.h"

#define KT_PROMETHEUS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Begins a metric: a counter if its name ends in _total, or else a gauge. */
void kt_prometheus_family(FILE *out, const char *name, const char *help);

/* Writes one series. Label values must be valid UTF-8; empty ones are left out. */
void kt_prometheus_series(FILE *out, const char *name, const struct kt_label *labels, size_t count,
                          double value);

#endif
