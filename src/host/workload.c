/* Recognises the names that systemd, container runtimes and the kubelet give to cgroups. */
#include "host/workload.h"

#include <limits.h>
#include <sys/stat.h>

#include "base/text.h"
#include "base/util.h"
#include "share.h"

#define CONTAINER_ID_LENGTH 64
#define HEX "0123456789abcdef"
#define PODMAN_PAYLOAD "libpod-payload-"

/* The keys are those of the labels that a name can give, in the order in which they nest. */
enum kind {
    UNIT,
    POD,
    CONTAINER,
    KIND_COUNT,
};

static const char *const keys[KIND_COUNT] = {"unit", "pod", "container"};

/* Each of these three writes `value` if the name gives such a label. */
static bool is_unit(const char *name, char value[NAME_MAX + 1])
{
    static const char *const endings[] = {".service", ".scope", ".socket", ".mount", ".swap"};

    /* systemd puts '_' before a name that could be taken for a control file. */
    name += *name == '_';
    for (size_t i = 0; i < KT_COUNT_OF(endings); i++)
        if (kt_ends_with(name, endings[i]) && strlen(name) > strlen(endings[i]))
            return snprintf(value, NAME_MAX + 1, "%s", name) > 0;
    return false;
}

/* podUID under the cgroupfs driver, and kubepods-CLASS-podUID.slice with '_' for '-'. */
static bool is_pod(const char *name, char value[NAME_MAX + 1])
{
    const char *mark = strstr(name, "kubepods") ? strstr(name, "-pod") : NULL;

    if (!mark && !kt_starts_with(name, "pod"))
        return false;
    const char *uid = mark ? mark + strlen("-pod") : name + strlen("pod");
    const size_t length = strspn(uid, HEX "-_");
    const bool is_uuid = length == KT_POD_ID_LENGTH && strspn(uid, HEX) == 8;
    const bool is_static_pod_hash = length == 32 && strspn(uid, HEX) == length;

    if ((!is_uuid && !is_static_pod_hash) ||
        (uid[length] && !kt_starts_with(uid + length, ".slice")))
        return false;
    for (size_t i = 0; i < length; i++)
        value[i] = uid[i] == '_' ? '-' : uid[i];
    value[length] = '\0';
    return true;
}

/* PREFIX ID under the cgroupfs driver, and PREFIX ID.scope under the systemd driver. */
static bool is_container(const char *name, char value[NAME_MAX + 1])
{
    /* The monitors, crio-conmon-ID and libpod-conmon-ID, are not part of their containers. */
    static const char *const prefixes[] = {
        "", "docker-", "cri-containerd-", "nerdctl-", "crio-", "libpod-", PODMAN_PAYLOAD,
    };
    /* A cgroupfs runtime under a systemd kubelet takes SLICE:RUNTIME:ID literally. */
    const char *colon = strrchr(name, ':');

    name = colon ? colon + 1 : name;
    for (size_t i = 0; i < KT_COUNT_OF(prefixes); i++) {
        if (!kt_starts_with(name, prefixes[i]))
            continue;
        const char *id = name + strlen(prefixes[i]), *end = id + strspn(id, HEX);
        if (end - id == CONTAINER_ID_LENGTH && (!*end || !strcmp(end, ".scope")))
            return snprintf(value, NAME_MAX + 1, "%.*s", CONTAINER_ID_LENGTH, id) > 0;
    }
    return false;
}

static bool (*const recognisers[KIND_COUNT])(const char *, char[NAME_MAX + 1]) = {
    is_unit,
    is_pod,
    is_container,
};

void kt_workload_init(struct kt_workload *workload, struct kt_directory *directory)
{
    workload->directory = directory;
    workload->count = 0;
    workload->sealed = false;
}

void kt_workload_add(struct kt_workload *workload, const char *key, const char *value)
{
    const char *last = workload->count ? workload->items[workload->count - 1].value : NULL;
    const size_t used = last ? (size_t)(last - workload->text) + strlen(last) + 1 : 0;

    if (workload->count == KT_MAX_WORKLOAD_LABELS ||
        strlen(key) + strlen(value) + 2 > sizeof(workload->text) - used ||
        kt_labels_find(kt_workload_labels(workload), key))
        return;
    char *key_copy = workload->text + used, *value_copy = stpcpy(key_copy, key) + 1;
    stpcpy(value_copy, value);
    workload->items[workload->count++] = (struct kt_label){key_copy, value_copy};
}

static void add_with_names(struct kt_workload *workload, const char *key, const char *value)
{
    kt_workload_add(workload, key, value);
    if (workload->directory && (!strcmp(key, keys[POD]) || !strcmp(key, keys[CONTAINER])))
        workload->directory->name(workload->directory, workload);
}

/* Runtimes put containers inside a unit of their own under these two forms of name only. */
static bool belongs_in_unit(const char *name)
{
    return kt_starts_with(name, PODMAN_PAYLOAD) || strstr(name, ".slice:");
}

