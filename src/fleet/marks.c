/*
 * Marks include descendants, as the kernel's totals do, so the time of a cgroup that was removed
 * during a restart goes to its parent. A mark grows by what was billed rather than by a new
 * reading: that is cheaper, and nothing falls between the drain and the reading.
 *
 * The files .marks.0 and .marks.1 take turns. Each is a header and an array of marks, in this
 * machine's byte order. They mean nothing after a reboot, so they are never synced.
 */
#include "fleet/marks.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "base/infile.h"
#include "base/text.h"
#include "base/util.h"
#include "collect/scope_walk.h"
#include "host/cgroup.h"
#include "host/cpus.h"
#include "host/machine.h"

#define FORMAT "ktally marks 1"
#define MAX_FILE_BYTES (16 << 20)
#define FIRST_SWEEP 256 /* marks */

struct mark {
    uint64_t id, ns;
};

struct marks_file {
    uint64_t checksum; /* of all that follows */
    uint64_t count, origin, sequence, newest_id, taken_ns, idle_ns;
    struct mark marks[];
};

static size_t file_size(size_t count)
{
    return sizeof(struct marks_file) + count * sizeof(struct mark);
}

static uint64_t checksum_of(const struct marks_file *file)
{
    return kt_hash(&file->count, file_size(file->count) - sizeof(file->checksum));
}

static const char *file_path(char path[PATH_MAX], const struct kt_marks *marks, uint64_t sequence)
{
    snprintf(path, PATH_MAX, "%s/.marks.%d", marks->folder, (int)(sequence % 2));
    return path;
}

static bool set_mark(struct kt_map *cgroups, uint64_t id, uint64_t ns)
{
    struct mark *mark = kt_map_get(cgroups, id);

    if (!mark && (!(mark = malloc(sizeof(*mark))) || !kt_map_put(cgroups, id, mark))) {
        free(mark);
        return false;
    }
    *mark = (struct mark){id, ns};
    return true;
}

/* From cpu.stat on cgroup v2, whose first line it is, or from v1's cpuacct. */
static bool read_total(int folder, uint64_t *ns)
{
    static const char field[] = "usage_usec ";
    char text[48];

    if (kt_cgroup_read(folder, "cpu.stat", text, sizeof(text)) && kt_starts_with(text, field))
        *ns = 1000 * strtoull(text + strlen(field), NULL, 10);
    else if (kt_cgroup_read(folder, "cpuacct.usage", text, sizeof(text)))
        *ns = strtoull(text, NULL, 10);
    else
        return false;
    return true;
}

static uint64_t origin_of(const struct kt_scope *scope)
{
    char boot[64] = "";
    const char *path;
    uint64_t origin = kt_hash(FORMAT, strlen(FORMAT));

    kt_read_value(boot, sizeof(boot), "/proc/sys/kernel/random/boot_id");
    origin += kt_hash(boot, strlen(boot));
    for (size_t i = 0; (path = kt_scope_walk_root(scope, i)); i++) {
        KT_AUTO_FREE char *folder = kt_scope_cgroup_folder(scope, NULL, path);
        origin += kt_hash(path, strlen(path)) * 3 + (folder ? kt_hash(folder, strlen(folder)) : 0);
    }
    return origin;
}

/* Fills `earlier` if its file is whole and is for this boot, target and interval. */
static int load(struct kt_marks *earlier, uint64_t sequence, struct kt_error *err)
{
    KT_AUTO_FREE char *bytes = NULL;
    char path[PATH_MAX];
    size_t size;

    if (kt_read_file(file_path(path, earlier, sequence), MAX_FILE_BYTES, &bytes, &size, err))
        return kt_error_is_shortage(err) ? -1 : 0;

    const struct marks_file *file = (const struct marks_file *)bytes;
    if (size < sizeof(*file) || file->count > (size - sizeof(*file)) / sizeof(struct mark) ||
        file->checksum != checksum_of(file) || file->origin != earlier->origin ||
        file->sequence != sequence)
        return 0;
    for (size_t i = 0; i < file->count; i++)
        if (!set_mark(&earlier->cgroups, file->marks[i].id, file->marks[i].ns))
            return kt_fail_memory(err);
    earlier->newest_id = file->newest_id;
    earlier->taken_ns = file->taken_ns;
    earlier->idle_ns = file->idle_ns;
    return 0;
}

