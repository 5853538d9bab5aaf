/*
 * The in-memory profile: rows of values, keyed by labels and a stack. It copies every string that
 * it is given, and cleans it with kt_clean_text.
 */
#ifndef KT_PROFILE_PROFILE_H
#define KT_PROFILE_PROFILE_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/error.h"
#include "base/labels.h"
#include "base/util.h"
#include "profile/frame_kind.h"
#include "profile/levels.h"

#define KT_PROFILE_MAX_EVENTS 128
#define KT_PROFILE_MAX_LABELS 128  /* on one row */
#define KT_PROFILE_MAX_DEPTH 65536 /* frames in one stack */
#define KT_NO_COLUMN UINT32_MAX

/* The names of the values that a CPU's own records give. */
#define KT_WEIGHT_VALUE "weight"
#define KT_TIMED_VALUE "timed-accesses"
#define KT_TAKEN_VALUE "taken"
#define KT_MISPREDICTED_VALUE "mispredicted"
#define KT_PREDICTED_VALUE "predicted"

#define KT_GPU_SAMPLES "gpu-samples" /* the event at which a GPU's other values are read */

/* The labels that a sampler can give. */
enum kt_key {
    KT_KEY_COMM = 1 << 0,
    KT_KEY_PID = 1 << 1,
    KT_KEY_TID = 1 << 2,
    KT_KEY_CGROUP = 1 << 3,
    KT_KEY_CPU = 1 << 4,
    KT_KEY_DATA = 1 << 5,
    KT_KEY_WAIT = 1 << 6,   /* wait and behind, which rows of waits have in any case */
    KT_KEY_MEMORY = 1 << 7, /* which rows of pages have in any case */
    KT_KEY_SOURCE = 1 << 8, /* it brings the value "weight" with it */
    KT_KEY_NODE = 1 << 9,
};

/* Strings other than `function` may be NULL. The kernel's own image needs no module_path. */
struct kt_frame {
    const char *function;     /* demangled, or FILE+0xOFFSET */
    const char *linkage_name; /* where it differs */
    const char *source_file;
    const char *module_path;
    const char *build_id; /* hexadecimal */
    uint64_t address;     /* offset in the module */
    uint32_t line;
    enum kt_frame_kind kind;
    bool inlined;        /* into the frame before it, which has the same address */
    uint32_t start_line; /* where the function is declared, which Go's optimiser needs; or 0 */
};

/* Where an event's values go. */
struct kt_event_columns {
    uint32_t total;
    uint32_t samples; /* KT_NO_COLUMN unless the event was sampled on its own */
};

struct kt_value {
    uint32_t column;
    double amount; /* never negative; whole numbers are exact up to 2^53 */
};

struct kt_sample {
    const uint32_t *frames; /* ids, outermost first */
    size_t depth;
    const struct kt_label *labels;
    size_t label_count;
    const struct kt_value *values;
    size_t value_count;
};

/* How an event shared a hardware counter with others. The times are sums over CPUs, or 0. */
struct kt_multiplexing {
    double enabled_ns, running_ns;
    double samples_per_turn; /* taken in one turn on the counter; the most in any part of the run */
};

struct kt_profile_event {
    const char *name; /* the spec, as the user spelled it */
    const char *unit; /* "nanoseconds", "count", or another tool's, such as "bytes" */
    uint64_t period;  /* 0 if it varies */
    struct kt_event_columns columns;
    uint32_t evidence; /* the column that counts the samples behind its totals, or KT_NO_COLUMN */
    bool mixed_rates;  /* it joins recordings whose samples are not worth the same */
    struct kt_multiplexing multiplexing; /* its totals are already scaled for this */
};

/* One distinct pair of labels and stack. Valid until the profile next changes. */
struct kt_row {
    const uint32_t *frames; /* ids, outermost first */
    size_t depth;
    const struct kt_label *labels; /* sorted by key */
    size_t label_count;
    const double *values; /* one a column; 0 where the row lacks the event */
    uint32_t stack_id;    /* dense: below kt_profile_stack_count */
    uint32_t labels_id;   /* the same for rows with the same labels */
};

