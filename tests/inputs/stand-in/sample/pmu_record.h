/*
 * Stands in for bpf/sample/pmu_record.h where no CPU gives weights, data sources or branch records.
 * It takes those from the sampled program's own memory. Addresses still come from the kernel.
 */
#ifndef KT_STAND_IN_PMU_RECORD_H
#define KT_STAND_IN_PMU_RECORD_H

#define pmu_access real_pmu_access
#define pmu_branches real_pmu_branches
#include_next "sample/pmu_record.h"
#undef pmu_access
#undef pmu_branches

#include "../../workloads/pmu_script.h"

static __always_inline __u64 scripted(const __u64 *address)
{
    __u64 word;

    return bpf_probe_read_user(&word, sizeof(word), address) ? 0 : word;
}

static __always_inline struct kt_access pmu_access(void *ctx)
{
    struct kt_access access = real_pmu_access(ctx);

    access.weight = scripted(&PMU_SCRIPT->weight);
    access.data_source = scripted(&PMU_SCRIPT->data_source);
    return access;
}

static __always_inline __u64 pmu_branches(void *ctx, struct kt_branch_record *records)
{
    bpf_probe_read_user(records, KT_MAX_BRANCH_RECORDS * sizeof(*records), PMU_SCRIPT + 1);
    return scripted(&PMU_SCRIPT->branch_count);
}

#endif
