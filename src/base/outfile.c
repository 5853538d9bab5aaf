#include "base/outfile.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/util.h"

static int open_temporary(struct kt_outfile *file, const struct stat *old)
{
    const char *slash = strrchr(file->path, '/');
    const int folder_length = slash ? (int)(slash - file->path) + 1 : 0;
    unsigned long long suffix;
    char *name;

    if (getrandom(&suffix, sizeof(suffix), GRND_INSECURE) < 0 ||
        asprintf(&name, "%.*s.ktally-%016llx.tmp", folder_length, file->path, suffix) < 0)
        return -1;
    const int fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0) {
        free(name);
        return -1;
    }
    file->temporary = name;
    if (old)
        fchmod(fd, old->st_mode & 0777);
    return fd;
}

/* Others write to a standard stream too, so the file behind it must never be replaced. */
static int standard_descriptor(const char *path)
{
    if (!strcmp(path, "-") || !strcmp(path, "/dev/stdout"))
        return STDOUT_FILENO;
    return strcmp(path, "/dev/stderr") ? -1 : STDERR_FILENO;
}

static int open_descriptor(struct kt_outfile *file, const char *path)
{
    struct stat old;
    const bool standard = standard_descriptor(path) >= 0;
    const bool exists = !standard && !stat(path, &old);

    if (!standard && !exists && (errno != ENOENT || !*path))
        return -1;
    /* Through a link, replace the file that it points to. */
    file->path = exists && S_ISREG(old.st_mode) ? realpath(path, NULL) : strdup(path);
    if (!file->path)
        return -1;
    if (standard)
        return fcntl(standard_descriptor(path), F_DUPFD_CLOEXEC, 3);
    if (exists && !S_ISREG(old.st_mode))
        return open(path, O_WRONLY | O_CLOEXEC);
    if (exists && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS))
        return -1;
    return open_temporary(file, exists ? &old : NULL);
}

int kt_outfile_open(struct kt_outfile *file, const char *path, struct kt_error *err)
{
    *file = (struct kt_outfile){0};
    KT_AUTO_CLOSE int fd = open_descriptor(file, path);

    file->stream = fd < 0 ? NULL : fdopen(fd, "w");
    if (!file->stream) {
        const int cause = errno;
        kt_outfile_discard(file);
        return kt_fail_errno(err, cause, "cannot write '%s'", path);
    }
    kt_take_descriptor(&fd);
    return 0;
}

int kt_outfile_commit(struct kt_outfile *file, struct kt_error *err)
{
    int result = 0;

    if (fflush(file->stream) || ferror(file->stream) ||
        (file->temporary && (fsync(fileno(file->stream)) || rename(file->temporary, file->path))))
        result = kt_fail_errno(err, errno ? errno : EIO, "cannot write '%s'", file->path);
    else
        kt_free_pointer(&file->temporary);
    kt_outfile_discard(file);
    return result;
}

void kt_outfile_discard(struct kt_outfile *file)
{
    kt_close_stream(&file->stream);
    if (file->temporary)
        unlink(file->temporary);
    free(file->temporary);
    free(file->path);
    *file = (struct kt_outfile){0};
}
