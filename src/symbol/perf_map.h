/*
 * Names for JIT code, from the lines of a perf map. The lines have no times, and a runtime reuses
 * its addresses. So each reading notes when it saw one name replace another, and a sample that may
 * be older than that gets no name.
 */
#ifndef KT_SYMBOL_PERF_MAP_H
#define KT_SYMBOL_PERF_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct kt_perf_map;

/*
 * It holds at most `limit` bytes, and past that drops the oldest names. The first `settled_bytes`
 * of the file were written before any sample. NULL when memory runs out.
 */
struct kt_perf_map *kt_perf_map_new(size_t limit, uint64_t settled_bytes);
void kt_perf_map_free(struct kt_perf_map *map);

/* Reads what the runtime has written since the last call. */
void kt_perf_map_read(struct kt_perf_map *map, int fd);
bool kt_perf_map_has_dropped(const struct kt_perf_map *map);

struct kt_jit_name {
    const char *text; /* or NULL; valid until the next reading */
    bool reused;      /* there is none because the address may have had another name since */
};

/* The name that `address` has had ever since `from_ns`, on the monotonic clock. */
struct kt_jit_name kt_perf_map_name(const struct kt_perf_map *map, uint64_t address,
                                    uint64_t from_ns);

#endif
