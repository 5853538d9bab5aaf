/*
 * What the fixed costs leave of the budget goes to sampling and counting, half each; what one does
 * not need, the other may have. A part's cost is taken to follow its share. Where some of it does
 * not, the next review sees that and corrects the share again, so it still settles on the budget.
 */
#include "fleet/overhead.h"

#include <math.h>

/* Once it has to save, it aims lower, since it cannot see all that the kernel spends on it. */
#define AIM 0.8
#define FIXED_MEMORY_SECONDS 30.0
/* A burst of switches is remembered for some turns, or the next one would be counted in full. */
#define COUNTING_MEMORY_SECONDS 5.0

void kt_overhead_start(struct kt_overhead *overhead)
{
    overhead->sampling_share = overhead->counting_share = overhead->wait_share = 1;
    overhead->reserve = overhead->budget * KT_OVERHEAD_RESERVE_SECONDS;
}

static void take_in(struct kt_overhead *overhead, const struct kt_spending *spent)
{
    const double kept = exp(-spent->span / FIXED_MEMORY_SECONDS);
    const double saved = overhead->budget * spent->span - spent->fixed - spent->counting -
                         spent->sampling - spent->waits;

    overhead->reserve =
        fmin(fmax(overhead->reserve + saved, 0), overhead->budget * KT_OVERHEAD_RESERVE_SECONDS);
    overhead->fixed_spent = overhead->fixed_spent * kept + spent->fixed;
    overhead->fixed_span = overhead->fixed_span * kept + spent->span;
    overhead->counting *= exp(-spent->span / COUNTING_MEMORY_SECONDS);
    if (spent->counted_span > 0)
        overhead->counting = fmax(overhead->counting, spent->counting / spent->counted_span);
    if (spent->sampled_span > 0)
        overhead->sampling = spent->sampling / spent->sampled_span;
    if (spent->followed_span > 0)
        overhead->waits = spent->waits / spent->followed_span;
}

static double share_of(double wanted, double rival, double room, double least)
{
    const double allowed = room - fmin(rival, room / 2);

    return wanted <= allowed ? 1 : fmax(allowed / wanted, least);
}

void kt_overhead_review(struct kt_overhead *overhead, const struct kt_spending *spent)
{
    if (spent->span <= 0)
        return;
    take_in(overhead, spent);

    const double fixed = overhead->fixed_spent / overhead->fixed_span;
    const double sampling = overhead->sampling, counting = overhead->counting;
    const double room = fmax(AIM * overhead->budget - fixed, 0);
    const bool over = fixed + sampling + counting > overhead->budget;
    const bool spent_all = overhead->reserve <= 0;

    /* Turns begin at once, and leave the reserve to naming, whose cost comes in bursts. */
    if (counting > 0 && (over || overhead->counting_share < 1))
        overhead->counting_share = share_of(counting, sampling, room, KT_LEAST_COUNTING_SHARE);
    else
        overhead->counting_share = 1;
    if (sampling > 0 && ((over && spent_all) || overhead->sampling_share < 1))
        overhead->sampling_share =
            share_of(sampling, counting, room, overhead->least_sampling_share);
    /* Any tenant can switch as often as it likes, so waits take nothing from the others' samples.
     */
    const double left = fmax(room - sampling - counting, AIM * overhead->budget / 4);
    overhead->wait_share = overhead->waits > left ? left / overhead->waits : 1;
    overhead->is_beyond_reach = spent_all && fixed > overhead->budget;
}
