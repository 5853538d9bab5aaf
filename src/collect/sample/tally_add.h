/* Puts one row into the profile, and counts what it lacks. tally.c decides when. */
#ifndef KT_COLLECT_SAMPLE_TALLY_ADD_H
#define KT_COLLECT_SAMPLE_TALLY_ADD_H

#include "collect/sample/tally.h"

/* Adds a row whose samples were taken since `since_ns`, under its stack and labels. */
int kt_tally_add_resolved(struct kt_tally *tally, const struct kt_resolved *row,
                          const struct kt_held_key *key, const uint64_t *values, uint64_t since_ns,
                          struct kt_error *err);

/* Adds values under [lost]. With a context, they stay with its cgroup. */
int kt_tally_add_lost(struct kt_tally *tally, uint32_t event, const struct kt_context *context,
                      const uint64_t *values, struct kt_error *err);

/* The same for a loss that the kernel side has not counted. */
int kt_tally_lose(struct kt_tally *tally, uint32_t event, const struct kt_context *context,
                  const uint64_t *values, const char *reason, struct kt_error *err);

#endif
