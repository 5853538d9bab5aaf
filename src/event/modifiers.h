/* perf's modifier letters, as in cycles:upp or {a,b}:S. */
#ifndef KT_EVENT_MODIFIERS_H
#define KT_EVENT_MODIFIERS_H

#include "event/event.h"

#define KT_MODIFIER_LETTERS "ukhIGHpPSDWebRX"

/* Whether `text` is one or more modifier letters and nothing else. */
bool kt_modifiers_only(const char *text);

/*
 * Applies an event's own letters, or its group's on top of them. Returns NULL, or
 * the reason for refusing the letter at index `*fault`.
 */
const char *kt_modifiers_apply(struct kt_event *event, const char *letters, size_t *fault);

#endif
