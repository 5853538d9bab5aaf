/* Cgroup ids to paths, from the names that BPF records. They outlive the cgroups. */
#ifndef KT_COLLECT_SCOPE_NAMES_H
#define KT_COLLECT_SCOPE_NAMES_H

#include "base/map.h"
#include "collect/loader.h"

/* Zero it and set `recorded`. */
struct kt_scope_names {
    const struct bpf_map *recorded;
    struct kt_map cgroups;
    uint64_t tidied_ns;
    unsigned round;
};

/* The path from the machine's root, valid until the next tidying. NULL if it is unknown. */
const char *kt_scope_names_path(struct kt_scope_names *names, uint64_t id);

/* Forgets the cgroups in which nothing has run for a while. */
void kt_scope_names_tidy(struct kt_scope_names *names);
void kt_scope_names_free(struct kt_scope_names *names);

#endif
