/* What `record` says on standard error: its progress, and what it took and lost. */
#ifndef KT_CLI_RECORD_SUMMARY_H
#define KT_CLI_RECORD_SUMMARY_H

#include "collect/sampler.h"

/* For a terminal: a line that overwrites itself, and its removal. */
void cli_record_progress(const struct kt_sampler *sampler, uint64_t elapsed_ns);
void cli_record_progress_end(void);

void cli_record_summary(const struct kt_sampler *sampler, const struct kt_profile *profile,
                        bool verbose);

#endif
