/* Anyone can write to /tmp, so a perf map counts only if it is the process's own, and recent. */
#include "symbol/perf_map_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/infile.h"
#include "base/util.h"
#include "symbol/foreign_file.h"

#define MAX_STATUS_BYTES (1U << 20)
#define CLOCK_SLACK_NS KT_NS_PER_SECOND

static bool read_start_ticks(pid_t pid, uint64_t *ticks)
{
    char text[1024];
    const char *field =
        kt_read_value(text, sizeof(text), "/proc/%d/stat", pid) ? strrchr(text, ')') : NULL;

    for (int number = 2; field && number < 22; number++)
        field = strchr(field + 1, ' ');
    if (field)
        *ticks = strtoull(field, NULL, 10);
    return field;
}

/* The last value of a line of /proc/PID/status: the filesystem uid, or the innermost pid. */
static bool read_status(pid_t pid, const char *key, unsigned long *value)
{
    KT_AUTO_FREE char *text = NULL;
    struct kt_error ignored;
    char path[32];
    size_t size;

    snprintf(path, sizeof(path), "/proc/%d/status", pid);
    char *line =
        kt_read_file(path, MAX_STATUS_BYTES, &text, &size, &ignored) ? NULL : strstr(text, key);
    if (!line)
        return false;
    *strchrnul(line + 1, '\n') = '\0';
    *value = strtoul(strrchr(line, '\t'), NULL, 10);
    return true;
}

int kt_perf_map_locate(pid_t pid, struct kt_perf_map_owner *owner)
{
    unsigned long uid, inner_pid;
    uint64_t ticks;
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/root", pid);
    KT_AUTO_CLOSE int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0 || !read_start_ticks(pid, &ticks) || !read_status(pid, "\nUid:\t", &uid))
        return -1;
    if (!read_status(pid, "\nNSpid:\t", &inner_pid)) /* a kernel without pid namespaces */
        inner_pid = (unsigned long)pid;
    *owner = (struct kt_perf_map_owner){
        .start_ticks = ticks,
        .start_unix_ns = kt_clock_ns(CLOCK_REALTIME) - kt_clock_ns(CLOCK_BOOTTIME) +
                         ticks * (KT_NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK)),
        .pid = pid,
        .inner_pid = (uint32_t)inner_pid,
        .uid = (uid_t)uid};
    return kt_foreign_locate(root, "tmp", 0);
}

/* The process may have changed its user since we first saw it. */
static bool is_owner(struct kt_perf_map_owner *owner, uid_t uid)
{
    unsigned long now;
    uint64_t ticks;

    if (uid && uid != owner->uid && read_status(owner->pid, "\nUid:\t", &now) && now == uid &&
        read_start_ticks(owner->pid, &ticks) && ticks == owner->start_ticks)
        owner->uid = uid;
    return !uid || uid == owner->uid;
}

int kt_perf_map_open(int folder, struct kt_perf_map_owner *owner, const char **problem)
{
    struct stat status;
    char name[32];

    *problem = "";
    snprintf(name, sizeof(name), "perf-%u.map", owner->inner_pid);
    KT_AUTO_CLOSE int located = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (located < 0 || fstat(located, &status))
        return -1;

    const uint64_t modified =
        (uint64_t)status.st_mtim.tv_sec * KT_NS_PER_SECOND + (uint64_t)status.st_mtim.tv_nsec;
    if (!S_ISREG(status.st_mode) || status.st_nlink > 1)
        *problem = "is a link or not a regular file, so it is ignored";
    else if (!is_owner(owner, status.st_uid))
        *problem = "belongs to another user, so it is ignored";
    /* An older file was left by an earlier process with this pid. */
    else if (modified + CLOCK_SLACK_NS >= owner->start_unix_ns)
        return kt_foreign_reopen(located);
    return -1;
}
