/* The options -e, --hwc and --event-table, which every measuring command shares. */
#ifndef KT_CLI_EVENT_OPTIONS_H
#define KT_CLI_EVENT_OPTIONS_H

#include <argp.h>

#include "event/event.h"

struct cli_event_spec {
    const char *text; /* borrowed */
    bool hwc;
};

/* Zero it, and make it the input of cli_events_argp. */
struct cli_events {
    KT_VEC(struct cli_event_spec) specs;
    KT_VEC(const char *) tables;
    bool encode_only;                 /* skip the check that the groups can be scheduled */
    struct kt_event_catalog *catalog; /* set by cli_events_resolve, as is the list */
    struct kt_event_list list;
};

extern const struct argp cli_events_argp;

/*
 * Call once, after parsing: opens the catalog, loads the tables and parses the specs in the order
 * given. `fallback`, unless NULL, is the -e argument to use when no option named an event.
 */
int cli_events_resolve(struct cli_events *events, const char *fallback, struct kt_error *err);
void cli_events_free(struct cli_events *events);

#endif
