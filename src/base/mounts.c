#include "base/mounts.h"

#include <errno.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/text.h"

#define MOUNT_TABLE "/proc/self/mountinfo"

int kt_mounts_open(struct kt_mounts *mounts, struct kt_error *err)
{
    *mounts = (struct kt_mounts){.table = fopen(MOUNT_TABLE, "re")};
    if (!mounts->table)
        return kt_fail_errno(err, errno, "is /proc mounted? cannot read " MOUNT_TABLE);
    return 0;
}

/* "ID PARENT MAJOR:MINOR ROOT FOLDER ... - TYPE SOURCE OPTIONS". A space within a field is escaped.
 */
static bool parse(char *line, struct kt_mount *mount)
{
    char *rest = strstr(line, " - "), *before[5], *after[4];
    unsigned major, minor;

    for (size_t i = 0; i < KT_COUNT_OF(before); i++)
        if (!(before[i] = strsep(&line, " ")))
            return false;
    if (!rest || sscanf(before[2], "%u:%u", &major, &minor) != 2)
        return false;
    rest++;
    for (size_t i = 0; i < KT_COUNT_OF(after); i++)
        if (!(after[i] = strsep(&rest, " \n")))
            return false;
    *mount = (struct kt_mount){makedev(major, minor), kt_unescape_octal(before[3]),
                               kt_unescape_octal(before[4]), after[1], after[3]};
    return true;
}

bool kt_mounts_next(struct kt_mounts *mounts, struct kt_mount *mount)
{
    while (getline(&mounts->line, &mounts->capacity, mounts->table) > 0)
        if (parse(mounts->line, mount))
            return true;
    return false;
}

void kt_mounts_close(struct kt_mounts *mounts)
{
    kt_close_stream(&mounts->table);
    free(mounts->line);
}
