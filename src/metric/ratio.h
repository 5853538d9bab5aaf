/* The ratios that perf stat prints beside a count: their denominators, labels and colours. */
#ifndef KT_METRIC_RATIO_H
#define KT_METRIC_RATIO_H

#include "event/event.h"

/* How worrying a value is. */
enum kt_grade {
    KT_GRADE_NONE,
    KT_GRADE_GOOD,       /* green */
    KT_GRADE_LESS_GOOD,  /* yellow */
    KT_GRADE_NEARLY_BAD, /* magenta */
    KT_GRADE_BAD,        /* red */
};

/* What decides an event's part in ratios. Make an array of them, one an event. */
struct kt_ratio_event {
    unsigned role;
    unsigned excludes; /* a set of enum kt_exclude */
    uint64_t pmu;      /* tells apart the core types of a hybrid CPU */
    size_t group;      /* 0 when alone */
};

struct kt_ratio_event kt_ratio_event_of(const struct kt_event_list *list, size_t index);

/* For an event known only by name, such as "cycles:u" or "branch_misses". */
struct kt_ratio_event kt_ratio_event_named(const char *name);

/* The strings are static. */
struct kt_ratio {
    double value;
    const char *label; /* as in perf: "insn per cycle", "of all branches", "K/sec" */
    const char *key;   /* for a column or a field: "ipc", "branch_miss_pct"; NULL for a rate */
    bool percent;      /* the value is out of 100 */
    int decimals;
    enum kt_grade grade;
};

#define KT_MAX_RATIOS 2

/*
 * Finds the ratios of event `index` within one row, and returns how many there are. `values` are
 * scaled for multiplexing, with clocks in nanoseconds and NaN for what was not counted. `wall_ns`
 * is 0 if it is unknown.
 */
size_t kt_ratios_of(const struct kt_ratio_event *events, const double *values, size_t count,
                    size_t index, double wall_ns, struct kt_ratio ratios[KT_MAX_RATIOS]);

/* The key of the event's first ratio if `events` hold its denominator, or NULL: for headings. */
const char *kt_ratio_key(const struct kt_ratio_event *events, size_t count, size_t index);

#endif
