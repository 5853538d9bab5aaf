/* What the sampler's workloads share: frames that stay as written, and known amounts of work. */
#ifndef KT_WORKLOADS_BURN_H
#define KT_WORKLOADS_BURN_H

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

/* Not static, so that the compiler makes no copies under other names. */
#define FRAME(declaration)                                                                         \
    declaration __attribute__((noinline));                                                         \
    declaration
#define WITHIN_FRAME static inline __attribute__((always_inline, unused))

/* After a call, keeps it from being the function's last act; in a loop, keeps the loop. */
#define KEEP() __asm__ volatile("" ::: "memory")

WITHIN_FRAME uint64_t cpu_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Repeats a statement for this much of the thread's CPU time. */
#define BURN(milliseconds, rounds, statement)                                                      \
    for (const uint64_t until = cpu_ns() + (uint64_t)(milliseconds)*1000000; cpu_ns() < until;)    \
        for (int round = 0; round < (rounds); round++) {                                           \
            statement;                                                                             \
        }

WITHIN_FRAME void burn(long milliseconds){BURN(milliseconds, 100000, KEEP())}

/* Memory in which each 4 KiB costs one fault. */
WITHIN_FRAME volatile char *fresh_pages(long count)
{
    void *pages = mmap(NULL, (size_t)count * 4096, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (pages == MAP_FAILED)
        abort();
    madvise(pages, (size_t)count * 4096, MADV_NOHUGEPAGE);
    return pages;
}

#endif
