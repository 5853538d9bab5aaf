/* record's options -t, -C and -u, which narrow a target to some of its tasks. */
#ifndef KT_CLI_RECORD_TASKS_H
#define KT_CLI_RECORD_TASKS_H

#include "cli/run.h"
#include "collect/sampler.h"

/* Its input is a struct kt_task_filter. */
extern const struct argp cli_tasks_argp;

/*
 * As in perf, each also names a target: -t its threads' processes, and -C or -u the whole machine
 * unless another was given.
 */
int cli_tasks_complete(const struct kt_task_filter *tasks, struct cli_target *target,
                       struct kt_error *err);

#endif
