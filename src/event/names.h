/* Giving the current event its encodings from a name. Each returns KT_FOUND, KT_NOT_FOUND or -1. */
#ifndef KT_EVENT_NAMES_H
#define KT_EVENT_NAMES_H

#include "event/generic.h"
#include "event/terms.h"

/* r1a8 or r0x1a8. */
bool kt_name_is_raw(const char *name, uint64_t *config);

/* A hardware event goes on each core PMU that fits `pattern`, as does a raw one. */
int kt_encode_generic(struct kt_spec *spec, const struct kt_generic *generic, const char *pattern);

/* `definition` goes on each PMU that fits `pattern`. */
int kt_encode_on(struct kt_spec *spec, const char *pattern, const char *definition);

/* Tries generic and raw names, the user's perf tables, then sysfs. */
int kt_encode_name(struct kt_spec *spec, const char *name, const struct kt_terms *given);

/* pattern/terms/. Takes the term that names an event out of `terms`; the rest are not applied. */
int kt_encode_pmu(struct kt_spec *spec, const char *pattern, struct kt_terms *terms);

/* Fails with the nearest known name. */
int kt_fail_unknown_name(struct kt_spec *spec, const char *name);

#endif
