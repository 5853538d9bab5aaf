#include "symbol/perf_map.h"

#include <ctype.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <search.h>
#include <sys/stat.h>

#include "base/infile.h"
#include "base/text.h"
#include "base/util.h"
#include "symbol/foreign_file.h"

#define BLOCK_BYTES 32768
#define MAX_NAME_BYTES 1024
#define MAX_HELD_BYTES (128U << 20)
#define MAX_BYTES_A_REFRESH (256U << 20)
#define MAX_STATUS_BYTES (1U << 20)
#define TAIL_BYTES 256
#define CLOCK_SLACK_NS KT_NS_PER_SECOND

struct code {
    uint64_t start, end;
    char name[];
};

struct kt_perf_map {
    pid_t pid;
    uint64_t start_ticks; /* with the pid, it identifies the process */
    uint64_t start_unix_ns;
    uid_t owner;
    int folder;
    char name[32];
    struct kt_notices notices;
    bool warned;

    struct stat seen; /* the file as it was when last read to its end */
    uint64_t consumed;
    char tail[TAIL_BYTES]; /* what lay just before `consumed`, to notice a rewrite */

    void *entries; /* a tree in which no two overlap */
    size_t held_bytes;
};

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

struct kt_perf_map *kt_perf_map_open(pid_t pid, const struct kt_notices *notices)
{
    KT_AUTO_FREE struct kt_perf_map *map = calloc(1, sizeof(*map));
    unsigned long owner, inner_pid;
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/root", pid);
    KT_AUTO_CLOSE int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (!map || root < 0 || !read_start_ticks(pid, &map->start_ticks) ||
        !read_status(pid, "\nUid:\t", &owner))
        return NULL;
    if (!read_status(pid, "\nNSpid:\t", &inner_pid)) /* a kernel without pid namespaces */
        inner_pid = (unsigned long)pid;
    map->folder = kt_foreign_locate(root, "tmp", 0);
    if (map->folder < 0)
        return NULL;
    map->pid = pid;
    map->owner = (uid_t)owner;
    map->start_unix_ns = kt_clock_ns(CLOCK_REALTIME) - kt_clock_ns(CLOCK_BOOTTIME) +
                         map->start_ticks * (KT_NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
    if (notices)
        map->notices = *notices;
    snprintf(map->name, sizeof(map->name), "perf-%lu.map", inner_pid);
    return KT_TAKE(map);
}

void kt_perf_map_free(struct kt_perf_map *map)
{
    if (!map)
        return;
    tdestroy(map->entries, free);
    close(map->folder);
    free(map);
}

static void warn(struct kt_perf_map *map, const char *problem)
{
    if (!map->warned)
        kt_notice(&map->notices, "JIT frames of process %d may lack names: its /tmp/%s %s",
                  map->pid, map->name, problem);
    map->warned = true;
}

/* Entries that overlap compare as equal. */
static int compare_entries(const void *left, const void *right)
{
    const struct code *a = left, *b = right;

    return (a->start >= b->end) - (a->end <= b->start);
}

static struct code *find_overlap(const struct kt_perf_map *map, uint64_t start, uint64_t end)
{
    struct code *const *found = tfind(&(struct code){start, end}, &map->entries, compare_entries);

