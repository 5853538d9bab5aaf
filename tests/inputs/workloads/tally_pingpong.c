/*
 * tally_pingpong CGROUP CGROUP BATCHES [asked]: two processes on one CPU pass a byte back and
 * forth. A shared machine's speed drifts, so each batch is set against the same calls without a
 * switch. Prints the median of that ratio, and the median nanoseconds of those calls. With `asked`
 * it does that once for each byte of its input.
 */
#include <sys/wait.h>

#include "tally.h"

#define BATCH 100
#define MAX_BATCHES 10000

static void pass(int to, int from)
{
    char byte = 0;

    if (write(to, &byte, 1) != 1 || read(from, &byte, 1) != 1)
        exit(0);
}

static double ns_a_pass(int to, int from)
{
    const uint64_t start = clock_ns(CLOCK_MONOTONIC);

    for (int i = 0; i < BATCH; i++)
        pass(to, from);
    return (double)(clock_ns(CLOCK_MONOTONIC) - start) / BATCH;
}

static int compare(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

static double median(double *values, long count)
{
    qsort(values, count, sizeof(*values), compare);
    return values[count / 2];
}

int main(int argc, char **argv)
{
    static double ratios[MAX_BATCHES], references[MAX_BATCHES];
    const long batches = argc == 4 || argc == 5 ? strtol(argv[3], NULL, 10) : 0;
    int there[2], back[2], loop[2];
    char byte;

    if (batches < 1 || batches > MAX_BATCHES || pipe(there) || pipe(back) || pipe(loop))
        errx(2, "usage: tally_pingpong CGROUP CGROUP BATCHES [asked]");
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
    for (int round = 0; argc == 5 ? getchar() != EOF : !round; round++) {
        for (long i = 0; i < batches; i++) {
            references[i] = ns_a_pass(loop[1], loop[0]);
            ratios[i] = ns_a_pass(there[1], back[0]) / 2 / references[i];
        }
        printf("%.4f %.1f\n", median(ratios, batches), median(references, batches));
        fflush(stdout);
    }
    close(there[1]);
    wait(NULL);
    return 0;
}
