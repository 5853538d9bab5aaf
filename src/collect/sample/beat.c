/*
 * Jobs wake on round beats, such as once a second. If the timer's period divides the beat, or a
 * small multiple of it, the ticks fall on the same few instants of the job for ever. They spread
 * most evenly when the ratio of the two is far from every simple fraction, as the golden ratio is.
 * The terms of the ratio's continued fraction measure that: their sum bounds by how many samples
 * any part of the beat can be off its share, however long the run.
 */
#include "collect/sample/beat.h"

#include "base/util.h"

#define MOST_GAIN_ONE_IN 50
#define CANDIDATES 509
/* Steps that are shorter than this part of the period, or of the beat, are not considered. */
#define FINEST_ONE_IN 2048

/* The terms are the quotients of Euclid's algorithm. The first, the whole part, does not matter. */
static double unevenness(uint64_t period_ns, uint64_t beat_ns)
{
    uint64_t span = KT_MIN(period_ns, beat_ns), rest = KT_MAX(period_ns, beat_ns) % span;
    double sum = 0;

    for (const uint64_t finest = span / FINEST_ONE_IN; span > finest;) {
        if (!rest)
            return sum + (double)span;
        const uint64_t next = span % rest, term = span / rest;
        sum += (double)term;
        span = rest;
        rest = next;
    }
    return sum;
}

/* A job with a slow beat gets few samples, so each one that is misplaced counts for more. */
static double cost_of(uint64_t period_ns)
{
    return 8 * unevenness(period_ns, KT_NS_PER_SECOND) +
           4 * unevenness(period_ns, 100 * KT_NS_PER_MS) +
           2 * unevenness(period_ns, 10 * KT_NS_PER_MS) + unevenness(period_ns, KT_NS_PER_MS);
}

uint64_t kt_timer_period(uint64_t period_ns, uint64_t shortest_ns)
{
    const uint64_t room =
        KT_MIN(period_ns / MOST_GAIN_ONE_IN, period_ns - KT_MIN(shortest_ns, period_ns));
    const uint64_t step = room / CANDIDATES + 1;
    uint64_t best = period_ns;
    double least = cost_of(best);

    for (uint64_t gain = step; gain <= room; gain += step) {
        const double cost = cost_of(period_ns - gain);
        if (cost < least) {
            least = cost;
            best = period_ns - gain;
        }
    }
    return best;
}