struct kt_loss {
    const char *kind, *reason;
    uint64_t count;
};

struct kt_profile;

struct kt_profile *kt_profile_new(void);
void kt_profile_free(struct kt_profile *profile);
KT_DEFINE_CLEANUP(struct kt_profile, kt_profile_free)

/* Removes all but the frames, which keep their ids. */
void kt_profile_clear(struct kt_profile *profile);

/* Never the same for two profiles of one process, so that frame ids can be cached against it. */
uint64_t kt_profile_serial(const struct kt_profile *profile);

/*
 * Finds or adds an event's columns. `unit` is "nanoseconds" or "count". `period` is the usual
 * amount between two samples, or 0 if it varies. An event that is not sampled is taken to be read
 * at the samples of the last one that is, except for "off-cpu", "runnable" and "wall".
 */
int kt_profile_add_event(struct kt_profile *profile, const char *name, const char *unit,
                         bool sampled, uint64_t period, struct kt_event_columns *columns,
                         struct kt_error *err);

/* Says which samples the event with this total column was read at; KT_NO_COLUMN for none. */
void kt_profile_set_evidence(struct kt_profile *profile, uint32_t total, uint32_t evidence);

/* Forgets the rates at which the event with this total column was sampled, and gives it one. */
void kt_profile_set_period(struct kt_profile *profile, uint32_t total, uint64_t period);

/* These add to what is known of the event with this total column. */
void kt_profile_mix_rates(struct kt_profile *profile, uint32_t total);
void kt_profile_add_multiplexing(struct kt_profile *profile, uint32_t total,
                                 struct kt_multiplexing more);

/* The share of the time that the event was counted; 1 unless it was multiplexed. */
static inline double kt_counted_share(const struct kt_profile_event *event)
{
    const struct kt_multiplexing *times = &event->multiplexing;

    return times->running_ns < times->enabled_ns ? times->running_ns / times->enabled_ns : 1;
}

/* A level is what was held at one time. Over time it has a mean, not a sum. */
static inline bool kt_event_is_level(const struct kt_profile_event *event)
{
    return !strcmp(event->unit, "bytes") &&
           (!strcmp(event->name, "resident") || !strcmp(event->name, "heap"));
}

/* Whether its samples differ in what they are worth, as those of sizes and of latencies do. */
static inline bool kt_event_is_weighed(const struct kt_profile_event *event)
{
    return !strcmp(event->unit, "bytes") || !strcmp(event->name, KT_WEIGHT_VALUE);
}

/* Finds or adds a frame. */
int kt_profile_add_frame(struct kt_profile *profile, const struct kt_frame *frame, uint32_t *id,
                         struct kt_error *err);

/* Adds the values to the row with these labels and this stack. */
int kt_profile_add_sample(struct kt_profile *profile, const struct kt_sample *sample,
                          struct kt_error *err);

/* From now on, keeps when samples fell, in slices counted from the origin of the first call. */
void kt_profile_keep_times(struct kt_profile *profile, uint64_t origin_unix_ns);

/*
 * Adds a sample that fell within `when`, or a wait that lasted for it. A profile that keeps no
 * times ignores `when`. One that does takes samples without a time as spread over its whole span.
 */
int kt_profile_add_sample_at(struct kt_profile *profile, const struct kt_sample *sample,
                             struct kt_span when, struct kt_error *err);

/* Says that no time is known better than this, or that some are not. */
void kt_profile_coarsen(struct kt_profile *profile, uint64_t slice_ns);
void kt_profile_blur(struct kt_profile *profile, uint64_t blur_ns);

/*
 * The steps of kt_profile_add_sample_at. The first finds or adds the sample's row, and ignores its
 * values. The last says when a part of a value that was already added fell.
 */
int kt_profile_find_row(struct kt_profile *profile, const struct kt_sample *sample, uint32_t *row,
                        struct kt_error *err);
void kt_profile_add_value(struct kt_profile *profile, uint32_t row, struct kt_value value);
int kt_profile_add_moment(struct kt_profile *profile, uint32_t row, struct kt_value value,
                          struct kt_span when, struct kt_error *err);

