/*
 * What the CPU says about a sampled memory access: how long it waited, where the data came from,
 * and the node of its page. The numbers are those of linux/perf_event.h, which BPF cannot include;
 * tests/unit/test_hardware.c holds them against it.
 */
#ifndef KT_SHARED_ACCESS_FORMAT_H
#define KT_SHARED_ACCESS_FORMAT_H

#include "walk_format.h"

/* The fields of a sample that the kernel has filled in, as in perf_event_attr.sample_type. */
enum kt_sample_field {
    KT_FIELD_ADDRESS = 1 << 3,
    KT_FIELD_DATA_SOURCE = 1 << 15,
    KT_FIELD_PHYSICAL_ADDRESS = 1 << 19,
    KT_FIELD_WEIGHT = 1 << 24,
};

/* As the kernel gives them. Each is 0 if the sample lacks it. */
struct kt_access {
    __u64 weight;      /* union perf_sample_weight */
    __u64 data_source; /* union perf_mem_data_src */
    __u64 physical_address;
};

/* The values that a row has after those of a :S group, if accesses are weighed. */
enum kt_access_value {
    KT_ACCESS_TIMED_SAMPLES, /* those with a latency */
    KT_ACCESS_TIMED,         /* the sum of their periods */
    KT_ACCESS_WEIGHT,        /* of latency x period */
    KT_ACCESS_VALUE_COUNT,
};

/* The cycles that the access waited. The upper half has the instruction's own latencies. */
WALK_INLINE __u32 kt_access_latency(__u64 weight)
{
    return (__u32)weight;
}

/* Numbered as the field mem_lvl_num is. */
enum kt_memory_level {
    KT_LEVEL_UNKNOWN,
    KT_LEVEL_L1,
    KT_LEVEL_L2,
    KT_LEVEL_L3,
    KT_LEVEL_L4,
    KT_LEVEL_L2_BUFFER, /* a miss in L2 that was already under way */
    KT_LEVEL_MEMORY_CACHE,
    KT_LEVEL_L0,
    KT_LEVEL_UNCACHED,
    KT_LEVEL_CXL,
    KT_LEVEL_IO,
    KT_LEVEL_ANY_CACHE,
    KT_LEVEL_L1_BUFFER,
    KT_LEVEL_RAM,
    KT_LEVEL_PERSISTENT,
    KT_LEVEL_COUNT, /* also the kernel's "not available" */
};

/* What another core's cache had to do with it. */
enum kt_snoop {
    KT_SNOOP_NONE,
    KT_SNOOP_HIT,
    KT_SNOOP_MODIFIED,
    KT_SNOOP_FORWARD,
    KT_SNOOP_PEER,
    KT_SNOOP_COUNT,
};

/* A source is 16 bits: a level, a snoop, and these. It is 0 if the CPU said nothing. */
enum kt_source_flag {
    KT_SOURCE_REMOTE = 1 << 8,
    KT_SOURCE_MISS = 1 << 9, /* the data lay beyond the level, and that is all that is known */
    KT_SOURCE_STORE = 1 << 10,
};

#define KT_SOURCE_LEVEL(source) ((source)&15)
#define KT_SOURCE_SNOOP(source) ((source) >> 4 & 7)

/* Bits of union perf_mem_data_src. Those from HIT to UNCACHED are its older field, mem_lvl. */
#define KT_MEM_STORE (1ULL << 2)
#define KT_MEM_HIT (1ULL << 6)
#define KT_MEM_MISS (1ULL << 7)
#define KT_MEM_L1 (1ULL << 8)
#define KT_MEM_L1_BUFFER (1ULL << 9)
#define KT_MEM_L2 (1ULL << 10)
#define KT_MEM_L3 (1ULL << 11)
#define KT_MEM_LOCAL_RAM (1ULL << 12)
#define KT_MEM_REMOTE_RAM (3ULL << 13)
#define KT_MEM_REMOTE_CACHE (3ULL << 15)
#define KT_MEM_FAR_CACHE (1ULL << 16)
#define KT_MEM_IO (1ULL << 17)
#define KT_MEM_UNCACHED (1ULL << 18)
#define KT_MEM_SNOOP_HIT (1ULL << 21)
#define KT_MEM_SNOOP_MODIFIED (1ULL << 23)
#define KT_MEM_LEVEL(word) ((word) >> 33 & 15)
#define KT_MEM_REMOTE (1ULL << 37)
#define KT_MEM_SNOOP_FORWARD (1ULL << 38)
#define KT_MEM_SNOOP_PEER (1ULL << 39)
#define KT_MEM_IS_SAME_NODE(word) (((word) >> 43 & 7) == 1)

