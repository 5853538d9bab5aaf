/*
 * Who is measured. A scope follows the target's tasks in the kernel and names cgroups. One scope
 * serves a sampler and a counter together, and must outlive both.
 */
#ifndef KT_COLLECT_SCOPE_H
#define KT_COLLECT_SCOPE_H

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "host/workload.h"

enum kt_target_kind {
    KT_TARGET_COMMAND, /* pids[0], from its next exec on, and all its descendants */
    KT_TARGET_PIDS,    /* these processes, and children born later */
    KT_TARGET_CGROUPS, /* these cgroups and all below them */
    KT_TARGET_MACHINE,
};

/* Borrowed only for the call that takes it. */
struct kt_target {
    enum kt_target_kind kind;
    const pid_t *pids;
    size_t pid_count;
    const char *const *cgroups;
    size_t cgroup_count;
};

struct kt_scope;
struct bpf_object;

int kt_scope_open(const struct kt_target *target, const struct kt_notices *notices,
                  struct kt_scope **scope, struct kt_error *err);
void kt_scope_free(struct kt_scope *scope);

/* Keeps the scope alive through one more kt_scope_free, for a thread that may outlast its owner. */
struct kt_scope *kt_scope_hold(struct kt_scope *scope);

/* Loads an opened object that includes scope.h, on this scope's maps and settings. */
int kt_scope_load(const struct kt_scope *scope, struct bpf_object *object, struct kt_error *err);

/* Gives pods and containers their names. Call it before measuring. The scope takes it over. */
int kt_scope_set_directory(struct kt_scope *scope, struct kt_directory *directory,
                           struct kt_error *err);
struct kt_directory *kt_scope_directory(const struct kt_scope *scope);

/* A cgroup's path and labels. It is large, and must not be copied. */
struct kt_cgroup_info {
    char path[PATH_MAX];
    struct kt_workload workload;
};

/*
 * Describes a cgroup whose id BPF got from scope_cgroup(), even if it has been removed since. Any
 * thread may call this and the next three.
 */
void kt_scope_describe(struct kt_scope *scope, uint64_t id, struct kt_cgroup_info *info);

/* Keeps that possible for a cgroup in which nothing runs. Call it between any two tidyings. */
void kt_scope_keep(struct kt_scope *scope, uint64_t id);

/*
 * Forgets cgroups that are long gone, and gives each subtree its share of names afresh. A long run
 * calls it after its drains.
 */
void kt_scope_tidy(struct kt_scope *scope);

/* The times that a cgroup found no room and was charged to an ancestor, up to the last tidying. */
uint64_t kt_scope_overflows(struct kt_scope *scope);

/* Grows as soon as a cgroup is given an ancestor's name, or none. Only a change has a meaning. */
uint64_t kt_scope_misnamings(struct kt_scope *scope);

enum kt_target_kind kt_scope_kind(const struct kt_scope *scope);

/* False in a pid namespace, where BPF's list of tasks leaves out those beyond it. */
bool kt_scope_sees_all(const struct kt_scope *scope);

/* The paths of the cgroups that were named as the target, by index; NULL past the last. */
const char *kt_scope_target_cgroup(const struct kt_scope *scope, size_t index);
struct kt_labels kt_scope_target_labels(const struct kt_scope *scope, size_t index);

/*
 * Finds the cgroup with this path in the hierarchy that has `controller`, or with NULL in the one
 * that names cgroups. The caller frees the folder's name. NULL if that controller is not mounted or
 * the path lies outside the mount.
 */
char *kt_scope_cgroup_folder(const struct kt_scope *scope, const char *controller,
                             const char *path);

/* Whether the cgroup is still there. One that lies outside every mount counts as gone. */
bool kt_scope_cgroup_exists(const struct kt_scope *scope, const char *path);

/* The kernel memory of the scope's own maps. */
uint64_t kt_scope_map_bytes(const struct kt_scope *scope);

#endif
