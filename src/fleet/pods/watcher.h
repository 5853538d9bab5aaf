/*
 * A thread that looks at something whenever a watched folder changes, and at a period besides. It
 * rests after each look, so that no flood of changes can make it busy. Whoever bills never waits
 * for it, except for a moment at its start and its end.
 */
#ifndef KT_FLEET_PODS_WATCHER_H
#define KT_FLEET_PODS_WATCHER_H

#include <stdint.h>
#include <sys/inotify.h>

#include "base/error.h"

struct kt_watcher;

/* Returns the milliseconds after which it wants to look again, even if nothing changes. */
typedef int kt_watcher_look(struct kt_watcher *watcher, void *context);

/* Returns after the first look, or after a second. `*watcher` is set before that look begins. */
int kt_watcher_start(kt_watcher_look *look, void *context, struct kt_watcher **watcher,
                     struct kt_error *err);

/* Frees the watcher, which may be NULL. False if a look is stuck: its context must then stay. */
bool kt_watcher_stop(struct kt_watcher *watcher);

/* From any thread: asks for a look. */
void kt_watcher_wake(struct kt_watcher *watcher);

/*
 * The rest is for a look. This watches a folder for inotify's `events`, or, while it is missing,
 * the nearest ancestor for its arrival. It returns an id for kt_watcher_forget, or -1.
 */
int kt_watcher_watch(struct kt_watcher *watcher, const char *folder, uint32_t events);
void kt_watcher_forget(struct kt_watcher *watcher, int id);

/* A look that may take long tests this as it goes. */
bool kt_watcher_is_stopping(const struct kt_watcher *watcher);

#endif
