/* perf_event_open, and what to do about each way in which it fails. */
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/infile.h"
#include "base/util.h"
#include "event/event.h"

static int open_on(const struct perf_event_attr *attr, int cpu, int group_fd)
{
    return (int)syscall(SYS_perf_event_open, attr, -1, cpu, group_fd, PERF_FLAG_FD_CLOEXEC);
}

/* Whether the same event opens alone and without sampling, which shows where the fault lies. */
static bool opens_plainly(struct perf_event_attr attr, int cpu, bool sampling)
{
    attr.disabled = 1;
    if (!sampling) {
        attr.sample_period = attr.sample_type = 0;
        attr.freq = attr.precise_ip = 0;
    }
    KT_AUTO_CLOSE int fd = open_on(&attr, cpu, -1);
    return fd >= 0;
}

/* Intel's topdown-* events, which the kernel derives from the slots counter. */
static bool is_topdown_metric(const struct perf_event_attr *attr)
{
#ifdef __x86_64__
    return attr->type == PERF_TYPE_RAW && (attr->config & ~0x700ULL) == 0x8000;
#else
    (void)attr;
    return false;
#endif
}

static bool exceeds_sample_rate(const struct perf_event_attr *attr)
{
    char limit[32];

    return attr->freq &&
           kt_read_value(limit, sizeof(limit), "/proc/sys/kernel/perf_event_max_sample_rate") &&
           attr->sample_freq > strtoull(limit, NULL, 10);
}

static const char *explain_refusal(const struct perf_event_attr *attr, int cpu, int group_fd)
{
    const struct perf_event_attr cycles = {.size = sizeof(cycles), .type = PERF_TYPE_HARDWARE};
    const bool generic = attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE ||
                         attr->type == PERF_TYPE_RAW;
    struct perf_event_attr relaxed = *attr;

    if (exceeds_sample_rate(attr))
        return "the frequency is above kernel.perf_event_max_sample_rate; lower it";
    if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK) {
        relaxed.sample_type &= ~(uint64_t)PERF_SAMPLE_BRANCH_STACK;
        relaxed.precise_ip = 0;
        if (opens_plainly(relaxed, cpu, true))
            return "this machine gives no branch records for it; they need Intel's LBR, AMD's LBR "
                   "or BRS, or Arm's BRBE, which most hypervisors hide";
        if (generic && !opens_plainly(cycles, cpu, false))
            return "branch records come from the hardware counters, and this machine exposes none";
        relaxed = *attr;
    }
    if (group_fd >= 0 && opens_plainly(relaxed, cpu, true))
        return "it cannot be scheduled with the rest of its group; split the group, or add :W";
    relaxed.precise_ip = 0;
    if (attr->precise_ip && opens_plainly(relaxed, cpu, true))
        return "the PMU lacks this precision; use fewer p modifiers, or :P";
    if (attr->sample_period && opens_plainly(relaxed, cpu, false))
        return "it can be counted but not sampled at this rate; try 'ktally stat', or -e cpu-clock";
    relaxed.exclude_user = relaxed.exclude_kernel = relaxed.exclude_hv = 0;
    relaxed.exclude_host = relaxed.exclude_guest = relaxed.exclude_idle = 0;
    if (opens_plainly(relaxed, cpu, false))
        return "its PMU cannot tell modes apart; drop the modifiers u, k, h, I, G and H";
    if (attr->type == PERF_TYPE_BREAKPOINT)
        return "the CPU cannot watch this; align the address to the length, and use :w or :rw";
    if (generic && !opens_plainly(cycles, cpu, false))
        return "this machine exposes no hardware counters; try -e cpu-clock";
    if (is_topdown_metric(attr))
        return "it counts only in a group that slots leads, as in '{slots,topdown-retiring}'";
    return "this machine lacks the event; 'ktally list' shows those that it has";
}

static const char *explain(int errnum, const struct perf_event_attr *attr, int cpu, int group_fd)
{
    switch (errnum) {
    case EACCES:
    case EPERM:
        return "permission denied; run as root, or with CAP_PERFMON and CAP_BPF and with "
               "kernel.perf_event_paranoid at 2 or less";
    case EMFILE:
    case ENFILE:
        return "too many open files; raise 'ulimit -n', or name fewer events";
    case EBUSY:
        return "another program holds the PMU exclusively; stop that program";
    case ENOSPC:
        return "no counter or debug register is free; name fewer events of this kind";
    case ENODATA:
        return "this CPU gives a load's source only in a group that mem-loads-aux leads; "
               "'record --mem-latency' makes one";
    case ENOSYS:
        return "perf_event_open is missing or filtered; allow it in the seccomp profile";
    default:
        return kt_event_is_unsupported(errnum) ? explain_refusal(attr, cpu, group_fd) : NULL;
    }
}

static int open_most_precise(const struct kt_event *event, struct perf_event_attr attr, int cpu,
                             int group_fd)
{
    for (;; attr.precise_ip--) {
        const int fd = open_on(&attr, cpu, group_fd);
        if (fd >= 0 || !event->highest_precision || !attr.precise_ip)
            return fd;
    }
}

int kt_event_open(const struct kt_event *event, const struct perf_event_attr *attr, int cpu,
                  int group_fd, struct kt_error *err)
{
    struct perf_event_attr tried = *attr;
    int fd = open_most_precise(event, tried, cpu, group_fd);

    /* Some PMUs, such as Apple's, cannot count in guests and want to be told. perf retries too. */
    if (fd < 0 && errno == EOPNOTSUPP && !tried.exclude_guest && !tried.exclude_host) {
        tried.exclude_guest = 1;
        fd = open_most_precise(event, tried, cpu, group_fd);
        errno = EOPNOTSUPP;
    }
    if (fd >= 0)
        return fd;

    const int errnum = errno;
    const char *cause = explain(errnum, attr, cpu, group_fd);
    if (cause)
        return kt_fail_code(err, errnum, "cannot open '%s': %s", event->name, cause);
    return kt_fail_errno(err, errnum, "cannot open '%s' on CPU %d", event->name, cpu);
}

bool kt_event_is_unsupported(int errnum)
{
    return errnum == ENOENT || errnum == EOPNOTSUPP || errnum == ENODEV || errnum == ENXIO ||
           errnum == EINVAL;
}
