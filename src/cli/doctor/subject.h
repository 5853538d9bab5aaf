/* The child process in which a workload runs, on one CPU and only when it is told to. */
#ifndef KT_CLI_DOCTOR_SUBJECT_H
#define KT_CLI_DOCTOR_SUBJECT_H

#include <sys/types.h>

#include "base/error.h"
#include "cli/doctor/workloads.h"

/* The measured run lies below so many calls of one function by itself, and a rehearsal below none.
 */
#define CLI_SUBJECT_DEPTH 24

struct cli_subject {
    pid_t pid; /* 0 before it starts */
    int socket;
};

/* What is known about the measured run without asking ktally. */
struct cli_truth {
    struct cli_work work;
    uint64_t cpu_ns, switches; /* as the scheduler counted them */
    uint64_t elapsed_ns;
};

/* Call it while this process has one thread. The subject must be ended even if it fails. */
int cli_subject_start(struct cli_subject *subject, cli_workload *workload, int cpu,
                      struct kt_error *err);
void cli_subject_end(struct cli_subject *subject);

/* Runs the workload, so that the measured run finds its pages mapped and its files known. */
int cli_subject_rehearse(const struct cli_subject *subject, uint64_t size, struct kt_error *err);

/* The measured run. The child has exited when this returns. */
int cli_subject_run(const struct cli_subject *subject, uint64_t size, struct cli_truth *truth,
                    struct kt_error *err);

#endif
