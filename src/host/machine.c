#include "host/machine.h"

#include <string.h>

#include "base/infile.h"
#include "base/util.h"

uint64_t kt_machine_memory_bytes(void)
{
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

uint64_t kt_machine_idle_ns(void)
{
    enum {
        USER,
        NICE,
        SYSTEM,
        IDLE,
        IOWAIT,
        FIELDS
    };
    uint64_t ticks[FIELDS];
    char line[256];

    if (!kt_read_value(line, sizeof(line), "/proc/stat"))
        return 0;
    char *at = line + strcspn(line, " ");
    for (size_t i = 0; i < FIELDS; i++)
        ticks[i] = strtoull(at, &at, 10);
    return (ticks[IDLE] + ticks[IOWAIT]) * (KT_NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}
