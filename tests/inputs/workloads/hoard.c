/*
 * Gains and gives back known amounts of memory: hoard STEP [MIB] [STEP [MIB]]...
 *
 *   leak MIB      keeps small blocks from malloc
 *   churn MIB     fills blocks of 4 MiB, and frees each
 *   mixed MIB     leaks that much, and between its blocks churns ten times as much
 *   kin MIB       keeps that much from each of calloc, realloc and posix_memalign
 *   new MIB       keeps that much from the `operator new` of a preloaded library
 *   overreach MIB keeps a block that realloc has failed to grow
 *   brood MIB     that many children, four at a time, keep 1 MiB each from realloc and end
 *   map MIB       keeps anonymous pages; `huge` asks for huge ones
 *   trim MIB      gives back that much of those, in pieces of 256 KiB spread over them all
 *   drop MIB      gives back the first so much of those
 *   split         has the kernel split those that are huge
 *   gather        lets khugepaged gather those into huge ones
 *   evict MIB     has the kernel write the first so much of those to swap
 *   reread MIB    reads the first so much of those
 *   fork MIB      a child writes to that much of those, and ends with its parent
 *   cache MIB     writes the file "cached"
 *   laps MIB      for each line of input: faults that much in, 4 MiB at a time, and prints a line
 *   call COUNT    calls called() that often
 *   pause         prints a line, and waits for one
 */
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

#define MIB (1L << 20)
#define SMALL 1024
#define PIECE (MIB / 4)
#define HUGE_PAGE (2 * MIB)

static char *pages;
static long page_bytes;
static void *volatile sink;

WITHIN_FRAME void *filled(void *block, long size)
{
    if (!block)
        abort();
    sink = memset(block, 1, size);
    return block;
}

FRAME(void leak(long mib))
{
    for (long i = 0; i < mib * MIB / SMALL; i++)
        filled(malloc(SMALL), SMALL); // NOLINT(clang-analyzer-unix.Malloc): that is the point
}

/* The kernel gets each block back at once, since it is mapped on its own. */
FRAME(void churn(long mib))
{
    for (long i = 0; i < mib / 4; i++) {
        char *block = filled(malloc(4 * MIB), 4 * MIB);
        madvise(block + 4096 - (uintptr_t)block % 4096, 4 * MIB - 4096, MADV_DONTNEED);
        free(block);
    }
}

FRAME(void mixed(long mib))
{
    for (long i = 0; i < mib; i += 2) {
        leak(2);
        churn(20);
    }
}

FRAME(void by_calloc(long mib))
{
    for (long i = 0; i < mib * 16; i++)
        sink = calloc(64, SMALL);
}

FRAME(void by_realloc(long mib))
{
    for (long i = 0; i < mib; i++) {
        sink = realloc(NULL, MIB / 2);
        sink = realloc(sink, MIB);
    }
}

FRAME(void by_memalign(long mib))
{
    void *block;

    for (long i = 0; i < mib * 16; i++)
        sink = posix_memalign(&block, 256, 64L * SMALL) ? NULL : block;
}

static void kin(long mib)
{
    by_calloc(mib);
    by_realloc(mib);
    by_memalign(mib);
}

FRAME(void by_new(long mib))
{
    void *(*const allocate)(size_t) = (void *(*)(size_t))dlsym(RTLD_DEFAULT, "_Znam");

    /* Allocators take one way for blocks of up to 256 KiB, and another for larger ones. */
    for (long i = 0; allocate && i < mib; i++) {
        sink = allocate(MIB / 2);
        for (int small = 0; small < 4; small++)
            sink = allocate(MIB / 8);
    }
}

FRAME(void overreach(long mib))
{
    sink = malloc(mib * MIB);
    if (realloc(sink, PTRDIFF_MAX / 2))
        abort();
}

FRAME(void brood(long mib))
{
    for (long i = 1; i <= mib; i++) {
        if (!fork()) {
            by_realloc(1);
            _exit(0);
        }
        for (int ended = 0; i % 4 == 0 && ended < 4; ended++)
            wait(NULL);
    }
}

