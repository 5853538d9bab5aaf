/* Reads a perf map as it grows, into trees of address ranges. */
#include "symbol/perf_map.h"

#include <ctype.h>
#include <search.h>
#include <sys/stat.h>

#include "base/text.h"
#include "base/util.h"

#define BLOCK_BYTES 32768
#define MAX_NAME_BYTES 1024
#define TAIL_BYTES 256
/* A file's time comes from a clock that advances in ticks, and is set before its bytes are. */
#define FILE_CLOCK_SLACK_NS (20 * KT_NS_PER_MS)

struct code {
    uint64_t start, end;
    uint64_t since_ns; /* it had replaced any other name by then; 0 if there was none */
    char name[];
};

struct kt_perf_map {
    size_t limit;
    uint64_t settled_bytes;

    struct stat seen; /* the file as it was when last read */
    uint64_t consumed;
    char tail[TAIL_BYTES]; /* what lay just before `consumed`, to notice a rewrite */

    /* No two entries of a tree overlap. When `newer` has half of the limit, it replaces `older`. */
    void *newer, *older;
    size_t newer_bytes;
    bool dropped;
};

struct kt_perf_map *kt_perf_map_new(size_t limit, uint64_t settled_bytes)
{
    struct kt_perf_map *map = malloc(sizeof(*map));

    if (map)
        *map = (struct kt_perf_map){.limit = limit, .settled_bytes = settled_bytes};
    return map;
}

void kt_perf_map_free(struct kt_perf_map *map)
{
    if (!map)
        return;
    tdestroy(map->newer, free);
    tdestroy(map->older, free);
    free(map);
}

/* Entries that overlap compare as equal. */
static int compare_entries(const void *left, const void *right)
{
    const struct code *a = left, *b = right;

    return (a->start >= b->end) - (a->end <= b->start);
}

static struct code *find_overlap(void *const *tree, uint64_t start, uint64_t end)
{
    struct code *const *found =
        tfind(&(struct code){.start = start, .end = end}, tree, compare_entries);

    return found ? *found : NULL;
}

/* With what the allocator and the tree add. */
static size_t cost_of(const char *name)
{
    return sizeof(struct code) + strlen(name) + 56;
}

static void insert(struct kt_perf_map *map, const struct code *range, const char *name)
{
    const size_t size = strlen(name) + 1;
    struct code *entry = malloc(sizeof(*entry) + size);

    if (entry) {
        *entry = *range;
        memcpy(entry->name, name, size);
        if (tsearch(entry, &map->newer, compare_entries)) {
            map->newer_bytes += cost_of(name);
            return;
        }
    }
    free(entry);
    map->dropped = true;
}

/* Notes in `range` that it takes the place of `old`, with a line that was there at `written_ns`. */
static void succeed(struct code *range, const char *name, const struct code *old,
                    uint64_t written_ns)
{
    const uint64_t since_ns = strcmp(old->name, name) != 0 ? written_ns : old->since_ns;

    range->since_ns = KT_MAX(range->since_ns, since_ns);
}

/* Cuts the range out of earlier entries, which keep what lies outside it. */
static void add_entry(struct kt_perf_map *map, struct code *range, const char *name,
                      uint64_t written_ns)
{
    /* What it replaces in the older tree is not looked into, and may even have been dropped. */
    if (map->dropped || find_overlap(&map->older, range->start, range->end))
        range->since_ns = written_ns;
    for (struct code *old; (old = find_overlap(&map->newer, range->start, range->end));) {
        const struct code rest = {range->end, old->end, old->since_ns};
        succeed(range, name, old, written_ns);
        if (old->start < range->start) {
            old->end = range->start;
            if (rest.start < rest.end)
                insert(map, &rest, old->name);
        } else if (rest.start < rest.end) {
            old->start = rest.start;
        } else {
            tdelete(old, &map->newer, compare_entries);
            map->newer_bytes -= cost_of(old->name);
            free(old);
        }
    }
    insert(map, range, name);
    if (map->newer_bytes > map->limit / 2) {
        map->dropped |= map->older != NULL;
        tdestroy(map->older, free);
        map->older = KT_TAKE(map->newer);
        map->newer_bytes = 0;
    }
}

