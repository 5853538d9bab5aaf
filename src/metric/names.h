/*
 * Events known only by name, as in a profile or in saved output. Letter case, '-' against '_' or
 * '.', perf's aliases and the core PMU's prefix do not tell two names apart.
 */
#ifndef KT_METRIC_NAMES_H
#define KT_METRIC_NAMES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The places where an event does not count. */
enum kt_exclude {
    KT_EXCLUDE_USER = 1 << 0,
    KT_EXCLUDE_KERNEL = 1 << 1,
    KT_EXCLUDE_HYPERVISOR = 1 << 2,
    KT_EXCLUDE_HOST = 1 << 3,
    KT_EXCLUDE_IDLE = 1 << 4,
};

/* A name in its one spelling. */
struct kt_event_name {
    char pmu[32]; /* empty for the core and software PMUs */
    char base[224];
    uint64_t spelling; /* a hash of the text as it was given */
    unsigned excludes;
    bool likwid; /* written as EVENT:COUNTER, so the user did not choose the mode */
};

void kt_event_name_read(struct kt_event_name *name, const char *text);

/*
 * The index of `wanted` among `names`, or -1. The same spelling comes first. Where all of them
 * count in one mode, as after perf's fall-back to ":u", a name that gives no mode matches too.
 */
int kt_event_name_find(const struct kt_event_name *names, size_t count, const char *wanted);

#endif
