/* Gives open waits their user stacks; bpf/sample/blocked.h is the other side. */
#ifndef KT_COLLECT_SAMPLE_BLOCKED_H
#define KT_COLLECT_SAMPLE_BLOCKED_H

#include "collect/sample/program.h"

/* How long to wait for the files that stacks point into to be opened, and for everything. */
struct kt_blocked_patience {
    uint64_t for_files_ns, in_all_ns;
};

/*
 * Call it while waits are followed and files are being read. A stack that is not whole in time
 * stays truncated. `abandoned` is set to a child process that even SIGKILL did not end, or to 0.
 */
int kt_blocked_find(const struct kt_sample_program *program, struct kt_blocked_patience patience,
                    pid_t *abandoned, struct kt_error *err);

#endif
