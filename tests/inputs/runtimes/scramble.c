/*
 * Makes a runtime's memory as bad an input as it can. Preload it, and send SIGRTMIN+5 to a busy
 * thread. For the Nth signal the handler forks two children named "scrambledN". Each spins on top
 * of the runtime's frames while it overwrites words all over its memory with their neighbours,
 * their own addresses, and numbers at the limits: a few in the first child, and many in the second.
 * Then the handler makes a file of that name, and the program goes on. SEED chooses the words.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_PAGES 65536
#define PAGE 4096UL
#define PAGE_WORDS (PAGE / 8)
#define MANY_WORDS_A_PAGE 24
#define ROUNDS 4
#define SPINS_A_ROUND 2000000

/* All that a child needs. It lies in shared memory, which is left alone. */
struct victim {
    uint64_t random;
    void (*leave)(int);
    size_t count;
    uint64_t *pages[MAX_PAGES];
    char maps[1 << 20];
};

static uint64_t next_random(struct victim *victim)
{
    victim->random = victim->random * 6364136223846793005ULL + 1442695040888963407ULL;
    return victim->random >> 24;
}

static int is_near(uintptr_t page, const void *address)
{
    return page - ((uintptr_t)address & -PAGE) + PAGE <= 2 * PAGE;
}

/* It spares the handler's own frames, and the thread's header, of which the kernel reads a part. */
static void add_pages(struct victim *victim, uintptr_t start, uintptr_t end)
{
    unsigned char resident[256];

    for (uintptr_t page = start; page < end && victim->count < MAX_PAGES; page += PAGE) {
        const size_t index = (page - start) / PAGE % sizeof(resident),
                     most = sizeof(resident) * PAGE;
        if (!index && mincore((void *)page, end - page < most ? end - page : most, resident))
            return;
        if (resident[index] & 1 && !is_near(page, resident) &&
            !is_near(page, __builtin_thread_pointer()))
            victim->pages[victim->count++] = (uint64_t *)page;
    }
}

static void find_pages(struct victim *victim)
{
    const int maps = open("/proc/self/maps", O_RDONLY);
    size_t size = 0;

    for (ssize_t got; (got = read(maps, victim->maps + size, sizeof(victim->maps) - 1 - size)) > 0;)
        size += (size_t)got;
    close(maps);
    for (char *line = victim->maps; *line; line = strchr(line, '\n') + 1) {
        const uintptr_t start = strtoul(line, &line, 16), end = strtoul(line + 1, &line, 16);
        /* V8 keeps its heap from children. */
        madvise((void *)start, end - start, MADV_DOFORK);
        if (line[2] == 'w' && line[4] == 'p')
            add_pages(victim, start, end);
    }
}

static void overwrite(struct victim *victim, uint64_t *page)
{
    uint64_t *word = &page[next_random(victim) % PAGE_WORDS];
    const uint64_t choice = next_random(victim) % 8, random = next_random(victim);

    *word = choice < 3    ? page[random % PAGE_WORDS]
            : choice == 3 ? (uintptr_t)word - random % 8 * 8
            : choice == 4 ? *word ^ 1ULL << random % 64
            : choice == 5 ? UINT64_MAX
            : choice == 6 ? INT32_MAX
                          : 0;
}

/* Once it has begun, it cannot count on the tables through which other files are called. */
static void scramble(struct victim *victim, int words_a_page)
{
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t page = 0; page < victim->count; page++)
            for (int i = 0; i < words_a_page; i++)
                overwrite(victim, victim->pages[page]);
        for (volatile int spin = 0; spin < SPINS_A_ROUND; spin++)
            continue;
    }
    victim->leave(0);
}

static void on_signal(int number)
{
    static char name[] = "scrambled0";
    struct victim *victim =
        mmap(NULL, sizeof(*victim), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    victim->random =
        strtoull(getenv("SEED") ?: "1", NULL, 10) + (uint64_t)(number * ++name[sizeof(name) - 2]);
    victim->leave = _exit;
    find_pages(victim);
    for (int words = 1; words <= MANY_WORDS_A_PAGE; words *= MANY_WORDS_A_PAGE) {
        /* The C library's fork takes locks, which the interrupted code may hold. */
        const pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
        if (!child) {
            prctl(PR_SET_NAME, name);
            scramble(victim, words);
        }
        waitpid(child, NULL, 0);
    }
    close(creat(name, 0600));
}

/* It spins first, so that a profiler has met this file by the time of the signal. */
__attribute__((constructor)) static void listen_for_signal(void)
{
    for (volatile int spin = 0; spin < 10 * SPINS_A_ROUND; spin++)
        continue;
    sigaction(SIGRTMIN + 5, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART},
              NULL);
    dprintf(creat("pid", 0600), "%d\n", getpid());
}
