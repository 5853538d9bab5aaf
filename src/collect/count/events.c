#include "collect/count/events.h"

#include <errno.h>
#include <sys/ioctl.h>

#include "base/util.h"

/* A group on one CPU, while it is being opened. */
struct opening {
    size_t first, end; /* in the event list */
    int cpu;
    bool timed; /* a member takes turns on the PMU, and the others with it */
    KT_VEC(struct kt_count_handle) handles;
};

static bool counts_switches(const struct kt_event *event)
{
    const struct kt_event_instance *only = event->instances.items;

    return event->instances.count == 1 && !only->cpus && only->attr.type == PERF_TYPE_SOFTWARE &&
           only->attr.config == PERF_COUNT_SW_CONTEXT_SWITCHES && !only->attr.exclude_kernel;
}

/* What BPF knows anyway needs no counter, which would slow every switch. */
static enum kt_count_source source_of(const struct kt_event *event)
{
    static const enum kt_count_source by_kind[] = {
        [KT_EVENT_CORE] = KT_SOURCE_SLOT,
        [KT_EVENT_UNCORE] = KT_SOURCE_UNCORE,
        [KT_EVENT_DURATION_TIME] = KT_SOURCE_NONE,
        [KT_EVENT_USER_TIME] = KT_SOURCE_USER_TIME,
        [KT_EVENT_SYSTEM_TIME] = KT_SOURCE_SYSTEM_TIME,
    };

    if (event->kind == KT_EVENT_CORE && kt_event_is_clock(event))
        return KT_SOURCE_WALL_TIME;
    if (event->kind == KT_EVENT_CORE && counts_switches(event))
        return KT_SOURCE_SWITCHES;
    return by_kind[event->kind];
}

int kt_count_events_plan(struct kt_count_events *events, const struct kt_counter_options *options,
                         struct kt_error *err)
{
    const struct kt_event_list *list = options->events;

    events->list = list;
    events->notices = options->notices;
    events->states = calloc(list->events.count + 1, sizeof(*events->states));
    if (!events->states)
        return kt_fail_memory(err);
    for (size_t i = 0; i < list->events.count; i++) {
        struct kt_count_event *state = &events->states[i];
        state->source = source_of(&list->events.items[i]);
        state->slot = state->source == KT_SOURCE_SLOT ? (int)events->slots++ : -1;
        state->estimated = state->slot >= 0 && options->estimated && options->estimated[i];
    }
    if (events->slots > COUNT_MAX_SLOTS)
        return kt_fail_usage(err, "%u events are too many; count at most %d in one run",
                             events->slots, COUNT_MAX_SLOTS);
    return 0;
}

static int open_counting(const struct kt_event *event, struct perf_event_attr attr, int cpu,
                         int group_fd, struct kt_error *err)
{
    attr.sample_period = attr.sample_type = 0;
    attr.freq = attr.precise_ip = attr.inherit = attr.enable_on_exec = 0;
    attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    attr.disabled = group_fd < 0;
    if (group_fd >= 0)
        attr.pinned = attr.exclusive = 0;
    return kt_event_open(event, &attr, cpu, group_fd, err);
}

static void close_handles(struct opening *group)
{
    KT_VEC_EACH (handle, &group->handles)
        kt_close_descriptor(&handle->fd);
    kt_vec_free(&group->handles);
}

static bool opens_alone(const struct kt_event *event, const struct perf_event_attr *attr, int cpu,
                        struct kt_error *why)
{
    KT_AUTO_CLOSE int fd = open_counting(event, *attr, cpu, -1, why);

    return fd >= 0;
}

static bool opens_anywhere(const struct kt_event *event, const struct kt_cpu_set *online)
{
    for (int cpu = -1; (cpu = kt_cpu_set_next(online, cpu)) >= 0;) {
        const struct perf_event_attr *attr = kt_event_attr_on(event, cpu);
        struct kt_error why;
        if (attr && (opens_alone(event, attr, cpu, &why) || !kt_event_is_unsupported(why.code)))
            return true;
    }
    return false;
}

enum kt_count_need kt_count_events_need(const struct kt_count_events *events,
                                        const struct kt_cpu_set *online)
{
    enum kt_count_need need = KT_NEED_NONE;

    for (size_t i = 0; i < events->list->events.count; i++) {
        const enum kt_count_source source = events->states[i].source;
        if (source == KT_SOURCE_WALL_TIME || source == KT_SOURCE_UNCORE ||
            (source == KT_SOURCE_SLOT && opens_anywhere(&events->list->events.items[i], online)))
            need = KT_MAX(need, events->states[i].estimated ? KT_NEED_ESTIMATED : KT_NEED_EXACT);
    }
    return need;
}

static bool needs_no_counter(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE || attr->type == PERF_TYPE_TRACEPOINT;
}

