/* The terms between the slashes of pmu/term=value,.../, and their effect on an encoding. */
#ifndef KT_EVENT_TERMS_H
#define KT_EVENT_TERMS_H

#include "event/spec.h"

#define KT_MAX_TERMS 64

/* The strings lie in the text that was split. */
struct kt_term {
    const char *name;
    const char *value; /* NULL for a bare word, which means 1 */
};

struct kt_terms {
    struct kt_term items[KT_MAX_TERMS];
    size_t count;
};

/* Cuts up `text`. */
int kt_terms_split(struct kt_spec *spec, char *text, struct kt_terms *terms);

/* Whether a bare word is a setting or one of the PMU's fields, rather than an event's name. */
bool kt_term_is_known(const struct kt_pmu *pmu, const char *name);

/* Applies the user's terms to each encoding of the current event. */
int kt_terms_apply(struct kt_spec *spec, const struct kt_terms *terms);

/*
 * Adds an encoding on `pmu` from the terms that define a named event. `given`, which may be NULL,
 * holds the user's terms, which must supply each parameter that the definition leaves as "?".
 */
int kt_terms_encode(struct kt_spec *spec, const struct kt_pmu *pmu, const char *definition,
                    const struct kt_terms *given);

/* Sets one field. Errors point at `at`. */
int kt_term_set(struct kt_spec *spec, struct perf_event_attr *attr, const char *name,
                uint64_t value, const char *at);

#endif
