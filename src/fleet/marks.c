/*
 * Marks include descendants, as the kernel's totals do, so the time of a cgroup that was removed
 * during a restart goes to its parent. A mark grows by what was billed rather than by a new
 * reading: that is cheaper, and nothing falls between the drain and the reading. Only time that was
 * billed under another name, an ancestor's or [lost], makes it necessary to read the totals again.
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
#include "base/util.h"
#include "collect/scope_walk.h"
#include "fleet/store/reserve.h"
#include "fleet/totals.h"
#include "host/cgroup.h"
#include "host/cpus.h"
#include "host/machine.h"

#define FORMAT "ktally marks 1"
#define MAX_FILE_BYTES (16 << 20)
#define FIRST_SWEEP 256 /* marks */
#define FILE_COUNT 2
/* The counter learns of an exit when RCU frees the task, which a busy machine can delay. */
#define LATEST_NS (10 * KT_NS_PER_SECOND)
#define TOTAL_STEP_NS 1000 /* cpu.stat is rounded down to microseconds */

struct mark {
    uint64_t id, ns;
};

struct marks_file {
    uint64_t checksum; /* of all that follows */
    uint64_t count, origin, tag, newest_id, taken_ns, idle_ns;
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

static const char *file_path(char path[PATH_MAX], const struct kt_marks *marks, int index)
{
    snprintf(path, PATH_MAX, "%s/.marks.%d", marks->folder, index);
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

/* Fills `earlier` if the file is whole and is for this boot, target and tag. */
static int load(struct kt_marks *earlier, int index, uint64_t tag, struct kt_error *err)
{
    KT_AUTO_FREE char *bytes = NULL;
    char path[PATH_MAX];
    size_t size;

    if (kt_read_file(file_path(path, earlier, index), MAX_FILE_BYTES, &bytes, &size, err))
        return kt_error_is_shortage(err) ? -1 : 0;

    const struct marks_file *file = (const struct marks_file *)bytes;
    if (size < sizeof(*file) || file->count > (size - sizeof(*file)) / sizeof(struct mark) ||
        file->checksum != checksum_of(file) || file->origin != earlier->origin || file->tag != tag)
        return 0;
    for (size_t i = 0; i < file->count; i++)
        if (!set_mark(&earlier->cgroups, file->marks[i].id, file->marks[i].ns))
            return kt_fail_memory(err);
    earlier->newest_id = file->newest_id;
    earlier->taken_ns = file->taken_ns;
    earlier->idle_ns = file->idle_ns;
    earlier->spare = !index;
    return 0;
}

/* How one cgroup's total has moved since the earlier marks. All of it includes descendants. */
struct growth {
    uint64_t excess_ns; /* billed beyond the total */
    uint64_t gain_ns;   /* not billed yet */
    uint64_t left_ns;   /* the most that the children still to come can have gained */
    uint64_t below_ns;  /* what its children are billed */
};

/* The machine's own total is sampled at ticks, so it is no bound on its children's. */
static struct growth *bounding_parent(const struct kt_totals *totals, struct growth *growths,
                                      const struct kt_total *total)
{
    return total->parent == KT_NO_PARENT ||
                   totals->cgroups.items[total->parent].id == KT_CGROUP_ROOT_ID
               ? NULL
               : &growths[total->parent];
}

static void find_gains(const struct kt_totals *totals, const struct kt_marks *earlier,
                       struct growth *growths)
{
    /* An excess stays in the marks of its cgroup and the ancestors, so no sibling makes up for it.
     */
    for (size_t i = totals->cgroups.count; i--;) {
        const struct kt_total *total = &totals->cgroups.items[i];
        const struct mark *mark = kt_map_get(&earlier->cgroups, total->id);
        struct growth *own = &growths[i], *parent = bounding_parent(totals, growths, total);
        const uint64_t ns = total->least_ns + own->excess_ns;
        if (mark && mark->ns > ns)
            own->excess_ns += mark->ns - ns;
        else if (mark)
            own->gain_ns = ns - mark->ns;
        else if (earlier->taken_ns && total->id > earlier->newest_id)
            own->gain_ns = ns;
        if (parent)
            parent->excess_ns += own->excess_ns;
    }
    /* Children cannot have gained more than their parent, whatever their own marks say. */
    for (size_t i = 0; i < totals->cgroups.count; i++) {
        const struct kt_total *total = &totals->cgroups.items[i];
        struct growth *own = &growths[i], *parent = bounding_parent(totals, growths, total);
        if (parent) {
            own->gain_ns = KT_MIN(own->gain_ns, parent->left_ns);
            parent->left_ns -= own->gain_ns;
        }
        own->left_ns = own->gain_ns + (total->most_ns - total->least_ns);
    }
}

/*
 * Gives each cgroup the gain that its children do not account for, and sets its mark to what is
 * billed then. What a total's bounds leave open is in neither, so the next restart finds it.
 */
static int bill_gains(struct kt_marks *marks, const struct kt_totals *totals,
                      const struct kt_marks *earlier, struct kt_counts *gap, struct kt_error *err)
{
    KT_AUTO_FREE struct growth *growths = calloc(totals->cgroups.count + 1, sizeof(*growths));

    if (!growths)
        return kt_fail_memory(err);
    find_gains(totals, earlier, growths);
    for (size_t i = totals->cgroups.count; i--;) {
        const struct kt_total *total = &totals->cgroups.items[i];
        const struct growth *own = &growths[i];
        const uint64_t billed_ns = KT_MAX(own->gain_ns, own->below_ns);
        if (total->parent != KT_NO_PARENT)
            growths[total->parent].below_ns += billed_ns;
        if (!set_mark(&marks->cgroups, total->id,
                      total->least_ns + own->excess_ns + billed_ns - own->gain_ns))
            return kt_fail_memory(err);
        if (billed_ns == own->below_ns)
            continue;
        struct kt_count_row *row = kt_counts_row(
            gap, &(struct kt_count_key){.cgroup = total->path, .labels = total->labels});
        if (!row)
            return kt_fail_memory(err);
        row->cpu_ns += billed_ns - own->below_ns;
    }
    return 0;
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

/* Past this many marks, those of removed cgroups are dropped. */
static size_t sweep_count(const struct kt_marks *marks)
{
    return 2 * marks->count_when_swept + FIRST_SWEEP;
}

/* Takes the blocks for all marks up to the next sweep, since a full disk would have none to give.
 */
static void reserve_files(const struct kt_marks *marks)
{
    char path[PATH_MAX];

    for (int index = 0; index < FILE_COUNT; index++) {
        KT_AUTO_CLOSE int fd = kt_open_in_place(file_path(path, marks, index));
        if (fd >= 0)
            fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)file_size(sweep_count(marks)));
    }
}

int kt_marks_begin(struct kt_marks *marks, uint64_t tag, struct kt_counter *counter,
                   struct kt_counts *since, struct kt_gap *gap, struct kt_error *err)
{
    marks->began_ns = marks->taken_ns = kt_clock_ns(CLOCK_MONOTONIC);
    marks->idle_ns = kt_machine_idle_ns();
    marks->origin = origin_of(marks->scope);

