/*
 * A hash table from 64-bit keys to pointers, for things that come and go. A zeroed one is empty.
 * The caller owns the values, which are never NULL.
 */
#ifndef KT_BASE_MAP_H
#define KT_BASE_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct kt_map_slot {
    uint64_t key;
    void *value;
};

struct kt_map {
    struct kt_map_slot *slots;
    size_t slot_count;
    size_t count;
};

void *kt_map_get(const struct kt_map *map, uint64_t key);

/* Adds or replaces. False when memory runs out. */
bool kt_map_put(struct kt_map *map, uint64_t key, void *value);

/* Returns the value that was removed, or NULL. */
void *kt_map_remove(struct kt_map *map, uint64_t key);

/* Steps through the entries from a cursor of 0; NULL at the end. The map must not change. */
const struct kt_map_slot *kt_map_next(const struct kt_map *map, size_t *cursor);

/* Removes each entry for which `drop`, which may free the value, returns true. */
void kt_map_sweep(struct kt_map *map, bool (*drop)(uint64_t key, void *value, void *context),
                  void *context);

/* Empties the map, calling `free_value` (unless NULL) on each value. */
void kt_map_free(struct kt_map *map, void (*free_value)(void *value));

#endif
