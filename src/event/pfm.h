/* Vendor events by way of libpfm4, which is started only when a name gets this far. */
#ifndef KT_EVENT_PFM_H
#define KT_EVENT_PFM_H

#include "event/spec.h"

/*
 * Encodes the current event on the PMUs that fit `pattern`. If that is NULL, a name with libpfm4's
 * own "pmu::" goes on that PMU, and any other on all boxes of its kind. KT_FOUND, KT_NOT_FOUND or
 * -1.
 */
int kt_pfm_encode(struct kt_spec *spec, const char *name, const char *pattern);

/* Why libpfm4 refuses a name whose event it knows; otherwise NULL. */
const char *kt_pfm_objection(const char *name);

/* Visits the core PMUs' events, or else the uncore ones, which takes far longer. */
void kt_pfm_each(bool uncore, kt_event_visitor *visit, void *context);

#endif
