/*
 * User space's copy of the names that bpf/scope.h records. Each round empties the kernel's map, so
 * the cgroups that still run are recorded again, and the others grow old here.
 */
#include "collect/scope_names.h"

#include <assert.h>
#include <string.h>

#include "base/util.h"
#include "scope_format.h"

/* Fewer rounds are kept once more cgroups are known than one round can record. */
#define ROUNDS_KEPT 8
#define ROUNDS_KEPT_IN_A_CROWD 1

static_assert(SCOPE_MAX_PATH <= sizeof(((struct kt_cgroup_info *)0)->path), "paths must fit");

struct cgroup_name {
    uint64_t parent;
    unsigned round; /* when it was last recorded or asked for */
    bool in_delegated;
    char name[];
};

static struct cgroup_name *remember(struct kt_scope_names *names, uint64_t id,
                                    const struct scope_cgroup_name *recorded)
{
    struct cgroup_name *cgroup = kt_map_get(&names->cgroups, id);
    const size_t length = strnlen(recorded->name, sizeof(recorded->name));

    if (cgroup)
        return cgroup;
    cgroup = calloc(1, sizeof(*cgroup) + length + 1);
    if (!cgroup || !kt_map_put(&names->cgroups, id, cgroup)) {
        free(cgroup);
        return NULL;
    }
    cgroup->parent = recorded->parent;
    cgroup->in_delegated = recorded->in_delegated;
    memcpy(cgroup->name, recorded->name, length);
    return cgroup;
}

/* A cgroup of the current round may be known only to the kernel. */
static struct cgroup_name *find(struct kt_scope_names *names, uint64_t id)
{
    struct cgroup_name *cgroup = kt_map_get(&names->cgroups, id);
    struct scope_cgroup_name recorded;

    if (!cgroup && !bpf_map_lookup_elem(bpf_map__fd(names->recorded), &id, &recorded))
        cgroup = remember(names, id, &recorded);
    if (cgroup)
        cgroup->round = names->round;
    return cgroup;
}

/* Lists a cgroup and its ancestors, the root last. Returns their number, or 0 if one is unknown. */
static size_t ancestry(struct kt_scope_names *names, uint64_t id,
                       struct cgroup_name *chain[SCOPE_MAX_DEPTH + 1])
{
    for (size_t count = 0; count <= SCOPE_MAX_DEPTH && (chain[count] = find(names, id));)
        if (!(id = chain[count++]->parent))
            return count;
    return 0;
}

bool kt_scope_names_describe(struct kt_scope_names *names, uint64_t id, struct kt_cgroup_info *info)
{
    struct cgroup_name *chain[SCOPE_MAX_DEPTH + 1];
    const size_t count = ancestry(names, id, chain);
    size_t length = 0;

    *info->path = '\0';
    kt_workload_init(&info->workload, names->directory);
    for (size_t i = count; i > 1; i--) {
        const struct cgroup_name *cgroup = chain[i - 2];
        const size_t size = strlen(cgroup->name);
        if (length + size + 2 > sizeof(info->path))
            return false;
        if (length)
            info->path[length++] = '/';
        memcpy(info->path + length, cgroup->name, size + 1);
        length += size;
        if (cgroup->parent == names->mounted)
            kt_workload_init(&info->workload, names->directory);
        kt_workload_enter(&info->workload, cgroup->name, cgroup->in_delegated);
    }
    return count;
}

void kt_scope_names_keep(struct kt_scope_names *names, uint64_t id)
{
    struct cgroup_name *chain[SCOPE_MAX_DEPTH + 1];

    ancestry(names, id, chain);
}

/* Running out of memory shows as a cgroup with no name, which the scope reports. */
static int take_recorded(void *context, const void *key, const void *value, struct kt_error *err)
{
    struct kt_scope_names *names = context;
    const struct scope_cgroup_name *recorded = value;
    const uint64_t id = *(const uint64_t *)key;
    struct cgroup_name *cgroup = remember(names, id, recorded);

    (void)err;
    if (cgroup)
        cgroup->round = names->round;
    names->overflows += recorded->overflows;
    if (recorded->overflows)
        names->crowded = id;
    return 0;
}

struct sweep {
    unsigned round, kept;
};

static bool drop_if_old(uint64_t id, void *value, void *context)
{
    const struct sweep *sweep = context;
    const struct cgroup_name *cgroup = value;

    (void)id;
    if (sweep->round - cgroup->round <= sweep->kept)
        return false;
    free(value);
    return true;
}

void kt_scope_names_end_round(struct kt_scope_names *names)
{
    struct kt_error ignored;

    names->round++;
    kt_bpf_drain(names->recorded, take_recorded, names, &ignored);
    struct sweep sweep = {names->round, names->cgroups.count > SCOPE_MAX_NAMES
                                            ? ROUNDS_KEPT_IN_A_CROWD
                                            : ROUNDS_KEPT};
    kt_map_sweep(&names->cgroups, drop_if_old, &sweep);
}

void kt_scope_names_free(struct kt_scope_names *names)
{
    kt_map_free(&names->cgroups, free);
    if (names->directory)
        names->directory->free(names->directory);
}
