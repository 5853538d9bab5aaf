#include "event/probe.h"

#include <sched.h>

#include "base/util.h"

int kt_event_try(const struct kt_event *event, struct kt_error *err)
{
    if (!event->instances.count)
        return 0;
    const struct kt_event_instance *first = event->instances.items;
    const int cpu = first->cpus ? kt_cpu_set_next(first->cpus, -1) : sched_getcpu();
    KT_AUTO_CLOSE int fd = kt_event_open(event, &first->attr, cpu, -1, err);

    return fd < 0 ? -1 : 0;
}

bool kt_events_can_be_counted(struct kt_event_catalog *catalog, const char *spec)
{
    KT_CLEANUP(kt_event_list_free) struct kt_event_list list = {0};
    struct kt_error ignored;

    if (kt_event_list_parse(&list, catalog, spec, &ignored))
        return false;
    KT_VEC_EACH (event, &list.events) {
        if (kt_event_try(event, &ignored))
            return false;
    }
    return true;
}
