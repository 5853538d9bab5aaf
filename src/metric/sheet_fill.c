/* Turns a collector's counts into a sheet: which rows there are, their names and their order. */
#include <string.h>

#include "base/text.h"
#include "event/cpu_id.h"
#include "host/cgroup.h"
#include "metric/sheet.h"

#define BY_TASK (KT_BY_PID | KT_BY_TID | KT_BY_COMM)
#define BY_PLACE (KT_BY_CPU | KT_BY_CORE | KT_BY_SOCKET)

struct filler {
    struct kt_sheet *sheet;
    const struct kt_sheet_source *source;
    unsigned by;
    bool uncore_apart; /* in rows of their own */
    KT_VEC(struct kt_cpu_place) places;
};

static unsigned key_named(const char *name)
{
    static const struct {
        const char *name;
        enum kt_count_by by;
    } keys[] = {{"cgroup", KT_BY_CGROUP}, {"pid", KT_BY_PID}, {"comm", KT_BY_COMM},
                {"tid", KT_BY_TID},       {"cpu", KT_BY_CPU}, {"core", KT_BY_CORE},
                {"socket", KT_BY_SOCKET}};

    for (size_t i = 0; i < KT_COUNT_OF(keys); i++)
        if (!strcasecmp(name, keys[i].name))
            return keys[i].by;
    return 0;
}

int kt_sheet_parse_by(const char *list, unsigned *by, struct kt_error *err)
{
    KT_AUTO_FREE char *copy = strdup(list);
    char *rest = copy;

    if (!copy)
        return kt_fail_memory(err);
    for (char *name; (name = strsep(&rest, ","));) {
        const unsigned key = key_named(kt_trim(name));
        if (!key)
            return kt_fail_usage(
                err, "'%s' is none of cgroup, pid, comm, tid, cpu, core and socket", name);
        *by |= key;
    }
    if (__builtin_popcount(*by & BY_PLACE) > 1)
        return kt_fail_usage(err, "only one of cpu, core and socket can tell rows apart");
    return 0;
}

static void free_filler(struct filler *filler)
{
    kt_vec_free(&filler->places);
}

static bool names_cgroups(const struct kt_sheet_source *source)
{
    return source->cgroup && source->cgroup(source->scope, 0);
}

/* As in perf, a CPU's row and the total hold all that happened there. */
static enum kt_row_kind shown_kind(const struct filler *filler, enum kt_row_kind kind)
{
    const bool apart = kind == KT_ROW_IDLE   ? filler->by & ~BY_PLACE
                       : kind == KT_ROW_LOST ? filler->by
                                             : filler->uncore_apart;

    return apart ? kind : KT_ROW_TASKS;
}

static int regroup(const struct filler *filler, struct kt_counts *shown, struct kt_error *err)
{
    KT_VEC_EACH (row, &filler->source->counts->rows) {
        struct kt_count_key key = row->key;
        key.kind = shown_kind(filler, key.kind);

        struct kt_count_row *sum = kt_counts_row(shown, &key);
        if (!sum)
            return kt_fail_memory(err);
        sum->cpu_ns += row->cpu_ns;
        for (size_t i = 0; i < shown->event_count; i++)
            kt_count_add(&sum->counts[i], &row->counts[i]);
    }
    return 0;
}

/* A parent comes right before its children, so '/' sorts first. */
static int compare_paths(const char *a, const char *b)
{
    if (!a || !b)
        return KT_COMPARE(!a, !b);
    while (*a && *a == *b)
        a++, b++;
    return KT_COMPARE(*a == '/' ? 1 : 2 * (unsigned char)*a, *b == '/' ? 1 : 2 * (unsigned char)*b);
}

/* Tasks come busiest first. */
static int compare_rows(const void *left, const void *right)
{
    const struct kt_count_row *a = left, *b = right;
    const int orders[] = {
        KT_COMPARE(a->key.kind, b->key.kind),     compare_paths(a->key.cgroup, b->key.cgroup),
        KT_COMPARE(a->key.socket, b->key.socket), KT_COMPARE(a->key.die, b->key.die),
        KT_COMPARE(a->key.core, b->key.core),     KT_COMPARE(a->key.cpu, b->key.cpu),
        KT_COMPARE(b->cpu_ns, a->cpu_ns),         KT_COMPARE(a->key.pid, b->key.pid),
        KT_COMPARE(a->key.tid, b->key.tid)};

    for (size_t i = 0; i < KT_COUNT_OF(orders); i++)
        if (orders[i])
            return orders[i];
    return compare_paths(a->key.comm, b->key.comm);
}

static bool is_within_target(const struct kt_sheet_source *source, const struct kt_count_key *key)
{
    if (!key->cgroup || !names_cgroups(source))
        return true;
    for (size_t i = 0; source->cgroup(source->scope, i); i++)
        if (kt_cgroup_path_below(key->cgroup, source->cgroup(source->scope, i)))
            return true;
    return false;
}

static int read_places(struct filler *filler, struct kt_error *err)
{
    struct kt_cpu_set online;

    if (!(filler->by & (KT_BY_CORE | KT_BY_SOCKET)))
        return 0;
    if (kt_cpus_online(&online, err))
        return -1;
    for (int cpu = -1; (cpu = kt_cpu_set_next(&online, cpu)) >= 0;)
        if (!kt_vec_push(&filler->places, kt_cpu_place(cpu)))
            return kt_fail_memory(err);
    return 0;
}