/* Opens the members that this machine has. Returns 1 if the group must be taken apart. */
static int open_members(struct kt_count_events *events, struct opening *group, struct kt_error *err)
{
    const struct kt_event *list = events->list->events.items;
    const bool apart = events->states[group->first].ungrouped;

    for (size_t i = group->first; i < group->end; i++) {
        const struct perf_event_attr *attr =
            events->states[i].slot < 0 ? NULL : kt_event_attr_on(&list[i], group->cpu);
        if (!attr)
            continue;
        if (!kt_vec_reserve(&group->handles, group->handles.count + 1))
            return kt_fail_memory(err);

        const int leader = apart || !group->handles.count ? -1 : group->handles.items[0].fd;
        const int fd = open_counting(&list[i], *attr, group->cpu, leader, err);
        if (fd >= 0) {
            group->timed |= !needs_no_counter(attr);
            group->handles.items[group->handles.count++] =
                (struct kt_count_handle){.fd = fd, .cpu = group->cpu, .event = i};
        } else if (!kt_event_is_unsupported(err->code)) {
            return -1;
        } else if (err->code == ENODEV && events->states[i].opened) {
            /* A CPU is listed as online a little before it takes events, and a little after. */
            kt_cpu_set_remove(&events->open_on, group->cpu);
        } else if (leader >= 0 && opens_alone(&list[i], attr, group->cpu, &(struct kt_error){0})) {
            if (list[group->first].weak_group || list[i].weak_group)
                return 1;
            if (kt_cpu_set_count(&events->open_on) == 1)
                kt_notice(&events->notices, "%s", err->message);
        }
    }
    return 0;
}

/* The BPF map keeps an event alive, so a descriptor stays open only to read what BPF cannot. */
static int install(struct kt_count_events *events, struct kt_count_handle *handle, bool timed,
                   struct kt_error *err)
{
    struct kt_count_event *state = &events->states[handle->event];
    struct count_baseline *baseline = kt_count_baseline(events->programs, handle->cpu, state->slot);

    if (kt_count_programs_install(events->programs, handle->cpu, state->slot, handle->fd, err))
        return -1;
    ioctl(handle->fd, PERF_EVENT_IOC_ENABLE, 0);
    *baseline = (struct count_baseline){.estimated = state->estimated};
    __atomic_store_n(&baseline->mode, timed ? COUNT_TIMED : COUNT_UNTIMED, __ATOMIC_RELEASE);
    state->opened = true;
    if (!timed || events->programs->settings.reads_timing)
        return 0;
    if (!kt_vec_push(&events->core, *handle))
        return kt_fail_memory(err);
    handle->fd = -1;
    return 0;
}

static int open_group(struct kt_count_events *events, size_t first, size_t end, int cpu,
                      struct kt_error *err)
{
    KT_CLEANUP(close_handles) struct opening group = {.first = first, .end = end, .cpu = cpu};
    int status = open_members(events, &group, err);

    if (status > 0) {
        events->states[first].ungrouped = true;
        close_handles(&group);
        status = open_members(events, &group, err);
    }
    if (status)
        return -1;
    KT_VEC_EACH (handle, &group.handles)
        if (install(events, handle, group.timed, err))
            return -1;
    return 0;
}

static int open_cpu(struct kt_count_events *events, int cpu, struct kt_error *err)
{
    const struct kt_event *list = events->list->events.items;
    const size_t count = events->list->events.count;
    struct count_cpu *state = kt_count_cpu(events->programs, cpu);

    state->opened_at_hotplugs = state->hotplugs;
    kt_cpu_set_add(&events->open_on, cpu);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (++end < count && list[end].leader == first)
            ;
        if (open_group(events, first, end, cpu, err))
            return -1;
    }
    return 0;
}

/* What did not open is absent from that CPU, unless no CPU has it: then BPF can ignore it. */
static void mark_unopened(const struct kt_count_events *events)
{
    for (size_t i = 0; i < events->list->events.count; i++) {
        const struct kt_count_event *state = &events->states[i];
        for (int cpu = 0; state->slot >= 0 && cpu < events->programs->cpu_limit; cpu++) {
            struct count_baseline *baseline = kt_count_baseline(events->programs, cpu, state->slot);
            if (!state->opened)
                baseline->mode = COUNT_UNSUPPORTED;
            else if (baseline->mode == COUNT_CLOSED)
                baseline->mode =
                    kt_cpu_set_has(&events->open_on, cpu) ? COUNT_ABSENT : COUNT_CLOSED;
        }
    }
}

/* The same box's descriptor for the event's leader, or -1. */
static int uncore_leader(const struct kt_count_events *events, size_t event, uint32_t type, int cpu)
{
    KT_VEC_EACH (handle, &events->uncore)
        if (handle->event == events->list->events.items[event].leader && handle->event != event &&
            handle->cpu == cpu && handle->pmu == type)
            return handle->fd;
    return -1;
}

