/* The budget's arithmetic, against simulated agents whose costs follow the shares that it sets. */
#include <math.h>

#include "fleet/overhead.h"
#include "support.h"

#define BUDGET 0.005
#define TICK 10

/* In CPUs, at shares of 1. */
struct costs {
    double fixed, counting, sampling;
    double naming; /* goes with sampling, but does not follow its share */
};

static struct kt_overhead started(void)
{
    struct kt_overhead overhead = {.budget = BUDGET, .least_sampling_share = 1.0 / 19};

    kt_overhead_start(&overhead);
    return overhead;
}

/* Reviews each second, with news of sampling at each tick. Returns the mean cost. */
static double simulate(struct kt_overhead *overhead, struct costs costs, int seconds)
{
    double total = 0;

    for (int second = 1; second <= seconds; second++) {
        const double sampled = second % TICK ? 0 : TICK * overhead->sampling_share;
        const struct kt_spending spent = {
            .span = 1,
            .fixed = costs.fixed,
            .counting = costs.counting * overhead->counting_share,
            .counted_span = overhead->counting_share,
            .sampling = sampled ? costs.sampling * sampled + costs.naming * TICK : 0,
            .sampled_span = sampled,
        };
        total += spent.fixed + spent.counting + spent.sampling;
        kt_overhead_review(overhead, &spent);
    }
    return total / seconds;
}

static void nothing_is_lowered_just_within_the_budget(void **state)
{
    struct kt_overhead overhead = started();
    const double cost = simulate(&overhead, (struct costs){0.001, 0.002, 0.0019, 0}, 3600);

    (void)state;
    assert_true(fabs(cost - 0.0049) < 1e-9);
}

static void a_storm_of_switches_costs_turns_and_no_samples(void **state)
{
    struct kt_overhead overhead = started();
    const struct costs calm = {0.0005, 0.001, 0.001, 0}, storm = {0.0005, 0.2, 0.001, 0};

    (void)state;
    simulate(&overhead, calm, 60);
    simulate(&overhead, storm, 1);
    assert_true(simulate(&overhead, storm, 600) <= BUDGET);
    assert_true(overhead.sampling_share == 1 && overhead.counting_share < 0.02);
    simulate(&overhead, calm, 60);
    assert_true(overhead.counting_share == 1);
}

static void a_burst_of_naming_comes_out_of_the_reserve(void **state)
{
    struct kt_overhead overhead = started();

    (void)state;
    simulate(&overhead, (struct costs){0.0005, 0, 0.001, 0.1}, TICK);
    assert_true(overhead.sampling_share == 1 && overhead.counting_share == 1);
    simulate(&overhead, (struct costs){0.0005, 0, 0.001, 0.1}, TICK);
    assert_true(overhead.sampling_share < 1);
    simulate(&overhead, (struct costs){0.0005, 0, 0.001, 0.0005}, 6 * TICK);
    assert_true(overhead.sampling_share == 1);
}

static void fixed_costs_over_the_budget_are_told(void **state)
{
    struct kt_overhead overhead = started();

    (void)state;
    simulate(&overhead, (struct costs){0.05, 0.01, 0.001, 0}, 100);
    assert_true(overhead.is_beyond_reach);
    assert_true(overhead.sampling_share == overhead.least_sampling_share);
    assert_true(overhead.counting_share == KT_LEAST_COUNTING_SHARE);
}

static double up_to(double most, unsigned *seed)
{
    return most * pow((double)rand_r(seed) / RAND_MAX, 3);
}

static void any_mix_within_reach_settles_within_the_budget_and_uses_most_of_it(void **state)
{
    unsigned seed = 1;

    (void)state;
    for (int mix = 0; mix < 500; mix++) {
        struct kt_overhead overhead = started();
        const struct costs costs = {up_to(0.001, &seed), up_to(0.25, &seed), up_to(0.015, &seed),
                                    up_to(0.0005, &seed)};
        const double wanted = costs.fixed + costs.counting + costs.sampling + costs.naming;
        const double first = simulate(&overhead, costs, 3000);
        const double settled = simulate(&overhead, costs, 3000);
        /* Beyond the reserve, there are the first second's switches and a tick's samples. */
        assert_true(first * 3000 <= BUDGET * (3000 + KT_OVERHEAD_RESERVE_SECONDS) + 0.5);
        assert_true(settled <= 1.1 * BUDGET && settled >= 0.75 * fmin(wanted, BUDGET));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_is_lowered_just_within_the_budget),
        cmocka_unit_test(a_storm_of_switches_costs_turns_and_no_samples),
        cmocka_unit_test(a_burst_of_naming_comes_out_of_the_reserve),
        cmocka_unit_test(fixed_costs_over_the_budget_are_told),
        cmocka_unit_test(any_mix_within_reach_settles_within_the_budget_and_uses_most_of_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
