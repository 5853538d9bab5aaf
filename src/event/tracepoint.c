#include "event/tracepoint.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "base/folder.h"
#include "base/infile.h"

static int find_in(const char *folder, const char *subsystem, const char *pattern,
                   struct kt_tracepoints *tracepoints, struct kt_error *err)
{
    KT_AUTO_FOLDER struct kt_folder events;
    char id[32], format[1024];

    kt_folder_open(&events, "%s", folder);
    for (const char *name; (name = kt_folder_next(&events));) {
        if (fnmatch(pattern, name, 0) || !kt_read_value(id, sizeof(id), "%s/id", events.path))
            continue;
        struct kt_tracepoint tracepoint = {.id = strtoull(id, NULL, 10)};
        tracepoint.is_probe = kt_read_value(format, sizeof(format), "%s/format", events.path) &&
                              strstr(format, " __probe_");
        snprintf(tracepoint.name, sizeof(tracepoint.name), "%s:%s", subsystem, name);
        if (!kt_vec_push(&tracepoints->found, tracepoint))
            return kt_fail_memory(err);
    }
    return 0;
}

int kt_tracepoints_find(const char *sysfs, const char *pattern, struct kt_tracepoints *tracepoints,
                        struct kt_error *err)
{
    KT_AUTO_FOLDER struct kt_folder subsystems;
    KT_AUTO_FREE char *subsystem = strdup(pattern);
    char *event = subsystem;

    *tracepoints = (struct kt_tracepoints){0};
    if (!kt_folder_open(&subsystems, "%s/kernel/tracing/events", sysfs)) {
        const int errnum = errno;
        if (!kt_folder_open(&subsystems, "%s/kernel/debug/tracing/events", sysfs))
            tracepoints->errnum = errnum;
    }
    if (!subsystem)
        return kt_fail_memory(err);
    strsep(&event, ":");
    for (const char *name; event && (name = kt_folder_next(&subsystems));)
        if (!fnmatch(subsystem, name, 0) && find_in(subsystems.path, name, event, tracepoints, err))
            return -1;
    return 0;
}
