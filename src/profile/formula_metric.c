/* Formulas that are metrics. */
#include <math.h>

#include "metric/postfix.h"
#include "profile/formula.h"
#include "profile/view.h"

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

static void add_term(struct kt_formula *formula, const char *name, uint32_t column)
{
    struct metric_context *context = formula->context;

    kt_event_name_read(&context->names[formula->term_count], name);
    formula->columns[formula->term_count++] = column;
    context->count = formula->term_count;
}

/* Every event is a term. Sampled, the two CPU clocks measure the same, so one serves for both. */
static void add_terms(struct kt_formula *formula)
{
    static const char *const clocks[] = {"cpu-clock", "task-clock"};
    const struct metric_context *context = formula->context;
    const struct kt_profile *profile = formula->profile;
    const uint32_t clock = kt_profile_cpu_column(profile);

    for (size_t i = 0; i < kt_profile_event_count(profile); i++)
        add_term(formula, kt_profile_event(profile, i)->name,
                 kt_profile_event(profile, i)->columns.total);
    for (size_t i = 0; i < KT_COUNT_OF(clocks) && clock != KT_NO_COLUMN; i++)
        if (context->count < KT_FORMULA_MAX_TERMS &&
            kt_event_name_find(context->names, context->count, clocks[i]) < 0)
            add_term(formula, clocks[i], clock);
}

static int add_metric(struct kt_formula_list *list, const struct kt_profile *profile,
                      const struct kt_metrics *metrics, size_t index,
                      const struct kt_notices *notices, struct kt_error *err)
{
    const struct kt_metric *metric = kt_metrics_get(metrics, index);
    struct metric_context *context =
        malloc(sizeof(*context) + (kt_profile_event_count(profile) + 2) * sizeof(*context->names));
    struct kt_formula formula = {
        .profile = profile, .evaluate = evaluate_metric, .context = context};
    double totals[KT_FORMULA_MAX_TERMS] = {0};
    struct kt_metric_value whole;

    if (!context)
        return kt_fail_memory(err);
    *context = (struct metric_context){
        metrics, index, .seconds = (double)kt_profile_measured_ns(profile) / KT_NS_PER_SECOND};
    add_terms(&formula);
    for (size_t i = 0; i < formula.term_count; i++)
        totals[i] = kt_profile_totals(profile)[formula.columns[i]];
    kt_metrics_evaluate_named(metrics, index, context->names, totals, context->count,
                              context->seconds, &whole);
    if (isnan(whole.value))
        kt_notice(notices, "%s is n/a: %s", metric->name, whole.why);
    if (kt_metrics_postfix(metrics, index, context->names, context->count, context->seconds,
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
