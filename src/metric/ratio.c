#include "metric/ratio.h"

#include <math.h>
#include <string.h>

#include "base/hash.h"
#include "base/util.h"
#include "metric/names.h"

enum role {
    OTHER,
    CLOCK,
    CYCLES,
    INSTRUCTIONS,
    FRONTEND_STALLS,
    BACKEND_STALLS,
    BRANCHES,
    BRANCH_MISSES,
    CACHE_REFERENCES,
    CACHE_MISSES,
    L1D_LOADS,
    L1D_MISSES,
    L1I_LOADS,
    L1I_MISSES,
    LL_LOADS,
    LL_MISSES,
    DTLB_LOADS,
    DTLB_MISSES,
    ITLB_LOADS,
    ITLB_MISSES,
    ROLE_COUNT,
};

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define CACHE(name, result)                                                                        \
    PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##name | PERF_COUNT_HW_CACHE_RESULT_##result << 16

static const struct {
    const char *name; /* as kt_event_name_read spells it */
    enum role role;
    uint32_t type;
    uint64_t config;
} known_events[] = {
    {"task_clock", CLOCK, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK},
    {"cpu_clock", CLOCK, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK},
    {"cycles", CYCLES, HARDWARE(CPU_CYCLES)},
    {"instructions", INSTRUCTIONS, HARDWARE(INSTRUCTIONS)},
    {"stalled_cycles_frontend", FRONTEND_STALLS, HARDWARE(STALLED_CYCLES_FRONTEND)},
    {"stalled_cycles_backend", BACKEND_STALLS, HARDWARE(STALLED_CYCLES_BACKEND)},
    {"branches", BRANCHES, HARDWARE(BRANCH_INSTRUCTIONS)},
    {"branch_misses", BRANCH_MISSES, HARDWARE(BRANCH_MISSES)},
    {"cache_references", CACHE_REFERENCES, HARDWARE(CACHE_REFERENCES)},
    {"cache_misses", CACHE_MISSES, HARDWARE(CACHE_MISSES)},
    {"l1_dcache_loads", L1D_LOADS, CACHE(L1D, ACCESS)},
    {"l1_dcache_load_misses", L1D_MISSES, CACHE(L1D, MISS)},
    {"l1_icache_loads", L1I_LOADS, CACHE(L1I, ACCESS)},
    {"l1_icache_load_misses", L1I_MISSES, CACHE(L1I, MISS)},
    {"llc_loads", LL_LOADS, CACHE(LL, ACCESS)},
    {"llc_load_misses", LL_MISSES, CACHE(LL, MISS)},
    {"dtlb_loads", DTLB_LOADS, CACHE(DTLB, ACCESS)},
    {"dtlb_load_misses", DTLB_MISSES, CACHE(DTLB, MISS)},
    {"itlb_loads", ITLB_LOADS, CACHE(ITLB, ACCESS)},
    {"itlb_load_misses", ITLB_MISSES, CACHE(ITLB, MISS)},
};

/* A rule with thresholds is a percentage; they run from yellow to red. */
static const struct rule {
    const char *label, *key;
    enum role denominator;
    int decimals;
    double above[3];
} rules[ROLE_COUNT] = {
    [CLOCK] = {"CPUs utilized", "cpus", OTHER, 3, {0}},
    [CYCLES] = {"GHz", "ghz", CLOCK, 3, {0}},
    [INSTRUCTIONS] = {"insn per cycle", "ipc", CYCLES, 2, {0}},
    [FRONTEND_STALLS] = {"frontend cycles idle", "frontend_idle_pct", CYCLES, 2, {10, 30, 50}},
    [BACKEND_STALLS] = {"backend cycles idle", "backend_idle_pct", CYCLES, 2, {20, 50, 75}},
    [BRANCH_MISSES] = {"of all branches", "branch_miss_pct", BRANCHES, 2, {5, 10, 20}},
    [CACHE_MISSES] = {"of all cache refs", "cache_miss_pct", CACHE_REFERENCES, 2, {5, 10, 20}},
    [L1D_MISSES] = {"of all L1-dcache accesses", "l1d_miss_pct", L1D_LOADS, 2, {5, 10, 20}},
    [L1I_MISSES] = {"of all L1-icache accesses", "l1i_miss_pct", L1I_LOADS, 2, {5, 10, 20}},
    [LL_MISSES] = {"of all LL-cache accesses", "llc_miss_pct", LL_LOADS, 2, {5, 10, 20}},
    [DTLB_MISSES] = {"of all dTLB cache accesses", "dtlb_miss_pct", DTLB_LOADS, 2, {5, 10, 20}},
    [ITLB_MISSES] = {"of all iTLB cache accesses", "itlb_miss_pct", ITLB_LOADS, 2, {5, 10, 20}},
};

static const struct rule stalls_rule = {
    "stalled cycles per insn", "stalls_per_insn", INSTRUCTIONS, 2, {0}};

struct kt_ratio_event kt_ratio_event_named(const char *name)
{
    struct kt_event_name read;

