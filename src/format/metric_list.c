#include "format/metric_list.h"

#include <jansson.h>

#include "base/text.h"

static bool mentions(const struct kt_metric *metric, const char *word)
{
    return !word || strcasestr(metric->name, word) || strcasestr(metric->groups, word) ||
           strcasestr(metric->description, word);
}

static int write_json(FILE *out, const struct kt_metric *metric,
                      const struct kt_metric_events *events, struct kt_error *err)
{
    json_t *detail = metric->error ? json_string(metric->error) : json_array();

    KT_VEC_EACH (name, &events->names) {
        KT_AUTO_FREE char *clean = kt_clean_copy(*name);
        if (!clean || json_array_append_new(detail, json_string(clean))) {
            json_decref(detail);
            return kt_fail_memory(err);
        }
    }

    json_auto_t *object = json_pack(
        "{ss so ss ss ss}", "metric", metric->name, metric->error ? "error" : "events", detail,
        "unit", metric->unit, "groups", metric->groups, "description", metric->description);
    if (!object)
        return kt_fail_memory(err);
    json_dumpf(object, out, 0);
    fputc('\n', out);
    return 0;
}

static void write_text(FILE *out, const struct kt_metric *metric,
                       const struct kt_metric_events *events)
{
    char name[512];

    fprintf(out, *metric->groups ? "  %-40s [%s]\n" : "  %s%s\n", metric->name, metric->groups);
    if (*metric->description)
        fprintf(out, "      %s\n", metric->description);
    if (metric->error)
        fprintf(out, "      error: %s\n", metric->error);
    for (size_t i = 0; i < events->names.count; i++) {
        snprintf(name, sizeof(name), "%s", events->names.items[i]);
        kt_clean_text(name);
        fprintf(out, "%s %s%s", i ? "" : "      events:", name,
                i + 1 == events->names.count ? "\n" : "");
    }
}

int kt_metric_list_write(FILE *out, const struct kt_metrics *metrics, const char *word, bool json,
                         struct kt_error *err)
{
    for (size_t i = 0; i < kt_metrics_count(metrics); i++) {
        const struct kt_metric *metric = kt_metrics_get(metrics, i);
        KT_AUTO_VEC struct kt_metric_events events = {0};
        if (!mentions(metric, word))
            continue;
        if (kt_metrics_events(metrics, i, (struct kt_metric_query){0}, &events, err) ||
            (json && write_json(out, metric, &events, err)))
            return -1;
        if (!json)
            write_text(out, metric, &events);
    }
    return 0;
}
