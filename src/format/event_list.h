/* What `list` prints about events: the known ones, and the encoding of chosen ones. */
#ifndef KT_FORMAT_EVENT_LIST_H
#define KT_FORMAT_EVENT_LIST_H

#include <stdio.h>

#include "event/event.h"

struct kt_event_listing {
    const char *word; /* NULL for all that the machine can count; else also those that it lacks */
    bool json;
    size_t shown, hidden; /* set by the call; hidden ones are those that the machine lacks */
};

int kt_event_listing_write(FILE *out, struct kt_event_catalog *catalog,
                           struct kt_event_listing *listing, struct kt_error *err);

/* One JSON object a line for each encoding, under perf_event_attr's field names. */
int kt_event_encodings_write(FILE *out, const struct kt_event_list *list, struct kt_error *err);

#endif
