/*
 * Guesses which runtimes a command is about to start, so that their stages are loaded before its
 * first sample. A wrong guess costs only the loading, and a missing one the first moments' frames.
 */
#ifndef KT_COLLECT_RUNTIME_EXPECT_H
#define KT_COLLECT_RUNTIME_EXPECT_H

/* A set of 1 << enum kt_runtime_kind: those that its words name, or its script's first line. */
unsigned kt_runtimes_expected(char *const *command);

#endif
