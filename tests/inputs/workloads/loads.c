/* loads KIND NUMBER...: work of a known size, and the loads that strain a profiler. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

static long numbers[2];
static char **words;
static volatile char *pages;
static pthread_barrier_t all_started;

volatile char zeroed_table[64 * 4096] __attribute__((aligned(4096)));
volatile char filled_table[32 * 4096] __attribute__((aligned(4096))) = {1};

FRAME(void three_parts(void))
{
    burn(3 * numbers[1]);
}

FRAME(void one_part(void))
{
    burn(numbers[1]);
}

/* split ROUNDS MILLISECONDS */
FRAME(void split(void))
{
    for (long round = 0; round < numbers[0]; round++) {
        three_parts();
        one_part();
    }
}

FRAME(void computing(void))
{
    burn(numbers[1]);
}

FRAME(void faulting(void))
{
    pages = fresh_pages(numbers[0]);
    for (long page = 0; page < numbers[0]; page++)
        pages[page * 4096] = 1;
}

/* phases PAGES MILLISECONDS */
FRAME(void phases(void))
{
    computing();
    faulting();
    computing();
}

/* faults PAGES, for ever */
FRAME(void faults(void))
{
    for (;;) {
        faulting();
        munmap((void *)pages, (size_t)numbers[0] * 4096);
    }
}

FRAME(void tip(void))
{
    *pages = 1;
    madvise((void *)pages, 4096, MADV_DONTNEED);
}

void turn_left(long path, int turns);
void turn_right(long path, int turns);

WITHIN_FRAME void go_on(long path, int turns)
{
    if (!turns)
        tip();
    else if (path & 1)
        turn_left(path >> 1, turns - 1);
    else
        turn_right(path >> 1, turns - 1);
}

FRAME(void turn_left(long path, int turns))
{
    go_on(path, turns);
    __asm__ volatile("nop");
}

FRAME(void turn_right(long path, int turns))
{
    go_on(path, turns);
    KEEP();
}

/* paths COUNT PAUSE: one fault on each of that many call paths, with a pause after each 1,000. */
FRAME(void paths(void))
{
    const int turns = 64 - __builtin_clzl((unsigned long)numbers[0]);

    pages = fresh_pages(1);
    usleep(200000);
    for (long path = 0; path < numbers[0]; path++) {
        go_on(path, turns);
        if (path % 1000 == 999)
            usleep((useconds_t)numbers[1] * 1000);
    }
}

/* forks COUNT MILLISECONDS: short processes, one after another. */
FRAME(void forks(void))
{
    for (long i = 0; i < numbers[0]; i++) {
        const pid_t child = fork();
        if (!child) {
            computing();
            _exit(0);
        }
        waitpid(child, NULL, 0);
    }
}

FRAME(void *worker(void *unused))
{
    pthread_barrier_wait(&all_started);
    computing();
    return unused;
}

/* threads COUNT MILLISECONDS: all alive at once. */
FRAME(void threads(void))
{
    pthread_t *all = calloc((size_t)numbers[0], sizeof(*all));
    pthread_attr_t small;

    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 17);
    pthread_attr_setguardsize(&small, 0);
    pthread_barrier_init(&all_started, NULL, (unsigned)numbers[0]);
    for (long i = 0; i < numbers[0]; i++)
        if (!all || pthread_create(&all[i], &small, worker, NULL))
            abort();
    for (long i = 0; i < numbers[0]; i++)
        pthread_join(all[i], NULL);
    free(all);
}

/* mappings COUNT MILLISECONDS: keeps changing one of them, so that no look-up can be cached. */
FRAME(void mappings(void))
{
    char *area = (char *)fresh_pages(numbers[0]);

    for (long page = 1; page < numbers[0]; page += 2)
        if (mprotect(area + page * 4096, 4096, PROT_READ))
            abort();
    for (long i = 0; i < numbers[1]; i++) {
        mprotect(area, 4096, i & 1 ? PROT_NONE : PROT_READ | PROT_WRITE);
        burn(1);
    }
}

FRAME(void sleeper(void))
{
    usleep((useconds_t)numbers[0] * 1000);
    KEEP();
}

/* data 0 0 FILE: faults in 64 + 32 pages of variables, 40 of heap, 48 of stack and 8 of a file. */
FRAME(void data(void))
{
    volatile char on_stack[48 * 4096];
    volatile char *heap = sbrk(41 * 4096);
    volatile char *file = mmap(NULL, 8 * 4096, PROT_WRITE, MAP_SHARED, open(words[4], O_RDWR), 0);

    for (long at = 0; at < 64 * 4096; at += 4096) {
        zeroed_table[at] = 1;
        filled_table[at % (32 * 4096)] = 1;
        heap[4096 + at % (40 * 4096)] = 1;
        on_stack[sizeof(on_stack) - 1 - (size_t)at % sizeof(on_stack)] = 1;
        file[at % (8 * 4096)] = 1;
    }
}

/*
 * laps MILLIONS, for ever: the same instructions, and then the time. Each waits for the one before,
 * so a busy neighbour on the same core hardly slows them.
 */
FRAME(void laps(void))
{
    struct timespec now;

    for (unsigned long value = 3;;) {
        for (long round = 0; round < numbers[0] * 1000000; round++) {
            value = value * value * value * value;
            __asm__ volatile("" : "+r"(value));
        }
        clock_gettime(CLOCK_MONOTONIC, &now);
        dprintf(STDOUT_FILENO, "%ld.%09ld\n", (long)now.tv_sec, now.tv_nsec);
    }
}

static double seconds_of(int who)
{
    struct rusage usage;

    getrusage(who, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

#define KIND(function)                                                                             \
    {                                                                                              \
#function, function                                                                        \
    }

/* Prints the CPU seconds that it and its children took. */
int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } kinds[] = {KIND(split),   KIND(phases),   KIND(faults),  KIND(paths), KIND(forks),
                 KIND(threads), KIND(mappings), KIND(sleeper), KIND(data),  KIND(laps)};

    words = argv;
    for (int i = 0; i < 2 && i + 2 < argc; i++)
        numbers[i] = strtol(argv[i + 2], NULL, 10);
    for (size_t i = 0; argc > 1 && i < sizeof(kinds) / sizeof(kinds[0]); i++) {
        if (!strcmp(argv[1], kinds[i].name)) {
            kinds[i].run();
            printf("%.6f\n", seconds_of(RUSAGE_SELF) + seconds_of(RUSAGE_CHILDREN));
            return 0;
        }
    }
    return 2;
}
