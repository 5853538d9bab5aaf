/* Runs one trial's workload under the counter or the sampler that every other command uses. */
#ifndef KT_CLI_DOCTOR_MEASURE_H
#define KT_CLI_DOCTOR_MEASURE_H

#include "cli/doctor/subject.h"
#include "cli/doctor/trials.h"
#include "event/event.h"

struct cli_reading {
    struct cli_truth truth;
    double counted;       /* scaled, and the mean of all events; NaN if one had no turn */
    double counted_share; /* the least share of its time for which an event held a counter */
    double sampled;       /* the total of all samples */
    double sampled_right; /* of those with the right stack */
    uint64_t skipped_overflows, throttles;
};

int cli_measure(const struct cli_trial *trial, const struct kt_event_list *events, int cpu,
                struct cli_reading *reading, struct kt_error *err);

#endif
