/* One CPU's side of a gate: see bpf/gate.h. */
#ifndef KT_SHARED_GATE_FORMAT_H
#define KT_SHARED_GATE_FORMAT_H

#ifndef __bpf__
#include <linux/types.h>
#endif

struct gate_slot {
    __u64 inside; /* programs in flight */
    __u64 generation;
    __u64 rest_of_cache_line[6];
};

#endif
