#include "cli/doctor/workloads.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/util.h"

/* So many that reading the clock in between adds under a thousandth to any count. */
#define ROUNDS_BETWEEN_CLOCKS 250000
#define NAP_US 100

volatile uint64_t cli_watched_word;

/*
 * Each addition needs the result of the one before, so a round takes two cycles at least. They add
 * registers, since some cores add constants in no time. Some Arm cores count only the branches that
 * are taken, so there is no other kind.
 */
static uintptr_t spin_rounds(uint64_t rounds)
{
    uint64_t a = 1, b = 1;
    uintptr_t branch;

#ifdef __aarch64__
    __asm__ volatile("adr %[branch], 2f\n"
                     "1: add %[a], %[a], %[b]\n"
                     "add %[b], %[b], %[a]\n"
                     "subs %[rounds], %[rounds], #1\n"
                     "2: b.ne 1b"
                     : [branch] "=&r"(branch), [a] "+r"(a), [b] "+r"(b), [rounds] "+r"(rounds)
                     :
                     : "cc");
#else
    /* `lea` keeps `dec` from fusing with the branch; a sample of the pair could name either. */
    __asm__ volatile("lea 2f(%%rip), %[branch]\n"
                     ".p2align 5\n"
                     "1: add %[b], %[a]\n"
                     "dec %[rounds]\n"
                     "lea (%[a], %[b]), %[b]\n"
                     "2: jnz 1b"
                     : [branch] "=&r"(branch), [a] "+r"(a), [b] "+r"(b), [rounds] "+r"(rounds)
                     :
                     : "cc");
#endif
    return branch;
}

struct cli_work cli_spin(uint64_t size)
{
    const uint64_t until = kt_clock_ns(CLOCK_THREAD_CPUTIME_ID) + size * KT_NS_PER_MS;
    struct cli_work work = {0};

    do {
        work.spot = spin_rounds(ROUNDS_BETWEEN_CLOCKS);
        work.rounds += ROUNDS_BETWEEN_CLOCKS;
    } while (kt_clock_ns(CLOCK_THREAD_CPUTIME_ID) < until);
    return work;
}

/* The coin is the top bit of a linear congruential generator, which no predictor can learn. */
struct cli_work cli_toss_coins(uint64_t size)
{
    uint64_t state = 1;

    for (uint64_t i = 0; i < size; i++) {
        state = state * 6364136223846793005ULL + 1;
#ifdef __aarch64__
        __asm__ volatile("tbnz %0, #63, 1f; nop; 1:" : : "r"(state));
#else
        __asm__ volatile("test %0, %0; js 1f; nop; 1:" : : "r"(state) : "cc");
#endif
    }
    return (struct cli_work){.rounds = size};
}

/* Its neighbours are never flushed, so a prefetcher finds nothing to fetch. */
static _Alignas(256) volatile uint64_t lonely_words[32];

/*
 * A flush makes a miss whatever the size of the caches, and whichever level the CPU means by
 * `cache-misses`. The barriers keep each load between two flushes.
 */
struct cli_work cli_load_flushed(uint64_t size)
{
    /* Until it is written, the page may be one that other processes share. */
    lonely_words[0] = size;
    for (uint64_t i = 0; i < size; i++) {
#ifdef __aarch64__
        __asm__ volatile("dsb sy; dc civac, %0; dsb sy; isb" : : "r"(lonely_words) : "memory");
#else
        __asm__ volatile("lfence; clflush (%0); mfence; lfence" : : "r"(lonely_words) : "memory");
#endif
        (void)lonely_words[0];
    }
    return (struct cli_work){.rounds = size};
}

struct cli_work cli_load_cached(uint64_t size)
{
    for (uint64_t i = 0; i < size; i++)
        (void)lonely_words[0];
    return (struct cli_work){.rounds = size};
}

/* Returns the address of the instruction that writes, of which there must be no copies. */
__attribute__((noinline)) static uintptr_t touch(void *page)
{
    uintptr_t store;

#ifdef __aarch64__
    __asm__ volatile("adr %0, 1f; 1: strb wzr, [%1]" : "=&r"(store) : "r"(page) : "memory");
#else
    __asm__ volatile("lea 1f(%%rip), %0; 1: movb $0, (%1)" : "=&r"(store) : "r"(page) : "memory");
#endif
    return store;
}

/* One page at a time, so that the kernel cannot serve several with one fault. */
struct cli_work cli_touch_pages(uint64_t size)
{
    const size_t bytes = (size_t)getpagesize();
    char *page = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct cli_work work = {0};

    if (page == MAP_FAILED)
        return (struct cli_work){.error = errno};
    for (; work.rounds < size && !work.error; work.rounds++) {
        work.spot = touch(page);
        work.error = madvise(page, bytes, MADV_DONTNEED) ? errno : 0;
    }
    munmap(page, bytes);
    return work;
}

struct cli_work cli_nap(uint64_t size)
{
    for (uint64_t i = 0; i < size; i++)
        usleep(NAP_US);
    return (struct cli_work){.rounds = size};
}

struct cli_work cli_write_word(uint64_t size)
{
    for (uint64_t i = 0; i < size; i++)
        cli_watched_word = i;
    return (struct cli_work){.rounds = size};
}
