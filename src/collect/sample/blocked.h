/* Finds the waits that began before the run: user space's side of bpf/sample/blocked.h. */
#ifndef KT_COLLECT_SAMPLE_BLOCKED_H
#define KT_COLLECT_SAMPLE_BLOCKED_H

#include "collect/sample/program.h"

/*
 * Call it once switches are followed and announcements are read, before the run begins. It takes 5
 * s at most, or 21 s if it is `patient`, and ends at a signal to end. A task whose stack could not
 * be read by then waits under [truncated].
 */
int kt_blocked_find(const struct kt_sample_program *program, bool patient, struct kt_error *err);

#endif