/* A driver fills in the level's number, the older bits, or both. */
WALK_INLINE enum kt_memory_level kt_access_level(__u64 word)
{
    const enum kt_memory_level numbered = (enum kt_memory_level)KT_MEM_LEVEL(word);

    /* Before Skylake, one kind of remote RAM has the number of L3. */
    if (word & (KT_MEM_LOCAL_RAM | KT_MEM_REMOTE_RAM))
        return KT_LEVEL_RAM;
    if (numbered != KT_LEVEL_UNKNOWN && numbered != KT_LEVEL_COUNT)
        return numbered;
    return word & KT_MEM_REMOTE_CACHE ? KT_LEVEL_ANY_CACHE
           : word & KT_MEM_L1         ? KT_LEVEL_L1
           : word & KT_MEM_L1_BUFFER  ? KT_LEVEL_L1_BUFFER
           : word & KT_MEM_L2         ? KT_LEVEL_L2
           : word & KT_MEM_L3         ? KT_LEVEL_L3
           : word & KT_MEM_IO         ? KT_LEVEL_IO
           : word & KT_MEM_UNCACHED   ? KT_LEVEL_UNCACHED
                                      : KT_LEVEL_UNKNOWN;
}

WALK_INLINE bool kt_access_is_remote(__u64 word)
{
    /* On AMD a cache one hop away is of the same node. Intel adds KT_MEM_REMOTE to that bit. */
    return !KT_MEM_IS_SAME_NODE(word) &&
           word & (KT_MEM_REMOTE | KT_MEM_REMOTE_RAM | KT_MEM_FAR_CACHE);
}

WALK_INLINE enum kt_snoop kt_access_snoop(__u64 word)
{
    return word & KT_MEM_SNOOP_MODIFIED  ? KT_SNOOP_MODIFIED
           : word & KT_MEM_SNOOP_FORWARD ? KT_SNOOP_FORWARD
           : word & KT_MEM_SNOOP_PEER    ? KT_SNOOP_PEER
           : word & KT_MEM_SNOOP_HIT     ? KT_SNOOP_HIT
                                         : KT_SNOOP_NONE;
}

/* Keeps of a union perf_mem_data_src what rows are told apart by. */
WALK_INLINE __u16 kt_access_source(__u64 word)
{
    const enum kt_memory_level level = kt_access_level(word);
    const __u16 store = word & KT_MEM_STORE ? KT_SOURCE_STORE : 0;

    if (level == KT_LEVEL_UNKNOWN)
        return store;
    return store | level | kt_access_snoop(word) << 4 |
           (kt_access_is_remote(word) ? KT_SOURCE_REMOTE : 0) |
           ((word & (KT_MEM_HIT | KT_MEM_MISS)) == KT_MEM_MISS ? KT_SOURCE_MISS : 0);
}

#define KT_MAX_NODE_RANGES 128
/* In place of a node's number. */
#define KT_NODE_NO_PAGE 0xffff
#define KT_NODE_UNKNOWN 0xfffe

/* Which physical addresses each NUMA node has. No two ranges overlap. */
struct kt_node_map {
    __u64 count;
    struct kt_node_range {
        __u64 start, end;
        __u64 node;
    } ranges[KT_MAX_NODE_RANGES];
};

WALK_INLINE __u16 kt_node_of(const volatile struct kt_node_map *map, __u64 physical_address)
{
    if (!physical_address)
        return KT_NODE_NO_PAGE;
    for (__u64 i = 0; i < KT_MAX_NODE_RANGES && i < map->count; i++)
        if (physical_address >= map->ranges[i].start && physical_address < map->ranges[i].end)
            return (__u16)map->ranges[i].node;
    return KT_NODE_UNKNOWN;
}

#endif
