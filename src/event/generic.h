/* The kernel's generic hardware, software and cache events, in perf's and the header's spelling. */
#ifndef KT_EVENT_GENERIC_H
#define KT_EVENT_GENERIC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "event/event.h"

#define KT_GENERIC_NAME_SIZE 64

struct kt_generic {
    uint32_t type;
    uint64_t config;
    enum kt_event_kind kind;
};

/* A name such as cycles, L1-dcache-load-misses or duration_time, in any letter case. */
bool kt_generic_find(const char *name, struct kt_generic *found);

/*
 * Reads a PERF_COUNT_* name, with the :READ or :MISS words of a cache event, from the start of
 * `text`. Returns its length, or 0.
 */
size_t kt_generic_read_constant(const char *text, struct kt_generic *found);

/* Writes the usual name of an event that `text` gives in any spelling. False if it gives none. */
bool kt_generic_respell(const char *text, char name[static KT_GENERIC_NAME_SIZE]);

/* Calls `visit` for each event under its usual name. */
void kt_generic_each(kt_event_visitor *visit, void *context);

#endif
