#include "fleet/store/temporary.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/util.h"

#define RANDOM_PART "XXXXXX"
/* A younger folder may belong to an agent that has yet to lock it. */
#define LEAST_AGE_SECONDS 10

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

void kt_temporary_store_remove(const char *folder)
{
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

/* A running agent holds a lock on its folder. Other users' folders and links are left alone. */
static void remove_if_abandoned(const char *folder)
{
    KT_AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;

    if (fd >= 0 && !fstat(fd, &status) && status.st_uid == geteuid() &&
        (status.st_mode & 0777) == 0700 && status.st_mtime < time(NULL) - LEAST_AGE_SECONDS &&
        !flock(fd, LOCK_EX | LOCK_NB))
        kt_temporary_store_remove(folder);
}

bool kt_temporary_store_make(char *folder, size_t size)
{
    const size_t length =
        (size_t)snprintf(folder, size, "%s/ktally-queue-" RANDOM_PART, getenv("TMPDIR") ?: "/tmp");
    const size_t random_length = strlen(RANDOM_PART);
    KT_CLEANUP(globfree) glob_t others = {0};

    if (length >= size) {
        errno = ENAMETOOLONG;
        return false;
    }
    memset(folder + length - random_length, '?', random_length);
    glob(folder, GLOB_NOSORT, NULL, &others);
    for (size_t i = 0; i < others.gl_pathc; i++)
        remove_if_abandoned(others.gl_pathv[i]);
    memset(folder + length - random_length, 'X', random_length);
    return mkdtemp(folder);
}