static int open_uncore_box(struct kt_count_events *events, size_t index,
                           const struct perf_event_attr *attr, int cpu, struct kt_error *err)
{
    const struct kt_event *event = &events->list->events.items[index];
    const int leader = uncore_leader(events, index, attr->type, cpu);

    if (!kt_vec_reserve(&events->uncore, events->uncore.count + 1))
        return kt_fail_memory(err);
    int fd = open_counting(event, *attr, cpu, leader, err);
    if (fd < 0 && leader >= 0 && event->weak_group)
        fd = open_counting(event, *attr, cpu, -1, err);
    if (fd < 0)
        return kt_event_is_unsupported(err->code) ? 0 : -1;
    ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
    events->uncore.items[events->uncore.count++] =
        (struct kt_count_handle){.fd = fd,
                                 .cpu = cpu,
                                 .socket = kt_cpu_place(cpu).socket,
                                 .pmu = attr->type,
                                 .event = index};
    events->states[index].opened = true;
    return 0;
}

/* The kernel moves these events to another CPU of the socket when theirs goes offline. */
static int open_uncore(struct kt_count_events *events, size_t index,
                       const struct kt_cpu_set *online, struct kt_error *err)
{
    KT_VEC_EACH (box, &events->list->events.items[index].instances) {
        const struct kt_cpu_set *cpus = box->cpus ? box->cpus : online;
        for (int cpu = -1; (cpu = kt_cpu_set_next(cpus, cpu)) >= 0;)
            if (open_uncore_box(events, index, &box->attr, cpu, err))
                return -1;
    }
    return 0;
}

int kt_count_events_open(struct kt_count_events *events, const struct kt_count_programs *programs,
                         const struct kt_cpu_set *online, struct kt_error *err)
{
    events->programs = programs;
    kt_raise_descriptor_limit();
    for (int cpu = -1; (cpu = kt_cpu_set_next(online, cpu)) >= 0;)
        if (open_cpu(events, cpu, err))
            return -1;
    mark_unopened(events);
    for (size_t i = 0; i < events->list->events.count; i++)
        if (events->list->events.items[i].kind == KT_EVENT_UNCORE &&
            open_uncore(events, i, online, err))
            return -1;
    return 0;
}

void kt_count_events_close(struct kt_count_events *events)
{
    KT_VEC_EACH (handle, &events->core)
        close(handle->fd);
    KT_VEC_EACH (handle, &events->uncore)
        close(handle->fd);
    kt_vec_free(&events->core);
    kt_vec_free(&events->uncore);
    free(events->states);
}

bool kt_count_handle_advance(struct kt_count_handle *handle, struct kt_count_reading *change)
{
    const struct kt_count_reading last = handle->last;
    struct kt_count_reading now;

    if (read(handle->fd, &now, sizeof(now)) != sizeof(now))
        return false;
    *change = (struct kt_count_reading){now.value - last.value, now.enabled_ns - last.enabled_ns,
                                        now.running_ns - last.running_ns};
    handle->last = now;
    return true;
}

void kt_count_events_read_timing(struct kt_count_events *events)
{
    struct kt_count_reading change;

    for (size_t i = 0; i < events->list->events.count; i++)
        events->states[i].enabled_ns = events->states[i].running_ns = 0;
    KT_VEC_EACH (handle, &events->core) {
        if (!kt_count_handle_advance(handle, &change))
            continue;
        events->states[handle->event].enabled_ns += change.enabled_ns;
        events->states[handle->event].running_ns += change.running_ns;
    }
}

static void forget_cpu(struct kt_count_events *events, int cpu)
{
    size_t kept = 0;

    KT_VEC_EACH (handle, &events->core) {
        if (handle->cpu == cpu)
            close(handle->fd);
        else
            events->core.items[kept++] = *handle;
    }
    events->core.count = kept;
    kt_cpu_set_remove(&events->open_on, cpu);
    for (uint32_t slot = 0; slot < events->slots; slot++)
        kt_count_baseline(events->programs, cpu, slot)->mode = COUNT_CLOSED;
}

int kt_count_events_reopen(struct kt_count_events *events, const struct kt_cpu_set *online,
                           struct kt_error *err)
{
    for (int cpu = -1; events->slots && (cpu = kt_cpu_set_next(online, cpu)) >= 0;) {
        const struct count_cpu *state = kt_count_cpu(events->programs, cpu);
        if (kt_cpu_set_has(&events->open_on, cpu) && state->hotplugs == state->opened_at_hotplugs)
            continue;
        forget_cpu(events, cpu);
        if (open_cpu(events, cpu, err))
            return -1;
        mark_unopened(events);
    }
    return 0;
}
