/* Turns the kernel's rows of memory into the profile's values: what was gained, and what is held.
 */
#ifndef KT_COLLECT_SAMPLE_MEMORY_ROWS_H
#define KT_COLLECT_SAMPLE_MEMORY_ROWS_H

#include "collect/sample/tally.h"

/* Adds the events to the profile. In a run of many profiles, it also clears the last drain's level.
 */
int kt_memory_rows_begin(struct kt_tally *tally, struct kt_error *err);

/*
 * The namer holds the stack, and the labeller its labels. `event` is KT_PAGES_EVENT or
 * KT_HEAP_EVENT, and `values` are as enum kt_memory_value lays them out.
 */
int kt_memory_rows_add(struct kt_tally *tally, uint32_t event, const struct kt_held_key *key,
                       const uint64_t *values, struct kt_span when, struct kt_error *err);

#endif
