/* Names for JIT code, from the perf-PID.map that a runtime writes in its own /tmp. */
#ifndef KT_SYMBOL_PERF_MAP_H
#define KT_SYMBOL_PERF_MAP_H

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

struct kt_perf_map;

/*
 * Call it while the process lives; `pid` is its id in our namespace. The map goes on working after
 * the process has gone, and the file need not exist yet. NULL if the process cannot be reached.
 */
struct kt_perf_map *kt_perf_map_open(pid_t pid, const struct kt_notices *notices);
void kt_perf_map_free(struct kt_perf_map *map);

/* Reads what the runtime has written since the last call. True if any name may have changed. */
bool kt_perf_map_refresh(struct kt_perf_map *map);

/* The latest name for `address`, or NULL. Valid until the next refresh. */
const char *kt_perf_map_name(struct kt_perf_map *map, uint64_t address);

#endif
