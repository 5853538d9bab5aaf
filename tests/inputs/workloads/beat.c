/*
 * beat BEAT_US STEP_US BEATS: wakes on each beat of the clock, and runs three steps of equal
 * length.
 */
#include "burn.h"

static uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

#define STEP(name)                                                                                 \
    FRAME(void name(uint64_t length_ns))                                                           \
    {                                                                                              \
        for (const uint64_t until = now_ns() + length_ns; now_ns() < until;)                       \
            for (int round = 0; round < 2000; round++)                                             \
                __asm__ volatile("" ::"r"(#name));                                                 \
    }

STEP(step_one)
STEP(step_two)
STEP(step_three)

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;

    const uint64_t beat_ns = strtoull(argv[1], NULL, 10) * 1000;
    const uint64_t step_ns = strtoull(argv[2], NULL, 10) * 1000;
    for (long left = strtol(argv[3], NULL, 10); left > 0; left--) {
        const uint64_t due = (now_ns() / beat_ns + 1) * beat_ns;
        const struct timespec wake = {(time_t)(due / 1000000000), (long)(due % 1000000000)};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
        step_one(step_ns);
        step_two(step_ns);
        step_three(step_ns);
    }
    return 0;
}