struct beginning {
    struct kt_marks *marks;
    const struct kt_marks *earlier;
    struct kt_counts *gap;
    bool out_of_memory;
};

static bool begin_mark(void *context, struct kt_scope_step *step)
{
    struct beginning *beginning = context;
    const struct kt_marks *earlier = beginning->earlier;
    const struct mark *mark = kt_map_get(&earlier->cgroups, step->id);
    uint64_t ns;

    if (!read_total(step->folder, &ns))
        return false;
    beginning->out_of_memory |= !set_mark(&beginning->marks->cgroups, step->id, ns);
    beginning->marks->newest_id = KT_MAX(beginning->marks->newest_id, step->id);
    if (mark)
        step->total = ns - KT_MIN(ns, mark->ns);
    else if (earlier->taken_ns && step->id > earlier->newest_id)
        step->total = ns;
    /* A cgroup that was charged to an ancestor has too low a mark, but that ancestor has not. */
    if (step->parent && step->parent->id != KT_CGROUP_ROOT_ID)
        step->total = KT_MIN(step->total, step->parent->total - step->parent->below);
    return true;
}

static bool add_to_gap(void *context, const struct kt_scope_step *step, uint64_t own_ns)
{
    const struct beginning *beginning = context;
    struct kt_count_row *row = kt_counts_row(
        beginning->gap, &(struct kt_count_key){.cgroup = step->path, .labels = step->labels});

    if (row)
        row->cpu_ns += own_ns;
    return row;
}

/* For the whole machine, as a counter does: the CPUs' time that no cgroup was charged for. */
static bool add_idle(struct kt_counts *gap)
{
    uint64_t idle_ns = gap->elapsed_ns * gap->cpu_count;

    KT_VEC_EACH (row, &gap->rows)
        idle_ns -= KT_MIN(idle_ns, row->cpu_ns);
    struct kt_count_row *row = kt_counts_row(gap, &(struct kt_count_key){.kind = KT_ROW_IDLE});
    if (row)
        row->cpu_ns = idle_ns;
    return row;
}

int kt_marks_begin(struct kt_marks *marks, uint64_t sequence, struct kt_counts *gap,
                   uint64_t *gap_idle_ns, struct kt_error *err)
{
    marks->origin = origin_of(marks->scope);
    marks->taken_ns = kt_clock_ns(CLOCK_MONOTONIC);

    KT_CLEANUP(kt_marks_free)
    struct kt_marks earlier = {.folder = marks->folder, .origin = marks->origin};
    struct beginning beginning = {marks, &earlier, gap, false};
    struct kt_cpu_set online;
    if (load(&earlier, sequence, err) ||
        kt_scope_walk(marks->scope,
                      &(struct kt_scope_visitor){NULL, begin_mark, add_to_gap, &beginning}, err) ||
        kt_cpus_online(&online, err))
        return -1;
    if (beginning.out_of_memory)
        return kt_fail_memory(err);
    marks->count_when_swept = marks->cgroups.count;
    marks->idle_ns = kt_machine_idle_ns();
    if (!earlier.taken_ns || earlier.taken_ns >= marks->taken_ns || !gap->rows.count)
        return 0;

    gap->elapsed_ns = marks->taken_ns - earlier.taken_ns;
    gap->cpu_count = kt_cpu_set_count(&online);
    *gap_idle_ns = marks->idle_ns - KT_MIN(marks->idle_ns, earlier.idle_ns);
    if (kt_scope_kind(marks->scope) == KT_TARGET_MACHINE && !add_idle(gap))
        return kt_fail_memory(err);
    return 0;
}

static bool is_in_target(const struct kt_scope *scope, const char *path)
{
    const char *root;

    for (size_t i = 0; (root = kt_scope_walk_root(scope, i)); i++)
        if (kt_cgroup_path_below(path, root))
            return true;
    return false;
}

