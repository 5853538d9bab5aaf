/*
 * What lets a restart lose no CPU time. The kernel keeps a running total for each cgroup, and a
 * cgroup's mark is how much of that total has been billed. The marks are written into the store's
 * folder with each interval, and the next agent bills whatever the totals have gained on them.
 */
#ifndef KT_FLEET_MARKS_H
#define KT_FLEET_MARKS_H

#include "base/map.h"
#include "collect/counter.h"

/* Set the first two fields, which it borrows, and zero the rest. */
struct kt_marks {
    struct kt_scope *scope;
    const char *folder;
    uint64_t origin;    /* a hash of the boot's id and the target: others' marks mean nothing */
    uint64_t newest_id; /* a cgroup with a higher id was made after the totals were read */
    uint64_t taken_ns;  /* the moment that they describe, on CLOCK_MONOTONIC */
    uint64_t idle_ns;   /* the machine's idle time then */
    uint64_t began_ns;  /* the first such moment */
    struct kt_map cgroups;
    size_t count_when_swept;
    uint64_t misnamings; /* the scope's, when the last interval ended */
    bool was_misnamed;   /* they grew in that interval */
    bool are_behind;     /* some of its time may have moved no mark, or only an ancestor's */
    int spare;           /* which of the two files the next write may spoil */
    bool is_written;     /* that file is whole, and not committed yet */
};

/* What cgroups used while no agent ran. If there is no gap, the counts have no elapsed time. */
struct kt_gap {
    bool has_price;          /* the caller's: time alone costs, so even an idle gap is one */
    struct kt_counts counts; /* by cgroup */
    uint64_t idle_ns;        /* the machine's */
};

/*
 * Sets every mark to what its cgroup's total was at the counter's last drain; call it right after
 * that. It drains again into `since`, an empty table that is the first interval's. If an earlier
 * agent left marks with the tag `tag`, what they lack goes into `gap`, whose table is empty too.
 */
int kt_marks_begin(struct kt_marks *marks, uint64_t tag, struct kt_counter *counter,
                   struct kt_counts *since, struct kt_gap *gap, struct kt_error *err);

/*
 * The counter learns of some time late, such as that of a task's exit, and the totals that the
 * marks began with may have held it already. So in the first intervals this takes off the counts
 * whatever would move a mark past its cgroup's total. Call it before they are priced.
 */
int kt_marks_trim(const struct kt_marks *marks, struct kt_counts *counts, struct kt_error *err);

/* Moves the marks past an interval's counts, at whose end the machine's idle time was `idle_ns`. */
int kt_marks_advance(struct kt_marks *marks, const struct kt_counts *counts, uint64_t idle_ns,
                     struct kt_error *err);

/*
 * Call it after each advance, before the next drain and the write. If time was billed to an
 * ancestor or to [lost], it raises the marks to the totals, and drains into `since`, an empty table
 * that is the next interval's. Otherwise it does nothing.
 */
int kt_marks_catch_up(struct kt_marks *marks, struct kt_counter *counter, struct kt_counts *since,
                      struct kt_error *err);

/*
 * Write the marks before the usage that has the tag `tag`, and commit them once that is on disk.
 * Those last committed stay too, so the ones that agree with the disk are there after any kill.
 */
int kt_marks_write(struct kt_marks *marks, uint64_t tag, struct kt_error *err);
void kt_marks_commit(struct kt_marks *marks);
void kt_marks_free(struct kt_marks *marks);

#endif
