/*
 * Adds the kernel's rows to a profile. Rows are held from when they are taken until they are ready,
 * which for nearly all is within the same drain. One thread at a time.
 */
#ifndef KT_COLLECT_SAMPLE_TALLY_H
#define KT_COLLECT_SAMPLE_TALLY_H

#include "collect/sample/clues.h"
#include "collect/sample/condenser.h"
#include "collect/sample/held.h"
#include "collect/sample/labels.h"
#include "collect/sample/scale.h"

struct kt_memory_columns {
    struct kt_event_columns gained, held, held_at_exit;
};

struct kt_tally {
    const struct kt_sample_plan *plan;
    struct kt_announced *announced;
    struct kt_sample_control *control; /* the kernel side's */
    struct kt_namer namer;
    struct kt_labeller labeller;
    struct kt_event_columns columns[KT_MAX_SAMPLED_EVENTS], asleep, runnable;
    struct kt_memory_columns memory[2]; /* of pages, and of the heap */
    struct kt_event_columns weight, timed, branches[KT_BRANCH_VALUE_COUNT];
    struct kt_scale scales[KT_MAX_SAMPLED_EVENTS];
    struct kt_held_rows held;
    struct kt_held_rows parked; /* their JIT frames wait for a perf map to be written */
    struct kt_resolved row;     /* the one at hand */
    /* What each tenant has put into the profile: in all, and in frames, which outlast its rows. */
    struct kt_shares profile_bytes, frame_bytes;
    struct kt_condenser condenser;
    struct kt_clues clues;
    uint64_t began_unix_ns;                     /* slices count from it */
    struct kt_span drained;                     /* the time that the drain at hand covers */
    uint64_t wait_weights[KT_WAIT_CLASS_COUNT]; /* of the heaviest samples in the drain before */
    bool condensing;
    bool has_jits; /* set it before rows are taken */
    uint64_t lost, truncated;
};

/* The arguments must outlive it. */
void kt_tally_init(struct kt_tally *tally, const struct kt_sample_plan *plan,
                   struct kt_scope *scope, struct kt_announced *announced,
                   struct kt_sample_control *control);
void kt_tally_free(struct kt_tally *tally);

/*
 * Holds a row whose samples were taken since `from_ns`. `values` are as enum kt_row_value lays them
 * out. This and kt_tally_ask may be called between drains too.
 */
int kt_tally_take(struct kt_tally *tally, const struct kt_whole_key *whole, const uint64_t *values,
                  uint64_t from_ns, struct kt_error *err);

/* Asks for the names that the held rows lack, and returns how many rows are not ready. */
size_t kt_tally_ask(struct kt_tally *tally);

/* Begins a drain into `profile`. */
int kt_tally_begin(struct kt_tally *tally, struct kt_profile *profile, struct kt_error *err);

/* Holds again the parked rows whose perf maps have been let go of. */
int kt_tally_unpark(struct kt_tally *tally, struct kt_error *err);

/* Adds the rows that are ready, those that have waited too long, and with `all` the rest. */
int kt_tally_add_rows(struct kt_tally *tally, bool all, struct kt_error *err);

/* Keeps all that is needed to read `key` at a later drain. Call it at each drain until then. */
void kt_tally_await(struct kt_tally *tally, const struct kt_row_key *key);

/* Does so for the parked rows. Call it before each sweep. */
void kt_tally_keep_parked(struct kt_tally *tally);

/* Keeps, under [lost], the values of an event, of waits, memory or branches that have no stack. */
int kt_tally_lost(struct kt_tally *tally, uint32_t event, const uint64_t *values,
                  struct kt_error *err);

/* Keeps, under [after the last sample], what the members of a :S group counted from then on. */
int kt_tally_remainder(struct kt_tally *tally, uint32_t leader, const uint64_t *values,
                       struct kt_error *err);

/* Adds values to the profile, under the namer's stack and the labeller's labels. */
int kt_tally_add(struct kt_tally *tally, const struct kt_value *values, size_t count,
                 struct kt_span when, struct kt_error *err);

/* Counts a loss, unless `count` is 0. */
int kt_tally_loss(struct kt_tally *tally, const char *kind, const char *reason, uint64_t count,
                  struct kt_error *err);

#endif
