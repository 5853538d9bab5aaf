/*
 * For LD_PRELOAD, under ktally or perf. Each hardware event that the process opens becomes the
 * software event minor-faults, which has no branch records. If $FAKE_PMU_LOG is set, that file gets
 * a line for each request for data sources or branches, as it was made.
 */
#include <dlfcn.h>
#include <err.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* perf also asks for what ktally learns in BPF: the time, the task and the period. */
#define COMPARED_FIELDS                                                                            \
    (PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_WEIGHT_TYPE | PERF_SAMPLE_PHYS_ADDR |   \
     PERF_SAMPLE_BRANCH_STACK)

static void note(const struct perf_event_attr *attr, int cpu, bool is_member)
{
    const char *path = getenv("FAKE_PMU_LOG");

    if (!path || !(attr->sample_type & (PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_BRANCH_STACK)))
        return;

    FILE *log = fopen(path, "ae");
    if (!log)
        err(1, "cannot write to $FAKE_PMU_LOG");
    fprintf(log,
            "cpu=%d type=%u config=%#llx config1=%llu config2=%llu member=%d precise=%d "
            "exclude=%d%d%d freq=%d rate=%llu fields=%#llx branches=%#llx\n",
            cpu, attr->type, attr->config, attr->config1, attr->config2, is_member,
            attr->precise_ip, attr->exclude_user, attr->exclude_kernel, attr->exclude_hv,
            attr->freq, attr->sample_period, attr->sample_type & COMPARED_FIELDS,
            attr->branch_sample_type);
    fclose(log);
}

/* The made-up PMUs of tests/inputs/events have types from 9000 up. */
static bool is_hardware(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_RAW || attr->type >= 9000;
}

long syscall(long sysno, ...)
{
    long (*const real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    struct perf_event_attr attr;
    long words[6];
    va_list list;

    va_start(list, sysno);
    for (size_t i = 0; i < 6; i++)
        words[i] = va_arg(list, long);
    va_end(list);

    if (sysno == SYS_perf_event_open && is_hardware((const struct perf_event_attr *)words[0])) {
        attr = *(const struct perf_event_attr *)words[0];
        note(&attr, (int)words[2], (int)words[3] >= 0);
        attr.size = sizeof(attr);
        attr.type = PERF_TYPE_SOFTWARE;
        attr.config = PERF_COUNT_SW_PAGE_FAULTS_MIN;
        attr.config1 = attr.branch_sample_type = 0;
        attr.sample_type &= ~(__u64)PERF_SAMPLE_BRANCH_STACK;
        words[0] = (long)&attr;
    }
    return real(sysno, words[0], words[1], words[2], words[3], words[4], words[5]);
}
