/* Where pmu_script.c leaves what the stand-in for a PMU is to report at its next page faults. */
#ifndef PMU_SCRIPT_H
#define PMU_SCRIPT_H

/* The branches follow, each a struct perf_branch_entry. */
struct pmu_script {
    __u64 weight, data_source, branch_count;
};

#define PMU_SCRIPT ((struct pmu_script *)0x10000000)

#endif
