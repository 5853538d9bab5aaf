/*
 * What the files of the public API share. A public metric set or profile is the internal one under
 * another name.
 */
#ifndef KT_API_API_H
#define KT_API_API_H

#include <ktally/ktally.h>

#include "collect/scope.h"
#include "metric/metrics.h"
#include "profile/profile.h"

struct ktally_events {
    struct kt_event_catalog *catalog;
    struct kt_event_list list;
};

/* Passes on `result`, and with a failure its message. */
int kt_api_result(int result, const struct kt_error *err, struct ktally_error *error);

/* Passes on the value, and with NaN its reason. */
double kt_api_metric_value(const struct kt_metric_value *value, struct ktally_error *error);

/* Checks options of any version, and copies them into this version's. */
int kt_api_read_options(const struct ktally_options *given, struct ktally_options *options,
                        struct kt_error *err);
int kt_api_open_scope(const struct ktally_options *options, struct kt_scope **scope,
                      struct kt_error *err);

static inline struct kt_notices kt_api_notices(const struct ktally_options *options)
{
    return (struct kt_notices){options->notice, options->notice_context};
}

#endif
