/*
 * The cgroups that BPF has recorded, each as its parent's id and a name. They outlive the cgroups
 * themselves. A path and its labels are put together only when they are asked for.
 */
#ifndef KT_COLLECT_SCOPE_NAMES_H
#define KT_COLLECT_SCOPE_NAMES_H

#include "base/map.h"
#include "collect/loader.h"
#include "collect/scope.h"

/* Zero it and set `recorded`. */
struct kt_scope_names {
    const struct bpf_map *recorded;
    uint64_t mounted; /* the top of ktally's own view; the names above it give no labels below it */
    struct kt_directory *directory; /* owned; may be NULL */
    struct kt_map cgroups;
    unsigned round;
    uint64_t overflows; /* times that a cgroup was charged to an ancestor, in past rounds */
    uint64_t crowded;   /* the latest such ancestor */
};

/* Gives the path from the machine's root. False if the cgroup is unknown. */
bool kt_scope_names_describe(struct kt_scope_names *names, uint64_t id,
                             struct kt_cgroup_info *info);

/* Keeps a cgroup from being forgotten in the next rounds. */
void kt_scope_names_keep(struct kt_scope_names *names, uint64_t id);

/* Empties the kernel's map, and forgets the cgroups in which nothing has run for a while. */
void kt_scope_names_end_round(struct kt_scope_names *names);
void kt_scope_names_free(struct kt_scope_names *names);

#endif
