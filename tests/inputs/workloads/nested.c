/*
 * Calls getppid from a deep stack, 300,000 times in all, in as many threads as its argument says.
 * They share one CPU, so that each is preempted in the middle of the tracepoint's program.
 */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CALLS 300000
#define DEPTH 40
#define MAX_THREADS 16

static long calls_each;

__attribute__((noinline)) static void descend(int depth)
{
    if (depth)
        descend(depth - 1);
    else
        for (long i = 0; i < calls_each; i++)
            syscall(SYS_getppid);
    __asm__ volatile("");
}

static void *work(void *unused)
{
    descend(DEPTH);
    return unused;
}

int main(int argc, char **argv)
{
    const long count = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
    pthread_t threads[MAX_THREADS];
    cpu_set_t here;

    if (count < 1 || count > MAX_THREADS)
        return 2;
    calls_each = (argc > 2 ? strtol(argv[2], NULL, 10) : CALLS) / count;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof(here), &here);
    for (long i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
