/*
 * Named formulas over events: the built-in groups, perf's JSON metrics, LIKWID's groups and the
 * user's own. Load and define them, select some, then evaluate those for any number of rows.
 */
#ifndef KT_METRIC_METRICS_H
#define KT_METRIC_METRICS_H

#include "base/util.h"
#include "metric/literal.h"
#include "metric/names.h"
#include "metric/ratio.h"

/* A selected metric. Its strings belong to the set, and are cleaned with kt_clean_text. */
struct kt_metric {
    const char *name;
    const char *unit;        /* may be "" */
    const char *description; /* may be "" */
    const char *groups;      /* separated by ';'; may be "" */
    const char *error;       /* why it can never have a value, or NULL */
};

/* One event in one row. */
struct kt_reading {
    double value;        /* scaled for multiplexing only; clocks in nanoseconds; NaN if missing */
    const char *missing; /* then why, to follow the event's name: "is not supported"; may be NULL */
    double scale;        /* the event's own; 0 means 1 */
    double running;      /* the share of the time that it was counted; 0 means 1 */
    unsigned sources;    /* how many PMUs were summed; 0 means #source_count */
    bool known;          /* the event exists even if it has no value, for has_event() */
};

/* One row. `read` is asked for events as -e spells them; the *_time events are in nanoseconds. */
struct kt_metric_source {
    struct kt_reading (*read)(void *context, const char *event);
    void *context;
    double seconds; /* duration_time; 0 to ask `read` for it */
};

struct kt_metric_value {
    double value; /* in the metric's unit; NaN means "n/a" */
    enum kt_grade grade;
    double running; /* the smallest share among its events: below 1, the value is an estimate */
    char why[320];  /* the reason for NaN */
};

struct kt_metrics;

/* A set that knows the built-in groups and has nothing selected. */
int kt_metrics_open(const struct kt_notices *notices, struct kt_metrics **metrics,
                    struct kt_error *err);
void kt_metrics_free(struct kt_metrics *metrics);
KT_DEFINE_CLEANUP(struct kt_metrics, kt_metrics_free)

/*
 * Reads a perf JSON file or folder, or a LIKWID group file or folder. A broken formula fails only
 * its own metric. A later definition of a name hides an earlier one.
 */
int kt_metrics_load(struct kt_metrics *metrics, const char *path, struct kt_error *err);

/* Reads "NAME=EXPR" in perf's language. "#NAME=NUMBER" sets a literal such as #smt_on. */
int kt_metrics_define(struct kt_metrics *metrics, const char *text, struct kt_error *err);

/* Selects metrics and groups from a list with commas. Load and define everything first. */
int kt_metrics_select(struct kt_metrics *metrics, const char *names, struct kt_error *err);

enum kt_metric_origin {
    KT_METRICS_BUILT_IN = 1 << 0,
    KT_METRICS_FROM_FILE = 1 << 1,
    KT_METRICS_FROM_FOLDER = 1 << 2,
    KT_METRICS_DEFINED = 1 << 3,
};

/* Selects all that came from a set of origins. */
int kt_metrics_select_all(struct kt_metrics *metrics, unsigned origins, struct kt_error *err);

/* The selected metrics, in order. NULL is a set with none. */
size_t kt_metrics_count(const struct kt_metrics *metrics);
const struct kt_metric *kt_metrics_get(const struct kt_metrics *metrics, size_t index);

/* Sets a literal that depends on what is measured, unless the user gave it. */
void kt_metrics_suggest_literal(struct kt_metrics *metrics, enum kt_literal literal, double value);

/* What the selected metrics take from this machine, as "#smt_on=1, #num_cores=8"; or "". */
void kt_metrics_assumptions(const struct kt_metrics *metrics, char *text, size_t size);

struct kt_metric_query {
    struct kt_event_catalog *catalog; /* NULL for any machine: both sides of each condition */
    bool threshold;                   /* the threshold's events instead of the value's */
};

/* The caller frees the vector; the names belong to the set. */
struct kt_metric_events {
    KT_VEC(const char *) names;
};

/* Adds the events that a selected metric needs, unless they are there. */
int kt_metrics_events(const struct kt_metrics *metrics, size_t index, struct kt_metric_query query,
                      struct kt_metric_events *events, struct kt_error *err);

/* Changes nothing, so threads may evaluate at once. */
void kt_metrics_evaluate(const struct kt_metrics *metrics, size_t index,
                         const struct kt_metric_source *source, struct kt_metric_value *value);

/* The same for a row of plain totals under names. `seconds` is 0 if it is unknown. */
void kt_metrics_evaluate_named(const struct kt_metrics *metrics, size_t index,
                               const struct kt_event_name *names, const double *values,
                               size_t count, double seconds, struct kt_metric_value *value);

#endif
