/* Formulas that are metrics. */
#include <math.h>

#include "metric/postfix.h"
#include "profile/formula.h"

struct metric_context {
    const struct kt_metrics *metrics;
    size_t index, count;
    double seconds;
    struct kt_event_name names[];
};

static double evaluate_metric(const void *context, const double *terms)
{
    const struct metric_context *metric = context;
    struct kt_metric_value value;

    kt_metrics_evaluate_named(metric->metrics, metric->index, metric->names, terms, metric->count,
                              metric->seconds, &value);
    return value.value;
}

static int add_metric(struct kt_formula_list *list, const struct kt_profile *profile,
                      const struct kt_metrics *metrics, size_t index,
                      const struct kt_notices *notices, struct kt_error *err)
{
    const size_t count = kt_profile_event_count(profile);
    const struct kt_metric *metric = kt_metrics_get(metrics, index);
    struct metric_context *context = malloc(sizeof(*context) + count * sizeof(*context->names));
    struct kt_formula formula = {
        .profile = profile, .term_count = count, .evaluate = evaluate_metric, .context = context};
    double totals[KT_FORMULA_MAX_TERMS] = {0};
    struct kt_metric_value whole;

    if (!context)
        return kt_fail_memory(err);
    *context = (struct metric_context){
        metrics, index, count, (double)kt_profile_span(profile).duration_ns / KT_NS_PER_SECOND};
    for (size_t i = 0; i < count; i++) {
        kt_event_name_read(&context->names[i], kt_profile_event(profile, i)->name);
        formula.columns[i] = kt_profile_event(profile, i)->columns.total;
        totals[i] = kt_profile_totals(profile)[formula.columns[i]];
    }
    kt_metrics_evaluate_named(metrics, index, context->names, totals, count, context->seconds,
                              &whole);
    if (isnan(whole.value))
        kt_notice(notices, "%s is n/a: %s", metric->name, whole.why);
    if (kt_metrics_postfix(metrics, index, context->names, count, context->seconds,
                           &formula.postfix, err)) {
        free(context);
        return -1;
    }
    return kt_formula_list_add(list, &formula, metric->name, metric->unit, err);
}

int kt_formula_list_add_metrics(struct kt_formula_list *list, const struct kt_profile *profile,
                                const struct kt_metrics *metrics, const struct kt_notices *notices,
                                struct kt_error *err)
{
    for (size_t i = 0; i < kt_metrics_count(metrics); i++)
        if (add_metric(list, profile, metrics, i, notices, err))
            return -1;
    return 0;
}
