/* The options of `record` that use the CPU's own records, and the events that they imply. */
#ifndef KT_CLI_RECORD_HARDWARE_H
#define KT_CLI_RECORD_HARDWARE_H

#include "cli/event_options.h"
#include "cli/output.h"
#include "collect/sampler.h"

/* Zero it, and make it the input of cli_hardware_argp. */
struct cli_hardware {
    bool latency, branches;
    unsigned least_cycles; /* 0 unless it is given */
};

extern const struct argp cli_hardware_argp;

/*
 * Resolves the events, with those that these options, `sampling->keys` and --value need, and asks
 * for them.
 */
int cli_hardware_resolve(const struct cli_hardware *hardware, const struct cli_output *output,
                         struct cli_events *events, struct kt_sampler_options *sampling,
                         struct kt_error *err);

/* Says so if the CPU gave none of what was asked for. */
void cli_hardware_summary(const struct kt_profile *profile,
                          const struct kt_sampler_options *sampling);

#endif
