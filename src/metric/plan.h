/* Which events to open for the selected metrics, grouped so that a ratio's terms cover one time. */
#ifndef KT_METRIC_PLAN_H
#define KT_METRIC_PLAN_H

#include "metric/metrics.h"

struct kt_plan;

/* Sets #target_cpu and #core_wide, before planning. `by` is a set of enum kt_count_by. */
void kt_plan_note_target(struct kt_metrics *metrics, bool machine, unsigned by);

/*
 * Appends to `list` what the metrics need and it lacks. Event encodings that came with the metrics
 * join the catalog. An unknown event is no failure: its metrics get the reason instead of a value.
 */
int kt_plan_make(struct kt_metrics *metrics, struct kt_event_catalog *catalog,
                 struct kt_event_list *list, struct kt_plan **plan, struct kt_error *err);
void kt_plan_free(struct kt_plan *plan);

/* Where in the list a metric finds `event`. If nowhere, -1, and `reading` says why. */
int kt_plan_find(const struct kt_plan *plan, size_t metric, const char *event,
                 struct kt_reading *reading);

#endif
