/*
 * libktally: sample stacks, count events and evaluate metrics from inside a program.
 * Build with `pkg-config --cflags --libs ktally`.
 *
 * Errors. A function that returns int gives 0, or -1 with a message in `error`, which may be NULL.
 * The library never prints or exits.
 *
 * Ownership. A handle from _new, _start or _read is the caller's, and goes back through its _free,
 * which accepts NULL. Arguments are borrowed only for the call unless a function says otherwise.
 * A returned string belongs to its handle. An index that is out of range gives NULL, 0 or NaN.
 *
 * Threads. Any number may read one handle through const pointers; a call that changes it must have
 * it to itself. Handles that were not passed to one another are independent.
 */
#ifndef KTALLY_KTALLY_H
#define KTALLY_KTALLY_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* One line that names the thing, the cause and the cure. */
struct ktally_error {
    char message[1024];
};

/* Such as "0.1.0". */
const char *ktally_version(void);

/* A list of events. */
struct ktally_events;

int ktally_events_new(struct ktally_events **events, struct ktally_error *error);
void ktally_events_free(struct ktally_events *events);

/* Loads vendor encodings, as --event-table does. */
int ktally_events_load_table(struct ktally_events *events, const char *path,
                             struct ktally_error *error);

/* Appends what -e would. On failure the list is unchanged. */
int ktally_events_add(struct ktally_events *events, const char *spec, struct ktally_error *error);

size_t ktally_events_count(const struct ktally_events *events);
const char *ktally_events_name(const struct ktally_events *events, size_t event);

/* Formulas over events. A new set knows the built-in groups, and has nothing selected. */
struct ktally_metrics;

int ktally_metrics_new(struct ktally_metrics **metrics, struct ktally_error *error);
void ktally_metrics_free(struct ktally_metrics *metrics);

/* Each takes what --metrics, --metric and -M do. Only the last selects; call it last. */
int ktally_metrics_load(struct ktally_metrics *metrics, const char *path,
                        struct ktally_error *error);
int ktally_metrics_define(struct ktally_metrics *metrics, const char *definition,
                          struct ktally_error *error);
int ktally_metrics_select(struct ktally_metrics *metrics, const char *names,
                          struct ktally_error *error);

/* The selected metrics, in order. */
size_t ktally_metrics_count(const struct ktally_metrics *metrics);
const char *ktally_metrics_name(const struct ktally_metrics *metrics, size_t metric);
const char *ktally_metrics_unit(const struct ktally_metrics *metrics, size_t metric);

/*
 * A selected metric's value for the caller's own counts, with times in nanoseconds and
 * duration_time among them if it is needed. NaN, with the reason in `error`, if it has none.
 */
double ktally_metrics_evaluate(const struct ktally_metrics *metrics, size_t metric,
                               const char *const *event_names, const double *values, size_t count,
                               struct ktally_error *error);

#define KTALLY_MACHINE 1U /* the target is the whole machine */
#define KTALLY_OFF_CPU 2U /* a sampler also measures blocked time */

/* Zero it, set `size` to its sizeof, and give one target: pids, cgroups or KTALLY_MACHINE. */
struct ktally_options {
    size_t size;
    uint64_t flags;
    const pid_t *pids; /* with all their threads, and children born later */
    size_t pid_count;
    const char *const *cgroups; /* with all below them */
    size_t cgroup_count;
    const char *by;     /* what tells rows apart, as for --by: "cgroup,comm"; NULL for nothing */
    uint64_t frequency; /* a sampler's, in Hz; 99 by default */
    uint64_t period;    /* instead of the frequency */
    /* Gets warnings, if it is set. A sampler may call it from a thread of its own. */
    void (*notice)(void *context, const char *message);
    void *notice_context;
};

/* Exact counting, and the counts of one span. */
struct ktally_counter;
struct ktally_counts;

/*
 * Starts counting `events`, after appending to them what `metrics`, which may be NULL, need. Both
 * must stay, unchanged, until the counter is freed.
 */
int ktally_counter_start(const struct ktally_options *options, struct ktally_events *events,
                         struct ktally_metrics *metrics, struct ktally_counter **counter,
                         struct ktally_error *error);
void ktally_counter_free(struct ktally_counter *counter);

/*
 * Gives all since the last drain, with no gap. The counts belong to the counter and last until its
 * next drain. Drain every few seconds: rows that find no room in the kernel go to "[lost]".
 */
int ktally_counter_drain(struct ktally_counter *counter, const struct ktally_counts **counts,
                         struct ktally_error *error);

double ktally_counts_seconds(const struct ktally_counts *counts);
size_t ktally_counts_rows(const struct ktally_counts *counts);

/* The row's value for a key of `by`, or NULL. A cgroup's row includes its descendants. */
const char *ktally_counts_label(const struct ktally_counts *counts, size_t row, const char *key);

/* Scaled for multiplexing, with times in nanoseconds. NaN if it was not counted. */
double ktally_counts_value(const struct ktally_counts *counts, size_t row, size_t event);

/* The share of the time for which the event held a counter: below 1, its value is an estimate. */
double ktally_counts_running(const struct ktally_counts *counts, size_t row, size_t event);

/* NaN, with the reason in `error`, if the metric has no value in this row. */
double ktally_counts_metric(const struct ktally_counts *counts, size_t row, size_t metric,
                            struct ktally_error *error);

/* Rows of values, each for one stack and one set of labels. */
struct ktally_profile;

int ktally_profile_new(struct ktally_profile **profile, struct ktally_error *error);
void ktally_profile_free(struct ktally_profile *profile);

/* Reads pprof or folded stacks. */
int ktally_profile_read(const char *path, struct ktally_profile **profile,
                        struct ktally_error *error);

/*
 * Writes .pb.gz, which keeps every label, or .folded, .html or .svg, whose stacks are headed by
 * comm. An old file is replaced only by a complete new one.
 */
int ktally_profile_write(const struct ktally_profile *profile, const char *path,
                         struct ktally_error *error);

size_t ktally_profile_events(const struct ktally_profile *profile);
const char *ktally_profile_event_name(const struct ktally_profile *profile, size_t event);
size_t ktally_profile_rows(const struct ktally_profile *profile);
const char *ktally_profile_label(const struct ktally_profile *profile, size_t row, const char *key);

/* A frame as folded stacks name it. Level 0 is the outermost, and NULL follows the innermost. */
const char *ktally_profile_frame(const struct ktally_profile *profile, size_t row, size_t level);

/* The event's total, in nanoseconds for a clock, and how many of its samples the row has. */
double ktally_profile_value(const struct ktally_profile *profile, size_t row, size_t event);
double ktally_profile_samples(const struct ktally_profile *profile, size_t row, size_t event);

/* Sampling of stacks. It runs threads of its own. */
struct ktally_sampler;

/* Starts sampling each of `events`, which must stay, unchanged, until the sampler is freed. */
int ktally_sampler_start(const struct ktally_options *options, const struct ktally_events *events,
                         struct ktally_sampler **sampler, struct ktally_error *error);
void ktally_sampler_free(struct ktally_sampler *sampler);

/* Ends sampling, so that the next drain is complete. */
void ktally_sampler_stop(struct ktally_sampler *sampler);

/*
 * Adds all since the last drain to `profile`, with no gap. Drain at least every 10 seconds: samples
 * that find no room in the kernel keep their weight under the frame "[lost]".
 */
int ktally_sampler_drain(struct ktally_sampler *sampler, struct ktally_profile *profile,
                         struct ktally_error *error);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
