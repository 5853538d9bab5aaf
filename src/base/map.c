#include "base/map.h"

#include <stdlib.h>

static size_t home(const struct kt_map *map, uint64_t key)
{
    const uint64_t mixed = (key ^ key >> 32) * 0x9e3779b97f4a7c15ULL;

    return (size_t)(mixed >> 32) & (map->slot_count - 1);
}

static size_t find(const struct kt_map *map, uint64_t key)
{
    size_t at = home(map, key);

    while (map->slots[at].value && map->slots[at].key != key)
        at = (at + 1) & (map->slot_count - 1);
    return at;
}

static bool grow(struct kt_map *map)
{
    struct kt_map grown = {.slot_count = map->slot_count ? map->slot_count * 2 : 16,
                           .count = map->count};

    grown.slots = calloc(grown.slot_count, sizeof(*grown.slots));
    if (!grown.slots)
        return false;
    for (size_t at = 0; at < map->slot_count; at++)
        if (map->slots[at].value)
            grown.slots[find(&grown, map->slots[at].key)] = map->slots[at];
    free(map->slots);
    *map = grown;
    return true;
}

/* Closes the gap with later entries of the same run, so that no tombstone is needed. */
static void remove_at(struct kt_map *map, size_t gap)
{
    const size_t mask = map->slot_count - 1;

    for (size_t at = (gap + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
        if (((at - home(map, map->slots[at].key)) & mask) >= ((at - gap) & mask)) {
            map->slots[gap] = map->slots[at];
            gap = at;
        }
    }
    map->slots[gap].value = NULL;
    map->count--;
}

void *kt_map_get(const struct kt_map *map, uint64_t key)
{
    return map->count ? map->slots[find(map, key)].value : NULL;
}

bool kt_map_put(struct kt_map *map, uint64_t key, void *value)
{
    if (map->count * 2 >= map->slot_count && !grow(map))
        return false;
    struct kt_map_slot *slot = &map->slots[find(map, key)];
    map->count += !slot->value;
    *slot = (struct kt_map_slot){key, value};
    return true;
}

void *kt_map_remove(struct kt_map *map, uint64_t key)
{
    void *value = kt_map_get(map, key);

    if (value)
        remove_at(map, find(map, key));
    return value;
}

const struct kt_map_slot *kt_map_next(const struct kt_map *map, size_t *cursor)
{
    while (*cursor < map->slot_count) {
        const struct kt_map_slot *slot = &map->slots[(*cursor)++];
        if (slot->value)
            return slot;
    }
    return NULL;
}

void kt_map_sweep(struct kt_map *map, bool (*drop)(uint64_t key, void *value, void *context),
                  void *context)
{
    size_t start = 0;

    if (!map->count)
        return;
    /* From a free slot on, a removal only moves entries that are still to be visited. */
    while (map->slots[start].value)
        start++;
    for (size_t step = 1; step < map->slot_count; step++) {
        const size_t at = (start + step) & (map->slot_count - 1);
        while (map->slots[at].value && drop(map->slots[at].key, map->slots[at].value, context))
            remove_at(map, at);
    }
}

void kt_map_free(struct kt_map *map, void (*free_value)(void *value))
{
    for (size_t at = 0; free_value && at < map->slot_count; at++)
        if (map->slots[at].value)
            free_value(map->slots[at].value);
    free(map->slots);
    *map = (struct kt_map){0};
}