    kt_event_name_read(&read, name);
    struct kt_ratio_event event = {.excludes = read.excludes,
                                   .pmu = *read.pmu ? kt_hash(read.pmu, strlen(read.pmu)) : 0};
    for (size_t i = 0; i < KT_COUNT_OF(known_events); i++)
        if (!strcmp(read.base, known_events[i].name))
            event.role = known_events[i].role;
    return event;
}

struct kt_ratio_event kt_ratio_event_of(const struct kt_event_list *list, size_t index)
{
    const struct kt_event *source = &list->events.items[index];
    const bool leads = index + 1 < list->events.count && source[1].leader == index;
    struct kt_ratio_event event = kt_ratio_event_named(source->name);

    if (source->kind != KT_EVENT_CORE || !source->instances.count)
        return (struct kt_ratio_event){.role = OTHER};

    const struct perf_event_attr *attr = &source->instances.items[0].attr;
    /* A PMU's own encoding, as in cpu/cycles/, is recognised by its name alone. */
    if (attr->type < PERF_TYPE_MAX && attr->type != PERF_TYPE_RAW)
        event.role = OTHER;
    for (size_t i = 0; i < KT_COUNT_OF(known_events); i++)
        if (attr->type == known_events[i].type &&
            (attr->config & PERF_HW_EVENT_MASK) == known_events[i].config)
            event.role = known_events[i].role;
    event.group = leads || source->leader != index ? source->leader + 1 : 0;
    event.excludes = (attr->exclude_user ? KT_EXCLUDE_USER : 0) |
                     (attr->exclude_kernel ? KT_EXCLUDE_KERNEL : 0) |
                     (attr->exclude_hv ? KT_EXCLUDE_HYPERVISOR : 0) |
                     (attr->exclude_host ? KT_EXCLUDE_HOST : 0) |
                     (attr->exclude_idle ? KT_EXCLUDE_IDLE : 0);
    return event;
}

/* A clock runs in every mode and is never multiplexed, so it serves any event. */
static bool pairs_with(const struct kt_ratio_event *event, const struct kt_ratio_event *other,
                       enum role role)
{
    if (other->role != role)
        return false;
    return role == CLOCK || (other->excludes == event->excludes && other->pmu == event->pmu &&
                             (!event->group || other->group == event->group));
}

struct row {
    const struct kt_ratio_event *events;
    const double *values;
    size_t count, index;
};

/* The value of the partner with this role, or 0. */
static double partner(const struct row *row, enum role role)
{
    for (size_t i = 0; i < row->count; i++)
        if (pairs_with(&row->events[row->index], &row->events[i], role) && row->values[i] > 0)
            return row->values[i];
    return 0;
}

static size_t apply(const struct rule *rule, double numerator, double denominator,
                    struct kt_ratio *ratio)
{
    const bool percent = rule->above[0] > 0;

    if (!(denominator > 0) || (percent && numerator == 0))
        return 0;
    *ratio = (struct kt_ratio){.value = numerator / denominator * (percent ? 100 : 1),
                               .label = rule->label,
                               .key = rule->key,
                               .percent = percent,
                               .decimals = rule->decimals};
    for (size_t i = 0; percent && i < KT_COUNT_OF(rule->above); i++)
        if (numerator * 100 > rule->above[i] * denominator)
            ratio->grade = KT_GRADE_LESS_GOOD + i;
    return 1;
}

static size_t rate(double value, double clock_ns, struct kt_ratio *ratio)
{
    static const char *const labels[] = {"/sec", "K/sec", "M/sec", "G/sec"};
    size_t step = 0;

    if (!(clock_ns > 0))
        return 0;
    for (value = value * 1e9 / clock_ns; value > 1000 && step + 1 < KT_COUNT_OF(labels); step++)
        value /= 1000;
    *ratio = (struct kt_ratio){.value = value, .label = labels[step], .decimals = 3};
    return 1;
}

size_t kt_ratios_of(const struct kt_ratio_event *events, const double *values, size_t count,
                    size_t index, double wall_ns, struct kt_ratio ratios[KT_MAX_RATIOS])
{
    const struct row row = {events, values, count, index};
    const enum role role = events[index].role;
    const double value = values[index];

    if (isnan(value))
        return 0;
    if (!rules[role].label)
        return rate(value, partner(&row, CLOCK), ratios);

    const double denominator = role == CLOCK ? wall_ns : partner(&row, rules[role].denominator);
    size_t found = apply(&rules[role], value, denominator, ratios);
    if (role == INSTRUCTIONS) {
        const double stalls = fmax(partner(&row, FRONTEND_STALLS), partner(&row, BACKEND_STALLS));
        if (stalls > 0)
            found += apply(&stalls_rule, stalls, value, ratios + found);
    }
    return found;
}

const char *kt_ratio_key(const struct kt_ratio_event *events, size_t count, size_t index)
{
    const struct rule *rule = &rules[events[index].role];

    for (size_t i = 0; i < count; i++)
        if (events[index].role == CLOCK ||
            pairs_with(&events[index], &events[i], rule->denominator))
            return rule->key;
    return NULL;
}
