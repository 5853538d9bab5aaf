/* Tracepoints, whose numbers only tracefs knows. Nothing else needs it mounted. */
#ifndef KT_EVENT_TRACEPOINT_H
#define KT_EVENT_TRACEPOINT_H

#include "base/error.h"
#include "base/vec.h"

#include <stdint.h>

struct kt_tracepoint {
    char name[256]; /* subsystem:event */
    uint64_t id;
    bool is_probe; /* one that perf probe made, or the like */
};

struct kt_tracepoints {
    KT_VEC(struct kt_tracepoint) found; /* the caller frees it */
    int errnum;                         /* why tracefs could not be read, or 0 */
};

/* Finds those that fit "subsystem:event", where either part may be a glob. */
int kt_tracepoints_find(const char *sysfs, const char *pattern, struct kt_tracepoints *tracepoints,
                        struct kt_error *err);

#endif
