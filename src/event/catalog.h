/* The catalog's walk for suggestions. Its other functions are declared in event.h. */
#ifndef KT_EVENT_CATALOG_H
#define KT_EVENT_CATALOG_H

#include "event/spec.h"

/* Visits all but tracepoints and libpfm4's uncore events, and opens none. Load the PMUs first. */
void kt_catalog_each_name(const struct kt_event_catalog *catalog, kt_event_visitor *visit,
                          void *context);

#endif
