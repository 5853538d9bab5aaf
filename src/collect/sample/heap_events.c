/*
 * An inherited event works only for the task that it was made for. But at a switch between two
 * tasks that have inherited the same, the kernel swaps their events, and the first to end then
 * takes the other's with it. From Linux 6.12, asking for PERF_SAMPLE_READ prevents the swap. Before
 * that, a process is safe once it has events of its own, which last until they are closed; and so
 * is its child, given one event that the child does not inherit.
 */
#include "collect/sample/heap_events.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "base/folder.h"

#define NEVER_SWAPPED (PERF_SAMPLE_READ | PERF_SAMPLE_TID)

static const struct perf_event_attr dummy = {.size = sizeof(dummy),
                                             .type = PERF_TYPE_SOFTWARE,
                                             .config = PERF_COUNT_SW_DUMMY,
                                             .disabled = true,
                                             .exclude_kernel = true,
                                             .inherit = true};

static int open_on(const struct perf_event_attr *attr, pid_t tid)
{
    return (int)syscall(SYS_perf_event_open, attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

void kt_heap_events_open(struct kt_heap_events *events, const struct kt_sample_program *program)
{
    struct perf_event_attr attr = dummy;

    attr.sample_type = NEVER_SWAPPED;
    KT_AUTO_CLOSE int trial = open_on(&attr, 0);
    events->program = program;
    events->following = !kt_probe_group_open(&events->group) ? KT_HEAP_ALONE
                        : trial < 0                          ? KT_HEAP_CHILDREN
                                                             : KT_HEAP_DESCENDANTS;
}

void kt_heap_events_close(struct kt_heap_events *events)
{
    KT_VEC_EACH (link, &events->links)
        bpf_link__destroy(*link);
    kt_vec_free(&events->links);
    kt_vec_free(&events->all);
    kt_probe_group_close(&events->group);
}

static const struct bpf_program *program_for(const struct kt_heap_events *events,
                                             enum kt_heap_probe probe)
{
    return probe == KT_HEAP_RETURN || probe == KT_HEAP_NEW_RETURN || probe == KT_HEAP_NEW_JUMP
               ? events->program->on_heap_return
               : events->program->on_heap_call;
}

static int keep_link(struct kt_heap_events *events, struct bpf_link *link, struct kt_error *err)
{
    if (!link)
        return errno == ESRCH ? 0 : kt_bpf_fail(err, errno, "probe an allocator");
    if (kt_vec_push(&events->links, link))
        return 0;
    bpf_link__destroy(link);
    return kt_fail_memory(err);
}

static int add_site(struct kt_heap_events *events, int file, const struct kt_allocator_site *site,
                    pid_t pid, struct kt_error *err)
{
    const bool at_return = site->probe == KT_HEAP_RETURN;
    LIBBPF_OPTS(bpf_uprobe_opts, options, .bpf_cookie = site->probe, .retprobe = at_return);
    char path[32];

    if (events->following != KT_HEAP_ALONE)
        return kt_probe_group_add(&events->group, events->batch * KT_HEAP_PROBE_COUNT + site->probe,
                                  at_return, file, site->offset, err);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
    return keep_link(events,
                     bpf_program__attach_uprobe_opts(program_for(events, site->probe), pid, path,
                                                     site->offset, &options),
                     err);
}

int kt_heap_events_add(struct kt_heap_events *events, int file,
                       const struct kt_allocator *allocator, pid_t pid, struct kt_error *err)
{
    for (enum kt_heap_probe probe = 0; probe < KT_HEAP_PROBE_COUNT; probe++)
        KT_VEC_EACH (site, &allocator->sites)
            if (site->probe == probe && add_site(events, file, site, pid, err))
                return -1;
    return 0;
}

int kt_heap_events_seal(struct kt_heap_events *events, struct kt_error *err)
{
    const uint32_t first = events->batch * KT_HEAP_PROBE_COUNT;

    if (events->group.event_count <= first)
        return 0;
    events->batch++;
    for (enum kt_heap_probe probe = 0; probe < KT_HEAP_PROBE_COUNT; probe++) {
        const struct kt_heap_event event = {.id = kt_probe_group_id(&events->group, first + probe),
                                            .probe = probe};
        if (event.id && !kt_vec_push(&events->all, event))
            return kt_fail_memory(err);
    }
    return 0;
}

static int open_for(struct kt_heap_process *process, const struct perf_event_attr *attr, pid_t tid,
                    struct kt_error *err)
{
    if (!kt_vec_reserve(&process->fds, process->fds.count + 1))
        return kt_fail_memory(err);

    const int fd = open_on(attr, tid);
    if (fd < 0)
        return errno == ESRCH ? 0 : kt_bpf_fail(err, errno, "probe an allocator");
    process->fds.items[process->fds.count++] = fd;
    return 0;
}

/*
 * A program belongs to the tracepoint, and so serves all that tracepoint's events. It gets one that
 * is not inherited, since the first copy to end would take the program off.
 */
static int attach_program(struct kt_heap_events *events, struct kt_heap_event *event,
                          struct perf_event_attr attr, pid_t tid, struct kt_error *err)
{
    LIBBPF_OPTS(bpf_perf_event_opts, options, .bpf_cookie = event->probe);
    const struct bpf_program *program = program_for(events, event->probe);

    attr.inherit = false;
    KT_AUTO_CLOSE int fd = open_on(&attr, tid);
    struct bpf_link *link =
        fd < 0 ? NULL : bpf_program__attach_perf_event_opts(program, fd, &options);
    if (link)
        kt_take_descriptor(&fd);
    event->has_program = link;
    return keep_link(events, link, err);
}

static int join_thread(struct kt_heap_events *events, struct kt_heap_process *process, pid_t tid,
                       struct kt_error *err)
{
    struct perf_event_attr attr = dummy;

    attr.inherit_thread = true;
    if (events->following == KT_HEAP_CHILDREN && !process->event_count &&
        open_for(process, &attr, tid, err))
        return -1;
    for (size_t i = process->event_count; i < events->all.count; i++) {
        struct kt_heap_event *event = &events->all.items[i];
        attr = (struct perf_event_attr){
            .size = sizeof(attr),
            .type = PERF_TYPE_TRACEPOINT,
            .config = event->id,
            .sample_type = events->following == KT_HEAP_DESCENDANTS ? NEVER_SWAPPED : 0,
            .disabled = true,
            .inherit = true};
        if (open_for(process, &attr, tid, err) ||
            (!event->has_program && attach_program(events, event, attr, tid, err)))
            return -1;
    }
    return 0;
}

/* One thread's event would do for the process, but a child inherits only from the one that forks.
 */
int kt_heap_events_join(struct kt_heap_events *events, struct kt_heap_process *process,
                        struct kt_error *err)
{
    char path[32];

    if (process->event_count == events->all.count)
        return 0;
    snprintf(path, sizeof(path), "/proc/%d/task", process->pid);
    KT_AUTO_CLOSEDIR DIR *threads = opendir(path);
    for (const struct dirent *entry; threads && (entry = readdir(threads));) {
        const pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (tid > 0 && join_thread(events, process, tid, err))
            return -1;
    }
    process->event_count = events->all.count;
    return 0;
}

void kt_heap_process_close(struct kt_heap_process *process)
{
    KT_VEC_EACH (fd, &process->fds)
        close(*fd);
    kt_vec_free(&process->fds);
}
