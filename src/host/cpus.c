#include "host/cpus.h"

#include <ctype.h>
#include <errno.h>

#include "base/infile.h"
#include "base/util.h"

#define CPU_FOLDER "/sys/devices/system/cpu"

int kt_cpu_set_next(const struct kt_cpu_set *set, int cpu)
{
    for (cpu++; cpu < KT_MAX_CPUS; cpu = (cpu | 63) + 1) {
        const uint64_t rest = set->words[cpu / 64] >> (cpu % 64);
        if (rest)
            return cpu + __builtin_ctzll(rest);
    }
    return -1;
}

int kt_cpu_set_count(const struct kt_cpu_set *set)
{
    int count = 0;

    for (size_t i = 0; i < KT_COUNT_OF(set->words); i++)
        count += __builtin_popcountll(set->words[i]);
    return count;
}

int kt_cpu_set_parse(struct kt_cpu_set *set, const char *list, struct kt_error *err)
{
    *set = (struct kt_cpu_set){0};
    for (const char *at = list; *at && *at != '\n';) {
        char *end;
        const unsigned long first = strtoul(at, &end, 10);
        const bool range = *end == '-' && isdigit((unsigned char)end[1]);
        const unsigned long last = range ? strtoul(end + 1, &end, 10) : first;
        if (!isdigit((unsigned char)*at) || first > last || last >= KT_MAX_CPUS)
            return kt_fail(err, "'%s' is not a list of CPUs below %d", list, KT_MAX_CPUS);
        for (unsigned long cpu = first; cpu <= last; cpu++)
            kt_cpu_set_add(set, (int)cpu);
        at = end + (*end == ',');
    }
    return 0;
}

static int read_cpu_list(struct kt_cpu_set *set, const char *name, struct kt_error *err)
{
    char list[4 * KT_MAX_CPUS];

    if (!kt_read_value(list, sizeof(list), CPU_FOLDER "/%s", name))
        return kt_fail_errno(err, errno, "cannot read " CPU_FOLDER "/%s", name);
    return kt_cpu_set_parse(set, list, err);
}

int kt_cpus_online(struct kt_cpu_set *set, struct kt_error *err)
{
    return read_cpu_list(set, "online", err);
}

int kt_cpus_possible(struct kt_cpu_set *set, struct kt_error *err)
{
    return read_cpu_list(set, "possible", err);
}

static int topology_id(int cpu, const char *name)
{
    char value[32];

    if (!kt_read_value(value, sizeof(value), CPU_FOLDER "/cpu%d/topology/%s", cpu, name))
        return 0;
    const long id = strtol(value, NULL, 10);
    return id < 0 ? 0 : (int)id;
}

struct kt_cpu_place kt_cpu_place(int cpu)
{
    return (struct kt_cpu_place){topology_id(cpu, "physical_package_id"),
                                 topology_id(cpu, "die_id"), topology_id(cpu, "core_id")};
}