    KT_CLEANUP(kt_marks_free)
    struct kt_marks earlier = {.folder = marks->folder, .origin = marks->origin};
    KT_CLEANUP(kt_totals_free) struct kt_totals totals = {0};
    struct kt_cpu_set online;
    for (int index = 0; index < FILE_COUNT && !earlier.taken_ns; index++)
        if (load(&earlier, index, tag, err))
            return -1;
    if (kt_totals_take(&totals, marks->scope, counter, since, err) ||
        bill_gains(marks, &totals, &earlier, &gap->counts, err) || kt_cpus_online(&online, err))
        return -1;
    marks->newest_id = totals.newest_id;
    marks->count_when_swept = marks->cgroups.count;
    reserve_files(marks);
    if (!earlier.taken_ns || earlier.taken_ns >= marks->taken_ns ||
        !(gap->counts.rows.count || gap->has_price)) {
        /* These marks take the earlier ones' tag, and so their file. */
        marks->spare = !earlier.spare;
        return 0;
    }

    marks->spare = earlier.spare;
    gap->counts.elapsed_ns = marks->taken_ns - earlier.taken_ns;
    gap->counts.cpu_count = kt_cpu_set_count(&online);
    gap->idle_ns = marks->idle_ns - KT_MIN(marks->idle_ns, earlier.idle_ns);
    if (kt_scope_kind(marks->scope) == KT_TARGET_MACHINE && !add_idle(&gap->counts))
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

/* A row, and the cgroup whose total vouches for it: its own, or the nearest ancestor that is left.
 */
struct claim {
    struct kt_count_row *row;
    size_t length;    /* of that cgroup's path */
    uint64_t room_ns; /* how far that cgroup's total is past its mark */
};

/* Cuts the row's `path` down to that cgroup's. False if it has no mark that could be too high. */
static bool find_room(const struct kt_marks *marks, char *path, uint64_t *room_ns)
{
    for (char *slash; is_in_target(marks->scope, path); *slash = '\0') {
        KT_AUTO_FREE char *folder = kt_scope_cgroup_folder(marks->scope, NULL, path);
        KT_AUTO_CLOSE int fd = folder ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
        struct stat status;
        uint64_t ns;
        if (fd >= 0 && !fstat(fd, &status) && kt_total_read(fd, &ns)) {
            const struct mark *mark = kt_map_get(&marks->cgroups, status.st_ino);
            if (!mark || status.st_ino == KT_CGROUP_ROOT_ID)
                return false;
            *room_ns = ns + TOTAL_STEP_NS - KT_MIN(ns + TOTAL_STEP_NS, mark->ns);
            return true;
        }
        if (!(slash = strrchr(path, '/')))
            break;
    }
    return false;
}

static int deepest_first(const void *left, const void *right)
{
    const struct claim *a = left, *b = right;

    return KT_COMPARE(b->length, a->length);
}

/* Takes the cut off `tree` too, whose rows include descendants. False without memory. */
static bool trim_row(const struct claim *claim, struct kt_counts *tree, uint64_t *trimmed_ns)
{
    KT_AUTO_FREE char *path = strndup(claim->row->key.cgroup, claim->length);
    const struct kt_count_key key = {.cgroup = path};
    struct kt_count_row *sum = path ? kt_counts_row(tree, &key) : NULL;

    if (!sum)
        return false;

    const uint64_t cut_ns =
        KT_MIN(claim->row->cpu_ns, sum->cpu_ns - KT_MIN(sum->cpu_ns, claim->room_ns));
    claim->row->cpu_ns -= cut_ns;
    *trimmed_ns += cut_ns;
    for (char *slash; cut_ns && sum; sum = kt_counts_row(tree, &key)) {
        sum->cpu_ns -= cut_ns;
        if (!(slash = strrchr(path, '/')))
            break;
        *slash = '\0';
    }
    return sum;
}

int kt_marks_trim(const struct kt_marks *marks, struct kt_counts *counts, struct kt_error *err)
{
    if (marks->taken_ns - marks->began_ns >= LATEST_NS)
        return 0;

    KT_AUTO_VEC KT_VEC(struct claim) claims = {0};
    KT_CLEANUP(kt_counts_free) struct kt_counts tree;
    uint64_t trimmed_ns = 0, room_ns;
    if (kt_counts_roll_up(counts, &tree, err))
        return -1;
    KT_VEC_EACH (row, &counts->rows) {
        if (!row->key.cgroup || !row->cpu_ns)
            continue;
        KT_AUTO_FREE char *path = strdup(row->key.cgroup);
        if (!path || (find_room(marks, path, &room_ns) &&
                      !kt_vec_push(&claims, (struct claim){row, strlen(path), room_ns})))
            return kt_fail_memory(err);
    }
    /* A cgroup gives up its own excess before an ancestor's total is asked. */
    if (claims.count)
        qsort(claims.items, claims.count, sizeof(*claims.items), deepest_first);
    KT_VEC_EACH (claim, &claims)
        if (!trim_row(claim, &tree, &trimmed_ns))
            return kt_fail_memory(err);
    /* The counter took the same time off the CPUs' idle time. */
    KT_VEC_EACH (row, &counts->rows)
        row->cpu_ns += row->key.kind == KT_ROW_IDLE ? trimmed_ns : 0;
    return 0;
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
    if (!kt_total_read(fd, &ns))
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
    const int result = kt_scope_walk(
        marks->scope, &(struct kt_scope_visitor){.read = keep_mark, .context = &sweep}, err);

    kt_marks_free(marks);
    marks->cgroups = sweep.kept;
    marks->count_when_swept = marks->cgroups.count;
    reserve_files(marks);
    return result;
}

/*
 * Whether some of the interval's time may be in a row that is not its cgroup's. A task keeps the
 * name that it got at one drain until the next, so a misnaming can reach into the next interval.
 */
static bool has_strays(struct kt_marks *marks, const struct kt_counts *counts)
{
    const uint64_t misnamings = kt_scope_misnamings(marks->scope);
    bool any = marks->was_misnamed;

    marks->was_misnamed = misnamings != marks->misnamings;
    marks->misnamings = misnamings;
    KT_VEC_EACH (row, &counts->rows)
        any |= row->key.kind == KT_ROW_LOST && row->cpu_ns;
    return any || marks->was_misnamed;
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
    marks->are_behind = has_strays(marks, counts);
    return !marks->are_behind && marks->cgroups.count > sweep_count(marks) ? sweep(marks, err) : 0;
}

int kt_marks_catch_up(struct kt_marks *marks, struct kt_counter *counter, struct kt_counts *since,
                      struct kt_error *err)
{
    if (!marks->are_behind)
        return 0;

