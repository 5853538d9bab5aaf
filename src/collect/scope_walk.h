/*
 * Goes through the folders of a scope's cgroups, to read a figure that includes descendants, such
 * as memory.current. Its work is bounded: a subtree that is past its share (bpf/shared/share.h) is
 * not entered, so that its figure stays with its nearest ancestor.
 */
#ifndef KT_COLLECT_SCOPE_WALK_H
#define KT_COLLECT_SCOPE_WALK_H

#include "collect/scope.h"

/* A cgroup that the walk has reached. */
struct kt_scope_step {
    const struct kt_scope_step *parent; /* NULL for a target */
    int folder;                         /* an open descriptor */
    uint64_t id;
    const char *path;
    struct kt_labels labels;
    bool of_tenant; /* it lies inside a delegated cgroup */
    bool is_sealed; /* a tenant chooses the names below it */
    uint64_t total; /* the figure, which `read` sets */
    uint64_t below; /* the figures of its children so far */
};

struct kt_scope_visitor {
    const char *controller; /* chooses the hierarchy, as in kt_scope_cgroup_folder */
    /* Comes before the children. False leaves the cgroup and its descendants out. */
    bool (*read)(void *context, struct kt_scope_step *step);
    /* Comes after them, if they do not account for all of the figure. False without memory. */
    bool (*take)(void *context, const struct kt_scope_step *step, uint64_t own);
    void *context;
    /* If not NULL, it is told of each child that found no room, but not of their descendants. */
    void (*skip)(void *context, uint64_t id);
};

/* A target that is not made of cgroups has none to walk. */
int kt_scope_walk(const struct kt_scope *scope, const struct kt_scope_visitor *visitor,
                  struct kt_error *err);

/* The paths that a walk starts from, by index; NULL past the last. */
const char *kt_scope_walk_root(const struct kt_scope *scope, size_t index);

#endif
