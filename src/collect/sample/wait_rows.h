/* Splits one of the kernel's rows of waits into the profile's: one for each reason. */
#ifndef KT_COLLECT_SAMPLE_WAIT_ROWS_H
#define KT_COLLECT_SAMPLE_WAIT_ROWS_H

#include "collect/sample/tally.h"

/*
 * The namer holds the waiting task's stack, and the labeller its labels. `parts` are as enum
 * kt_wait_part lays them out, and `when` covers them all.
 */
int kt_wait_rows_add(struct kt_tally *tally, const struct kt_held_key *key, const uint64_t *parts,
                     struct kt_span when, struct kt_error *err);

/* Tells the profile what a sample of its waits stands for. Call it once a drain has its rows. */
int kt_wait_rows_note_weights(struct kt_tally *tally, struct kt_error *err);

#endif
