#include <math.h>

#include "api/api.h"

int ktally_metrics_new(struct ktally_metrics **metrics, struct ktally_error *error)
{
    struct kt_metrics *made;
    struct kt_error err;

    if (kt_metrics_open(NULL, &made, &err))
        return kt_api_result(-1, &err, error);
    *metrics = (struct ktally_metrics *)made;
    return 0;
}

void ktally_metrics_free(struct ktally_metrics *metrics)
{
    kt_metrics_free((struct kt_metrics *)metrics);
}

static int change(int (*function)(struct kt_metrics *, const char *, struct kt_error *),
                  struct ktally_metrics *metrics, const char *text, struct ktally_error *error)
{
    struct kt_error err;

    return kt_api_result(function((struct kt_metrics *)metrics, text, &err), &err, error);
}

int ktally_metrics_load(struct ktally_metrics *metrics, const char *path,
                        struct ktally_error *error)
{
    return change(kt_metrics_load, metrics, path, error);
}

int ktally_metrics_define(struct ktally_metrics *metrics, const char *definition,
                          struct ktally_error *error)
{
    return change(kt_metrics_define, metrics, definition, error);
}

int ktally_metrics_select(struct ktally_metrics *metrics, const char *names,
                          struct ktally_error *error)
{
    return change(kt_metrics_select, metrics, names, error);
}

size_t ktally_metrics_count(const struct ktally_metrics *metrics)
{
    return kt_metrics_count((const struct kt_metrics *)metrics);
}

static struct kt_metric about(const struct ktally_metrics *metrics, size_t metric)
{
    if (metric >= ktally_metrics_count(metrics))
        return (struct kt_metric){0};
    return *kt_metrics_get((const struct kt_metrics *)metrics, metric);
}

const char *ktally_metrics_name(const struct ktally_metrics *metrics, size_t metric)
{
    return about(metrics, metric).name;
}

const char *ktally_metrics_unit(const struct ktally_metrics *metrics, size_t metric)
{
    return about(metrics, metric).unit;
}

double ktally_metrics_evaluate(const struct ktally_metrics *metrics, size_t metric,
                               const char *const *event_names, const double *values, size_t count,
                               struct ktally_error *error)
{
    KT_AUTO_FREE struct kt_event_name *names = calloc(count + 1, sizeof(*names));
    struct kt_metric_value value = {.value = NAN, .why = "there is no such metric"};

    if (!names)
        return kt_api_metric_value(&(struct kt_metric_value){NAN, .why = "out of memory"}, error);
    for (size_t i = 0; i < count; i++)
        kt_event_name_read(&names[i], event_names[i]);
    if (metric < ktally_metrics_count(metrics))
        kt_metrics_evaluate_named((const struct kt_metrics *)metrics, metric, names, values, count,
                                  0, &value);
    return kt_api_metric_value(&value, error);
}
