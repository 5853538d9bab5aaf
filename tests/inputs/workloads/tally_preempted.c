/*
 * tally_preempted COUNT: three processes on one CPU each rename themselves and fork COUNT times,
 * while a real-time one keeps preempting them. The children are named "child".
 */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "tally.h"

#define WORKERS 3
#define RENAMES 30

static void work(long count)
{
    for (long i = 0; i < count; i++) {
        for (int j = 0; j < RENAMES; j++)
            prctl(PR_SET_NAME, j % 2 ? "one" : "other");
        if (!fork()) {
            prctl(PR_SET_NAME, "child");
            usleep(1);
            _exit(0);
        }
        wait(NULL);
    }
    _exit(0);
}

/* Its naps last a few times as long as it takes to wake, so the others get on at any speed. */
static void preempt(void)
{
    if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1}))
        err(1, "cannot become a real-time process");
    for (uint64_t nap_ns = 0;;) {
        const uint64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        nanosleep(&(struct timespec){0, (long)(nap_ns % 10000000)}, NULL);
        nap_ns = 4 * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - before);
    }
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: tally_preempted COUNT");
    pin(sched_getcpu());
    const pid_t preempter = fork();
    if (!preempter)
        preempt();
    for (int i = 0; i < WORKERS; i++)
        if (!fork())
            work(strtol(argv[1], NULL, 10));
    int failed = 0;
    for (int i = 0; i < WORKERS; i++)
        failed |= wait(NULL) == preempter;
    kill(preempter, SIGKILL);
    wait(NULL);
    return failed;
}
