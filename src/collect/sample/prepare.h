/*
 * Reads the files of the runtimes that are expected, before sampling begins. Otherwise they are
 * read once they have been sampled, and until then stacks lack the runtime's frames.
 */
#ifndef KT_COLLECT_SAMPLE_PREPARE_H
#define KT_COLLECT_SAMPLE_PREPARE_H

#include "collect/sample/drain.h"

void kt_sampler_prepare_runtimes(struct kt_sampler *sampler);

#endif
