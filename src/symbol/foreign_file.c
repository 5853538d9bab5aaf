#include "symbol/foreign_file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/util.h"

/* A rename or mount elsewhere on the machine makes a confined lookup ask to be tried again. */
#define MAX_TRIES 8

int kt_foreign_locate(int root_fd, const char *path, uint64_t resolve)
{
    const struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                                 .resolve = resolve | RESOLVE_NO_MAGICLINKS |
                                            (root_fd < 0 ? 0 : RESOLVE_IN_ROOT)};
    int fd, tries = 0;

    do
        fd = (int)syscall(SYS_openat2, root_fd < 0 ? AT_FDCWD : root_fd, path, &how, sizeof(how));
    while (fd < 0 && errno == EAGAIN && ++tries < MAX_TRIES);
    return fd;
}

static int open_again(int fd, int flags)
{
    char link[48];

    snprintf(link, sizeof(link), "/proc/thread-self/fd/%d", fd);
    return open(link, flags | O_CLOEXEC);
}

int kt_foreign_reopen(int located)
{
    struct stat status;

    if (located < 0 || fstat(located, &status) || !S_ISREG(status.st_mode))
        return -1;
    /* Without O_NONBLOCK, the file's owner could hold us up with a lease. */
    return open_again(located, O_RDONLY | O_NONBLOCK);
}

int kt_foreign_path_of(int fd)
{
    return fd < 0 ? -1 : open_again(fd, O_PATH);
}

int kt_foreign_open(int root_fd, const char *path, uint64_t resolve)
{
    KT_AUTO_CLOSE int located = kt_foreign_locate(root_fd, path, resolve);

    return kt_foreign_reopen(located);
}
