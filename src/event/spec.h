/* What the dialects share while one argument is parsed. Internal to src/event. */
#ifndef KT_EVENT_SPEC_H
#define KT_EVENT_SPEC_H

#include "event/event.h"
#include "event/pmu.h"
#include "event/table.h"

struct kt_event_catalog {
    char *sysfs;
    struct kt_notices notices;
    struct kt_pmus pmus; /* loaded by kt_spec_load_pmus, when a name first needs them */
    struct kt_event_table table;
};

struct kt_spec {
    struct kt_event_catalog *catalog;
    struct kt_event_list *list;
    struct kt_error *err;
    const char *typed; /* the argument */
    char *text;        /* a copy to cut up, so that a pointer into it gives a column */
    const char *item;  /* where in `text` the current event starts */
};

/* What a resolver returns beside -1. One that finds nothing changes nothing. */
enum {
    KT_NOT_FOUND,
    KT_FOUND,
};

/* Runs `parse` on a copy of `text`, and takes back its events if it fails. */
int kt_spec_run(struct kt_event_list *list, struct kt_event_catalog *catalog, const char *text,
                int (*parse)(struct kt_spec *spec), struct kt_error *err);

/* Sets a usage error with the column of `at`, or of the current event if `at` lies elsewhere. */
void kt_spec_error(struct kt_spec *spec, const char *at, const char *format, ...) KT_PRINTF(3, 4);
#define kt_spec_fail(...) (kt_spec_error(__VA_ARGS__), -1)

int kt_spec_load_pmus(struct kt_spec *spec);

/* Appends an event with no encoding yet, named by `length` bytes of the argument from `at`. */
int kt_spec_begin(struct kt_spec *spec, const char *at, size_t length);

static inline struct kt_event *kt_spec_event(const struct kt_spec *spec)
{
    return &spec->list->events.items[spec->list->events.count - 1];
}

/* Adds an encoding to that event, on the CPUs of `pmu` (which may be NULL). NULL on failure. */
struct perf_event_attr *kt_spec_encode(struct kt_spec *spec, const struct kt_pmu *pmu,
                                       uint32_t type, uint64_t config);

int kt_spec_rename(struct kt_spec *spec, const char *name);
int kt_spec_set_unit(struct kt_spec *spec, const char *unit, double scale);

/* Reads a decimal or 0x number that lies in the argument. */
int kt_spec_number(struct kt_spec *spec, const char *text, uint64_t min, uint64_t max,
                   uint64_t *value);

#endif
