/* Finds the cgroup file systems in the mount table, and the cgroups that users name in them. */
#include "host/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/infile.h"
#include "base/mounts.h"
#include "base/text.h"
#include "base/util.h"

#define OWN_CGROUPS "/proc/self/cgroup"
#define OWN_CGROUPS_LIMIT (1 << 20)

static bool is_step_up(const char *path)
{
    return kt_cgroup_path_below(path, "..");
}

static const char *next_step(const char *path)
{
    path += strcspn(path, "/");
    return path + strspn(path, "/");
}

const char *kt_cgroup_path_below(const char *path, const char *ancestor)
{
    const size_t length = strlen(ancestor);

    if (!length)
        return path;
    if (strncmp(path, ancestor, length) != 0 || (path[length] && path[length] != '/'))
        return NULL;
    return path + length + (path[length] == '/');
}

char *kt_cgroup_path_join(const char *path, const char *rest)
{
    size_t length = strlen(path);

    for (; is_step_up(rest); rest = next_step(rest)) {
        const char *slash = memrchr(path, '/', length);
        length = slash ? (size_t)(slash - path) : 0;
    }
    return kt_format("%.*s%s%s", (int)length, path, length && *rest ? "/" : "", rest);
}

int kt_cgroup_path_depth(const char *path)
{
    int depth = 0;

    for (; *path; path = next_step(path))
        depth += is_step_up(path) ? -1 : 1;
    return depth;
}

bool kt_cgroup_read(int folder, const char *file, char *text, size_t size)
{
    KT_AUTO_CLOSE int fd = openat(folder, file, O_RDONLY | O_CLOEXEC);
    const ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);

    text[KT_MAX(length, 0)] = '\0';
    return length > 0;
}

bool kt_cgroup_mount_is_foreign(const struct kt_cgroup_mount *mount)
{
    return is_step_up(mount->root);
}

static bool list_has(const char *list, const char *word, size_t length)
{
    while (*list) {
        const size_t size = strcspn(list, ", ");
        if (size == length && !memcmp(list, word, length))
            return true;
        list += size + !!list[size];
    }
    return false;
}

static bool offers(const struct kt_cgroup_mount *mount, const char *controller)
{
    return list_has(mount->controllers, controller, strlen(controller));
}

/* Looks through lines like "4:cpu,cpuacct:/path" for one of a v1 mount's options. 0 if none. */
static int hierarchy_of(const char *own_cgroups, const char *options)
{
    for (const char *line = own_cgroups; *line; line += *line == '\n') {
        char *colon;
        const long id = strtol(line, &colon, 10);
        if (id && *colon == ':' && !kt_starts_with(colon, ":name=") &&
            list_has(options, colon + 1, strcspn(colon + 1, ",:")))
            return (int)id;
        line += strcspn(line, "\n");
    }
    return 0;
}

static void free_mount(struct kt_cgroup_mount *mount)
{
    free(mount->folder);
    free(mount->root);
    free(mount->controllers);
}

/* A later mount on the same folder hides the earlier one. */
static bool add_mount(struct kt_cgroup_mounts *list, struct kt_cgroup_mount mount)
{
    if (mount.folder && mount.root && mount.controllers) {
        KT_VEC_EACH (earlier, &list->mounts) {
            if (strcmp(earlier->folder, mount.folder) != 0)
                continue;
            free_mount(earlier);
            *earlier = mount;
            return true;
        }
        if (kt_vec_push(&list->mounts, mount))
            return true;
    }
    free_mount(&mount);
    return false;
}

/* Adds a mount of cgroups, unless a later one hides it. False without memory. */
static bool read_mount(struct kt_cgroup_mounts *list, const struct kt_mount *mount,
                       const char *own_cgroups)
{
    const bool v2 = !strcmp(mount->type, "cgroup2");
    const int id = strcmp(mount->type, "cgroup") ? 0 : hierarchy_of(own_cgroups, mount->options);
    char v2_controllers[512] = "";
    struct stat status;

    if ((!v2 && !id) || stat(mount->folder, &status) || status.st_dev != mount->device)
        return true;
    if (v2)
        kt_read_value(v2_controllers, sizeof(v2_controllers), "%s/cgroup.controllers",
                      mount->folder);
    return add_mount(list, (struct kt_cgroup_mount){
                               strdup(mount->folder), strdup(mount->root + (*mount->root == '/')),
                               strdup(v2 ? v2_controllers : mount->options), id, status.st_dev});
}

static bool has_children(const struct kt_cgroup_mount *mount)
{
    struct stat status;

    return !stat(mount->folder, &status) && status.st_nlink > 2;
}

/* v2 comes first, unless it is mounted but unused beside a CPU hierarchy that is in use. */
static int rank(const struct kt_cgroup_mount *mount)
{
    if (!mount->hierarchy_id)
        return has_children(mount) ? 0 : 2;
    if (offers(mount, "cpuacct"))
        return has_children(mount) ? 1 : 3;
    return offers(mount, "cpu") ? 4 : offers(mount, "perf_event") ? 5 : 6;
}