    KT_CLEANUP(kt_totals_free) struct kt_totals totals = {0};
    if (kt_totals_take(&totals, marks->scope, counter, since, err))
        return -1;

    /* A mark that has no total to check it is dropped, and its cgroup must not pass for new. */
    KT_CLEANUP(kt_marks_free) struct kt_marks before = {.cgroups = marks->cgroups};
    const struct kt_map_slot *slot;
    marks->cgroups = (struct kt_map){0};
    marks->newest_id = KT_MAX(marks->newest_id, totals.newest_id);
    for (size_t cursor = 0; (slot = kt_map_next(&before.cgroups, &cursor));)
        marks->newest_id = KT_MAX(marks->newest_id, ((const struct mark *)slot->value)->id);
    KT_VEC_EACH (total, &totals.cgroups) {
        const struct mark *mark = kt_map_get(&before.cgroups, total->id);
        if (!set_mark(&marks->cgroups, total->id, KT_MAX(total->least_ns, mark ? mark->ns : 0)))
            return kt_fail_memory(err);
    }
    marks->are_behind = false;
    marks->count_when_swept = marks->cgroups.count;
    reserve_files(marks);
    return 0;
}

int kt_marks_write(struct kt_marks *marks, uint64_t tag, struct kt_error *err)
{
    const size_t size = file_size(marks->cgroups.count);
    KT_AUTO_FREE struct marks_file *file = malloc(size);
    const struct kt_map_slot *slot;
    char path[PATH_MAX];

    marks->is_written = false;
    if (!file)
        return kt_fail_memory(err);
    *file = (struct marks_file){.origin = marks->origin,
                                .tag = tag,
                                .newest_id = marks->newest_id,
                                .taken_ns = marks->taken_ns,
                                .idle_ns = marks->idle_ns};
    for (size_t cursor = 0; (slot = kt_map_next(&marks->cgroups, &cursor));)
        file->marks[file->count++] = *(const struct mark *)slot->value;
    file->checksum = checksum_of(file);

    /* Writing over the old bytes needs no new block, so it works on a full disk too. */
    KT_AUTO_CLOSE int fd = kt_open_in_place(file_path(path, marks, marks->spare));
    const ssize_t written = fd < 0 ? -1 : write(fd, file, size);
    if (written != (ssize_t)size)
        return kt_fail_errno(err, written < 0 ? errno : ENOSPC, "cannot write '%s'", path);
    marks->is_written = true;
    return 0;
}

void kt_marks_commit(struct kt_marks *marks)
{
    if (marks->is_written)
        marks->spare = !marks->spare;
    marks->is_written = false;
}

void kt_marks_free(struct kt_marks *marks)
{
    kt_map_free(&marks->cgroups, free);
}
