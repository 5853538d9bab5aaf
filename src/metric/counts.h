/* Exact counts over one span of time, a row for each key. Counts are stored; division is last. */
#ifndef KT_METRIC_COUNTS_H
#define KT_METRIC_COUNTS_H

#include <stdint.h>

#include "base/error.h"
#include "base/labels.h"

/* What rows are told apart by; a set of these is `by`. */
enum kt_count_by {
    KT_BY_CGROUP = 1 << 0,
    KT_BY_PID = 1 << 1,
    KT_BY_COMM = 1 << 2,
    KT_BY_TID = 1 << 3,
    KT_BY_CPU = 1 << 4,
    KT_BY_CORE = 1 << 5,
    KT_BY_SOCKET = 1 << 6,
};

enum kt_count_state {
    KT_COUNT_NOT_COUNTED, /* it never ran, or does not apply to this row */
    KT_COUNT_COUNTED,
    KT_COUNT_NOT_SUPPORTED,
};

struct kt_count {
    uint64_t value; /* raw: neither scaled for multiplexing nor by the event's scale */
    uint64_t enabled_ns, running_ns;
    enum kt_count_state state;
};

enum kt_row_kind {
    KT_ROW_TASKS,
    KT_ROW_IDLE,   /* the CPUs' idle tasks; only when the whole machine is measured */
    KT_ROW_LOST,   /* what found no room in the kernel's maps */
    KT_ROW_UNCORE, /* uncore events, by socket */
};

/* Fields outside `by` are NULL or 0. */
struct kt_count_key {
    enum kt_row_kind kind;
    const char *cgroup;      /* path from the root, with no leading slash; "" is the root */
    struct kt_labels labels; /* the cgroup's; they do not tell rows apart, and the most stay */
    const char *comm;        /* also set with KT_BY_PID and KT_BY_TID */
    uint64_t started;        /* tells apart the users of one pid or tid */
    int pid, tid, cpu, socket, die, core;
};

/* Where the requests of a row's pods came from; a set of these. */
enum kt_requests {
    KT_REQUESTS_EXACT = 1 << 0,     /* the kubelet */
    KT_REQUESTS_ESTIMATED = 1 << 1, /* the cgroup's files */
    KT_REQUESTS_UNKNOWN = 1 << 2,   /* in past usage: none were recorded */
};

struct kt_count_row {
    struct kt_count_key key; /* its strings belong to the table */
    uint64_t cpu_ns;         /* the scheduler's time, as in cpu.stat */
    double memory_byte_seconds;
    double unused_cpu_seconds, unused_byte_seconds; /* of what a pod or a container requested */
    unsigned requests;
    struct kt_count *counts; /* one an event, in the event list's order */
};

struct kt_counts {
    unsigned by;
    size_t event_count;
    KT_VEC(struct kt_count_row) rows;
    uint64_t start_unix_ns, elapsed_ns;
    int cpu_count;   /* online CPUs */
    bool has_memory; /* the memory controller gave memory_byte_seconds */
    uint64_t failed_reads;
    struct kt_intern strings, labels, keys;
};

void kt_counts_init(struct kt_counts *counts, unsigned by, size_t event_count);
void kt_counts_free(struct kt_counts *counts);

/*
 * Finds or adds the row, ignoring the fields outside `by`. It stays in place until the next call.
 * NULL when memory runs out.
 */
struct kt_count_row *kt_counts_row(struct kt_counts *counts, const struct kt_count_key *key);

/* Adds a later span to `total`, dropping the parts of each key that `total->by` lacks. */
int kt_counts_add(struct kt_counts *total, const struct kt_counts *span, struct kt_error *err);

/*
 * A collector's cgroup rows exclude descendants. This initialises `tree` and fills it with rows
 * that include them, for every ancestor up to the root. Free it after a failure too.
 */
int kt_counts_roll_up(const struct kt_counts *leaves, struct kt_counts *tree, struct kt_error *err);

void kt_count_add(struct kt_count *sum, const struct kt_count *part);

/* The value scaled for multiplexing, or NaN unless it was counted. */
double kt_count_scaled(const struct kt_count *count);

#endif