    return found ? *found : NULL;
}

/* With what the allocator and the tree add. */
static size_t cost_of(size_t name_length)
{
    return sizeof(struct code) + name_length + 48;
}

static void insert(struct kt_perf_map *map, uint64_t start, uint64_t end, const char *name)
{
    const size_t length = strnlen(name, MAX_NAME_BYTES);
    struct code *entry =
        map->held_bytes < MAX_HELD_BYTES ? calloc(1, sizeof(*entry) + length + 1) : NULL;

    if (entry) {
        entry->start = start;
        entry->end = end;
        memcpy(entry->name, name, length);
        if (tsearch(entry, &map->entries, compare_entries)) {
            map->held_bytes += cost_of(length);
            return;
        }
    }
    free(entry);
    warn(map, "has more names than fit in memory (the limit is 128 MiB)");
}

/* Cuts the range out of older entries, which keep what lies outside it. */
static void clear_range(struct kt_perf_map *map, uint64_t start, uint64_t end)
{
    for (struct code *old; (old = find_overlap(map, start, end));) {
        const uint64_t old_end = old->end;
        if (old->start < start) {
            old->end = start;
            if (old_end > end)
                insert(map, end, old_end, old->name);
        } else if (old_end > end) {
            old->start = end;
        } else {
            tdelete(old, &map->entries, compare_entries);
            map->held_bytes -= cost_of(strlen(old->name));
            free(old);
        }
    }
}

static bool read_hex(char **text, uint64_t *value)
{
    char *digits = *text + strspn(*text, " \t");

    *value = strtoull(digits, text, 16);
    return isxdigit((unsigned char)*digits) && isblank((unsigned char)**text);
}

/* `START SIZE NAME`, with both numbers in hexadecimal. */
static bool add_line(struct kt_perf_map *map, char *line)
{
    uint64_t start, size;

    if (!read_hex(&line, &start) || !read_hex(&line, &size) || start + size <= start)
        return false;
    const char *name = kt_trim(line);
    if (!*name)
        return false;
    clear_range(map, start, start + size);
    insert(map, start, start + size, name);
    return true;
}

static void read_tail(const struct kt_perf_map *map, int fd, char tail[TAIL_BYTES])
{
    const size_t size = KT_MIN(map->consumed, TAIL_BYTES);

    if (pread(fd, tail, size, (off_t)(map->consumed - size)) != (ssize_t)size)
        memset(tail, 0, size);
    memset(tail + size, 0, TAIL_BYTES - size);
}

/* A last line with no newline is still being written, and waits for the next refresh. */
static bool read_lines(struct kt_perf_map *map, int fd, const struct stat *status)
{
    const uint64_t limit = map->consumed + MAX_BYTES_A_REFRESH;
    char block[BLOCK_BYTES];
    bool changed = false;
    ssize_t got = sizeof(block);

    while (got == sizeof(block) && map->consumed < limit) {
        got = pread(fd, block, sizeof(block), (off_t)map->consumed);
        char *line = block;
        for (char *end; got > 0 && (end = memchr(line, '\n', block + got - line)); line = end + 1) {
            *end = '\0';
            changed |= add_line(map, line);
        }
        map->consumed += line == block && got == sizeof(block) ? got : line - block;
    }
    map->seen = *status;
    if (got == sizeof(block))
        map->seen.st_size = 0;
    read_tail(map, fd, map->tail);
    return changed;
}

/* The process may have changed its user since we first saw it. */
static bool is_owner(struct kt_perf_map *map, uid_t uid)
{
    unsigned long owner;
    uint64_t ticks;

    if (uid && uid != map->owner && read_status(map->pid, "\nUid:\t", &owner) && owner == uid &&
        read_start_ticks(map->pid, &ticks) && ticks == map->start_ticks)
        map->owner = uid;
    return !uid || uid == map->owner;
}

static bool is_trusted(struct kt_perf_map *map, const struct stat *status)
{
    const uint64_t modified =
        (uint64_t)status->st_mtim.tv_sec * KT_NS_PER_SECOND + (uint64_t)status->st_mtim.tv_nsec;

    if (!S_ISREG(status->st_mode) || status->st_nlink > 1)
        warn(map, "is a link or not a regular file, so it is ignored");
    else if (!is_owner(map, status->st_uid))
        warn(map, "belongs to another user, so it is ignored");
    else /* An older file was left by an earlier process with this pid. */
        return modified + CLOCK_SLACK_NS >= map->start_unix_ns;
    return false;
}

static bool is_unchanged(const struct stat *now, const struct stat *before)
{
    return now->st_ino == before->st_ino && now->st_size == before->st_size &&
           !memcmp(&now->st_mtim, &before->st_mtim, sizeof(now->st_mtim));
}

bool kt_perf_map_refresh(struct kt_perf_map *map)
{
    char tail[TAIL_BYTES];
    struct stat status;

    if (fstatat(map->folder, map->name, &status, AT_SYMLINK_NOFOLLOW) ||
        is_unchanged(&status, &map->seen) || !is_trusted(map, &status))
        return false;
    KT_AUTO_CLOSE int fd = kt_foreign_open(map->folder, map->name, RESOLVE_NO_SYMLINKS);
    if (fd < 0 || fstat(fd, &status) || !is_trusted(map, &status))
        return false;

    /* Node appends; a JVM writes the whole file anew. */
    read_tail(map, fd, tail);
    if (status.st_ino != map->seen.st_ino || status.st_size <= map->seen.st_size ||
        memcmp(tail, map->tail, sizeof(tail)) != 0)
        map->consumed = 0;
    return read_lines(map, fd, &status);
}

const char *kt_perf_map_name(struct kt_perf_map *map, uint64_t address)
{
    const struct code *entry =
        address < UINT64_MAX ? find_overlap(map, address, address + 1) : NULL;

    return entry ? entry->name : NULL;
}
