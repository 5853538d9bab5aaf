/* Finds the waits that began before the run: user space's side of bpf/sample/blocked.h. */
#ifndef KT_COLLECT_SAMPLE_BLOCKED_H
#define KT_COLLECT_SAMPLE_BLOCKED_H

#include "collect/sample/program.h"

/*
 * Call it once switches are followed and announcements are read, before the run begins. It takes a
 * few seconds at most. A task whose stack could not be read by then waits under [truncated].
 */
int kt_blocked_find(const struct kt_sample_program *program, struct kt_error *err);

#endif
