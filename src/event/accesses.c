/* Finds the events with which a CPU samples memory accesses, and says what an event can tell. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "event/spec.h"

#define USUAL_LEAST_CYCLES 30

bool kt_event_has_source(const struct kt_event *event)
{
    if (!event->instances.count)
        return false;

    const struct perf_event_attr *attr = &event->instances.items[0].attr;
    return event->is_ibs_op || (kt_event_attr_is_hardware(attr) && attr->precise_ip);
}

bool kt_event_has_address(const struct kt_event *event)
{
    if (!event->instances.count)
        return false;

    const struct perf_event_attr *attr = &event->instances.items[0].attr;
    const bool is_fault =
        attr->type == PERF_TYPE_SOFTWARE && (attr->config == PERF_COUNT_SW_PAGE_FAULTS ||
                                             attr->config == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
                                             attr->config == PERF_COUNT_SW_PAGE_FAULTS_MAJ);
    return is_fault || attr->type == PERF_TYPE_BREAKPOINT || kt_event_has_source(event);
}

struct search {
    struct kt_event_list *list;
    struct kt_event_catalog *catalog;
    unsigned least_cycles;
};

KT_PRINTF(3, 4)
static int add(const struct search *search, struct kt_error *err, const char *format, ...)
{
    char text[2 * NAME_MAX + 64];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    return kt_event_list_parse(search->list, search->catalog, text, err);
}

static bool has_event(const struct kt_pmu *pmu, const char *name)
{
    struct kt_pmu_alias alias;

    return pmu->core && kt_pmu_alias(pmu, name, &alias);
}

/* From Sapphire Rapids on, a large core tells a load's source only beside an auxiliary event. */
static int add_loads(const struct search *search, const struct kt_pmu *pmu, struct kt_error *err)
{
    const unsigned least = search->least_cycles ?: USUAL_LEAST_CYCLES;

    if (has_event(pmu, "mem-loads-aux"))
        return add(search, err, "{%s/mem-loads-aux/,%s/mem-loads,ldlat=%u/}:P", pmu->name,
                   pmu->name, least);
    return add(search, err, "%s/mem-loads,ldlat=%u/P", pmu->name, least);
}

/* Each kind of core has encodings of its own. */
static int add_intel(const struct search *search, struct kt_error *err)
{
    KT_VEC_EACH (pmu, &search->catalog->pmus.all) {
        if (has_event(pmu, "mem-loads") && add_loads(search, pmu, err))
            return -1;
        if (pmu->core && !has_event(pmu, "mem-loads"))
            kt_notice(&search->catalog->notices,
                      "the cores of '%s' cannot time loads, so theirs are not sampled", pmu->name);
    }
    KT_VEC_EACH (pmu, &search->catalog->pmus.all)
        if (has_event(pmu, "mem-stores") && add(search, err, "%s/mem-stores/P", pmu->name))
            return -1;
    return 0;
}

static int add_amd(const struct search *search, const struct kt_pmu *pmu, struct kt_error *err)
{
    struct kt_field field;

    if (!search->least_cycles)
        return add(search, err, "%s//", pmu->name);
    if (!kt_pmu_field(pmu, "ldlat", &field))
        return kt_fail(err,
                       "this machine's IBS cannot pass over short loads; give no least latency");
    return add(search, err, "%s/ldlat=%u/", pmu->name, search->least_cycles);
}

static int add_any(const struct search *search, struct kt_error *err)
{
    KT_VEC_EACH (pmu, &search->catalog->pmus.all) {
        if (has_event(pmu, "mem-loads"))
            return add_intel(search, err);
        if (!strcmp(pmu->name, KT_IBS_OP_PMU))
            return add_amd(search, pmu, err);
    }
    return kt_fail(err, "cannot sample memory accesses: this machine exposes neither Intel's load "
                        "latency (mem-loads) nor AMD's IBS (ibs_op), which most hypervisors hide; "
                        "page faults have addresses too: -e page-faults --by data");
}

int kt_event_list_add_accesses(struct kt_event_list *list, struct kt_event_catalog *catalog,
                               unsigned least_cycles, struct kt_error *err)
{
    const size_t count = list->events.count;

    if (kt_pmus_load(&catalog->pmus, catalog->sysfs, err))
        return -1;
    if (add_any(&(struct search){list, catalog, least_cycles}, err)) {
        kt_event_list_truncate(list, count);
        return -1;
    }
    for (size_t i = count; i < list->events.count; i++)
        list->events.items[i].for_accesses = true;
    return 0;
}

static void keep_from_ibs(struct kt_event *event)
{
    if (event->is_ibs_op || !kt_event_has_source(event))
        return;
    if (!event->highest_precision) {
        event->is_ibs_op = true;
        return;
    }
    KT_VEC_EACH (instance, &event->instances)
        instance->attr.precise_ip = 0;
}

/* Newer kernels refuse IBS with branch records. Linux 6.1 opens it, and gives none. */
int kt_event_list_ready_for_branches(struct kt_event_list *list, struct kt_event_catalog *catalog,
                                     struct kt_error *err)
{
    if (kt_pmus_load(&catalog->pmus, catalog->sysfs, err))
        return -1;
    KT_VEC_EACH (pmu, &catalog->pmus.all)
        if (!strcmp(pmu->name, KT_IBS_OP_PMU))
            KT_VEC_EACH (event, &list->events)
                keep_from_ibs(event);
    return 0;
}
