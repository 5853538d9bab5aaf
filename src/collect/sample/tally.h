/* Adds the kernel's rows to a profile, and holds back those that cannot be read yet. */
#ifndef KT_COLLECT_SAMPLE_TALLY_H
#define KT_COLLECT_SAMPLE_TALLY_H

#include "collect/sample/labels.h"
#include "collect/sample/namer.h"
#include "collect/sample/scale.h"

struct kt_held_row {
    struct kt_row_key key;
    uint64_t values[KT_VALUE_COUNT];
};

struct kt_held_rows {
    struct kt_intern keys;
    KT_VEC(struct kt_held_row) rows;
};

struct kt_tally {
    const struct kt_sample_plan *plan;
    struct kt_announced *announced;
    struct kt_namer namer;
    struct kt_labeller labeller;
    struct kt_event_columns columns[KT_MAX_SAMPLED_EVENTS], asleep, runnable;
    struct kt_scale scales[KT_MAX_SAMPLED_EVENTS];
    struct kt_held_rows unfinished;     /* their stacks wait for a table */
    struct kt_held_rows unnamed;        /* their JIT frames wait for a perf map */
    struct kt_known_stack user, kernel; /* of the row at hand */
    uint64_t epoch;
    bool last_drain;
    uint64_t lost, truncated;
};

/* The arguments must outlive it. */
int kt_tally_init(struct kt_tally *tally, const struct kt_sample_plan *plan, struct kt_scope *scope,
                  struct kt_announced *announced, struct kt_error *err);
void kt_tally_free(struct kt_tally *tally);

/* Begins a drain into `profile`, with the rows that were held back. The last holds none back. */
int kt_tally_begin(struct kt_tally *tally, struct kt_profile *profile, uint64_t epoch,
                   bool last_drain, struct kt_error *err);

/* `values` are a row's, as enum kt_row_value lays them out. */
int kt_tally_row(struct kt_tally *tally, const struct kt_row_key *key, const uint64_t *values,
                 struct kt_error *err);

/* Keeps all that is needed to read `key` at a later drain. Call it at each drain until then. */
void kt_tally_await(struct kt_tally *tally, const struct kt_row_key *key);

/* Keeps, under [lost], the values of an event or of KT_OFF_CPU_EVENT that have no stack. */
int kt_tally_lost(struct kt_tally *tally, uint32_t event, const uint64_t *values,
                  struct kt_error *err);

/* Counts a loss, unless `count` is 0. */
int kt_tally_loss(struct kt_tally *tally, const char *kind, const char *reason, uint64_t count,
                  struct kt_error *err);

#endif
