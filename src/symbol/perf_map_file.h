/* Finds the perf-PID.map that a runtime writes in its own /tmp, and decides whether to trust it. */
#ifndef KT_SYMBOL_PERF_MAP_FILE_H
#define KT_SYMBOL_PERF_MAP_FILE_H

#include <stdint.h>
#include <sys/types.h>

/* The process whose map it must be. */
struct kt_perf_map_owner {
    uint64_t start_ticks; /* with the pid, it identifies the process */
    uint64_t start_unix_ns;
    pid_t pid;          /* in our namespace */
    uint32_t inner_pid; /* in its own */
    uid_t uid;
    uint32_t unused;
};

/*
 * Call it while the process lives. Returns an O_PATH descriptor of its /tmp, which goes on working
 * after it has gone; or -1 if it cannot be reached. The file need not exist yet.
 */
int kt_perf_map_locate(pid_t pid, struct kt_perf_map_owner *owner);

/* Opens the map for reading. Otherwise returns -1, and sets `problem`: "" if there is just none. */
int kt_perf_map_open(int folder, struct kt_perf_map_owner *owner, const char **problem);

#endif
