#include "metric/efficiency.h"

#include <math.h>
#include <string.h>

const struct kt_efficiency_ratio kt_efficiency_ratios[KT_EFFICIENCY_RATIOS] = {
    {"ipc", "instructions", "cycles", 1},
    {"branch_miss_pct", "branch-misses", "branches", 100},
    {"cache_miss_pct", "cache-misses", "cache-references", 100},
};

/* NULL unless the event held a counter for some time. */
static const struct kt_count *find_count(const char *const *events, const struct kt_count *counts,
                                         size_t event_count, const char *name)
{
    for (size_t i = 0; i < event_count; i++)
        if (!strcmp(events[i], name))
            return counts[i].state == KT_COUNT_COUNTED && counts[i].running_ns ? &counts[i] : NULL;
    return NULL;
}

static double running_share(const struct kt_count *count)
{
    return fmin((double)count->running_ns / (double)count->enabled_ns, 1);
}

struct kt_efficiency kt_efficiency_of(const char *const *events, const struct kt_count *counts,
                                      size_t event_count, uint64_t cpu_ns)
{
    struct kt_efficiency efficiency = {.cpu_ns = (double)cpu_ns};

    for (size_t i = 0; i < KT_EFFICIENCY_RATIOS; i++) {
        const struct kt_efficiency_ratio *ratio = &kt_efficiency_ratios[i];
        const struct kt_count *above = find_count(events, counts, event_count, ratio->numerator);
        const struct kt_count *below = find_count(events, counts, event_count, ratio->denominator);
        if (above && below)
            efficiency.ratios[i] = (struct kt_ratio_sums){
                kt_count_scaled(above), kt_count_scaled(below),
                efficiency.cpu_ns * fmin(running_share(above), running_share(below))};
    }
    return efficiency;
}

void kt_efficiency_add(struct kt_efficiency *sum, const struct kt_efficiency *part)
{
    sum->cpu_ns += part->cpu_ns;
    for (size_t i = 0; i < KT_EFFICIENCY_RATIOS; i++) {
        sum->ratios[i].numerator += part->ratios[i].numerator;
        sum->ratios[i].denominator += part->ratios[i].denominator;
        sum->ratios[i].counted_ns += part->ratios[i].counted_ns;
    }
}

double kt_efficiency_value(const struct kt_efficiency *efficiency, size_t ratio)
{
    const struct kt_ratio_sums *sums = &efficiency->ratios[ratio];

    return sums->denominator > 0
               ? kt_efficiency_ratios[ratio].factor * sums->numerator / sums->denominator
               : NAN;
}

double kt_efficiency_counted_pct(const struct kt_efficiency *efficiency)
{
    double least = NAN;

    for (size_t i = 0; i < KT_EFFICIENCY_RATIOS; i++)
        if (efficiency->ratios[i].denominator > 0)
            least = fmin(least, 100 * efficiency->ratios[i].counted_ns / efficiency->cpu_ns);
    return least;
}

int kt_cgroup_efficiencies_add(struct kt_cgroup_efficiencies *cgroups, const char *path,
                               const struct kt_efficiency *part, struct kt_error *err)
{
    uint32_t id;

    if (!kt_vec_reserve(&cgroups->by_id, cgroups->by_id.count + 1) ||
        kt_intern_add(&cgroups->paths, path, strlen(path), &id) < 0)
        return kt_fail_memory(err);
    if (id == cgroups->by_id.count)
        cgroups->by_id.items[cgroups->by_id.count++] = (struct kt_efficiency){0};
    kt_efficiency_add(&cgroups->by_id.items[id], part);
    return 0;
}

void kt_cgroup_efficiencies_free(struct kt_cgroup_efficiencies *cgroups)
{
    kt_intern_free(&cgroups->paths);
    kt_vec_free(&cgroups->by_id);
}

struct kt_efficiency kt_cgroup_efficiency(const struct kt_cgroup_efficiencies *cgroups,
                                          const char *path)
{
    struct kt_efficiency sum = {0};
    uint32_t id;

    if (path)
        return kt_intern_find(&cgroups->paths, path, strlen(path), &id) ? cgroups->by_id.items[id]
                                                                        : sum;
    KT_VEC_EACH (part, &cgroups->by_id)
        kt_efficiency_add(&sum, part);
    return sum;
}
