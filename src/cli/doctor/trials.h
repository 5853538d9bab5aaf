/* The self-test's trials: what each runs, how it is measured, and which results are right. */
#ifndef KT_CLI_DOCTOR_TRIALS_H
#define KT_CLI_DOCTOR_TRIALS_H

#include <stdbool.h>
#include <stddef.h>

#include "cli/doctor/workloads.h"

/* What the expected value is a multiple of. */
enum cli_basis {
    CLI_BASIS_ROUNDS,
    CLI_BASIS_SWITCHES,
    CLI_BASIS_CPU_TIME,
    CLI_BASIS_CLOCK, /* CPU time too, but a hypervisor may steal more, up to the elapsed time */
    CLI_BASIS_COUNT, /* the same event, counted while it is sampled */
};

struct cli_trial {
    const char *name;
    const char *about;   /* what is compared with what */
    const char *feature; /* what a machine lacks if the event does not open */
    const char *event;   /* NULL for the CPU time that bills use */
    cli_workload *workload;
    uint64_t size;
    uint64_t period; /* 0 if the event is counted rather than sampled */
    double low, expected, high;
    enum cli_basis basis;
    bool hardware;    /* it runs on each type of core */
    bool watches;     /* the event is a watchpoint's length and mode, which follow the address */
    bool multiplexes; /* the event is opened more often than any PMU has counters */
    bool precise;
    bool at_spot; /* a sample counts only if it names the very instruction */
};

extern const struct cli_trial cli_trials[];
extern const size_t cli_trial_count;

#endif
