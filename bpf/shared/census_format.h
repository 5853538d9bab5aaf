/* What the census's kernel side and its loader share. */
#ifndef KT_SHARED_CENSUS_FORMAT_H
#define KT_SHARED_CENSUS_FORMAT_H

#ifndef __bpf__
#include <linux/types.h>
#endif

#define CENSUS_MAX_TASKS 262144
#define CENSUS_BERTHS 4096
#define CENSUS_MAX_ROWS 16384

/* What the scheduler adds up for each task. */
enum census_total {
    CENSUS_RUN_NS,
    CENSUS_USER_NS,
    CENSUS_SYSTEM_NS,
    CENSUS_SWITCHES,
    CENSUS_TOTALS,
};

/* The key of a row is a cgroup's id. */
struct census_row {
    __u64 totals[CENSUS_TOTALS];
};

/*
 * A CPU's time offline so far. While it is offline, the monotonic clock has yet to be added, which
 * makes the value negative. One word cannot be read half updated.
 */
typedef __s64 census_offline_ns;

#endif
