/* One function computes and one takes page faults, each for the given seconds of CPU time. */
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#define PAGE 4096
#define REGION (256 * PAGE)

static volatile unsigned long sink;

static double cpu_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

__attribute__((noinline)) static void compute(double seconds)
{
    for (const double end = cpu_seconds() + seconds; cpu_seconds() < end;)
        for (unsigned long i = 0; i < 1000000; i++)
            sink = sink * 3 + i;
}

__attribute__((noinline)) static void fault(double seconds)
{
    for (const double end = cpu_seconds() + seconds; cpu_seconds() < end;) {
        volatile char *region =
            mmap(NULL, REGION, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (region == MAP_FAILED)
            abort();
        for (size_t at = 0; at < REGION; at += PAGE)
            region[at] = 1;
        munmap((void *)region, REGION);
    }
}

int main(int argc, char **argv)
{
    const double seconds = argc > 1 ? strtod(argv[1], NULL) : 0.3;

    compute(seconds);
    fault(seconds);
    return 0;
}
