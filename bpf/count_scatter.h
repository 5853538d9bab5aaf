/* The hash of the counter's and the census's direct-mapped tables. */
#ifndef KT_BPF_COUNT_SCATTER_H
#define KT_BPF_COUNT_SCATTER_H

#include "maps.h"

#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

/* Cgroups' ids and tasks' addresses are evenly spaced, so their own low bits will not do. */
static __always_inline __u32 scatter(__u64 number)
{
    return number * GOLDEN_RATIO >> 32;
}

#endif
