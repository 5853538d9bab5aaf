#include "metric/literal.h"

#include <glob.h>
#include <math.h>
#include <string.h>

#include "base/infile.h"
#include "base/intern.h"
#include "base/util.h"
#include "event/cpu_id.h"
#include "host/cpus.h"

static double zero(void)
{
    return 0;
}

static double one(void)
{
    return 1;
}

static double smt_on(void)
{
    char value[8];

    return kt_read_value(value, sizeof(value), "/sys/devices/system/cpu/smt/active") &&
           *value == '1';
}

static double smt_off(void)
{
    return !smt_on();
}

static double cpus(void)
{
    return (double)sysconf(_SC_NPROCESSORS_CONF);
}

static double cpus_online(void)
{
    return (double)sysconf(_SC_NPROCESSORS_ONLN);
}

/* How many places differ in their first `size` bytes: socket, then die, then core. */
static double count_places(size_t size)
{
    KT_CLEANUP(kt_intern_free) struct kt_intern seen = {0};
    struct kt_cpu_set online;
    struct kt_error err;
    uint32_t id;

    if (kt_cpus_online(&online, &err))
        return NAN;
    for (int cpu = -1; (cpu = kt_cpu_set_next(&online, cpu)) >= 0;) {
        const struct kt_cpu_place place = kt_cpu_place(cpu);
        if (kt_intern_add(&seen, &place, size, &id) < 0)
            return NAN;
    }
    return (double)kt_intern_count(&seen);
}

static double cores(void)
{
    return count_places(sizeof(struct kt_cpu_place));
}

static double dies(void)
{
    return count_places(offsetof(struct kt_cpu_place, core));
}

static double packages(void)
{
    return count_places(offsetof(struct kt_cpu_place, die));
}

static double nodes(void)
{
    struct kt_cpu_set online;
    struct kt_error err;
    char list[1024];

    if (!kt_read_value(list, sizeof(list), "/sys/devices/system/node/online"))
        return 1; /* a kernel without NUMA */
    return kt_cpu_set_parse(&online, list, &err) ? NAN : (double)kt_cpu_set_count(&online);
}

static double slots(void)
{
    KT_CLEANUP(globfree) glob_t found = {0};
    char value[32];

    if (glob("/sys/bus/event_source/devices/*/caps/slots", 0, NULL, &found) ||
        !kt_read_value(value, sizeof(value), "%s", found.gl_pathv[0]))
        return NAN;
    const unsigned long count = strtoul(value, NULL, 0);
    return count ? (double)count : NAN;
}

static double has_pmem(void)
{
    return !access("/sys/firmware/acpi/tables/NFIT", F_OK);
}

#ifdef __x86_64__
struct tick {
    uint64_t cycles, ns;
};

/* Both clocks at one moment: the best of a few tries, since any one may be preempted. */
static struct tick read_both_clocks(void)
{
    struct tick best = {0};
    uint64_t narrowest = UINT64_MAX;

    for (int i = 0; i < 8; i++) {
        const uint64_t before = __builtin_ia32_rdtsc(), ns = kt_clock_ns(CLOCK_MONOTONIC_RAW);
        const uint64_t width = __builtin_ia32_rdtsc() - before;
        if (width < narrowest)
            best = (struct tick){before + width / 2, ns}, narrowest = width;
    }
    return best;
}

/* Timed, because the kernel does not export the rate and cpufreq's figures include boost. */
static double timer_hz(void)
{
    const struct tick start = read_both_clocks();

    usleep(10000);
    const struct tick end = read_both_clocks();
    return round((double)(end.cycles - start.cycles) / (double)(end.ns - start.ns) * 1e3) * 1e6;
}
#else
static double timer_hz(void)
{
    const double hz = kt_cpu_hz();

    return hz > 0 ? hz : NAN;
}
#endif

static const struct {
    const char *name;
    double (*probe)(void);
} literals[KT_LITERAL_COUNT] = {
    [KT_LITERAL_SMT_ON] = {"smt_on", smt_on},
    [KT_LITERAL_CORE_WIDE] = {"core_wide", smt_off},
    [KT_LITERAL_TARGET_CPU] = {"target_cpu", zero},
    [KT_LITERAL_NUM_CPUS] = {"num_cpus", cpus},
    [KT_LITERAL_NUM_CPUS_ONLINE] = {"num_cpus_online", cpus_online},
    [KT_LITERAL_NUM_CORES] = {"num_cores", cores},
    [KT_LITERAL_NUM_DIES] = {"num_dies", dies},
    [KT_LITERAL_NUM_PACKAGES] = {"num_packages", packages},
    [KT_LITERAL_NUM_NODES] = {"num_nodes", nodes},
    [KT_LITERAL_SLOTS] = {"slots", slots},
    [KT_LITERAL_HAS_PMEM] = {"has_pmem", has_pmem},
    [KT_LITERAL_SYSTEM_TSC_FREQ] = {"system_tsc_freq", timer_hz},
    [KT_LITERAL_SOURCE_COUNT] = {"source_count", one},
};

int kt_literal_find(const char *name, size_t length)
{
    for (int i = 0; i < KT_LITERAL_COUNT; i++)
        if (strlen(literals[i].name) == length && !strncasecmp(literals[i].name, name, length))
            return i;
    return -1;
}

const char *kt_literal_name(enum kt_literal literal)
{
    return literals[literal].name;
}

double kt_literal_probe(enum kt_literal literal)
{
    return literals[literal].probe();
}
