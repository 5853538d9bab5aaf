/* Chooses the period of a clock's timer, so that its ticks fall evenly over a job that has a beat.
 */
#ifndef KT_COLLECT_SAMPLE_BEAT_H
#define KT_COLLECT_SAMPLE_BEAT_H

#include <stdint.h>

/*
 * A period at most 2% below `period_ns`, and no shorter than `shortest_ns` unless `period_ns` is.
 * bpf/sample/beat.h skips the extra ticks.
 */
uint64_t kt_timer_period(uint64_t period_ns, uint64_t shortest_ns);

#endif
