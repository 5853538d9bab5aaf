#include "collect/count/memory.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"
#include "host/cgroup.h"

/* Thousands of cgroups are slow to read, so a look is followed by a rest this many times longer. */
#define REST_FACTOR 200
#define FREE_LOOK_NS (2 * KT_NS_PER_MS)

KT_DEFINE_CLEANUP(DIR, closedir)

/* Both versions' files include the descendants. */
static bool read_usage(int folder, uint64_t *bytes)
{
    static const char *const names[] = {"memory.current", "memory.usage_in_bytes"};
    char text[32] = "";

    for (size_t i = 0; i < KT_COUNT_OF(names); i++) {
        KT_AUTO_CLOSE int fd = openat(folder, names[i], O_RDONLY | O_CLOEXEC);
        if (fd >= 0 && read(fd, text, sizeof(text) - 1) > 0) {
            *bytes = strtoull(text, NULL, 10);
            return true;
        }
    }
    return false;
}

static bool has_children(int folder)
{
    struct stat status;

    return !fstat(folder, &status) && status.st_nlink > 2;
}

static int look_at(struct kt_counts *held, int parent, const char *name, const char *path,
                   uint64_t *total, struct kt_error *err);

static int look_below(struct kt_counts *held, DIR *folder, const char *path, uint64_t *total,
                      struct kt_error *err)
{
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const char *name = entry->d_name;
        if (entry->d_type != DT_DIR || !strcmp(name, ".") || !strcmp(name, ".."))
            continue;
        KT_AUTO_FREE char *child = kt_cgroup_path_join(path, name);
        if (!child)
            return kt_fail_memory(err);
        if (look_at(held, dirfd(folder), name, child, total, err))
            return -1;
    }
    return 0;
}

/* Adds the cgroup's bytes, descendants included, to `total`. One that has gone holds none. */
static int look_at(struct kt_counts *held, int parent, const char *name, const char *path,
                   uint64_t *total, struct kt_error *err)
{
    KT_AUTO_CLOSE int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    uint64_t bytes = 0, below = 0;

    /* The root of v2 has no figure of its own; elsewhere, none means none below either. */
    if (fd < 0 || (!read_usage(fd, &bytes) && *path))
        return 0;
    held->has_memory = true;
    if (has_children(fd)) {
        KT_CLEANUP(closedirp) DIR *folder = fdopendir(fd);
        if (!folder)
            return kt_fail_memory(err);
        kt_take_descriptor(&fd);
        if (look_below(held, folder, path, &below, err))
            return -1;
    }
    *total += KT_MAX(bytes, below);
    if (bytes <= below)
        return 0;

    struct kt_count_row *row = kt_counts_row(held, &(struct kt_count_key){.cgroup = path});
    if (!row)
        return kt_fail_memory(err);
    /* Set, not added: a target may lie inside another. */
    row->memory_byte_seconds = (double)(bytes - below);
    return 0;
}

static const char *target_path(const struct kt_scope *scope, size_t index)
{
    if (kt_scope_kind(scope) == KT_TARGET_MACHINE)
        return index ? NULL : "";
    return kt_scope_target_cgroup(scope, index);
}

static int look(struct kt_count_memory *memory, const struct kt_scope *scope, struct kt_error *err)
{
    const uint64_t start_ns = kt_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    const char *path;

    kt_counts_free(&memory->held);
    kt_counts_init(&memory->held, KT_BY_CGROUP, 0);
    for (size_t i = 0; (path = target_path(scope, i)); i++) {
        KT_AUTO_FREE char *folder = kt_scope_cgroup_folder(scope, "memory", path);
        uint64_t total = 0;
        if (folder && look_at(&memory->held, AT_FDCWD, folder, path, &total, err))
            return -1;
    }

    const uint64_t cost_ns = kt_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    memory->next_look_ns = kt_clock_ns(CLOCK_MONOTONIC) +
                           (cost_ns > FREE_LOOK_NS ? (cost_ns - FREE_LOOK_NS) * REST_FACTOR : 0);
    return 0;
}

static int charge(const struct kt_counts *held, double seconds, struct kt_counts *counts,
                  struct kt_error *err)
{
    counts->has_memory |= held->has_memory;
    KT_VEC_EACH (holder, &held->rows) {
        struct kt_count_row *row = kt_counts_row(counts, &holder->key);
        if (!row)
            return kt_fail_memory(err);
        row->memory_byte_seconds += holder->memory_byte_seconds * seconds;
    }
    return 0;
}

int kt_count_memory_charge(struct kt_count_memory *memory, const struct kt_scope *scope,
                           uint64_t span_ns, struct kt_counts *counts, struct kt_error *err)
{
    const double half = (double)span_ns / KT_NS_PER_SECOND / 2;

    /* Half of the span at each end's figure. */
    if (charge(&memory->held, half, counts, err))
        return -1;
    if (kt_clock_ns(CLOCK_MONOTONIC) >= memory->next_look_ns && look(memory, scope, err))
        return -1;
    return charge(&memory->held, half, counts, err);
}

void kt_count_memory_free(struct kt_count_memory *memory)
{
    kt_counts_free(&memory->held);
}