/* Makes the column `sum`, in each row, the sum of the columns `parts`. */
void kt_profile_set_sum(struct kt_profile *profile, uint32_t sum, const uint32_t *parts,
                        size_t part_count);

/* For merging only. */
struct kt_levels *kt_profile_levels(struct kt_profile *profile);

/* Points the row, which holds nothing but labels, at others. They must last until the next call. */
typedef void kt_relabeller(struct kt_row *row, void *context);

/* Replaces each distinct set of labels. No two may become the same. A failure changes no row. */
int kt_profile_relabel(struct kt_profile *profile, kt_relabeller *relabel, void *context,
                       struct kt_error *err);

/* Adds to a count of what was dropped or cut short, such as "lost", "maps_full". */
int kt_profile_add_loss(struct kt_profile *profile, const char *kind, const char *reason,
                        uint64_t count, struct kt_error *err);

/* Notes that this time was measured. The span widens to it, and any time between is a gap. */
int kt_profile_cover(struct kt_profile *profile, struct kt_span span, struct kt_error *err);

/* The same for all that the other profile measured. */
int kt_profile_cover_like(struct kt_profile *profile, const struct kt_profile *other,
                          struct kt_error *err);

/* Keeps the part of a gap that lies in the span, and after the other gaps. */
int kt_profile_add_gap(struct kt_profile *profile, struct kt_span gap, struct kt_error *err);

/* Replaces the span, and keeps the gaps that lie in the new one. It changes no value. */
void kt_profile_set_span(struct kt_profile *profile, struct kt_span span);

/* Keeps a line of free text, once. */
int kt_profile_add_comment(struct kt_profile *profile, const char *text, struct kt_error *err);

/*
 * Reading. Everything is numbered from 0 in order of first sight. Strings last as long as the
 * profile, and equal strings of one profile are the same pointer; other pointers last until it
 * next changes.
 */
size_t kt_profile_event_count(const struct kt_profile *profile);
const struct kt_profile_event *kt_profile_event(const struct kt_profile *profile, size_t index);

size_t kt_profile_column_count(const struct kt_profile *profile);
/* Each column's sum over all rows. */
const double *kt_profile_totals(const struct kt_profile *profile);
/* The event that a column belongs to. */
const struct kt_profile_event *kt_profile_column_event(const struct kt_profile *profile,
                                                       uint32_t column);

size_t kt_profile_row_count(const struct kt_profile *profile);
struct kt_row kt_profile_row(const struct kt_profile *profile, size_t index);
size_t kt_profile_stack_count(const struct kt_profile *profile);
/* NULL if the row lacks the label. */
const char *kt_row_label(const struct kt_row *row, const char *key);

size_t kt_profile_frame_count(const struct kt_profile *profile);
const struct kt_frame *kt_profile_frame(const struct kt_profile *profile, uint32_t id);

/*
 * A name is a frame as folded output shows it: with "_[k]" or " (FILE:LINE)", and ':' for ';'.
 * Frames at different addresses of one function share a name.
 */
size_t kt_profile_name_count(const struct kt_profile *profile);
const char *kt_profile_name(const struct kt_profile *profile, uint32_t name_id);
uint32_t kt_profile_frame_name_id(const struct kt_profile *profile, uint32_t frame_id);
const char *kt_profile_frame_name(const struct kt_profile *profile, uint32_t frame_id);

size_t kt_profile_loss_count(const struct kt_profile *profile);
const struct kt_loss *kt_profile_loss(const struct kt_profile *profile, size_t index);
size_t kt_profile_comment_count(const struct kt_profile *profile);
const char *kt_profile_comment(const struct kt_profile *profile, size_t index);
struct kt_span kt_profile_span(const struct kt_profile *profile);
const struct kt_span *kt_profile_gaps(const struct kt_profile *profile, size_t *count);

/* The span less its gaps: what a rate is divided by, and a level is priced for. */
uint64_t kt_profile_measured_ns(const struct kt_profile *profile);
/* Its slice_ns is 0 if the profile keeps no times. */
const struct kt_timeline *kt_profile_timeline(const struct kt_profile *profile);

#endif
