/* What more than one object does with its maps. */
#ifndef KT_BPF_MAPS_H
#define KT_BPF_MAPS_H

#include "vmlinux.h"

#include <bpf/bpf_helpers.h>

/* The key's value in a hash map, which starts as a copy of `first`. NULL if the map is full. */
static __always_inline void *map_find_or_add(void *map, const void *key, const void *first)
{
    void *value = bpf_map_lookup_elem(map, key);

    if (value)
        return value;
    /* If this fails because another CPU was first, the look-up still succeeds. */
    bpf_map_update_elem(map, key, first, BPF_NOEXIST);
    return bpf_map_lookup_elem(map, key);
}

#endif