static void name_place(const struct filler *filler, const struct kt_count_key *key,
                       struct kt_sheet_row *row, char *place, size_t size)
{
    const bool core = filler->by & KT_BY_CORE;

    row->place = place;
    row->place_kind = filler->by & KT_BY_CPU ? "cpu" : core ? "core" : "socket";
    if (filler->by & KT_BY_CPU) {
        snprintf(place, size, "CPU%d", key->cpu);
        return;
    }
    if (core)
        snprintf(place, size, "S%d-D%d-C%d", key->socket, key->die, key->core);
    else
        snprintf(place, size, "S%d", key->socket);
    KT_VEC_EACH (each, &filler->places)
        row->cpus += each->socket == key->socket &&
                     (!core || (each->die == key->die && each->core == key->core));
    row->cpus = KT_MAX(row->cpus, 1);
}

static struct kt_sheet_row *add_labels(const struct filler *filler, const struct kt_count_key *key)
{
    const unsigned by = filler->by;
    struct kt_sheet_row row = {
        .pid = key->pid, .tid = key->tid, .uncore = key->kind == KT_ROW_UNCORE};
    char place[64], task[64], uncore[32];
    const char *other = key->kind == KT_ROW_IDLE ? "[idle]" : row.uncore ? uncore : "[lost]";

    snprintf(uncore, sizeof(uncore), "[uncore-S%d]", key->socket);
    if (by & BY_PLACE)
        name_place(filler, key, &row, place, sizeof(place));
    if (by & BY_PLACE && (key->kind == KT_ROW_LOST || (row.uncore && !(by & KT_BY_SOCKET))))
        row.place = other;
    if (by & BY_TASK)
        row.task = row.comm = key->comm ? key->comm : other;
    if (by & (KT_BY_PID | KT_BY_TID) && key->comm) {
        snprintf(task, sizeof(task), "%s-%d", key->comm, by & KT_BY_TID ? key->tid : key->pid);
        row.task = task;
    }
    row.workload = key->labels;
    if (by & KT_BY_CGROUP)
        row.cgroup = !key->cgroup ? other : *key->cgroup ? key->cgroup : "/";
    return kt_sheet_add_row(filler->sheet, row);
}

static int add_row(const struct filler *filler, const struct kt_count_row *from,
                   struct kt_error *err)
{
    const uint64_t elapsed_ns = filler->source->counts->elapsed_ns;
    struct kt_sheet_row *row = add_labels(filler, &from->key);

    if (!row)
        return kt_fail_memory(err);
    for (size_t i = 0; i < filler->sheet->events.count; i++) {
        const enum kt_event_kind kind = filler->source->events->events.items[i].kind;
        const struct kt_count count =
            kind == KT_EVENT_DURATION_TIME
                ? (struct kt_count){elapsed_ns, elapsed_ns, elapsed_ns, KT_COUNT_COUNTED}
                : from->counts[i];
        if (filler->uncore_apart && (kind == KT_EVENT_UNCORE) != row->uncore &&
            count.state != KT_COUNT_NOT_SUPPORTED)
            continue;
        row->values[i] = kt_count_scaled(&count);
        row->cells[i] = (struct kt_sheet_cell){true, count.state, count.running_ns,
                                               .running = count.running_ns < count.enabled_ns
                                                              ? (double)count.running_ns /
                                                                    (double)count.enabled_ns
                                                              : 1};
    }
    return 0;
}

/* An uncore instance is one box, which is opened once on each socket. */
static int add_events(struct kt_sheet *sheet, const struct kt_event_list *list,
                      struct kt_error *err)
{
    for (size_t i = 0; i < list->events.count; i++) {
        const struct kt_event *event = &list->events.items[i];
        const double hz = event->cycles_each > 0 ? kt_cpu_hz() : 0;
        const bool uncore = event->kind == KT_EVENT_UNCORE;
        const struct kt_sheet_event shown = {event->name,
                                             event->unit,
                                             event->scale,
                                             hz > 0 ? event->cycles_each / hz : 0,
                                             uncore ? (unsigned)event->instances.count : 1,
                                             uncore};
        if (!kt_sheet_add_event(sheet, shown, kt_ratio_event_of(list, i)))
            return kt_fail_memory(err);
    }
    return 0;
}

int kt_sheet_fill(struct kt_sheet *sheet, const struct kt_sheet_source *source,
                  struct kt_error *err)
{
    const unsigned by = source->counts->by;
    KT_CLEANUP(free_filler)
    struct filler filler = {
        sheet, source, by, (by & ~KT_BY_SOCKET) || (by && names_cgroups(source)), {0}};
    KT_CLEANUP(kt_counts_free) struct kt_counts leaves = {0};
    KT_CLEANUP(kt_counts_free) struct kt_counts tree = {0};
    const bool nests = by & KT_BY_CGROUP && !(by & BY_TASK);
    const struct kt_counts *shown = nests ? &tree : &leaves;

    sheet->seconds = (double)source->counts->elapsed_ns / 1e9;
    kt_counts_init(&leaves, by, source->counts->event_count);
    if (add_events(sheet, source->events, err) || read_places(&filler, err) ||
        regroup(&filler, &leaves, err) || (nests && kt_counts_roll_up(&leaves, &tree, err)))
        return -1;
    /* This spoils the table's index, which is not used again. */
    if (shown->rows.count)
        qsort(shown->rows.items, shown->rows.count, sizeof(*shown->rows.items), compare_rows);
    KT_VEC_EACH (row, &shown->rows)
        if (is_within_target(source, &row->key) && add_row(&filler, row, err))
            return -1;
    return 0;
}
