/*
 * Reads what the PMU recorded for an overflow, given the context of a perf_event program. Tests put
 * tests/inputs/stand-in/sample/pmu_record.h in this file's place, so nothing else belongs here.
 */
#ifndef KT_BPF_SAMPLE_PMU_RECORD_H
#define KT_BPF_SAMPLE_PMU_RECORD_H

#include "perf.h"
#include "sample/state.h"

static __always_inline struct perf_sample_data *pmu_record_of(void *ctx)
{
    return BPF_CORE_READ((struct bpf_perf_event_data_kern *)ctx, data);
}

/* The address of the data, or 0. */
static __always_inline __u64 pmu_address(void *ctx)
{
    struct perf_sample_data *record = pmu_record_of(ctx);

    return BPF_CORE_READ(record, sample_flags) & KT_FIELD_ADDRESS ? BPF_CORE_READ(record, addr) : 0;
}

static __always_inline struct kt_access pmu_access(void *ctx)
{
    struct perf_sample_data *record = pmu_record_of(ctx);
    const __u64 filled = BPF_CORE_READ(record, sample_flags);

    return (struct kt_access){
        .weight = filled & KT_FIELD_WEIGHT ? BPF_CORE_READ(record, weight.full) : 0,
        .data_source = filled & KT_FIELD_DATA_SOURCE ? BPF_CORE_READ(record, data_src.val) : 0,
        .physical_address =
            filled & KT_FIELD_PHYSICAL_ADDRESS ? BPF_CORE_READ(record, phys_addr) : 0,
    };
}

/* Fills up to KT_MAX_BRANCH_RECORDS, and returns how many. */
static __always_inline __u64 pmu_branches(void *ctx, struct kt_branch_record *records)
{
    const long bytes =
        bpf_read_branch_records(ctx, records, KT_MAX_BRANCH_RECORDS * sizeof(*records), 0);

    return bytes > 0 ? (__u64)bytes / sizeof(*records) : 0;
}

#endif
