/*
 * Guesses which runtimes a command is about to start, or a process is running, so that they can be
 * made ready before the first sample. A wrong guess costs only that time, and a missing one the
 * first moments' frames. Nothing that is guessed is run: the user may not trust it.
 */
#ifndef KT_COLLECT_RUNTIME_EXPECT_H
#define KT_COLLECT_RUNTIME_EXPECT_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct kt_expected_file {
    const char *path;    /* absolute, and without links */
    pid_t pid;           /* that sees it there */
    uint64_t start, end; /* where that has it mapped, if it does */
};

struct kt_expecter {
    /* Is offered each guess. Returns whether the file holds a runtime. */
    bool (*try_file)(void *context, const struct kt_expected_file *file);
    void *context;
};

/*
 * Goes through the runtimes that the command's words name, or its script's first line, and offers
 * each one's program and then the libraries that may hold it. Returns them as a set of
 * 1 << enum kt_runtime_kind. `command` may be NULL.
 */
unsigned kt_expect_of_command(char *const *command, struct kt_expecter expecter);

/* Offers, once each, the files of these processes that have a runtime's name. */
void kt_expect_of_processes(const pid_t *pids, size_t count, struct kt_expecter expecter);

#endif
