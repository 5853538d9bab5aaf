/*
 * For LD_PRELOAD. Makes a machine whose counters are wrong: with SWAP_EVENT='TYPE CONFIG TYPE
 * CONFIG', a request for the first perf event opens the second. A first CONFIG of -1 matches any.
 */
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MOST_ARGUMENTS 6

static void swap(struct perf_event_attr *attr)
{
    char *text = getenv("SWAP_EVENT");
    long numbers[4];

    if (!text)
        abort();
    for (int i = 0; i < 4; i++)
        numbers[i] = strtol(text, &text, 10);
    if (attr->type != numbers[0] || (numbers[1] >= 0 && attr->config != (__u64)numbers[1]))
        return;
    attr->type = (__u32)numbers[2];
    attr->config = (__u64)numbers[3];
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's is a reserved name.
long syscall(long number, ...)
{
    long (*const real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    void *words[MOST_ARGUMENTS];
    struct perf_event_attr attr;
    va_list arguments;

    va_start(arguments, number);
    for (int i = 0; i < MOST_ARGUMENTS; i++)
        words[i] = va_arg(arguments, void *);
    va_end(arguments);
    if (number == SYS_perf_event_open) {
        attr = *(const struct perf_event_attr *)words[0];
        swap(&attr);
        words[0] = &attr;
    }
    return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