static bool read_hex(char **text, uint64_t *value)
{
    char *digits = *text + strspn(*text, " \t");

    *value = strtoull(digits, text, 16);
    return isxdigit((unsigned char)*digits) && isblank((unsigned char)**text);
}

/* `START SIZE NAME`, with both numbers in hexadecimal. */
static void add_line(struct kt_perf_map *map, char *line, uint64_t written_ns)
{
    uint64_t start, size;

    if (!read_hex(&line, &start) || !read_hex(&line, &size) || start + size <= start)
        return;

    char *name = kt_trim(line);
    name[strnlen(name, MAX_NAME_BYTES)] = '\0';
    if (*name)
        add_entry(map, &(struct code){.start = start, .end = start + size}, name, written_ns);
}

static void read_tail(const struct kt_perf_map *map, int fd, char tail[TAIL_BYTES])
{
    const size_t size = KT_MIN(map->consumed, TAIL_BYTES);

    if (pread(fd, tail, size, (off_t)(map->consumed - size)) != (ssize_t)size)
        memset(tail, 0, size);
    memset(tail + size, 0, TAIL_BYTES - size);
}

/* A last line with no newline is still being written, and waits for the next reading. */
static void read_lines(struct kt_perf_map *map, int fd, uint64_t size, uint64_t written_ns)
{
    char block[BLOCK_BYTES];

    for (ssize_t got = sizeof(block); got == sizeof(block);) {
        got = pread(fd, block, KT_MIN(sizeof(block), size - map->consumed), (off_t)map->consumed);
        char *line = block;
        for (char *end; got > 0 && (end = memchr(line, '\n', block + got - line)); line = end + 1) {
            const bool settled = map->consumed + (uint64_t)(end - block) < map->settled_bytes;
            *end = '\0';
            add_line(map, line, settled ? 0 : written_ns);
        }
        map->consumed += line == block && got == sizeof(block) ? got : line - block;
    }
}

/* The latest time, on the monotonic clock, at which the file may have got its bytes. */
static uint64_t time_of_writing(const struct stat *status)
{
    const uint64_t changed = (uint64_t)status->st_ctim.tv_sec * KT_NS_PER_SECOND +
                             (uint64_t)status->st_ctim.tv_nsec + FILE_CLOCK_SLACK_NS;
    const uint64_t calendar = kt_clock_ns(CLOCK_REALTIME), now = kt_clock_ns(CLOCK_MONOTONIC);

    return calendar > changed && calendar - changed < now ? now - (calendar - changed) : now;
}

void kt_perf_map_read(struct kt_perf_map *map, int fd)
{
    char tail[TAIL_BYTES];
    struct stat status;

    if (fstat(fd, &status) ||
        (status.st_ino == map->seen.st_ino && status.st_size == map->seen.st_size &&
         !memcmp(&status.st_mtim, &map->seen.st_mtim, sizeof(status.st_mtim))))
        return;

    /* Node appends; a JVM writes the whole file anew. */
    read_tail(map, fd, tail);
    if (map->consumed &&
        (status.st_ino != map->seen.st_ino || status.st_size <= map->seen.st_size ||
         memcmp(tail, map->tail, sizeof(tail)) != 0))
        map->consumed = map->settled_bytes = 0;
    read_lines(map, fd, (uint64_t)status.st_size, time_of_writing(&status));
    read_tail(map, fd, map->tail);
    map->seen = status;
}

bool kt_perf_map_has_dropped(const struct kt_perf_map *map)
{
    return map->dropped;
}

struct kt_jit_name kt_perf_map_name(const struct kt_perf_map *map, uint64_t address,
                                    uint64_t from_ns)
{
    const struct code *entry = address == UINT64_MAX
                                   ? NULL
                                   : find_overlap(&map->newer, address, address + 1)
                                         ?: find_overlap(&map->older, address, address + 1);

    if (entry && entry->since_ns > from_ns)
        return (struct kt_jit_name){.reused = true};
    return (struct kt_jit_name){.text = entry ? entry->name : NULL};
}
