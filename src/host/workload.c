#include "host/workload.h"

#include <limits.h>

#include "base/text.h"
#include "base/util.h"

#define CONTAINER_ID_LENGTH 64
#define HEX "0123456789abcdef"

static void recognise_unit(const char *name, struct kt_workload *workload)
{
    static const char *const endings[] = {".service", ".scope", ".socket", ".mount", ".swap"};

    /* systemd puts '_' before a name that could be taken for a control file. */
    name += *name == '_';
    for (size_t i = 0; i < KT_COUNT_OF(endings); i++) {
        if (kt_ends_with(name, endings[i]) && strlen(name) > strlen(endings[i]))
            snprintf(workload->unit, sizeof(workload->unit), "%s", name);
    }
}

/* PREFIX ID under the cgroupfs driver, and PREFIX ID.scope under the systemd driver. */
static void recognise_container(const char *name, struct kt_workload *workload)
{
    /* The monitors, crio-conmon-ID and libpod-conmon-ID, are not part of their containers. */
    static const char *const prefixes[] = {
        "", "docker-", "cri-containerd-", "nerdctl-", "crio-", "libpod-", "libpod-payload-",
    };
    /* A cgroupfs runtime under a systemd kubelet takes SLICE:RUNTIME:ID literally. */
    const char *colon = strrchr(name, ':');

    name = colon ? colon + 1 : name;
    for (size_t i = 0; i < KT_COUNT_OF(prefixes); i++) {
        if (!kt_starts_with(name, prefixes[i]))
            continue;
        const char *id = name + strlen(prefixes[i]), *end = id + strspn(id, HEX);
        if (end - id == CONTAINER_ID_LENGTH && (!*end || !strcmp(end, ".scope")))
            snprintf(workload->container, sizeof(workload->container), "%.64s", id);
    }
}

/* podUID under the cgroupfs driver, and kubepods-CLASS-podUID.slice with '_' for '-'. */
static void recognise_pod(const char *name, struct kt_workload *workload)
{
    const char *mark = strstr(name, "kubepods") ? strstr(name, "-pod") : NULL;

    if (!mark && !kt_starts_with(name, "pod"))
        return;
    const char *uid = mark ? mark + strlen("-pod") : name + strlen("pod");
    const size_t length = strspn(uid, HEX "-_");
    const bool is_uuid = length == 36 && strspn(uid, HEX) == 8;
    const bool is_static_pod_hash = length == 32 && strspn(uid, HEX) == length;

    if ((!is_uuid && !is_static_pod_hash) ||
        (uid[length] && !kt_starts_with(uid + length, ".slice")))
        return;
    for (size_t i = 0; i < length; i++)
        workload->pod[i] = uid[i] == '_' ? '-' : uid[i];
    workload->pod[length] = '\0';
    /* A container seen so far holds the whole node, as with kind. */
    *workload->container = '\0';
}

void kt_workload_recognise(const char *cgroup, struct kt_workload *workload)
{
    *workload = (struct kt_workload){0};
    while (*cgroup) {
        const size_t length = strcspn(cgroup, "/");
        char name[NAME_MAX + 1];
        if (length < sizeof(name)) {
            memcpy(name, cgroup, length);
            name[length] = '\0';
            recognise_unit(name, workload);
            recognise_pod(name, workload);
            recognise_container(name, workload);
        }
        cgroup += length + (cgroup[length] == '/');
    }
}

void kt_workload_shorten(struct kt_workload *workload)
{
    if (*workload->container && strstr(workload->unit, workload->container))
        *workload->unit = '\0';
    workload->container[KT_SHORT_CONTAINER_ID] = '\0';
}
