/*
 * Guesses which runtimes a command is about to start, so that they can be made ready before its
 * first sample. A wrong guess costs only that time, and a missing one the first moments' frames.
 * Nothing that is guessed is run: a word may name a file that the user does not trust.
 */
#ifndef KT_COLLECT_RUNTIME_EXPECT_H
#define KT_COLLECT_RUNTIME_EXPECT_H

#include <stdbool.h>

struct kt_expecter {
    /* Is offered a file, by a path without links. Returns whether that holds a runtime. */
    bool (*try_file)(void *context, const char *path);
    void *context;
};

/*
 * Goes through the runtimes that the command's words name, or its script's first line, and offers
 * each one's program and then the libraries that may hold it. Returns them as a set of
 * 1 << enum kt_runtime_kind. `command` may be NULL.
 */
unsigned kt_runtimes_expected(char *const *command, struct kt_expecter expecter);

#endif
