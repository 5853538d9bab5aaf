/* A depth-first walk of cgroup folders, with the same shares and labels as the names from BPF. */
#include "collect/scope_walk.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/folder.h"
#include "base/util.h"
#include "host/cgroup.h"
#include "share.h"

struct walk {
    const struct kt_scope_visitor *visitor;
    struct kt_cgroup_info here;
    uint64_t sizes; /* of all the cgroups so far */
};

/* What a cgroup's ancestors make of it. */
struct lineage {
    struct kt_scope_step *parent;
    uint64_t claims;
    uint32_t weights, depth;
    bool of_tenant;
};

static bool visit(struct walk *walk, int fd, const struct lineage *lineage);

static bool is_child(const struct dirent *entry)
{
    return entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
           strcmp(entry->d_name, "..") != 0;
}

static void skip_rest(const struct kt_scope_visitor *visitor, DIR *folder,
                      const struct dirent *entry)
{
    for (; visitor->skip && entry; entry = readdir(folder))
        if (is_child(entry))
            visitor->skip(visitor->context, entry->d_ino);
}

/* `lineage` is that of the first child. Ends at the first child that finds no room. */
static bool visit_children(struct walk *walk, DIR *folder, bool delegated, struct lineage lineage)
{
    struct kt_workload *workload = &walk->here.workload;
    char *const path = walk->here.path;
    const size_t length = strlen(path), label_count = workload->count;
    const bool sealed = workload->sealed;

    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (!is_child(entry))
            continue;
        const uint32_t path_bytes = length + !!length + strlen(entry->d_name) + 1;
        const uint64_t sizes_before = walk->sizes, size = share_size(path_bytes);
        struct lineage own = lineage;
        own.claims += size * lineage.weights;
        if (!share_admits(own.claims, own.depth, path_bytes)) {
            skip_rest(walk->visitor, folder, entry);
            break;
        }
        walk->sizes += size;
        sprintf(path + length, "%s%s", length ? "/" : "", entry->d_name);
        kt_workload_enter(workload, entry->d_name, delegated);
        const bool done = visit(
            walk, openat(dirfd(folder), entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC), &own);
        path[length] = '\0';
        workload->count = label_count;
        workload->sealed = sealed;
        if (!done)
            return false;
        lineage.claims += (walk->sizes - sizes_before) * lineage.weights;
    }
    return true;
}

/* Closes `fd`. A cgroup that has just been removed is left out. False without memory. */
static bool visit(struct walk *walk, int fd, const struct lineage *lineage)
{
    KT_AUTO_CLOSE int own_fd = fd;
    const struct kt_scope_visitor *visitor = walk->visitor;
    struct stat status;

    if (fd < 0 || fstat(fd, &status))
        return true;
    struct kt_scope_step step = {.parent = lineage->parent,
                                 .folder = fd,
                                 .id = status.st_ino,
                                 .path = walk->here.path,
                                 .labels = kt_workload_labels(&walk->here.workload),
                                 .of_tenant = lineage->of_tenant,
                                 .is_sealed = walk->here.workload.sealed};
    if (!visitor->read(visitor->context, &step))
        return true;
    if (status.st_nlink > 2) {
        const bool delegated = share_is_delegated(status.st_uid, status.st_gid, status.st_mode);
        const uint32_t weight = !lineage->parent                   ? SHARE_ROOT_WEIGHT
                                : delegated && !lineage->of_tenant ? SHARE_TENANT_WEIGHT
                                                                   : SHARE_WEIGHT;
        const struct lineage below = {&step, lineage->claims, lineage->weights + weight,
                                      lineage->depth + 1,
                                      lineage->of_tenant || (delegated && lineage->parent)};
        KT_AUTO_CLOSEDIR DIR *folder = fdopendir(fd);
        if (!folder)
            return false;
        kt_take_descriptor(&own_fd);
        if (!visit_children(walk, folder, delegated, below))
            return false;
    }
    if (lineage->parent)
        lineage->parent->below += KT_MAX(step.total, step.below);
    return step.total <= step.below ||
           visitor->take(visitor->context, &step, step.total - step.below);
}

const char *kt_scope_walk_root(const struct kt_scope *scope, size_t index)
{
    if (kt_scope_kind(scope) == KT_TARGET_MACHINE)
        return index ? NULL : "";
    return kt_scope_target_cgroup(scope, index);
}

/* Of two targets with one path, the later counts as inside the earlier. */
static bool is_inside_another(const struct kt_scope *scope, size_t index)
{
    const char *path = kt_scope_walk_root(scope, index), *other;

    for (size_t i = 0; (other = kt_scope_walk_root(scope, i)); i++) {
        const char *rest = kt_cgroup_path_below(path, other);
        if (rest && (*rest || i < index))
            return true;
    }
    return false;
}

int kt_scope_walk(const struct kt_scope *scope, const struct kt_scope_visitor *visitor,
                  struct kt_error *err)
{
    struct walk walk = {.visitor = visitor};
    const char *path;

    for (size_t i = 0; (path = kt_scope_walk_root(scope, i)); i++) {
        KT_AUTO_FREE char *folder = kt_scope_cgroup_folder(scope, visitor->controller, path);
        if (!folder || is_inside_another(scope, i))
            continue;
        snprintf(walk.here.path, sizeof(walk.here.path), "%s", path);
        kt_workload_of_folder(&walk.here.workload, kt_scope_directory(scope), folder);
        if (!visit(&walk, open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC), &(struct lineage){0}))
            return kt_fail_memory(err);
    }
    return 0;
}
