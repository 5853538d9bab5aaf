/* LIKWID's EVENT:COUNTER[:OPTION[=VALUE]]... The counter only picks the PMU. */
#ifndef KT_EVENT_LIKWID_H
#define KT_EVENT_LIKWID_H

#include "event/spec.h"

/* Whether the second word of `item` has the shape of a LIKWID counter. */
bool kt_likwid_is_event(const char *item);

/* Cuts up `item` and appends its event. MERGE, which the kernel does itself, appends none. */
int kt_likwid_parse_event(struct kt_spec *spec, char *item);

/* LIKWID's numbers are hexadecimal, with or without 0x. */
bool kt_likwid_number(const char *text, uint64_t *value);

/* Applies options, cut up at any of `separators`, to each encoding of the current event. */
int kt_likwid_apply_options(struct kt_spec *spec, char *options, const char *separators);

#endif