/* `row` includes descendants. A cgroup that has gone needs no mark. False without memory. */
static bool advance_mark(struct kt_marks *marks, const struct kt_count_row *row)
{
    KT_AUTO_FREE char *folder = kt_scope_cgroup_folder(marks->scope, NULL, row->key.cgroup);
    struct stat status;
    uint64_t ns;

    if (!folder || stat(folder, &status))
        return true;
    struct mark *mark = kt_map_get(&marks->cgroups, status.st_ino);
    /* The machine's own total is sampled at ticks, and would drift from the bills. */
    if (mark && status.st_ino != KT_CGROUP_ROOT_ID) {
        mark->ns += row->cpu_ns;
        return true;
    }
    KT_AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (!read_total(fd, &ns))
        return true;
    /* The row of a new cgroup includes any other that had its path earlier in the interval. */
    return set_mark(&marks->cgroups, status.st_ino,
                    status.st_ino > marks->newest_id ? KT_MIN(ns, row->cpu_ns) : ns);
}

struct sweep {
    struct kt_map *from, kept;
};

static bool keep_mark(void *context, struct kt_scope_step *step)
{
    struct sweep *sweep = context;
    struct mark *mark = kt_map_get(sweep->from, step->id);

    if (mark && kt_map_put(&sweep->kept, step->id, mark))
        kt_map_remove(sweep->from, step->id);
    return true;
}

/* Drops the marks of cgroups that have been removed. No step has a figure, so none is taken. */
static int sweep(struct kt_marks *marks, struct kt_error *err)
{
    struct sweep sweep = {.from = &marks->cgroups};
    const int result =
        kt_scope_walk(marks->scope, &(struct kt_scope_visitor){NULL, keep_mark, NULL, &sweep}, err);

    kt_marks_free(marks);
    marks->cgroups = sweep.kept;
    marks->count_when_swept = marks->cgroups.count;
    return result;
}

int kt_marks_advance(struct kt_marks *marks, const struct kt_counts *counts, uint64_t idle_ns,
                     struct kt_error *err)
{
    KT_CLEANUP(kt_counts_free) struct kt_counts tree;

    if (kt_counts_roll_up(counts, &tree, err))
        return -1;
    KT_VEC_EACH (row, &tree.rows)
        if (row->key.cgroup && row->cpu_ns && is_in_target(marks->scope, row->key.cgroup) &&
            !advance_mark(marks, row))
            return kt_fail_memory(err);
    marks->taken_ns += counts->elapsed_ns;
    marks->idle_ns = idle_ns;
    return marks->cgroups.count > 2 * marks->count_when_swept + FIRST_SWEEP ? sweep(marks, err) : 0;
}

int kt_marks_write(const struct kt_marks *marks, uint64_t sequence, struct kt_error *err)
{
    const size_t size = file_size(marks->cgroups.count);
    KT_AUTO_FREE struct marks_file *file = malloc(size);
    const struct kt_map_slot *slot;
    char path[PATH_MAX];

    if (!file)
        return kt_fail_memory(err);
    *file = (struct marks_file){.origin = marks->origin,
                                .sequence = sequence,
                                .newest_id = marks->newest_id,
                                .taken_ns = marks->taken_ns,
                                .idle_ns = marks->idle_ns};
    for (size_t cursor = 0; (slot = kt_map_next(&marks->cgroups, &cursor));)
        file->marks[file->count++] = *(const struct mark *)slot->value;
    file->checksum = checksum_of(file);

    /* Writing over the old bytes needs no new block, so it works on a full disk too. */
    KT_AUTO_CLOSE int fd =
        open(file_path(path, marks, sequence), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0640);
    const ssize_t written = fd < 0 ? -1 : write(fd, file, size);
    if (written != (ssize_t)size)
        return kt_fail_errno(err, written < 0 ? errno : ENOSPC, "cannot write '%s'", path);
    return 0;
}

void kt_marks_free(struct kt_marks *marks)
{
    kt_map_free(&marks->cgroups, free);
}
