/*
 * Has the kernel touch a word at WATCHED, for a watchpoint there. On x86 such a hit enters the
 * kernel as an NMI does. The word lies on a thread's stack, so a sampler's unwinder reads it too.
 *
 *   watched ROUNDS ACTIVITY   Each round has time(2) write the word, and then does one of `rest`,
 *                             `spin`, `call`, `nap` or `touch`, for another event to sample. It
 *                             prints how often the word was hit, by a watchpoint of its own.
 *   watched kernel|user ID    Writes the word from that mode, with the stack pointer in a page that
 *                             is not in memory, so that an unwinder takes a page fault. ID is that
 *                             of the tracepoint exceptions:page_fault_kernel. It prints the number
 *                             of those faults, and of those that the kernel marked as in an NMI.
 */
#include <alloca.h>
#include <err.h>
#include <inttypes.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "burn.h"

#ifdef __x86_64__

#define STACK 0x10000000UL
#define STACK_BYTES 0x20000UL
#define WATCHED (STACK + STACK_BYTES - 0x3800)
/* Is hit just as often. QEMU tells of one watchpoint for each access, so two cannot share a word.
 */
#define TWIN (WATCHED + 8)
#define ABSENT_PAGE STACK
#define PAGE_BYTES 4096
#define TRACE_FLAG_NMI 0x40 /* in a tracepoint's common_flags, from the preempt count */
#define ENOUGH_FAULTS 50
#define MOST_TRIES 6000

struct job {
    long rounds;
    const char *activity;
};

static int open_counter(struct perf_event_attr attr)
{
    attr.size = sizeof(attr);
    attr.inherit = 1;

    const int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
    if (fd < 0)
        err(1, "cannot open a counter");
    return fd;
}

static uint64_t read_counter(int fd)
{
    uint64_t count;

    if (read(fd, &count, sizeof(count)) != sizeof(count))
        err(1, "cannot read a counter");
    return count;
}

FRAME(void hit(void))
{
    syscall(SYS_time, WATCHED);
    syscall(SYS_time, TWIN);
}

FRAME(void act(const char *activity))
{
    if (!strcmp(activity, "spin")) {
        for (int i = 0; i < 200000; i++)
            KEEP();
    } else if (!strcmp(activity, "call")) {
        syscall(SYS_getppid);
    } else if (!strcmp(activity, "nap")) {
        usleep(50);
    } else if (!strcmp(activity, "touch")) {
        volatile char *pages = fresh_pages(32);
        for (size_t i = 0; i < 32; i++)
            pages[i * PAGE_BYTES] = 1;
        munmap((void *)pages, 32UL * PAGE_BYTES);
    }
}

/* Its frame ends just below the word, which is then in the first block that an unwinder reads. */
FRAME(void *work(void *argument))
{
    const struct job *job = argument;
    void *gap = alloca((uintptr_t)__builtin_frame_address(0) - WATCHED + 64);

    __asm__ volatile("" : : "r"(gap) : "memory");
    for (long i = 0; i < job->rounds; i++) {
        hit();
        act(job->activity);
        /* Time for the unwind tables, which the first round has asked for. */
        if (!i)
            usleep(500000);
    }
    return NULL;
}

static void count_hits(struct job job)
{
    const int counter = open_counter((struct perf_event_attr){.type = PERF_TYPE_BREAKPOINT,
                                                              .bp_type = HW_BREAKPOINT_RW,
                                                              .bp_addr = TWIN,
                                                              .bp_len = HW_BREAKPOINT_LEN_1});
    pthread_attr_t attributes;
    pthread_t thread;

    if (pthread_attr_init(&attributes) ||
        pthread_attr_setstack(&attributes, (void *)STACK, STACK_BYTES) ||
        pthread_create(&thread, &attributes, work, &job) || pthread_join(thread, NULL))
        errx(1, "cannot run a thread");
    printf("%" PRIu64 "\n", read_counter(counter));
}

FRAME(void hit_without_stack(bool in_kernel))
{
    uintptr_t other_stack = ABSENT_PAGE + PAGE_BYTES / 2;
    long number = SYS_time;

    if (in_kernel)
        __asm__ volatile("xchg %0, %%rsp; syscall; xchg %0, %%rsp"
                         : "+d"(other_stack), "+a"(number)
                         : "D"(WATCHED)
                         : "rcx", "r11", "memory");
    else
        __asm__ volatile("xchg %0, %%rsp; movb $1, (%1); xchg %0, %%rsp"
                         : "+d"(other_stack)
                         : "D"(WATCHED)
                         : "memory");
}

static int open_faults(uint64_t tracepoint, bool in_nmi)
{
    const int fd =
        open_counter((struct perf_event_attr){.type = PERF_TYPE_TRACEPOINT, .config = tracepoint});
    char filter[128];
    const int length = snprintf(filter, sizeof(filter), "address >= %lu && address < %lu",
                                ABSENT_PAGE, ABSENT_PAGE + PAGE_BYTES);

    if (in_nmi)
        snprintf(filter + length, sizeof(filter) - length, " && common_flags & %d", TRACE_FLAG_NMI);
    if (ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter) || ioctl(fd, PERF_EVENT_IOC_RESET, 0))
        err(1, "cannot filter page faults");
    return fd;
}

static void count_faults(bool in_kernel, uint64_t tracepoint)
{
    const int all = open_faults(tracepoint, false), in_nmi = open_faults(tracepoint, true);

    for (int i = 0; i < MOST_TRIES && read_counter(all) < ENOUGH_FAULTS; i++) {
        hit_without_stack(in_kernel);
        usleep(5000);
    }
    printf("%" PRIu64 " %" PRIu64 "\n", read_counter(all), read_counter(in_nmi));
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "give ROUNDS ACTIVITY, or a mode and a tracepoint's id");
    if (mmap((void *)STACK, STACK_BYTES, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED)
        err(1, "cannot map the stack");
    /* Brings the word's page into memory, without a hit. */
    ((volatile char *)WATCHED)[-64] = 1;
    if (!strcmp(argv[1], "kernel") || !strcmp(argv[1], "user"))
        count_faults(!strcmp(argv[1], "kernel"), strtoull(argv[2], NULL, 10));
    else
        count_hits((struct job){strtol(argv[1], NULL, 10), argv[2]});
    return 0;
}

#else

int main(void)
{
    errx(2, "only x86 takes a watchpoint's hit as an NMI");
}

#endif
