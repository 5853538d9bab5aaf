#include "collect/scope_names.h"

#include <string.h>

#include "base/util.h"
#include "scope_format.h"

/* Each round empties the kernel's map, so cgroups that still run are recorded again. */
#define ROUND_NS (2 * KT_NS_PER_SECOND)
#define ROUNDS_KEPT 8

struct cgroup_name {
    uint64_t parent;
    unsigned round; /* when it was last recorded or asked for */
    char *path;     /* made at the first request */
    char name[];
};

static void free_name(void *value)
{
    struct cgroup_name *cgroup = value;

    free(cgroup->path);
    free(cgroup);
}

static int remember(void *context, const void *key, const void *value, struct kt_error *err)
{
    struct kt_scope_names *names = context;
    const struct scope_cgroup_name *recorded = value;
    const uint64_t id = *(const uint64_t *)key;
    struct cgroup_name *cgroup = kt_map_get(&names->cgroups, id);

    if (!cgroup) {
        const size_t length = strnlen(recorded->name, sizeof(recorded->name));
        cgroup = calloc(1, sizeof(*cgroup) + length + 1);
        if (!cgroup || !kt_map_put(&names->cgroups, id, cgroup)) {
            free(cgroup);
            return kt_fail_memory(err);
        }
        cgroup->parent = recorded->parent;
        memcpy(cgroup->name, recorded->name, length);
    }
    cgroup->round = names->round;
    return 0;
}

/* A failure shows as a cgroup with no name, which the scope reports. */
static void take_recorded(struct kt_scope_names *names)
{
    struct kt_error ignored;

    kt_bpf_drain(names->recorded, remember, names, &ignored);
}

static char *make_path(const struct kt_scope_names *names, const struct cgroup_name *leaf)
{
    const struct cgroup_name *step = leaf;
    size_t size = 0;

    for (; step && step->parent; step = kt_map_get(&names->cgroups, step->parent))
        size += strlen(step->name) + 1;

    char *path = step ? calloc(1, size + 1) : NULL;
    for (step = leaf; path && size; step = kt_map_get(&names->cgroups, step->parent)) {
        const size_t length = strlen(step->name);
        size -= length + 1;
        memcpy(path + size, step->name, length);
        if (size)
            path[size - 1] = '/';
    }
    return path;
}

static const char *known_path(struct kt_scope_names *names, uint64_t id)
{
    struct cgroup_name *cgroup = kt_map_get(&names->cgroups, id);

    if (!cgroup)
        return NULL;
    cgroup->round = names->round;
    if (!cgroup->path)
        cgroup->path = make_path(names, cgroup);
    return cgroup->path;
}

const char *kt_scope_names_path(struct kt_scope_names *names, uint64_t id)
{
    const char *path = known_path(names, id);

    if (path)
        return path;
    take_recorded(names);
    return known_path(names, id);
}

static bool drop_if_old(uint64_t id, void *value, void *context)
{
    const struct kt_scope_names *names = context;
    const struct cgroup_name *cgroup = value;

    (void)id;
    if (names->round - cgroup->round <= ROUNDS_KEPT)
        return false;
    free_name(value);
    return true;
}

void kt_scope_names_tidy(struct kt_scope_names *names)
{
    const uint64_t now = kt_clock_ns(CLOCK_MONOTONIC);

    if (now - names->tidied_ns < ROUND_NS)
        return;
    names->tidied_ns = now;
    names->round++;
    take_recorded(names);
    kt_map_sweep(&names->cgroups, drop_if_old, names);
}

void kt_scope_names_free(struct kt_scope_names *names)
{
    kt_map_free(&names->cgroups, free_name);
}
