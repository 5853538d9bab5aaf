#include "event/event.h"

void kt_event_list_truncate(struct kt_event_list *list, size_t count)
{
    while (list->events.count > count) {
        struct kt_event *event = &list->events.items[--list->events.count];
        KT_VEC_EACH (instance, &event->instances)
            free(instance->cpus);
        kt_vec_free(&event->instances);
        free(event->name);
        free(event->unit);
        free(event->probed_path);
    }
}

void kt_event_list_free(struct kt_event_list *list)
{
    kt_event_list_truncate(list, 0);
    kt_vec_free(&list->events);
}

bool kt_event_is_clock(const struct kt_event *event)
{
    if (!event->instances.count)
        return false;
    const struct perf_event_attr *attr = &event->instances.items[0].attr;
    return attr->type == PERF_TYPE_SOFTWARE &&
           (attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK);
}

bool kt_event_attr_is_hardware(const struct perf_event_attr *attr)
{
    return attr->type != PERF_TYPE_SOFTWARE && attr->type != PERF_TYPE_TRACEPOINT &&
           attr->type != PERF_TYPE_BREAKPOINT;
}

const struct perf_event_attr *kt_event_attr_on(const struct kt_event *event, int cpu)
{
    KT_VEC_EACH (instance, &event->instances)
        if (!instance->cpus || kt_cpu_set_has(instance->cpus, cpu))
            return &instance->attr;
    return NULL;
}
