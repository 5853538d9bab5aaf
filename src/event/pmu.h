/* The PMUs that sysfs describes: their types, CPUs, bit fields and named events. */
#ifndef KT_EVENT_PMU_H
#define KT_EVENT_PMU_H

#include <limits.h>

#include "event/event.h"

#define KT_IBS_OP_PMU "ibs_op"

/* Where a term's bits lie, low bits first. */
struct kt_field {
    unsigned word; /* 0 for config, 1 for config1, 2 for config2 */
    uint64_t mask;
};

struct kt_named_field {
    const char *name;
    struct kt_field field;
};

struct kt_pmu {
    char name[NAME_MAX + 1];
    char family[NAME_MAX + 1]; /* the name without a box number: uncore_imc for uncore_imc_3 */
    char *folder;
    uint32_t type;
    bool core, uncore;
    bool has_cpus; /* an uncore PMU, or one of several core PMUs */
    struct kt_cpu_set cpus;
    /*
     * Where sysfs has no core PMU, one stands in with the architecture's fields, so that vendor
     * events still encode and fail only when opened. NULL for a real PMU.
     */
    const struct kt_named_field *stand_in_fields;
};

struct kt_pmus {
    KT_VEC(struct kt_pmu) all; /* always holds a core PMU once loaded */
};

/* A file of a PMU's events folder. */
struct kt_pmu_alias {
    char terms[512], unit[64];
    double scale;
};

/* Reads sysfs, unless that has been done. */
int kt_pmus_load(struct kt_pmus *pmus, const char *sysfs, struct kt_error *err);
void kt_pmus_free(struct kt_pmus *pmus);

/* The PMU whose fields apply to `attr`, or NULL. */
const struct kt_pmu *kt_pmus_of(const struct kt_pmus *pmus, const struct perf_event_attr *attr);

/* Takes a name, a family or a glob, with or without "uncore_". "cpu" is every core PMU. */
bool kt_pmu_matches(const struct kt_pmu *pmu, const char *pattern);

bool kt_pmu_field(const struct kt_pmu *pmu, const char *name, struct kt_field *field);
bool kt_pmu_alias(const struct kt_pmu *pmu, const char *name, struct kt_pmu_alias *alias);

uint64_t kt_field_max(struct kt_field field);
bool kt_field_is_set(struct kt_field field, const struct perf_event_attr *attr);

/* Replaces the field's bits. False if the value does not fit. */
bool kt_field_set(struct kt_field field, struct perf_event_attr *attr, uint64_t value);

#endif