WITHIN_FRAME void take_pages(long mib, int advice)
{
    char *start = (char *)fresh_pages((mib * MIB + HUGE_PAGE) / 4096);

    pages = start + HUGE_PAGE - (uintptr_t)start % HUGE_PAGE;
    page_bytes = mib * MIB;
    madvise(pages, page_bytes, advice);
    filled(pages, page_bytes);
}

FRAME(void map(long mib))
{
    take_pages(mib, MADV_NOHUGEPAGE);
}

FRAME(void huge(long mib))
{
    take_pages(mib, MADV_HUGEPAGE);
}

static void trim(long mib)
{
    for (long at = 0; at < page_bytes; at += page_bytes / (mib * MIB / PIECE))
        madvise(pages + at, PIECE, MADV_DONTNEED);
}

static void advise(long offset, long bytes, int advice)
{
    if (madvise(pages + offset, bytes, advice))
        err(1, "madvise");
}

static void drop(long mib)
{
    advise(0, mib * MIB, MADV_DONTNEED);
}

/* Advice about a part of a huge page splits it. */
static void split(long unused)
{
    (void)unused;
    for (long at = 0; at < page_bytes; at += HUGE_PAGE)
        advise(at, 4096, MADV_COLD);
}

static void gather(long unused)
{
    (void)unused;
    advise(0, page_bytes, MADV_HUGEPAGE);
}

static void evict(long mib)
{
    advise(0, mib * MIB, MADV_PAGEOUT);
}

FRAME(void reread(long mib))
{
    for (long at = 0; at < mib * MIB; at += 4096)
        if (((volatile char *)pages)[at] != 1)
            abort();
}

FRAME(void copy_on_write(long mib))
{
    filled(pages, mib * MIB);
}

static void fork_writer(long mib)
{
    int done[2];
    char byte = 0;

    if (pipe(done))
        abort();
    if (!fork()) {
        prctl(PR_SET_PDEATHSIG, 9);
        copy_on_write(mib);
        _exit(write(done[1], &byte, 1) == 1 && pause());
    }
    if (read(done[0], &byte, 1) != 1)
        abort();
}

FRAME(void cache(long mib))
{
    static char block[MIB];
    const int fd = open("cached", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    for (long i = 0; i < mib; i++)
        if (write(fd, block, MIB) != MIB)
            err(1, "cached");
    close(fd);
}

FRAME(void called(void))
{
    KEEP();
}

FRAME(void call(long count))
{
    for (long i = 0; i < count; i++)
        called();
}

static void pause_for_line(long unused)
{
    (void)unused;
    puts("paused");
    fflush(stdout);
    if (getchar() == EOF)
        exit(0);
}

FRAME(void laps(long mib))
{
    volatile char *block = fresh_pages(4 * MIB / 4096);

    for (;;) {
        pause_for_line(0);
        for (long i = 0; i < mib / 4; i++) {
            for (long at = 0; at < 4 * MIB; at += 4096)
                block[at] = 1;
            madvise((char *)block, 4 * MIB, MADV_DONTNEED);
        }
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*take)(long amount);
    } steps[] = {
        {"leak", leak},   {"churn", churn},         {"mixed", mixed}, {"kin", kin},
        {"new", by_new},  {"overreach", overreach}, {"brood", brood}, {"map", map},
        {"huge", huge},   {"trim", trim},           {"cache", cache}, {"fork", fork_writer},
        {"call", call},   {"drop", drop},           {"split", split}, {"gather", gather},
        {"evict", evict}, {"reread", reread},       {"laps", laps},   {"pause", pause_for_line}};

    for (int word = 1; word < argc; word++)
        for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++)
            if (!strcmp(argv[word], steps[i].name))
                steps[i].take(word + 1 < argc ? strtol(argv[word + 1], NULL, 10) : 0);
    return 0;
}
