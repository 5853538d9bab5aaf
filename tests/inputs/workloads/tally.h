/* What the workloads for exact counting share: known amounts of work, in chosen places. */
#ifndef KT_WORKLOADS_TALLY_H
#define KT_WORKLOADS_TALLY_H

#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Runs for this much CPU time, mostly in user mode. */
static inline void spin(long milliseconds)
{
    const uint64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + (uint64_t)milliseconds * 1000000;

    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end)
        for (volatile int i = 0; i < 20000; i++)
            ;
}

/* Takes exactly one fault a page. With `keep` the pages stay; without, they go as they come. */
static inline void touch(long pages, int keep)
{
    const long page = sysconf(_SC_PAGESIZE), window = keep ? pages + 1 : 256;
    volatile char *memory =
        mmap(NULL, window * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED)
        err(1, "mmap");
    madvise((void *)memory, window * page, MADV_NOHUGEPAGE);
    for (long i = 0; i < pages; i++) {
        if (i && i % window == 0)
            madvise((void *)memory, window * page, MADV_DONTNEED);
        memory[i % window * page] = 1;
    }
}

/* Moves the calling process into the cgroup that `folder` is open on. */
static inline void join_at(int folder)
{
    const int fd = openat(folder, "cgroup.procs", O_WRONLY);

    if (fd < 0 || write(fd, "0", 1) != 1)
        err(1, "cannot join a cgroup");
    close(fd);
}

static inline void join(const char *path)
{
    const int folder = open(path, O_RDONLY | O_DIRECTORY);

    join_at(folder);
    close(folder);
}

static inline void pin(int cpu)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    if (sched_setaffinity(0, sizeof(set), &set))
        err(1, "cannot run on CPU %d", cpu);
}

#endif
