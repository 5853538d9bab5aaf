/*
 * A cost counts as grown if it passes two tests. Its growth must be too large for chance, allowing
 * for how many functions are tested. And it must pass the limit by a standard error, so that a
 * growth just under the limit seldom fails. Samples are taken as Poisson counts.
 */
#include "profile/growth.h"

#include <math.h>
#include <string.h>

#include "profile/formula.h"
#include "profile/wall.h"

/* The chance that equal runs fail: for the whole, and again for all functions together. */
#define FALSE_ALARMS 0.015
#define ONE_STANDARD_ERROR 0.1587
/* A function's growth must be this share of the base's total to matter. */
#define LEAST_SHARE 0.01
/* Beside sampled amounts, exact ones pass for samples that are this much lighter. */
#define EXACT_WEIGHT 1e-6

struct judge {
    double limit, least;
    double before_weight, after_weight; /* the amount that one sample stands for; 0 if exact */
};

static double sample_weight(const struct kt_profile *profile, uint32_t column, double factor)
{
    const struct kt_wall wall = kt_profile_wall(profile);
    const uint32_t sampled = column == wall.column ? wall.parts[KT_STATE_RUNNING] : column;
    const struct kt_profile_event *event = kt_profile_column_event(profile, sampled);
    const double *totals = kt_profile_totals(profile);
    const double wait = kt_profile_wait_weight(profile, column);

    if (isnan(wait) || wait > 0)
        return factor * wait;
    if (!strcmp(kt_profile_column_unit(profile, sampled), "samples"))
        return factor * kt_clumping(event);
    if (event->evidence == KT_NO_COLUMN)
        return 0;
    return factor * kt_clumping(event) *
           (totals[event->evidence] > 0 ? fmax(totals[sampled] / totals[event->evidence], 1)
                                        : (double)event->period);
}

static double deviance(double count, double expected)
{
    return count > 0 ? 2 * count * log(count / expected) : 0;
}

/* The chance of seeing this much growth or more, if the true cost grew by just `factor`. */
static double chance(const struct judge *judge, double before, double after, double factor)
{
    if (after <= before * factor)
        return 1;
    if (judge->before_weight <= 0 && judge->after_weight <= 0)
        return 0;

    const double weights[] = {fmax(judge->before_weight, EXACT_WEIGHT * judge->after_weight),
                              fmax(judge->after_weight, EXACT_WEIGHT * judge->before_weight)};
    const double counts[] = {before / weights[0], after / weights[1]};
    const double odds = factor * weights[0] / weights[1];
    const double expected = (counts[0] + counts[1]) / (1 + odds);
    const double sum = deviance(counts[0], expected) + deviance(counts[1], expected * odds);
    return erfc(sqrt(fmax(sum, 0) / 2)) / 2;
}

static bool has_grown(const struct judge *judge, const struct kt_growth *cost, double alarms)
{
    return chance(judge, cost->before, cost->after, 1) < alarms &&
           chance(judge, cost->before, cost->after, 1 + judge->limit) < ONE_STANDARD_ERROR;
}

static int compare_growths(const void *left_item, const void *right_item)
{
    const struct kt_growth *left = left_item, *right = right_item;

    return KT_COMPARE(right->is_self, left->is_self)
               ?: KT_COMPARE(right->after - right->before, left->after - left->before);
}

/* Lists the costs that are large enough to test. Without callees, self and total are one cost. */
static bool list_costs(struct kt_growths *growths, const struct judge *judge, size_t offset)
{
    KT_VEC_EACH (function, &growths->functions.rows) {
        const double *self = function->self + offset, *total = function->total + offset;
        const struct kt_growth costs[] = {
            {function, true, self[KT_DIFF_BEFORE], self[KT_DIFF_AFTER]},
            {function, false, total[KT_DIFF_BEFORE], total[KT_DIFF_AFTER]}};
        const bool calls = costs[1].before + costs[1].after > costs[0].before + costs[0].after;
        for (size_t i = 0; i <= calls; i++)
            if (costs[i].before + costs[i].after >= judge->least &&
                !kt_vec_push(&growths->found, costs[i]))
                return false;
    }
    return true;
}

int kt_growths_find(struct kt_growths *growths, const struct kt_profile *profile,
                    const struct kt_view *view, const struct kt_diff *diff, double limit,
                    struct kt_error *err)
{
    const struct kt_growth whole = {
        .before = kt_profile_totals(diff->base)[diff->before_column] * diff->before_factor,
        .after = kt_profile_totals(profile)[diff->after_column] * diff->after_factor};
    const struct judge judge = {limit, LEAST_SHARE * whole.before,
                                sample_weight(diff->base, diff->before_column, diff->before_factor),
                                sample_weight(profile, diff->after_column, diff->after_factor)};

    if (isnan(judge.before_weight) || isnan(judge.after_weight))
        return kt_fail(err,
                       "cannot tell growth from noise: the %s does not say how its waits were "
                       "sampled; compare an agent's stores, or files from 'record'",
                       isnan(judge.after_weight) ? "profile" : "base");
    if (kt_functions_query(&growths->functions, profile,
                           &(struct kt_function_query){view, .diff = diff}, err))
        return -1;
    if (!kt_vec_push(&growths->found, whole) ||
        !list_costs(growths, &judge, kt_profile_column_count(profile)))
        return kt_fail_memory(err);

    struct kt_growth *costs = growths->found.items;
    const size_t tested = growths->found.count - 1;
    qsort(costs + 1, tested, sizeof(*costs), compare_growths);
    growths->found.count = has_grown(&judge, &whole, FALSE_ALARMS);
    for (size_t i = 1; i <= tested; i++)
        if (costs[i].after - costs[i].before >= judge.least &&
            has_grown(&judge, &costs[i], FALSE_ALARMS / (double)tested))
            costs[growths->found.count++] = costs[i];
    return 0;
}

void kt_growths_free(struct kt_growths *growths)
{
    kt_vec_free(&growths->found);
    kt_functions_free(&growths->functions);
}
