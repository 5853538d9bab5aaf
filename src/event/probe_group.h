/*
 * Uprobes that are defined in tracefs. Only their events can be inherited: the uprobe PMU would
 * read the file's name again from the memory of each process that forks, and fail that fork.
 * The group has a mount of its own, which no path leads to.
 */
#ifndef KT_EVENT_PROBE_GROUP_H
#define KT_EVENT_PROBE_GROUP_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* A zeroed one may be closed. */
struct kt_probe_group {
    char name[32];          /* "" unless it is open */
    int mount, definitions; /* tracefs, and its uprobe_events */
    uint32_t event_count;   /* one more than the highest number in use */
};

/* False where tracefs cannot be had. It removes what a killed ktally has left. */
bool kt_probe_group_open(struct kt_probe_group *group);

/* Removes the definitions, so their events must have been closed. */
void kt_probe_group_close(struct kt_probe_group *group);

/* Adds a place in the open `file` to the event of this number, which must not be open yet. */
int kt_probe_group_add(struct kt_probe_group *group, uint32_t event, bool at_return, int file,
                       uint64_t offset, struct kt_error *err);

/* The event's `config` as a tracepoint, or 0 if it has no place. */
uint64_t kt_probe_group_id(const struct kt_probe_group *group, uint32_t event);

#endif
