/*
 * Where cgroups are mounted: v2, v1 or both, anywhere, whole or in part. A cgroup's path has no
 * leading slash, and "" is the root.
 */
#ifndef KT_HOST_CGROUP_H
#define KT_HOST_CGROUP_H

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"

/* In every hierarchy. */
#define KT_CGROUP_ROOT_ID 1

struct kt_cgroup_mount {
    char *folder;
    char *root;        /* the mounted cgroup, from the namespace's root; may begin with ".." */
    char *controllers; /* separated by commas or spaces */
    int hierarchy_id;  /* 0 for v2 */
    dev_t device;
};

/* Owns its mounts. The first is the one that best tells this machine's workloads apart. */
struct kt_cgroup_mounts {
    KT_VEC(struct kt_cgroup_mount) mounts;
};

struct kt_cgroup {
    const struct kt_cgroup_mount *mount;
    uint64_t id;
    char *below_mount; /* its path from the mount's folder; the caller frees it */
};

/* Leaves out v1 hierarchies that have no controller. Free the list after a failure too. */
int kt_cgroup_mounts_read(struct kt_cgroup_mounts *list, struct kt_error *err);
void kt_cgroup_mounts_free(struct kt_cgroup_mounts *list);

/* "v2", "v1", "hybrid" or "none". */
const char *kt_cgroup_layout(const struct kt_cgroup_mounts *list);

/* The mount that offers a controller such as "memory", or NULL. */
const struct kt_cgroup_mount *kt_cgroup_mount_with(const struct kt_cgroup_mounts *list,
                                                   const char *controller);

/*
 * Finds a cgroup that a user named, by its folder or by its path from the root. With `like`, it
 * must be in the same hierarchy as that mount.
 */
int kt_cgroup_find(const struct kt_cgroup_mounts *list, const char *name,
                   const struct kt_cgroup_mount *like, struct kt_cgroup *cgroup,
                   struct kt_error *err);

/* Reads the start of a file in the open folder of a cgroup. False if there is none. */
bool kt_cgroup_read(int folder, const char *file, char *text, size_t size);

/* Whether the mount shows cgroups outside the namespace, as a host's does in a container. */
bool kt_cgroup_mount_is_foreign(const struct kt_cgroup_mount *mount);

/* What follows `ancestor` in `path`: "" if they are equal, and NULL if it is no ancestor. */
const char *kt_cgroup_path_below(const char *path, const char *ancestor);

/* Joins two paths, resolving ".." in the second. The caller frees it; NULL without memory. */
char *kt_cgroup_path_join(const char *path, const char *rest);

/* How far below the root a path leads. Each ".." counts as minus one. */
int kt_cgroup_path_depth(const char *path);

#endif
