#include "collect/sample/locate.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/text.h"

#define NAMES_AT offsetof(struct kt_file_record, names)

/* Turns a list of names, the innermost first, into a path. */
static char *join_names(const char *names, size_t size)
{
    char *path = calloc(1, size + 1);

    for (size_t end = size; path && end;) {
        const size_t length = strnlen(names, end - 1);
        end -= length + 1;
        path[end] = '/';
        memcpy(path + end + 1, names, length);
        names += length + 1;
    }
    return path;
}

char *kt_located_path(const struct kt_file_record *record, size_t size)
{
    return join_names(record->names, KT_MIN(record->path_bytes, size - NAMES_AT));
}

/* The target chooses what lies at these paths, so nothing but a plain file is ever opened. */
KT_PRINTF(3, 4)
static int open_if_same(const struct kt_sample_program *program, uint64_t identity,
                        const char *format, ...)
{
    char path[2 * PATH_MAX];
    struct stat status;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(path, sizeof(path), format, arguments);
    va_end(arguments);

    KT_AUTO_CLOSE int place = open(path, O_PATH | O_CLOEXEC);
    if (place < 0 || fstat(place, &status) || !S_ISREG(status.st_mode))
        return -1;
    snprintf(path, sizeof(path), "/proc/self/fd/%d", place);

    KT_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || kt_sample_program_identify(program, fd) != identity)
        return -1;
    return kt_take_descriptor(&fd);
}

/* Looks in every mount of the file's own file system, for a process that has taken its view along.
 */
static int open_through_mounts(const struct kt_sample_program *program,
                               const struct kt_file_record *record, const char *inner_path)
{
    KT_AUTO_FCLOSE FILE *mounts = fopen("/proc/self/mountinfo", "re");
    KT_AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    char device[32];
    int fd = -1;

    snprintf(device, sizeof(device), "%u:%u", record->device >> 20, record->device & 0xfffff);
    while (mounts && fd < 0 && getline(&line, &capacity, mounts) > 0) {
        char *rest = line, *fields[5]; /* id, parent, device, root, mount point */
        for (size_t i = 0; i < KT_COUNT_OF(fields); i++)
            fields[i] = strsep(&rest, " ");
        if (!fields[4] || strcmp(fields[2], device) != 0)
            continue;
        kt_unescape_octal(fields[3]);
        kt_unescape_octal(fields[4]);
        if (kt_starts_with(inner_path, fields[3]))
            fd = open_if_same(program, record->identity, "%s/%s", fields[4],
                              inner_path + strlen(fields[3]));
    }
    return fd;
}

int kt_locate_file(const struct kt_sample_program *program, const struct kt_file_record *record,
                   size_t size)
{
    const size_t path_bytes = KT_MIN(record->path_bytes, size - NAMES_AT);
    KT_AUTO_FREE char *path = kt_located_path(record, size);
    KT_AUTO_FREE char *inner = join_names(record->names + path_bytes, size - NAMES_AT - path_bytes);
    /* The thread that was sampled still has its mappings when the leader has exited. */
    const uint32_t tasks[] = {record->tid, record->pid};
    const uint64_t identity = record->identity;
    int fd = -1;

    if (!path || !inner)
        return -1;
    for (size_t i = 0; fd < 0 && i < KT_COUNT_OF(tasks); i++) {
        fd = open_if_same(program, identity, "/proc/%u/map_files/%llx-%llx", tasks[i],
                          record->start, record->end);
        if (fd < 0)
            fd = open_if_same(program, identity, "/proc/%u/root%s", tasks[i], path);
        if (fd < 0)
            fd = open_if_same(program, identity, "/proc/%u/exe", tasks[i]);
    }
    if (fd < 0)
        fd = open_if_same(program, identity, "%s", path);
    return fd < 0 ? open_through_mounts(program, record, inner) : fd;
}

int kt_locate_root(const struct kt_file_record *record)
{
    struct stat theirs, ours;
    char path[32];

    snprintf(path, sizeof(path), "/proc/%u/root", record->tid);

    KT_AUTO_CLOSE int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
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
