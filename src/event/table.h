/* The vendor events that the user brought: perf's JSON files and LIKWID's event tables. */
#ifndef KT_EVENT_TABLE_H
#define KT_EVENT_TABLE_H

#include "base/error.h"
#include "base/intern.h"

/* All strings belong to the table, and none is NULL. */
struct kt_perf_entry {
    const char *name, *description;
    const char *pmu;   /* a pattern for kt_pmu_matches */
    const char *terms; /* as between the slashes of pmu/terms/ */
    const char *unit;
    double scale;
};

struct kt_likwid_entry {
    const char *name;
    const char *counters; /* prefixes joined by '|' */
    const char *presets;  /* options joined by ',' */
    uint64_t code, umask, extra[2];
};

/* A zeroed table is empty. Earlier entries win. */
struct kt_event_table {
    KT_VEC(struct kt_perf_entry) perf;
    KT_VEC(struct kt_likwid_entry) likwid;
    struct kt_intern strings;
};

int kt_table_read_perf(struct kt_event_table *table, const char *path, struct kt_error *err);

/* Cuts up `text`. `path` is only for errors. */
int kt_table_read_likwid(struct kt_event_table *table, char *text, const char *path,
                         struct kt_error *err);

#endif
