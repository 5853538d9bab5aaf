#include "event/pfm.h"

#include <ctype.h>
#include <perfmon/pfmlib_perf_event.h>
#include <pthread.h>
#include <string.h>

#define MAX_NAME 512

static void initialize(void)
{
    pfm_initialize(); /* after a failure every other call fails, which reads as "not found" */
}

static void start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, initialize);
}

static bool is_uncore(int index)
{
    pfm_event_info_t event = {.size = sizeof(event)};
    pfm_pmu_info_t pmu = {.size = sizeof(pmu)};

    return pfm_get_event_info(index, PFM_OS_PERF_EVENT, &event) == PFM_SUCCESS &&
           pfm_get_pmu_info(event.pmu, &pmu) == PFM_SUCCESS && pmu.type == PFM_PMU_TYPE_UNCORE;
}

static int look_up(const char *name, struct perf_event_attr *attr)
{
    pfm_perf_encode_arg_t request = {.attr = attr, .size = sizeof(request)};

    *attr = (struct perf_event_attr){.size = sizeof(*attr)};
    /* libpfm4 would stop at a comma and take the rest for granted. */
    if (!isalnum((unsigned char)*name) || strlen(name) > MAX_NAME || strchr(name, ','))
        return PFM_ERR_NOTFOUND;
    start();
    const int result = pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3 | PFM_PLMH,
                                                 PFM_OS_PERF_EVENT_EXT, &request);
    /* Where sysfs lacks a box, libpfm4 may leave the core's type, which counts something else. */
    return result == PFM_SUCCESS && attr->type < PERF_TYPE_MAX && is_uncore(request.idx)
               ? PFM_ERR_NOTSUPP
               : result;
}

static int add_encoding(struct kt_spec *spec, const struct kt_pmu *pmu,
                        const struct perf_event_attr *found)
{
    const bool boxed = pmu && pmu->uncore;
    struct perf_event_attr *attr = kt_spec_encode(spec, pmu, 0, 0);

    if (!attr)
        return -1;
    *attr = *found;
    attr->size = sizeof(*attr);
    attr->type = boxed ? pmu->type : found->type;
    if (boxed)
        attr->exclude_user = attr->exclude_kernel = attr->exclude_hv = 0;
    return KT_FOUND;
}

int kt_pfm_encode(struct kt_spec *spec, const char *name, const char *pattern)
{
    struct perf_event_attr attr;
    int found = KT_NOT_FOUND;

    if (look_up(name, &attr) != PFM_SUCCESS)
        return KT_NOT_FOUND;
    if (kt_spec_load_pmus(spec))
        return -1;
    const struct kt_pmu *own = kt_pmus_of(&spec->catalog->pmus, &attr);
    if (!pattern && (!own || !own->uncore || strstr(name, "::")))
        return add_encoding(spec, own, &attr);
    KT_VEC_EACH (pmu, &spec->catalog->pmus.all)
        if (found >= 0 && own &&
            (pmu == own || (own->uncore && !strcmp(pmu->family, own->family))) &&
            (!pattern || kt_pmu_matches(pmu, pattern)))
            found = add_encoding(spec, pmu, &attr);
    return found;
}

const char *kt_pfm_objection(const char *name)
{
    struct perf_event_attr attr;
    const int result = look_up(name, &attr);

    return result == PFM_SUCCESS || result == PFM_ERR_NOTFOUND || result == PFM_ERR_NOINIT
               ? NULL
               : pfm_strerror(result);
}

static void visit_event(const pfm_pmu_info_t *pmu, int index, kt_event_visitor *visit,
                        void *context)
{
    pfm_event_info_t event = {.size = sizeof(event)};
    char name[MAX_NAME], description[1024];
    const bool core = pmu->type == PFM_PMU_TYPE_CORE;
    struct perf_event_attr attr;
    struct kt_event_info info = {
        .name = name, .source = core ? "libpfm" : "libpfm uncore", .description = description};
    bool has_masks = false;

    if (pfm_get_event_info(index, PFM_OS_PERF_EVENT, &event) != PFM_SUCCESS)
        return;
    const int length = snprintf(name, sizeof(name) / 2, "%.64s%s%.128s", core ? "" : pmu->name,
                                core ? "" : "::", event.name);
    for (int i = 0; i < event.nattrs; i++) {
        pfm_event_attr_info_t mask = {.size = sizeof(mask)};
        if (pfm_get_event_attr_info(index, i, PFM_OS_PERF_EVENT, &mask) != PFM_SUCCESS ||
            mask.type != PFM_ATTR_UMASK)
            continue;
        has_masks = true;
        snprintf(name + length, sizeof(name) / 2, ":%s", mask.name);
        snprintf(description, sizeof(description), "%s", mask.desc ? mask.desc : "");
        info.absent = !core && look_up(name, &attr) != PFM_SUCCESS;
        visit(&info, context);
    }
    if (has_masks)
        return;
    snprintf(description, sizeof(description), "%s", event.desc ? event.desc : "");
    info.absent = !core && look_up(name, &attr) != PFM_SUCCESS;
    visit(&info, context);
}

/* skx_unc_cha0 to skx_unc_cha27 have the same events, so the first stands for all. */
static bool same_kind_of_box(const pfm_pmu_info_t *a, const pfm_pmu_info_t *b)
{
    size_t length = strlen(a->name);

    while (length && isdigit((unsigned char)a->name[length - 1]))
        length--;
    return a->nevents == b->nevents && !strncmp(a->name, b->name, length);
}

void kt_pfm_each(bool uncore, kt_event_visitor *visit, void *context)
{
    pfm_pmu_info_t last = {.name = ""};

    start();
    for (pfm_pmu_t id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++) {
        pfm_pmu_info_t pmu = {.size = sizeof(pmu)};
        if (pfm_get_pmu_info(id, &pmu) != PFM_SUCCESS || !pmu.is_present ||
            pmu.type != (uncore ? PFM_PMU_TYPE_UNCORE : PFM_PMU_TYPE_CORE) ||
            same_kind_of_box(&pmu, &last))
            continue;
        last = pmu;
        for (int index = pmu.first_event; index >= 0; index = pfm_get_event_next(index))
            visit_event(&pmu, index, visit, context);
    }
}
