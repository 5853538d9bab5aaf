/* What the CPU's own records add to a profile: the weights and keys of accesses, and branches. */
#ifndef KT_COLLECT_SAMPLE_HARDWARE_ROWS_H
#define KT_COLLECT_SAMPLE_HARDWARE_ROWS_H

#include "collect/sample/tally.h"

/* A kind of loss, which counts records rather than samples. */
#define KT_LOST_BRANCHES "lost_branches"

/* Adds the plan's columns to the tally's profile. The second adds only that of "weight". */
int kt_hardware_rows_begin(struct kt_tally *tally, struct kt_error *err);
int kt_hardware_rows_add_weight(struct kt_tally *tally, struct kt_error *err);

/* Says that the weight is scaled, if the events behind it were multiplexed in this drain. */
void kt_hardware_rows_note_turns(struct kt_tally *tally);

/* Adds the keys `source` and `node` to the labeller's, where the context's event has them. */
void kt_access_label(struct kt_tally *tally, const struct kt_context *context);

/* Gives the amounts of a sampled event's row that come from latencies, and returns how many. */
size_t kt_access_amounts(const struct kt_tally *tally, uint32_t event, const uint64_t *values,
                         struct kt_value amounts[static KT_ACCESS_VALUE_COUNT]);

/* Pushes a branch's source and then its target. Each is one frame, and those inlined into it. */
int kt_branch_push(struct kt_namer *namer, const struct kt_context *context,
                   const struct kt_held_key *key, struct kt_error *err);

/* Adds the values of enum kt_branch_value, under the namer's stack and the labeller's labels. */
int kt_branch_rows_add(struct kt_tally *tally, const uint64_t *values, struct kt_span when,
                       struct kt_error *err);

#endif
