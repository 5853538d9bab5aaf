/* The periods of clocks' timers, tried on simulated jobs that run three equal steps on a beat. */
#include <math.h>

#include "collect/sample/beat.h"
#include "support.h"

#define TICKS 6000

/* The most by which a step's ticks differ from its due, in square roots of the due. */
static double worst_error(uint64_t period, uint64_t beat, uint64_t step, uint64_t phase)
{
    const double due = (double)TICKS * (double)step / (double)beat;
    /* Whole beats, so that no step has one more chance than another. */
    const uint64_t end = (TICKS * period + beat - 1) / beat * beat;
    double hits[3] = {0}, worst = 0;

    for (uint64_t now = phase % period; now < end; now += period)
        if (now % beat < 3 * step)
            hits[now % beat / step]++;
    for (size_t i = 0; i < 3; i++)
        worst = fmax(worst, fabs(hits[i] - due * (double)end / (double)(TICKS * period)));
    return worst / sqrt(due);
}

/* Independent random samples would be off by about one square root of their number. */
static void every_rate_samples_every_beat_more_evenly_than_chance(void **state)
{
    static const uint64_t beats[] = {KT_NS_PER_SECOND, 100 * KT_NS_PER_MS, 10 * KT_NS_PER_MS};
    uint64_t seed = 1;
    double worst = 0;

    (void)state;
    for (uint64_t rate = 1; rate <= 10000; rate += rate < 260 ? 1 : rate < 2000 ? 10 : 500) {
        const uint64_t asked = KT_NS_PER_SECOND / rate, period = kt_timer_period(asked, 10000);
        assert_in_range(period, asked - asked / 50, asked);
        for (size_t i = 0; i < KT_COUNT_OF(beats); i++)
            worst =
                fmax(worst, worst_error(period, beats[i], 2 * KT_NS_PER_MS, test_random(&seed)));
    }
    print_message("worst error: %.2f square roots\n", worst);
    assert_true(worst < 1.5);
    assert_true(worst_error(KT_NS_PER_SECOND / 99, beats[0], 2 * KT_NS_PER_MS, 1000000) > 3);
}

static void a_period_stays_within_the_kernels_limit(void **state)
{
    (void)state;
    assert_int_equal(kt_timer_period(10000, 10000), 10000);
    assert_int_equal(kt_timer_period(10000, 20000), 10000);
    assert_in_range(kt_timer_period(20100, 20000), 20000, 20100);
    assert_in_range(kt_timer_period(INT64_MAX, 10000), INT64_MAX - INT64_MAX / 50, INT64_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_rate_samples_every_beat_more_evenly_than_chance),
        cmocka_unit_test(a_period_stays_within_the_kernels_limit),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
