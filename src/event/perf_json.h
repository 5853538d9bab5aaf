/* Reads perf's pmu-events files, which hold both events and metrics. */
#ifndef KT_EVENT_PERF_JSON_H
#define KT_EVENT_PERF_JSON_H

#include <jansson.h>

#include "base/error.h"

/*
 * Gets each object of each file, with the fields that it inherits through ArchStdEvent filled
 * in. One whose ArchStdEvent was not found has neither EventName nor MetricName. Both arguments
 * last for the call.
 */
typedef int kt_perf_json_visitor(const json_t *entry, const char *file, void *context,
                                 struct kt_error *err);

/*
 * `path` is a file; a CPU's folder; an architecture's folder, where mapfile.csv picks the folder
 * for `cpu_id`; or the folder of all architectures. Files are read in order of name.
 */
int kt_perf_json_read(const char *path, const char *cpu_id, kt_perf_json_visitor *visit,
                      void *context, struct kt_error *err);

/* A field's text, or NULL if it is absent or not a string. */
static inline const char *kt_perf_json_field(const json_t *entry, const char *key)
{
    return json_string_value(json_object_get(entry, key));
}

#endif
