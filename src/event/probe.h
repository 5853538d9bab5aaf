/* Finding out whether this machine, and this user, can count an event: by opening it once. */
#ifndef KT_EVENT_PROBE_H
#define KT_EVENT_PROBE_H

#include "event/event.h"

/* The error names the cause and the cure. */
int kt_event_try(const struct kt_event *event, struct kt_error *err);

/* Whether each event of one -e argument is known, and opens. */
bool kt_events_can_be_counted(struct kt_event_catalog *catalog, const char *spec);

#endif