static int compare_mounts(const void *left, const void *right)
{
    const struct kt_cgroup_mount *a = left, *b = right;
    const int rank_a = rank(a), rank_b = rank(b);

    if (rank_a != rank_b)
        return KT_COMPARE(rank_a, rank_b);
    if (a->hierarchy_id != b->hierarchy_id)
        return KT_COMPARE(a->hierarchy_id, b->hierarchy_id);
    return KT_COMPARE(kt_cgroup_path_depth(a->root), kt_cgroup_path_depth(b->root));
}

int kt_cgroup_mounts_read(struct kt_cgroup_mounts *list, struct kt_error *err)
{
    KT_AUTO_FREE char *own_cgroups = NULL;
    KT_AUTO_MOUNTS struct kt_mounts mounts = {0};
    size_t size;

    *list = (struct kt_cgroup_mounts){0};
    if (kt_mounts_open(&mounts, err) ||
        kt_read_file(OWN_CGROUPS, OWN_CGROUPS_LIMIT, &own_cgroups, &size, err))
        return -1;
    for (struct kt_mount mount; kt_mounts_next(&mounts, &mount);)
        if (!read_mount(list, &mount, own_cgroups))
            return kt_fail_memory(err);
    if (list->mounts.count)
        qsort(list->mounts.items, list->mounts.count, sizeof(*list->mounts.items), compare_mounts);
    return 0;
}

void kt_cgroup_mounts_free(struct kt_cgroup_mounts *list)
{
    KT_VEC_EACH (mount, &list->mounts)
        free_mount(mount);
    kt_vec_free(&list->mounts);
}

const char *kt_cgroup_layout(const struct kt_cgroup_mounts *list)
{
    static const char *const names[] = {"none", "v1", "v2", "hybrid"};
    unsigned versions = 0;

    KT_VEC_EACH (mount, &list->mounts)
        versions |= mount->hierarchy_id ? 1 : 2;
    return names[versions];
}

const struct kt_cgroup_mount *kt_cgroup_mount_with(const struct kt_cgroup_mounts *list,
                                                   const char *controller)
{
    KT_VEC_EACH (mount, &list->mounts)
        if (offers(mount, controller))
            return mount;
    return NULL;
}

/* Fills `cgroup` if `folder` is one of this mount's. Its path is NULL when memory runs out. */
static bool is_folder_of(const struct kt_cgroup_mount *mount, const char *folder,
                         struct kt_cgroup *cgroup)
{
    KT_AUTO_FREE char *real = folder ? realpath(folder, NULL) : NULL;
    const char *below = real ? kt_cgroup_path_below(real, mount->folder) : NULL;
    struct stat status;

    if (!below || stat(real, &status) || !S_ISDIR(status.st_mode) || status.st_dev != mount->device)
        return false;
    /* A cgroup's id is its inode number. */
    *cgroup = (struct kt_cgroup){mount, status.st_ino, strdup(below)};
    return true;
}

static bool is_in_mount(const struct kt_cgroup_mount *mount, const char *name, bool as_folder,
                        struct kt_cgroup *cgroup)
{
    if (as_folder)
        return *name == '/' && is_folder_of(mount, name, cgroup);

    const char *root = kt_cgroup_mount_is_foreign(mount) ? "" : mount->root;
    const char *below = kt_cgroup_path_below(name + strspn(name, "/"), root);
    KT_AUTO_FREE char *folder = below ? kt_cgroup_path_join(mount->folder, below) : NULL;
    return is_folder_of(mount, folder, cgroup);
}

static bool search(const struct kt_cgroup_mounts *list, const char *name,
                   const struct kt_cgroup_mount *like, struct kt_cgroup *cgroup)
{
    for (int as_folder = 1; as_folder >= 0; as_folder--)
        KT_VEC_EACH (mount, &list->mounts)
            if ((!like || like->hierarchy_id == mount->hierarchy_id) &&
                is_in_mount(mount, name, as_folder, cgroup))
                return true;
    return false;
}

int kt_cgroup_find(const struct kt_cgroup_mounts *list, const char *name,
                   const struct kt_cgroup_mount *like, struct kt_cgroup *cgroup,
                   struct kt_error *err)
{
    if (!list->mounts.count)
        return kt_fail(err,
                       "cannot find cgroup '%s': no cgroup file system is mounted; try "
                       "'mount -t cgroup2 none /sys/fs/cgroup'",
                       name);
    if (search(list, name, like, cgroup))
        return cgroup->below_mount ? 0 : kt_fail_memory(err);
    if (like && search(list, name, NULL, cgroup)) {
        free(KT_TAKE(cgroup->below_mount));
        return kt_fail_usage(err,
                             "cgroup '%s' is under %s, and the first is under %s; name "
                             "cgroups of one hierarchy",
                             name, cgroup->mount->folder, like->folder);
    }
    if (*name == '/' && !access(name, F_OK))
        return kt_fail(err,
                       "'%s' is not a cgroup of v2 or of a v1 controller; give a folder under %s",
                       name, list->mounts.items[0].folder);
    return kt_fail(err, "no such cgroup: '%s'; give a folder under %s, or its path from there",
                   name, list->mounts.items[0].folder);
}
