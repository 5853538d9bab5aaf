#include "profile/formula.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "profile/view.h"

struct quotient {
    const char *name, *unit;
    uint32_t numerator, denominator;
    double factor, ceiling;
};

static void formula_free(struct kt_formula *formula)
{
    free(formula->name);
    free(formula->unit);
    free(formula->postfix);
    free(formula->context);
}

int kt_formula_list_add(struct kt_formula_list *list, struct kt_formula *formula, const char *name,
                        const char *unit, struct kt_error *err)
{
    formula->name = strdup(name);
    formula->unit = strdup(unit);
    if (formula->name && formula->unit && kt_vec_push(&list->formulas, *formula))
        return 0;
    formula_free(formula);
    return kt_fail_memory(err);
}

static double evaluate_quotient(const void *factor, const double *terms)
{
    return terms[1] > 0 ? terms[0] * *(const double *)factor / terms[1] : NAN;
}

static int add_quotient(struct kt_formula_list *list, const struct kt_profile *profile,
                        const struct quotient *quotient, struct kt_error *err)
{
    double *factor = malloc(sizeof(*factor));
    struct kt_formula formula = {.profile = profile,
                                 .columns = {quotient->numerator, quotient->denominator},
                                 .term_count = 2,
                                 .evaluate = evaluate_quotient,
                                 .context = factor,
                                 .ceiling = quotient->ceiling};

    if (!factor || !(formula.postfix = kt_format("$0 %.0f * $1 /", quotient->factor))) {
        free(factor);
        return kt_fail_memory(err);
    }
    *factor = quotient->factor;
    return kt_formula_list_add(list, &formula, quotient->name, quotient->unit, err);
}

static int find_terms(const struct kt_profile *profile, const char *numerator,
                      const char *denominator, struct quotient *quotient, struct kt_error *err)
{
    if (kt_profile_find_column(profile, numerator, &quotient->numerator, err))
        return -1;
    /* In "issued/samples", the samples meant are those that the numerator was read at. */
    quotient->denominator = kt_profile_column_event(profile, quotient->numerator)->evidence;
    if (!strcmp(denominator, "samples") && quotient->denominator != KT_NO_COLUMN)
        return 0;
    return kt_profile_find_column(profile, denominator, &quotient->denominator, err);
}

int kt_formula_list_parse(struct kt_formula_list *list, const struct kt_profile *profile,
                          const char *text, struct kt_error *err)
{
    struct quotient quotient = {text, "", .factor = 1};
    KT_AUTO_FREE char *copy = strdup(text);

    if (!copy)
        return kt_fail_memory(err);
    kt_error_set(err, true, 0, "'%s' is not EVENT/EVENT, such as page-faults/cpu-clock", text);
    /* Events such as cpu/event=0x3c/ have slashes of their own, so try each. */
    for (char *slash = copy; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        if (*copy && slash[1] && !find_terms(profile, copy, slash + 1, &quotient, err))
            return add_quotient(list, profile, &quotient, err);
    }
    return -1;
}

static bool has_formula(const struct kt_formula_list *list, const char *name)
{
    KT_VEC_EACH (formula, &list->formulas)
        if (!strcmp(formula->name, name))
            return true;
    return false;
}

static int add_gpu_ratios(struct kt_formula_list *list, const struct kt_profile *profile,
                          struct kt_error *err)
{
    static const char *const ratios[][3] = {
        {"issue_rate", "issued", "snapshots"},
        {"stall_share", "stalled", "snapshots"},
        {"lane_utilisation", "active-lanes", "lanes"},
    };

    for (size_t i = 0; i < KT_COUNT_OF(ratios); i++) {
        struct quotient quotient = {ratios[i][0], "%", .factor = 100, .ceiling = 100};
        struct kt_error absent;
        if (!find_terms(profile, ratios[i][1], ratios[i][2], &quotient, &absent) &&
            add_quotient(list, profile, &quotient, err))
            return -1;
    }
    return 0;
}

/* The mean wait of the memory accesses that the CPU timed. */
static int add_latency(struct kt_formula_list *list, const struct kt_profile *profile,
                       struct kt_error *err)
{
    struct quotient quotient = {"latency", "cycles", .factor = 1};
    struct kt_error absent;

    return find_terms(profile, KT_WEIGHT_VALUE, KT_TIMED_VALUE, &quotient, &absent)
               ? 0
               : add_quotient(list, profile, &quotient, err);
}

static bool is_counted_on_cpu(const struct kt_profile *profile,
                              const struct kt_profile_event *event)
{
    return event->evidence != KT_NO_COLUMN &&
           !kt_profile_is_gpu_column(profile, event->columns.total) &&
           !strcmp(event->unit, "count");
}

/* Adds the ratio that `stat` would show for the event with this partner alone; 1 if it has one. */
static int add_stat_ratio(struct kt_formula_list *list, const struct kt_profile *profile,
                          const struct kt_profile_event *event,
                          const struct kt_profile_event *partner, struct kt_error *err)
{
    const struct kt_ratio_event pair[] = {kt_ratio_event_named(event->name),
                                          kt_ratio_event_named(partner->name)};
    struct kt_ratio ratios[KT_MAX_RATIOS];
    char name[320];

    if (!kt_ratios_of(pair, (const double[]){1, 1}, 2, 0, 0, ratios))
        return 0;

    const char *key = ratios[0].key;
    if (key && !kt_ratio_key(pair, 2, 0))
        return 0;
    if (!key)
        snprintf(name, sizeof(name), "%s/cpu-second", event->name);
    else if (has_formula(list, key))
        snprintf(name, sizeof(name), "%s(%s)", key, event->name);
    else
        snprintf(name, sizeof(name), "%s", key);
    const struct quotient quotient = {name, ratios[0].percent ? "%" : "", event->columns.total,
                                      partner->columns.total,
                                      .factor = key ? ratios[0].value : KT_NS_PER_SECOND};
    return add_quotient(list, profile, &quotient, err) ? -1 : 1;
}

int kt_formula_list_add_builtin(struct kt_formula_list *list, const struct kt_profile *profile,
                                struct kt_error *err)
{
    const size_t count = kt_profile_event_count(profile);

    if (add_latency(list, profile, err))
        return -1;
    for (size_t i = 0; i < count; i++) {
        const struct kt_profile_event *event = kt_profile_event(profile, i);
        int added = 0;
        for (size_t j = 0; j < count && !added && is_counted_on_cpu(profile, event); j++)
            added = add_stat_ratio(list, profile, event, kt_profile_event(profile, j), err);
        if (added < 0)
            return -1;
    }
    return add_gpu_ratios(list, profile, err);
}

void kt_formula_list_free(struct kt_formula_list *list)
{
    KT_VEC_EACH (formula, &list->formulas)
        formula_free(formula);
    kt_vec_free(&list->formulas);
}