void kt_workload_enter(struct kt_workload *workload, const char *name, bool delegated)
{
    const bool in_unit = kt_labels_find(kt_workload_labels(workload), keys[UNIT]);
    char value[NAME_MAX + 1];

    workload->sealed |= delegated || (in_unit && !belongs_in_unit(name));
    if (workload->sealed)
        return;
    for (int kind = 0; kind < KIND_COUNT; kind++)
        if (recognisers[kind](name, value))
            add_with_names(workload, keys[kind], value);
    /* LXC's containers have no id to show, but each has a systemd of its own. */
    workload->sealed = kt_labels_find(kt_workload_labels(workload), keys[CONTAINER]) ||
                       kt_starts_with(name, "lxc.payload.");
}

/* Copies the next name before `end`, and moves on. One that is too long for a cgroup is "". */
static bool next_name(const char **path, const char *end, char name[NAME_MAX + 1])
{
    if (*path >= end)
        return false;
    const char *slash = memchr(*path, '/', end - *path);
    const size_t length = (slash ? slash : end) - *path;
    snprintf(name, NAME_MAX + 1, "%.*s", length > NAME_MAX ? 0 : (int)length, *path);
    *path = slash ? slash + 1 : end;
    return true;
}

void kt_workload_of_path(struct kt_workload *workload, const char *path)
{
    const char *end = path + strlen(path);
    char name[NAME_MAX + 1];

    kt_workload_init(workload, NULL);
    while (!workload->sealed && next_name(&path, end, name))
        kt_workload_enter(workload, name, false);
}

void kt_workload_of_folder(struct kt_workload *workload, struct kt_directory *directory,
                           const char *folder)
{
    const char *rest = folder, *end = folder + strlen(folder);
    char name[NAME_MAX + 1], parent[PATH_MAX];
    struct stat own, above;

    kt_workload_init(workload, directory);
    if (stat(folder, &own))
        return;
    for (const char *start = rest; next_name(&rest, end, name); start = rest) {
        snprintf(parent, sizeof(parent), "%.*s", (int)(start - folder), folder);
        if (!stat(parent, &above) && above.st_dev == own.st_dev)
            kt_workload_enter(workload, name,
                              share_is_delegated(above.st_uid, above.st_gid, above.st_mode));
    }
}

void kt_workload_of_ids(struct kt_workload *workload, struct kt_directory *directory,
                        struct kt_labels labels)
{
    kt_workload_init(workload, directory);
    for (size_t i = 0; i < labels.count; i++)
        if (!kt_workload_key_is_name(labels.items[i].key))
            add_with_names(workload, labels.items[i].key, labels.items[i].value);
}

/* A label that no name gives, such as a pod's own name, goes with the one before it. */
static bool is_given_by(const struct kt_label *label, const char *path, const char *end)
{
    char name[NAME_MAX + 1], value[NAME_MAX + 1];

    for (int kind = 0; kind < KIND_COUNT; kind++) {
        if (strcmp(label->key, keys[kind]) != 0)
            continue;
        while (next_name(&path, end, name)) {
            if (!recognisers[kind](name, value))
                continue;
            if (!strcmp(value, label->value))
                return true;
            kt_clean_text(value);
            if (!strcmp(value, label->value))
                return true;
        }
        return false;
    }
    return true;
}

struct kt_labels kt_workload_of_ancestor(struct kt_labels labels, const char *path, size_t length)
{
    size_t count = 0;

    if (!path[length])
        return labels;
    while (count < labels.count && is_given_by(&labels.items[count], path, path + length))
        count++;
    return (struct kt_labels){labels.items, count};
}

bool kt_workload_key_is_name(const char *key)
{
    return !strcmp(key, "namespace") || !strcmp(key, "pod_name") ||
           !strcmp(key, "container_name") || !strcmp(key, "workload");
}

bool kt_workload_has_key(const char *key)
{
    for (int kind = 0; kind < KIND_COUNT; kind++)
        if (!strcmp(key, keys[kind]))
            return true;
    return kt_workload_key_is_name(key);
}

struct kt_labels kt_workload_without_strays(struct kt_labels labels)
{
    if (!kt_labels_find(labels, keys[POD]) && !kt_labels_find(labels, keys[CONTAINER]))
        while (labels.count && kt_workload_key_is_name(labels.items[labels.count - 1].key))
            labels.count--;
    return labels;
}

bool kt_workload_full_name(struct kt_labels labels, char *text, size_t size)
{
    const char *pod = kt_labels_text(labels, "pod_name");
    const char *container = kt_labels_text(labels, "container_name");

    snprintf(text, size, "%s%s%s%s%s", *pod ? kt_labels_text(labels, "namespace") : "",
             *pod ? "/" : "", pod, *pod && *container ? "/" : "", container);
    return *text;
}

const char *kt_workload_short_unit(struct kt_labels labels)
{
    const char *unit = kt_labels_text(labels, keys[UNIT]);
    const char *container = kt_labels_find(labels, keys[CONTAINER]);

    return container && strstr(unit, container) ? "" : unit;
}
