/*
 * Keeps a clock's samples from locking on to a job's beat. The clock's timer runs up to 2% fast, at
 * a period that src/collect/sample/beat.c chooses. The ticks that it gains are skipped here, so the
 * mean rate, and the time that a sample stands for, are exactly those that were asked for.
 */
#ifndef KT_BPF_SAMPLE_BEAT_H
#define KT_BPF_SAMPLE_BEAT_H

#include "sample/state.h"

/*
 * Counts an overflow, and returns the amount that it stands for, or 0 if it is to be skipped.
 * One tick goes for each whole period gained. Which one is drawn at random, since a fixed choice
 * would have a beat of its own.
 */
static __always_inline __u64 overflow_amount(struct kt_overflows *overflows,
                                             const volatile struct kt_sampled_event *event,
                                             __u64 elapsed)
{
    overflows->count++;
    overflows->periods += elapsed;
    if (!event->gain_ns)
        return elapsed;
    if (!overflows->skip_at_ns)
        overflows->skip_at_ns =
            1 + ((__u64)bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32()) % event->period;
    overflows->gained_ns += event->gain_ns;
    if (overflows->gained_ns < overflows->skip_at_ns)
        return event->period;
    overflows->gained_ns -= event->period;
    overflows->skip_at_ns = 0;
    return 0;
}

/*
 * The amount that a sample stands for after thinning, or 0 if it is not to be taken. Each run of
 * control.thinning samples has one taken, at a place that varies, so totals keep no beat and stay
 * within one run of the truth.
 */
static __always_inline __u64 thinned_amount(struct kt_overflows *overflows, __u64 amount)
{
    const __u64 run = *(volatile __u64 *)&control.thinning;

    if (run <= 1)
        return amount;

    const __u64 number = __sync_fetch_and_add(&overflows->thinned, 1);
    const __u64 draw = walk_mix(walk_mix(settings.seed, number / run), run) >> 32;
    return number % run == draw % run ? amount * run : 0;
}

#endif
