/*
 * The interval of a formula. Each term's samples are taken as a Poisson count. The formula is
 * evaluated at each term's own bounds, and the departures are added in quadrature, which holds up
 * for small and zero counts where a standard error does not.
 *
 * A multiplexed event misses whole turns, so its samples come in clumps and tell less than as many
 * independent ones. They count as fewer, by kt_clumping.
 *
 * Sampled waits have no count of their own. It is taken from their amount and a sample's weight.
 */
#include <math.h>

#include "profile/formula.h"
#include "profile/gpu.h"
#include "profile/wall.h"

#define Z_95 1.959964
#define FEWEST_SAMPLES 10

struct bounds {
    double low, high;
    double samples; /* behind the term; INFINITY where it is exact */
    double counted; /* the share of the time */
    bool unknown;   /* it may have been sampled, but the profile does not say how */
};

/* Sums of squared departures from the value, below it and above it. */
struct spread {
    double linear[2], logarithmic[2];
    bool crosses_zero, negative;
};

/* Byar's approximation; `z` is signed. */
static double poisson_bound(double count, double z)
{
    if (count <= 0)
        return 0;
    return fmax(0, count * pow(1 - 1 / (9 * count) + z / (3 * sqrt(count)), 3));
}

/* What one sample adds to the column, where there is none at hand to tell. */
static double usual_weight(const struct kt_profile *profile, const struct kt_profile_event *event,
                           uint32_t column)
{
    const double *totals = kt_profile_totals(profile);

    if (event->evidence != event->columns.samples || column == event->columns.samples)
        return 1;
    if (totals[event->evidence] > 0)
        return totals[column] / totals[event->evidence];
    return fmax((double)event->period, 1);
}

static struct bounds wait_bounds(double value, double weight)
{
    const double count = value / weight;

    return (struct bounds){fmin(value, weight * poisson_bound(count, -Z_95)),
                           weight * poisson_bound(count + 1, Z_95), count, 1, false};
}

/* How many occurrences `values[column]` rests on: fewer where GPU samples were counted anew. */
static double occurrences(const struct kt_profile *profile, const struct kt_profile_event *event,
                          uint32_t column, const double *values)
{
    if (!kt_profile_is_gpu_total(profile, column))
        return values[column];

    const double counted = values[kt_profile_column_event(profile, event->evidence)->columns.total];
    return counted > 0 ? values[column] * (values[event->evidence] / counted) : 0;
}

static struct bounds term_bounds(const struct kt_profile *profile, uint32_t column,
                                 const double *values)
{
    const struct kt_profile_event *event = kt_profile_column_event(profile, column);
    const double value = values[column], wait = kt_profile_wait_weight(profile, column);

    if (wait > 0)
        return wait_bounds(value, wait);
    if (event->evidence == KT_NO_COLUMN)
        return (struct bounds){value, value, INFINITY, 1, isnan(wait)};

    /* An event read at another's samples is no surer than those, nor than its own count. */
    const double clumping = kt_clumping(event),
                 count =
                     fmin(values[event->evidence], occurrences(profile, event, column, values)) /
                     clumping;
    const double weight =
        count > 0 ? value / count : usual_weight(profile, event, column) * clumping;
    return (struct bounds){fmin(value, weight * poisson_bound(count, -Z_95)),
                           fmax(value, weight * poisson_bound(count + 1, Z_95)),
                           values[event->evidence] / clumping, kt_counted_share(event), false};
}

static double evaluate_with(const struct kt_formula *formula, double *terms, size_t index,
                            double term)
{
    const double saved = terms[index];

    terms[index] = term;
    const double result = formula->evaluate(formula->context, terms);
    terms[index] = saved;
    return result;
}

