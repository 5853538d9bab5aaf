#include "collect/sample/plan_hardware.h"

#include <bpf/btf.h>
#include <errno.h>

#include "collect/loader.h"
#include "collect/sample/nodes.h"

#define MOST_READS_WITH_WEIGHT (KT_MAX_GROUP_READS - KT_ACCESS_VALUE_COUNT)

KT_DEFINE_CLEANUP(struct btf, btf__free)

/* Beside the events that were chosen for accesses, another precise one would weigh them twice. */
static bool is_bystander(const struct kt_sample_plan *plan, const struct kt_event *event)
{
    KT_VEC_EACH (other, &plan->options.events->events)
        if (other->for_accesses)
            return !event->for_accesses && kt_event_has_source(event);
    return false;
}

static int plan_sources(struct kt_sample_plan *plan, struct kt_error *err)
{
    struct kt_sample_settings *settings = &plan->settings;

    for (size_t i = 0; i < settings->event_count; i++) {
        const struct kt_planned_event *planned = &plan->events[i];
        settings->events[i].source = planned->role == KT_ROLE_OVERFLOW &&
                                     kt_event_has_source(planned->event) &&
                                     !is_bystander(plan, planned->event);
        settings->by_source |= settings->events[i].source;
    }
    if (!settings->by_source)
        return kt_fail_usage(err, "'source' and 'weight' need a precise memory event, and none is "
                                  "given; --mem-latency finds this CPU's");
    if (settings->read_count > MOST_READS_WITH_WEIGHT)
        return kt_fail_usage(err,
                             "beside 'source' and 'weight', a :S group can read at most %d events",
                             MOST_READS_WITH_WEIGHT);
    return 0;
}

/*
 * AMD's IBS has the physical address from the CPU. For other events the kernel looks it up, and
 * has done so before it runs BPF only since the change that gave samples the field dyn_size.
 */
static int check_translation(const struct kt_event *event, struct kt_error *err)
{
    KT_CLEANUP(btf__freep) struct btf *types = btf__parse_raw(KT_KERNEL_BTF);

    if (!types)
        return kt_bpf_fail(err, errno, "read the kernel's types");

    const int id = btf__find_by_name_kind(types, "perf_sample_data", BTF_KIND_STRUCT);
    const struct btf_type *sample = id > 0 ? btf__type_by_id(types, (uint32_t)id) : NULL;
    for (size_t i = 0; sample && i < btf_vlen(sample); i++)
        if (!strcmp(btf__name_by_offset(types, btf_members(sample)[i].name_off), "dyn_size"))
            return 0;
    return kt_fail(err,
                   "cannot tell the node of '%s': this kernel does not give BPF its physical "
                   "addresses; upgrade to Linux 6.3 or later",
                   event->name);
}

static bool comes_before_its_page(const struct kt_event *event)
{
    const struct perf_event_attr *attr = &event->instances.items[0].attr;

    return attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_PAGE_FAULTS;
}

static int plan_nodes(struct kt_sample_plan *plan, struct kt_error *err)
{
    struct kt_sample_settings *settings = &plan->settings;
    const struct kt_event *translated = NULL;

    for (size_t i = 0; i < settings->event_count; i++) {
        const struct kt_event *event = plan->events[i].event;
        if (plan->events[i].role != KT_ROLE_OVERFLOW || !kt_event_has_address(event) ||
            is_bystander(plan, event))
            continue;
        settings->by_node = settings->events[i].node = true;
        if (!event->is_ibs_op)
            translated = event;
        if (comes_before_its_page(event))
            kt_notice(&plan->options.notices,
                      "'%s' is sampled before its page is there, so most have no node; "
                      "minor-faults and major-faults come after",
                      event->name);
    }
    if (!settings->by_node)
        return kt_fail_usage(err, "'node' needs an event with an address, and none is given; try "
                                  "--mem-latency, or -e minor-faults");
    if (translated && check_translation(translated, err))
        return -1;
    return kt_node_map_read(&plan->nodes, "/sys", err);
}

static int plan_branches(struct kt_sample_plan *plan, struct kt_error *err)
{
    struct kt_sample_settings *settings = &plan->settings;

    for (size_t i = 0; i < settings->event_count; i++) {
        const struct kt_event *event = plan->events[i].event;
        settings->events[i].branches = plan->events[i].role == KT_ROLE_OVERFLOW &&
                                       kt_event_attr_is_hardware(&event->instances.items[0].attr) &&
                                       !event->is_ibs_op && !event->for_accesses;
        settings->branches |= settings->events[i].branches;
    }
    return settings->branches ? 0
                              : kt_fail_usage(err, "branch records come only with the samples of a "
                                                   "hardware counter; add -e cycles");
}

int kt_plan_hardware(struct kt_sample_plan *plan, struct kt_error *err)
{
    const struct kt_sampler_options *options = &plan->options;

    if (((options->keys & KT_KEY_SOURCE) && plan_sources(plan, err)) ||
        ((options->keys & KT_KEY_NODE) && plan_nodes(plan, err)))
        return -1;
    return options->branches ? plan_branches(plan, err) : 0;
}
