/* Attaches to a tracepoint itself, or for a system call's, to the one that serves all of those. */
#include "collect/sample/tracepoints.h"

#include <errno.h>

#include "event/tracepoint.h"

/* Takes `fd`. */
static int attach(const struct bpf_program *program, uint64_t cookie, int fd,
                  struct bpf_link **link, struct kt_error *err)
{
    LIBBPF_OPTS(bpf_perf_event_opts, options, .bpf_cookie = cookie);
    KT_AUTO_CLOSE int owned = fd;

    *link = bpf_program__attach_perf_event_opts(program, fd, &options);
    if (!*link)
        return kt_bpf_fail(err, errno, "attach the sampler to a tracepoint");
    kt_take_descriptor(&owned);
    return 0;
}

static int follow_syscalls(struct kt_tracepoint_links *links,
                           const struct kt_sample_program *program, const struct kt_event *event,
                           bool leaving, int cpu, struct kt_error *err)
{
    const char *name = leaving ? "raw_syscalls:sys_exit" : "raw_syscalls:sys_enter";
    struct kt_tracepoints raw;
    const int status = kt_tracepoints_find("/sys", name, &raw, err);
    const struct perf_event_attr attr = {.size = sizeof(attr),
                                         .type = PERF_TYPE_TRACEPOINT,
                                         .config = raw.found.count ? raw.found.items[0].id : 0};

    kt_vec_free(&raw.found);
    if (status)
        return -1;
    if (!attr.config)
        return kt_fail(err,
                       "cannot sample '%s': that needs %s; mount tracefs on /sys/kernel/tracing",
                       event->name, name);

    const int fd = kt_event_open(event, &attr, cpu, -1, err);
    return fd < 0 ? -1 : attach(program->on_syscall, leaving, fd, &links->syscalls[leaving], err);
}

int kt_tracepoint_links_add(struct kt_tracepoint_links *links,
                            const struct kt_sample_program *program, const struct kt_event *event,
                            size_t index, int fd, int cpu, struct kt_error *err)
{
    const uint64_t argument = (uint64_t)fd;
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &argument, .ctx_size_in = sizeof(argument));

    if (links->followed[index])
        return 0;
    links->followed[index] = true;
    if (event->is_probe)
        return attach(program->on_probe, index, dup(fd), &links->own[index], err);
    if (bpf_prog_test_run_opts(bpf_program__fd(program->find_syscall), &run))
        return kt_bpf_fail(err, errno, "look at a tracepoint");
    if (!run.retval)
        return attach(program->on_tracepoint, index, dup(fd), &links->own[index], err);
    for (size_t i = 0; i < KT_MAX_SAMPLED_EVENTS; i++)
        if (program->control->syscalls[i] == run.retval)
            return kt_fail_usage(err, "cannot sample the tracepoint of '%s' twice", event->name);
    program->control->syscalls[index] = run.retval;

    const bool leaving = KT_SYSCALL_IS_LEAVING(run.retval);
    return links->syscalls[leaving] ? 0 : follow_syscalls(links, program, event, leaving, cpu, err);
}

void kt_tracepoint_links_free(struct kt_tracepoint_links *links)
{
    for (size_t i = 0; i < KT_COUNT_OF(links->own); i++)
        bpf_link__destroy(links->own[i]);
    for (size_t i = 0; i < KT_COUNT_OF(links->syscalls); i++)
        bpf_link__destroy(links->syscalls[i]);
}
