/*
 * tally_pingpong CGROUP CGROUP ROUNDS: two processes on one CPU pass a byte back and forth. Prints
 * the nanoseconds a switch in the fastest of its batches, which noise has touched least.
 */
#include <sys/wait.h>

#include "tally.h"

#define BATCH 1000

static void pass(int to, int from)
{
    char byte = 0;

    if (write(to, &byte, 1) != 1 || read(from, &byte, 1) != 1)
        exit(0);
}

int main(int argc, char **argv)
{
    int there[2], back[2];
    uint64_t best = UINT64_MAX;
    char byte;

    if (argc != 4 || pipe(there) || pipe(back))
        errx(2, "usage: tally_pingpong CGROUP CGROUP ROUNDS");
    pin(sched_getcpu());
    if (!fork()) {
        close(there[1]);
        join(argv[2]);
        if (read(there[0], &byte, 1) == 1)
            for (;;)
                pass(back[1], there[0]);
        return 1;
    }
    join(argv[1]);
    for (long rounds = strtol(argv[3], NULL, 10); rounds > 0; rounds -= BATCH) {
        const uint64_t start = clock_ns(CLOCK_MONOTONIC);
        for (int i = 0; i < BATCH; i++)
            pass(there[1], back[0]);
        const uint64_t took = clock_ns(CLOCK_MONOTONIC) - start;
        best = took < best ? took : best;
    }
    close(there[1]);
    wait(NULL);
    printf("%.1f\n", (double)best / (2 * BATCH));
    return 0;
}
