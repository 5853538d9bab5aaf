/* One span's counts as they are shown, whether they were just counted or read from a file. */
#ifndef KT_METRIC_SHEET_H
#define KT_METRIC_SHEET_H

#include "metric/counts.h"
#include "metric/plan.h"

struct kt_sheet_event {
    const char *name, *unit;
    double scale;        /* from a value to `unit` */
    double seconds_each; /* of a cycle counter that is also shown as time, or 0 */
    unsigned sources;    /* 0 if unknown */
    bool uncore;
};

struct kt_sheet_cell {
    bool present; /* the event applies to this row */
    enum kt_count_state state;
    uint64_t running_ns;
    double running; /* its share of the time */
    double spread;  /* of a mean of several runs: its standard error, as a share of it */
};

/* Strings that do not apply are NULL. */
struct kt_sheet_row {
    const char *place_kind; /* "cpu", "core", "socket" and the like */
    const char *place;      /* as perf writes it: CPU3, S0-D0-C1 */
    int cpus;               /* summed in the place; 0 where perf does not say */
    const char *task;       /* COMM-PID, or the bare name */
    const char *comm;
    int pid, tid; /* 0 if they do not tell rows apart */
    const char *cgroup;
    struct kt_labels workload; /* the cgroup's labels */
    bool uncore;
    struct kt_sheet_cell *cells; /* one an event */
    double *values;              /* scaled for multiplexing only; NaN unless counted */
};

/* A zeroed sheet is empty. It owns its strings, and cleans them with kt_clean_text. */
struct kt_sheet {
    KT_VEC(struct kt_sheet_event) events;
    KT_VEC(struct kt_ratio_event) ratio_events;
    KT_VEC(struct kt_event_name) names;
    KT_VEC(struct kt_sheet_row) rows;
    char stamp[32]; /* an interval's end in seconds, "summary", or "" */
    double seconds; /* 0 if unknown */
    uint64_t runs;  /* if more than 1, its figures are their means */
    double seconds_spread;
    const struct kt_plan *plan; /* borrowed; without one, metrics find events by name */
    struct kt_intern strings;
};

void kt_sheet_free(struct kt_sheet *sheet);

/* Add every event before the first row. Both fail only when memory runs out. */
bool kt_sheet_add_event(struct kt_sheet *sheet, struct kt_sheet_event event,
                        struct kt_ratio_event ratio);
struct kt_sheet_row *kt_sheet_add_row(struct kt_sheet *sheet, struct kt_sheet_row labels);

/* Adds the keys of a list such as "cgroup,pid" to `by`, a set of enum kt_count_by. */
int kt_sheet_parse_by(const char *list, unsigned *by, struct kt_error *err);

struct kt_scope;

/* What was counted, and of whom. */
struct kt_sheet_source {
    const struct kt_event_list *events;
    const struct kt_counts *counts;
    /* The target's cgroups, above which no row is shown, by index; NULL past the last. */
    const char *(*cgroup)(const struct kt_scope *scope, size_t index);
    const struct kt_scope *scope;
};

/* Fills an empty sheet, in order of key. A cgroup's row includes its descendants. */
int kt_sheet_fill(struct kt_sheet *sheet, const struct kt_sheet_source *source,
                  struct kt_error *err);

void kt_sheet_evaluate(const struct kt_sheet *sheet, const struct kt_sheet_row *row,
                       const struct kt_metrics *metrics, size_t metric,
                       struct kt_metric_value *value);

#endif
