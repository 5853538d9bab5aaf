/*
 * Finds groups that could never run. The kernel accepts a group that fits an idle PMU, and then
 * silently never schedules it if pinned events or the NMI watchdog hold counters. A pinned group
 * that finds no room reads as end of file, so each group is tried that way for an instant.
 */
#include <sys/ioctl.h>

#include "base/infile.h"
#include "base/util.h"
#include "event/event.h"

struct trial {
    const struct kt_event_list *list;
    int cpu;
    KT_VEC(int) fds; /* the pinned groups', then those of the group on trial */
};

static void close_from(struct trial *trial, size_t count)
{
    while (trial->fds.count > count)
        close(trial->fds.items[--trial->fds.count]);
}

static const struct perf_event_attr *hardware_attr(const struct kt_event *event, int cpu)
{
    const struct perf_event_attr *attr =
        event->kind == KT_EVENT_CORE && !event->is_probe ? kt_event_attr_on(event, cpu) : NULL;

    return attr && kt_event_attr_is_hardware(attr) ? attr : NULL;
}

static int open_counting(const struct kt_event *event, int cpu, int leader_fd)
{
    struct perf_event_attr attr = *hardware_attr(event, cpu);
    struct kt_error ignored;

    attr.sample_period = attr.freq = attr.precise_ip = attr.exclusive = 0;
    attr.pinned = attr.disabled = leader_fd < 0;
    return kt_event_open(event, &attr, cpu, leader_fd, &ignored);
}

static const char *watchdog_hint(void)
{
    char value[8];

    return kt_read_value(value, sizeof(value), "/proc/sys/kernel/nmi_watchdog") && *value == '1'
               ? "; 'sysctl kernel.nmi_watchdog=0' frees one more counter"
               : "";
}

/* Leaves the group open. Fails only if it is certain that the group cannot run. */
static int try_group(struct trial *trial, size_t leader, size_t end, struct kt_error *err)
{
    const struct kt_event *events = trial->list->events.items;
    const size_t first = trial->fds.count;
    uint64_t value;

    for (size_t i = leader; i < end; i++) {
        if (!hardware_attr(&events[i], trial->cpu))
            continue;
        if (!kt_vec_reserve(&trial->fds, trial->fds.count + 1))
            return kt_fail_memory(err);
        const size_t opened = trial->fds.count - first;
        const int fd = open_counting(&events[i], trial->cpu, opened ? trial->fds.items[first] : -1);
        if (fd >= 0) {
            trial->fds.items[trial->fds.count++] = fd;
            continue;
        }
        KT_AUTO_CLOSE int alone = opened ? open_counting(&events[i], trial->cpu, -1) : -1;
        if (alone >= 0)
            return kt_fail(err,
                           "the group of '%s' cannot be scheduled: the PMU takes its first %zu "
                           "hardware events together, but not '%s' too; split the group, or add :W "
                           "to multiplex it",
                           events[leader].name, opened, events[i].name);
    }
    if (trial->fds.count == first || ioctl(trial->fds.items[first], PERF_EVENT_IOC_ENABLE, 0) ||
        read(trial->fds.items[first], &value, sizeof(value)))
        return 0;
    return kt_fail(err,
                   "%s'%s' cannot be scheduled: pinned events hold the counters that it needs; pin "
                   "fewer events with :D, or use smaller groups%s",
                   end - leader > 1 ? "the group of " : "", events[leader].name, watchdog_hint());
}

static bool is_pinned(const struct kt_event *event)
{
    return event->instances.count && event->instances.items[0].attr.pinned;
}

static size_t end_of_group(const struct kt_event_list *list, size_t leader)
{
    size_t end = leader + 1;

    while (end < list->events.count && list->events.items[end].leader == leader)
        end++;
    return end;
}

static int try_groups(struct trial *trial, bool pinned, struct kt_error *err)
{
    for (size_t leader = 0, end; leader < trial->list->events.count; leader = end) {
        const struct kt_event *event = &trial->list->events.items[leader];
        const size_t held = trial->fds.count;
        end = end_of_group(trial->list, leader);
        if (event->weak_group || is_pinned(event) != pinned ||
            (!pinned && !held && end == leader + 1))
            continue;
        if (try_group(trial, leader, end, err))
            return -1;
        if (!pinned)
            close_from(trial, held);
    }
    return 0;
}

static int check_kinds(const struct kt_event_list *list, struct kt_error *err)
{
    KT_VEC_EACH (event, &list->events) {
        const struct kt_event *leader = &list->events.items[event->leader];
        if (!event->weak_group && event->instances.count && leader->instances.count &&
            event->kind != leader->kind)
            return kt_fail_usage(err,
                                 "the group of '%s' cannot be scheduled: it and '%s' do not both "
                                 "belong to a core; put uncore events outside the braces",
                                 leader->name, event->name);
    }
    return 0;
}

/* One CPU of each kind stands for the rest. */
static void choose_cpus(const struct kt_event_list *list, const struct kt_cpu_set *online,
                        struct kt_cpu_set *chosen)
{
    KT_VEC_EACH (event, &list->events) {
        KT_VEC_EACH (instance, &event->instances) {
            const int cpu = kt_cpu_set_next(instance->cpus ? instance->cpus : online, -1);
            if (cpu >= 0 && hardware_attr(event, cpu))
                chosen->words[cpu / 64] |= 1ULL << (cpu % 64);
        }
    }
}

int kt_event_list_check(const struct kt_event_list *list, struct kt_error *err)
{
    struct kt_cpu_set online, chosen = {0};
    struct trial trial = {.list = list, .cpu = -1};
    int result = 0;

    if (check_kinds(list, err) || kt_cpus_online(&online, err))
        return -1;
    choose_cpus(list, &online, &chosen);
    while (!result && (trial.cpu = kt_cpu_set_next(&chosen, trial.cpu)) >= 0) {
        result = try_groups(&trial, true, err) ? -1 : try_groups(&trial, false, err);
        close_from(&trial, 0);
    }
    kt_vec_free(&trial.fds);
    return result;
}
