/*
 * own_clocks HERTZ TICKS: works until a plain timer of its CPU time has ticked so often, and then
 * sleeps. It prints the nanoseconds of CPU time of the work, and those of the sleep, by the
 * kernel's own clocks. An emulated CPU that is held up is still charged for the time, but gets one
 * interrupt for all the ticks that it missed. So the ticks are the CPU time that any sampler can
 * see there.
 */
#include <err.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define RING_PAGES 8
#define REST_NS 500000000

static int64_t now(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

/* Each tick of this task's CPU time adds an empty record to the ring. */
static const volatile struct perf_event_mmap_page *open_timer(long hertz)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .size = sizeof(attr),
                                   .config = PERF_COUNT_SW_CPU_CLOCK,
                                   .sample_period = 1000000000 / hertz};
    const int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
    void *ring = mmap(NULL, (1 + RING_PAGES) * (size_t)getpagesize(), PROT_READ, MAP_SHARED, fd, 0);

    if (ring == MAP_FAILED)
        err(1, "cannot open a timer");
    return ring;
}

__attribute__((noinline)) static int64_t work(const volatile struct perf_event_mmap_page *timer,
                                              uint64_t ticks)
{
    const int64_t start = now(CLOCK_THREAD_CPUTIME_ID);

    while (timer->data_head / sizeof(struct perf_event_header) < ticks)
        ;
    return now(CLOCK_THREAD_CPUTIME_ID) - start;
}

__attribute__((noinline)) static int64_t rest(int64_t nanoseconds)
{
    const int64_t start = now(CLOCK_MONOTONIC) - now(CLOCK_THREAD_CPUTIME_ID);

    usleep(nanoseconds / 1000);
    return now(CLOCK_MONOTONIC) - now(CLOCK_THREAD_CPUTIME_ID) - start;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: own_clocks HERTZ TICKS");

    const int64_t worked = work(open_timer(strtol(argv[1], NULL, 10)), strtoul(argv[2], NULL, 10));

    printf("%ld %ld\n", worked, rest(REST_NS));
    return 0;
}
