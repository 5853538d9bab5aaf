/*
 * tally_churn FOLDER COUNT MILLISECONDS: makes COUNT cgroups below FOLDER, eight at a time, each
 * with a process that lives that long, and removes them. Prints each one's name and cpu.stat's
 * microseconds.
 */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tally.h"

#define AT_ONCE 8

static void live(const char *name, long milliseconds)
{
    join(name);

    const uint64_t end = clock_ns(CLOCK_MONOTONIC) + (uint64_t)milliseconds * 1000000;
    touch(milliseconds * 5 + 1, 0);
    spin(milliseconds / 10);
    while (clock_ns(CLOCK_MONOTONIC) < end)
        usleep(1000);
    _exit(0);
}

static long usage_of(const char *name)
{
    char path[64], text[64] = "";

    snprintf(path, sizeof(path), "%s/cpu.stat", name);
    const int fd = open(path, O_RDONLY);
    if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
        err(1, "%s", path);
    close(fd);
    return strtol(text + strlen("usage_usec"), NULL, 10);
}

/* A process is still running its exit when its parent reaps it. */
static long final_usage_of(const char *name, long milliseconds)
{
    if (milliseconds)
        usleep(2000);
    return usage_of(name);
}

static void churn(long first, long count, long milliseconds)
{
    char name[32];

    for (long i = first; i < count; i += AT_ONCE) {
        snprintf(name, sizeof(name), "job-%ld", i);
        if (mkdir(name, 0755))
            err(1, "%s", name);
        if (!fork())
            live(name, milliseconds);
        wait(NULL);
        dprintf(STDOUT_FILENO, "%s %ld\n", name, final_usage_of(name, milliseconds));
        while (rmdir(name))
            if (errno != EBUSY)
                err(1, "%s", name);
    }
    _exit(0);
}

int main(int argc, char **argv)
{
    int status, failed = 0;

    if (argc != 4 || chdir(argv[1]))
        errx(2, "usage: tally_churn FOLDER COUNT MILLISECONDS");
    for (long first = 0; first < AT_ONCE; first++)
        if (!fork())
            churn(first, strtol(argv[2], NULL, 10), strtol(argv[3], NULL, 10));
    while (wait(&status) > 0)
        failed |= status;
    return failed != 0;
}