static void add_departures(struct spread *spread, double value, double first, double second)
{
    const double ends[] = {fmin(value, fmin(first, second)), fmax(value, fmax(first, second))};

    for (size_t side = 0; side < 2; side++) {
        spread->linear[side] += pow(ends[side] - value, 2);
        if (ends[0] > 0)
            spread->logarithmic[side] += pow(log(ends[side] / value), 2);
    }
    spread->crosses_zero |= ends[0] <= 0;
    spread->negative |= ends[0] < 0;
}

static void set_interval(struct kt_estimate *estimate, const struct spread *spread, double ceiling)
{
    if (spread->crosses_zero) {
        estimate->low -= sqrt(spread->linear[0]);
        estimate->high += sqrt(spread->linear[1]);
    } else {
        estimate->low /= exp(sqrt(spread->logarithmic[0]));
        estimate->high *= exp(sqrt(spread->logarithmic[1]));
    }
    if (!spread->negative && estimate->value >= 0)
        estimate->low = fmax(estimate->low, 0);
    if (ceiling > 0)
        estimate->high = fmax(fmin(estimate->high, ceiling), estimate->value);
}

/* What stands behind the terms that a formula uses. A metric has every event as a term. */
struct support {
    double most_samples; /* INFINITY if all are exact */
    double least_counted;
    bool unknown;
};

static struct support support_of(const struct kt_formula *formula, const struct bounds *bounds)
{
    double highs[KT_FORMULA_MAX_TERMS] = {0}, most = -1, least = 1;
    bool unknown = false;

    /* At the upper bounds no term is zero, so none hides another. */
    for (size_t i = 0; i < formula->term_count; i++)
        highs[i] = bounds[i].high;
    const double usual = formula->evaluate(formula->context, highs);
    for (size_t i = 0; i < formula->term_count; i++) {
        unknown |= bounds[i].unknown && evaluate_with(formula, highs, i, 2 * highs[i] + 1) != usual;
        if (isfinite(bounds[i].samples) &&
            (bounds[i].samples > most || bounds[i].counted < least) &&
            evaluate_with(formula, highs, i, 2 * highs[i]) != usual) {
            most = fmax(most, bounds[i].samples);
            least = fmin(least, bounds[i].counted);
        }
    }
    return (struct support){most < 0 ? INFINITY : most, least, unknown};
}

static double evaluate_on(const struct kt_formula *formula, const double *values, double *terms)
{
    for (size_t i = 0; i < formula->term_count; i++)
        terms[i] = values[formula->columns[i]];
    return formula->evaluate(formula->context, terms);
}

struct kt_estimate kt_formula_estimate(const struct kt_formula *formula, const double *values)
{
    struct bounds bounds[KT_FORMULA_MAX_TERMS];
    double terms[KT_FORMULA_MAX_TERMS] = {0};
    struct spread spread = {0};
    const double value = evaluate_on(formula, values, terms);
    struct kt_estimate estimate = {.value = value, .low = value, .high = value};

    if (!isfinite(value))
        return (struct kt_estimate){.value = NAN, .low = NAN, .high = NAN};
    for (size_t i = 0; i < formula->term_count; i++) {
        bounds[i] = term_bounds(formula->profile, formula->columns[i], values);
        if (isfinite(bounds[i].samples))
            add_departures(&spread, value, evaluate_with(formula, terms, i, bounds[i].low),
                           evaluate_with(formula, terms, i, bounds[i].high));
    }
    set_interval(&estimate, &spread, formula->ceiling);

    /* An event that never had a turn has a total of 0, which says nothing. */
    const struct support support = support_of(formula, bounds);
    if (support.least_counted <= 0)
        return (struct kt_estimate){.value = NAN, .low = NAN, .high = NAN};
    estimate.scaled = support.least_counted < 1;

    /* "Next to none" is worth knowing, so a small value is judged by the whole profile's. */
    const double whole = evaluate_on(formula, kt_profile_totals(formula->profile), terms);
    estimate.reliable = estimate.high - estimate.low <= fmax(fabs(value), fabs(whole)) &&
                        support.most_samples >= FEWEST_SAMPLES && !support.unknown;
    return estimate;
}
