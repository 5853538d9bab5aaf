/* Gives the sample of a memory access its weight, its source and its node. */
#ifndef KT_BPF_SAMPLE_ACCESSES_H
#define KT_BPF_SAMPLE_ACCESSES_H

#include "sample/pmu_record.h"

const volatile struct kt_node_map node_map;

/* These two are global, so that the verifier does not follow each answer through the stage. */
GLOBAL int access_source(__u64 data_source)
{
    return kt_access_source(data_source);
}

GLOBAL int access_node(__u64 physical_address)
{
    return kt_node_of(&node_map, physical_address);
}

/* The latency counts once for each event that the sample stands for, since periods vary. */
static __always_inline void access_weigh(struct scratch *scratch, __u64 latency)
{
    const __u64 first = KT_VALUE_READS + settings.read_count;
    const __u64 period = scratch->values[KT_VALUE_TOTAL];

    if (first + KT_ACCESS_VALUE_COUNT > KT_VALUE_COUNT)
        return;
    scratch->values[first + KT_ACCESS_TIMED_SAMPLES] = latency != 0;
    scratch->values[first + KT_ACCESS_TIMED] = latency ? period : 0;
    scratch->values[first + KT_ACCESS_WEIGHT] = latency * period;
}

/* Completes a key that is otherwise whole. The physical address goes no further than this. */
static __always_inline void access_describe(void *ctx, struct scratch *scratch)
{
    struct kt_context *context = &scratch->context;
    const struct kt_access access = pmu_access(ctx);

    if (settings.by_source) {
        access_weigh(scratch, kt_access_latency(access.weight));
        context->source = access_source(access.data_source);
    }
    if (settings.by_node)
        context->node = access_node(access.physical_address);
    context->id = kt_context_id(walk_mix(context->id, (__u64)context->source << 16 | context->node),
                                context->event);
    scratch->key.context = context->id;
}

#endif
