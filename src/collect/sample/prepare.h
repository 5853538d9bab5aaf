/*
 * Reads the files of the runtimes that a command is expected to start, before it starts. Otherwise
 * they are read once they have been sampled, and until then stacks lack the runtime's frames.
 */
#ifndef KT_COLLECT_SAMPLE_PREPARE_H
#define KT_COLLECT_SAMPLE_PREPARE_H

#include "collect/sample/drain.h"

/* Call it while the readers are idle and nothing is sampled. */
void kt_sampler_prepare_runtimes(struct kt_sampler *sampler);

#endif
