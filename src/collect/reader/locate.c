/* Tries each way to a mapped file in turn. */
#include "collect/reader/locate.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/mounts.h"
#include "base/text.h"
#include "symbol/foreign_file.h"

uint64_t kt_locate_identity(const struct kt_identifier *identifier, int fd)
{
    fcntl(identifier->lock, F_SETLKW, &(struct flock){.l_type = F_WRLCK});

    const uint64_t identity = kt_identity_of(fd, identifier->program, identifier->slot);
    fcntl(identifier->lock, F_SETLK, &(struct flock){.l_type = F_UNLCK});
    return identity;
}

/* Takes `fd`, and returns it if it is the record's file. */
static int keep_if_same(const struct kt_identifier *identifier, const struct kt_file_record *record,
                        int fd)
{
    if (fd >= 0 && record->identity && kt_locate_identity(identifier, fd) != record->identity)
        kt_close_descriptor(&fd);
    return fd;
}

static int locate_in_task(uint32_t task, const char *name)
{
    char path[96];

    snprintf(path, sizeof(path), "/proc/%u/%s", task, name);
    return open(path, O_PATH | O_CLOEXEC);
}

/* The kernel's path to a file has no links, so any link on it now is the target's doing. */
static int open_path(int root_fd, const char *path)
{
    return kt_foreign_open(root_fd, path, RESOLVE_NO_SYMLINKS);
}

static int open_through_task(const struct kt_identifier *identifier,
                             const struct kt_file_record *record, uint32_t task, const char *path)
{
    char name[64];

    snprintf(name, sizeof(name), "map_files/%llx-%llx", record->start, record->end);

    KT_AUTO_CLOSE int mapping = locate_in_task(task, name);
    int fd = keep_if_same(identifier, record, kt_foreign_reopen(mapping));
    KT_AUTO_CLOSE int root = fd < 0 ? locate_in_task(task, "root") : -1;
    if (root >= 0)
        fd = keep_if_same(identifier, record, open_path(root, path));
    KT_AUTO_CLOSE int executable = fd < 0 && record->identity ? locate_in_task(task, "exe") : -1;
    return fd < 0 ? keep_if_same(identifier, record, kt_foreign_reopen(executable)) : fd;
}

/* Looks in every mount of the file's own file system, for a process that has taken its view along.
 */
static int open_through_mounts(const struct kt_identifier *identifier,
                               const struct kt_file_record *record, const char *inner_path)
{
    const dev_t device = makedev(record->device >> 20, record->device & 0xfffff);
    KT_AUTO_MOUNTS struct kt_mounts mounts = {0};
    struct kt_error ignored;
    char path[2 * PATH_MAX];
    int fd = -1;

    if (kt_mounts_open(&mounts, &ignored))
        return -1;
    for (struct kt_mount mount; fd < 0 && kt_mounts_next(&mounts, &mount);) {
        if (mount.device != device || !kt_starts_with(inner_path, mount.root))
            continue;
        const char *below = inner_path + strlen(mount.root); /* empty for a mount of one file */
        snprintf(path, sizeof(path), "%s%s%s", mount.folder, *below ? "/" : "", below);
        fd = keep_if_same(identifier, record, open_path(-1, path));
    }
    return fd;
}

int kt_locate_file(const struct kt_identifier *identifier, const struct kt_file_record *record,
                   size_t size)
{
    KT_AUTO_FREE char *path = kt_record_path(record, size, false);
    KT_AUTO_FREE char *inner = kt_record_path(record, size, true);

    if (!path || !inner)
        return -1;

    /* The thread that was sampled still has its mappings when the leader has exited. */
    int fd = open_through_task(identifier, record, record->tid, path);
    if (!record->identity)
        return fd;
    if (fd < 0 && record->pid != record->tid)
        fd = open_through_task(identifier, record, record->pid, path);
    if (fd < 0)
        fd = keep_if_same(identifier, record, open_path(-1, path));
    /* In a container that sees the host's processes, our own root is only an image. */
    KT_AUTO_CLOSE int host = fd < 0 ? locate_in_task(1, "root") : -1;
    if (host >= 0)
        fd = keep_if_same(identifier, record, open_path(host, path));
    return fd < 0 ? open_through_mounts(identifier, record, inner) : fd;
}

int kt_locate_root(const struct kt_file_record *record)
{
    struct stat theirs, ours;
    KT_AUTO_CLOSE int fd = locate_in_task(record->tid, "root");

    if (fd < 0 || fstat(fd, &theirs) || stat("/", &ours) ||
        (theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino))
        return -1;
    return kt_take_descriptor(&fd);
}

int kt_locate_vdso(void)
{
    const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    KT_AUTO_CLOSE int fd = image ? memfd_create("vdso", MFD_CLOEXEC) : -1;

    if (fd < 0)
        return -1;

    /* The section headers come last. */
    const size_t size = image->e_shoff + (size_t)image->e_shnum * image->e_shentsize;
    return write(fd, image, size) == (ssize_t)size ? kt_take_descriptor(&fd) : -1;
}
