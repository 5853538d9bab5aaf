#include "fleet/totals.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "base/util.h"
#include "collect/scope_walk.h"
#include "host/cgroup.h"

/* Only the first round reads every cgroup. The later ones are brief, so a tick seldom hits them. */
#define MAX_ROUNDS 4

/* One for each total. */
struct reading {
    bool is_fresh; /* it was made in this round */
    uint64_t ns;
    uint64_t counted_ns; /* what the counter had found in the cgroup by the drain before it */
};

struct taking {
    struct kt_totals *totals;
    KT_VEC(struct reading) readings;
    bool out_of_memory;
};

static void taking_free(struct taking *taking)
{
    kt_vec_free(&taking->readings);
}

/* From cpu.stat on cgroup v2, whose first line it is, or from v1's cpuacct. */
bool kt_total_read(int folder, uint64_t *ns)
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

/* The walk is depth-first, so the parent is the last cgroup that it listed, or an ancestor. */
static size_t parent_of(const struct kt_totals *totals, const struct kt_scope_step *step)
{
    if (!step->parent)
        return KT_NO_PARENT;

    size_t index = totals->cgroups.count - 1;
    while (totals->cgroups.items[index].id != step->parent->id)
        index = totals->cgroups.items[index].parent;
    return index;
}

static void note_id(void *context, uint64_t id)
{
    const struct taking *taking = context;

    taking->totals->newest_id = KT_MAX(taking->totals->newest_id, id);
}

static bool list_cgroup(void *context, struct kt_scope_step *step)
{
    struct taking *taking = context;
    struct kt_totals *totals = taking->totals;
    struct reading reading = {.is_fresh = true};

    note_id(taking, step->id);
    if (taking->out_of_memory || !kt_total_read(step->folder, &reading.ns))
        return false;

    struct kt_total total = {.id = step->id,
                             .parent = parent_of(totals, step),
                             .path = kt_intern_string(&totals->paths, step->path),
                             .labels = step->labels,
                             .most_ns = UINT64_MAX};
    taking->out_of_memory = !total.path || !kt_labels_keep(&totals->labels, &total.labels) ||
                            !kt_vec_push(&taking->readings, reading) ||
                            !kt_vec_push(&totals->cgroups, total);
    return !taking->out_of_memory;
}

static uint64_t less(uint64_t ns, uint64_t part_ns)
{
    return ns - KT_MIN(ns, part_ns);
}

/* Follows the drain after a round of readings. `since` has all that the drains have found. */
static int narrow(struct taking *taking, const struct kt_counts *since, struct kt_error *err)
{
    KT_CLEANUP(kt_counts_free) struct kt_counts tree;

    if (kt_counts_roll_up(since, &tree, err))
        return -1;
    for (size_t i = 0; i < taking->readings.count; i++) {
        struct kt_total *total = &taking->totals->cgroups.items[i];
        struct reading *reading = &taking->readings.items[i];
        if (!reading->is_fresh)
            continue;
        const struct kt_count_row *row =
            kt_counts_row(&tree, &(struct kt_count_key){.cgroup = total->path});
        if (!row)
            return kt_fail_memory(err);
        total->least_ns = KT_MAX(total->least_ns, less(reading->ns, row->cpu_ns));
        total->most_ns =
            KT_MAX(total->least_ns, KT_MIN(total->most_ns, less(reading->ns, reading->counted_ns)));
        reading->counted_ns = row->cpu_ns;
    }
    return 0;
}

static bool read_again(const struct kt_scope *scope, const struct kt_total *total, uint64_t *ns)
{
    KT_AUTO_FREE char *folder = kt_scope_cgroup_folder(scope, NULL, total->path);
    KT_AUTO_CLOSE int fd = folder ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    struct stat status;

    return fd >= 0 && !fstat(fd, &status) && status.st_ino == total->id && kt_total_read(fd, ns);
}

/* Reads the totals that are not exact yet. False if there is none. */
static bool read_uncertain(struct taking *taking, const struct kt_scope *scope)
{
    bool any = false;

    for (size_t i = 0; i < taking->readings.count; i++) {
        const struct kt_total *total = &taking->totals->cgroups.items[i];
        struct reading *reading = &taking->readings.items[i];
        reading->is_fresh = reading->is_fresh && total->least_ns < total->most_ns &&
                            read_again(scope, total, &reading->ns);
        any |= reading->is_fresh;
    }
    return any;
}

int kt_totals_take(struct kt_totals *totals, const struct kt_scope *scope,
                   struct kt_counter *counter, struct kt_counts *since, struct kt_error *err)
{
    KT_CLEANUP(taking_free) struct taking taking = {.totals = totals};
    const struct kt_scope_visitor visitor = {
        .read = list_cgroup, .skip = note_id, .context = &taking};
    int rounds = 0;

    if (kt_scope_walk(scope, &visitor, err))
        return -1;
    if (taking.out_of_memory)
        return kt_fail_memory(err);
    do {
        if (kt_counter_drain(counter, since, err) || narrow(&taking, since, err))
            return -1;
    } while (++rounds < MAX_ROUNDS && read_uncertain(&taking, scope));
    return 0;
}

void kt_totals_free(struct kt_totals *totals)
{
    kt_vec_free(&totals->cgroups);
    kt_intern_free(&totals->paths);
    kt_intern_free(&totals->labels);
}
