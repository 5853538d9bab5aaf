/* One event in perf's syntax: NAME, PMU/TERMS/, SUBSYSTEM:EVENT or mem:ADDRESS, then modifiers. */
#ifndef KT_EVENT_PERF_SYNTAX_H
#define KT_EVENT_PERF_SYNTAX_H

#include "event/spec.h"

/* The end of the event that starts at `at`, or NULL if a slash is never closed. */
char *kt_perf_event_end(char *at);

/* Cuts up `item` and appends its event; a tracepoint glob gives several. */
int kt_perf_parse_event(struct kt_spec *spec, char *item);

#endif
