/*
 * The self-test's workloads. Their loops are in assembly, so that no compiler changes the answers.
 * They run in a forked child, and call nothing that takes a lock.
 */
#ifndef KT_CLI_DOCTOR_WORKLOADS_H
#define KT_CLI_DOCTOR_WORKLOADS_H

#include <stdint.h>

#define CLI_SPIN_INSTRUCTIONS 4 /* in each round */
#define CLI_SPIN_LEAST_CYCLES 2

/* What a workload says that it did. */
struct cli_work {
    uint64_t rounds;
    uintptr_t spot; /* the address of the instruction that causes its event, or 0 */
    int error;      /* an errno value, or 0 */
};

typedef struct cli_work cli_workload(uint64_t size);

/* For `size` milliseconds of CPU time, in rounds that end in one taken branch: the spot. */
cli_workload cli_spin;

/* Each of the others does `size` rounds. In this one, a round has a branch that is a coin toss. */
cli_workload cli_toss_coins;

/* A round loads one word: after flushing it from every cache, or without. */
cli_workload cli_load_flushed, cli_load_cached;

/* A round writes to a new page, at the spot. */
cli_workload cli_touch_pages;

/* A round sleeps for a moment. */
cli_workload cli_nap;

/* A round writes to cli_watched_word, which a child has at the same address as its parent. */
cli_workload cli_write_word;
extern volatile uint64_t cli_watched_word;

#endif
