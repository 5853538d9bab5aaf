/*
 * What lets a restart lose no CPU time. The kernel keeps a running total for each cgroup, and a
 * cgroup's mark is how much of that total has been billed. The marks are written into the store's
 * folder with each interval, and the next agent bills whatever the totals have gained on them.
 */
#ifndef KT_FLEET_MARKS_H
#define KT_FLEET_MARKS_H

#include "base/map.h"
#include "collect/scope.h"
#include "metric/counts.h"

/* Set the first two fields, which it borrows, and zero the rest. */
struct kt_marks {
    const struct kt_scope *scope;
    const char *folder;
    uint64_t origin;    /* a hash of the boot's id and the target: others' marks mean nothing */
    uint64_t newest_id; /* a cgroup with a higher id was made after the marks began, at zero */
    uint64_t taken_ns;  /* the moment that they describe, on CLOCK_MONOTONIC */
    uint64_t idle_ns;   /* the machine's idle time then */
    struct kt_map cgroups;
    size_t count_when_swept;
};

/*
 * Sets every mark to its cgroup's total; call it right after a drain of the counter. If an earlier
 * agent left marks with the interval `sequence`, what they lack goes into `gap`, an empty table by
 * cgroup, and the machine's idle time since into `gap_idle_ns`. If nothing is lacking, `gap` has no
 * elapsed time.
 */
int kt_marks_begin(struct kt_marks *marks, uint64_t sequence, struct kt_counts *gap,
                   uint64_t *gap_idle_ns, struct kt_error *err);

/* Moves the marks past an interval's counts, at whose end the machine's idle time was `idle_ns`. */
int kt_marks_advance(struct kt_marks *marks, const struct kt_counts *counts, uint64_t idle_ns,
                     struct kt_error *err);

/*
 * Call it before the interval `sequence` is stored. The marks of the interval before stay too, so
 * the pair that agrees with the store is there whenever the agent is killed.
 */
int kt_marks_write(const struct kt_marks *marks, uint64_t sequence, struct kt_error *err);
void kt_marks_free(struct kt_marks *marks);

#endif
