/* The holders of requests, which the watcher's thread finds and the billing thread charges. */
#include "fleet/pods/reservations.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "base/lock.h"
#include "collect/scope_walk.h"
#include "fleet/pods/kubelet.h"
#include "fleet/pods/watcher.h"
#include "share.h"

#define PERIOD_MS 30000
/*
 * A cgroup gets its weight, its name and its place in the kubelet's answer only after it is made.
 * So a young holder is looked at more often, and what is learnt then counts from its birth.
 */
#define YOUTH_NS (3 * KT_NS_PER_SECOND)
#define YOUNG_PERIOD_MS 1000

/* A pod, or a container in one. Each `_seconds` holds its two amounts times seconds. */
struct holder {
    bool is_pod;
    struct kt_labels labels; /* one block */
    struct kt_resources requested;
    unsigned source; /* of that: one of enum kt_requests, or 0 */
    uint64_t born_ns, seen_ns;
    uint64_t since_ns; /* when its time was last settled; 0 once its cgroup has gone */
    double seconds;    /* held at `requested`, up to then */
    struct kt_resources earlier_seconds; /* held at other requests, in this span */
    unsigned earlier_sources;
    struct kt_resources used_seconds; /* only during a charge */
    char path[];
};

struct kt_reservations {
    struct kt_scope *scope;
    struct kt_kubelet *kubelet; /* may be NULL */
    struct kt_watcher *watcher;
    struct kt_map watches; /* a set of the watcher's ids, which only its thread uses */
    pthread_mutex_t lock;  /* guards what follows, and is never held while a file is read */
    struct kt_map holders; /* by the hash of the pod's or the container's id */
    uint64_t charged_ns;
};

KT_DEFINE_CLEANUP(struct kt_reservations, kt_reservations_free)

static void holder_free(void *value)
{
    struct holder *holder = value;

    free((void *)holder->labels.items);
    free(holder);
}

/* A container's key includes its pod, so that no other pod's cgroup can pass for it. */
static uint64_t key_of(struct kt_labels labels, bool is_pod)
{
    const char *pod = kt_labels_text(labels, "pod");
    const char *container = is_pod ? "" : kt_labels_text(labels, "container");

    return kt_hash(pod, strlen(pod)) * 2 + !is_pod + 2 * kt_hash(container, strlen(container));
}

static void settle(struct holder *holder, uint64_t now)
{
    if (!holder->since_ns || now <= holder->since_ns)
        return;
    holder->seconds += (double)(now - holder->since_ns) / KT_NS_PER_SECOND;
    holder->since_ns = now;
}

static struct kt_resources reserved_seconds(const struct holder *holder)
{
    return (struct kt_resources){
        holder->earlier_seconds.cpus + holder->requested.cpus * holder->seconds,
        holder->earlier_seconds.bytes + holder->requested.bytes * holder->seconds};
}

static void set_request(struct holder *holder, struct kt_resources requested,
                        enum kt_requests source, uint64_t now)
{
    const bool changes = holder->source != source || holder->requested.cpus != requested.cpus ||
                         holder->requested.bytes != requested.bytes;

    if (changes && holder->source && now > holder->born_ns + YOUTH_NS) {
        settle(holder, now);
        holder->earlier_seconds = reserved_seconds(holder);
        holder->earlier_sources |= holder->source;
        holder->seconds = 0;
    }
    holder->requested = requested;
    holder->source = source;
}

/* Takes the names and the exact request that are known by now. Both stay once they are gone. */
static void inform(const struct kt_reservations *all, struct holder *holder, uint64_t now)
{
    struct kt_workload workload;
    struct kt_resources requested;
    struct kt_labels named;

    kt_workload_of_ids(&workload, kt_scope_directory(all->scope), holder->labels);
    if (workload.count > holder->labels.count &&
        kt_labels_copy(kt_workload_labels(&workload), &named)) {
        free((void *)holder->labels.items);
        holder->labels = named;
    }
    const char *container = holder->is_pod ? "" : kt_labels_find(holder->labels, "container_name");
    if (all->kubelet && container &&
        kt_kubelet_find(all->kubelet, kt_labels_text(holder->labels, "pod"), container, &requested))
        set_request(holder, requested, KT_REQUESTS_EXACT, now);
}

struct look {
    struct kt_reservations *all;
    struct kt_watcher *watcher;
    struct kt_map watches;
    uint64_t now;
    bool has_young;
};

/* Without memory the holder is missing until the next look. */
static struct holder *add_holder(const struct look *look, const struct kt_scope_step *step,
                                 bool is_pod)
{
    struct holder *holder = calloc(1, sizeof(*holder) + strlen(step->path) + 1);

    if (!holder)
        return NULL;
    holder->is_pod = is_pod;
    holder->born_ns = look->now;
    stpcpy(holder->path, step->path);
    if (kt_labels_copy(step->labels, &holder->labels) &&
        kt_map_put(&look->all->holders, key_of(step->labels, is_pod), holder))
        return holder;
    holder_free(holder);
    return NULL;
}

/* Returns whether its request is to be estimated. */
static bool see_holder(const struct look *look, const struct kt_scope_step *step, bool is_pod)
{
    struct kt_reservations *all = look->all;

    KT_LOCK(&all->lock);
    struct holder *holder = kt_map_get(&all->holders, key_of(step->labels, is_pod));
    const bool is_new = !holder;
    if (is_new && !(holder = add_holder(look, step, is_pod)))
        return false;
    holder->seen_ns = look->now;
    if (!holder->since_ns)
        holder->since_ns = look->now;
    if (is_new)
        inform(all, holder, look->now);

    const bool lacks = is_pod && holder->source != KT_REQUESTS_EXACT;
    if (is_new && lacks && all->kubelet)
        kt_kubelet_hurry(all->kubelet);
    return lacks;
}

/* A cgroup that was removed during the reading keeps the estimate that it had. */
static void estimate(const struct look *look, const struct kt_scope_step *step)
{
    struct kt_reservations *all = look->all;
    const struct kt_resources requested = kt_requests_estimate(all->scope, step->path);
    const bool exists = kt_scope_cgroup_exists(all->scope, step->path);

    KT_LOCK(&all->lock);
    struct holder *holder = kt_map_get(&all->holders, key_of(step->labels, true));
    if (exists && holder && holder->source != KT_REQUESTS_EXACT)
        set_request(holder, requested, KT_REQUESTS_ESTIMATED, look->now);
}

/* The walk enters only cgroups in which root alone can make pods and containers. */
static bool visit(void *context, struct kt_scope_step *step)
{
    struct look *look = context;
    const bool in_pod = kt_labels_find(step->labels, "pod");
    const bool is_container = kt_labels_find(step->labels, "container");
    const bool below_pod = step->parent && kt_labels_find(step->parent->labels, "pod");
    struct stat status;
    char folder[32];

    /* A container's weight has two possible meanings, so only the kubelet tells its request. */
    if (in_pod && (is_container ? !!look->all->kubelet : !below_pod) &&
        see_holder(look, step, !is_container))
        estimate(look, step);
    if (below_pod || step->is_sealed || kt_labels_find(step->labels, "unit") ||
        fstat(step->folder, &status) ||
        share_is_delegated(status.st_uid, status.st_gid, status.st_mode))
        return false;

    snprintf(folder, sizeof(folder), "/proc/self/fd/%d", step->folder);
    const int id = kt_watcher_watch(look->watcher, folder, IN_CREATE | IN_DELETE);
    /* The walk may have counted this cgroup's children before it was watched. */
    if (id >= 0 && !kt_map_remove(&look->all->watches, id))
        kt_watcher_wake(look->watcher);
    return id < 0 || kt_map_put(&look->watches, id, look->all);
}

static void end_look(struct look *look, bool is_whole)
{
    struct kt_reservations *all = look->all;
    const struct kt_map_slot *slot;

    /* Unlike other folders, a cgroup that is removed keeps its watch. */
    for (size_t cursor = 0; (slot = kt_map_next(&all->watches, &cursor));)
        kt_watcher_forget(look->watcher, (int)slot->key);
    kt_map_free(&all->watches, NULL);
    all->watches = look->watches;

    KT_LOCK(&all->lock);
    for (size_t cursor = 0; (slot = kt_map_next(&all->holders, &cursor));) {
        struct holder *holder = slot->value;
        inform(all, holder, look->now);
        look->has_young |= look->now < holder->born_ns + YOUTH_NS;
        if (is_whole && holder->seen_ns != look->now) {
            settle(holder, look->now);
            holder->since_ns = 0;
        }
    }
}

static int look_for_holders(struct kt_watcher *watcher, void *context)
{
    struct look look = {context, watcher, .now = kt_clock_ns(CLOCK_MONOTONIC)};
    struct kt_error ignored;

    end_look(&look,
             !kt_scope_walk(look.all->scope,
                            &(struct kt_scope_visitor){.read = visit, .context = &look}, &ignored));
    return look.has_young ? YOUNG_PERIOD_MS : PERIOD_MS;
}

static bool begin_span(uint64_t key, void *value, void *now)
{
    struct holder *holder = value;

    (void)key;
    if (!holder->since_ns) {
        holder_free(holder);
        return true;
    }
    settle(holder, *(const uint64_t *)now);
    holder->seconds = 0;
    holder->earlier_seconds = holder->used_seconds = (struct kt_resources){0};
    holder->earlier_sources = 0;
    return false;
}

void kt_reservations_begin(struct kt_reservations *all)
{
    KT_LOCK(&all->lock);

    all->charged_ns = kt_clock_ns(CLOCK_MONOTONIC);
    kt_map_sweep(&all->holders, begin_span, &all->charged_ns);
}

static void add_use(const struct kt_reservations *all, struct kt_count_row *row, bool to_pod,
                    struct kt_resources seconds)
{
    struct holder *holder = kt_map_get(&all->holders, key_of(row->key.labels, to_pod));

    if (!holder)
        return;
    holder->used_seconds.cpus += seconds.cpus;
    holder->used_seconds.bytes += seconds.bytes;
    row->requests |= holder->source | holder->earlier_sources;
}

/* `stretch` turns the time between two charges into the span's, which differs by a moment. */
static bool charge_holder(const struct kt_reservations *all, const struct holder *holder,
                          double stretch, struct kt_counts *span)
{
    const struct kt_resources reserved = reserved_seconds(holder), used = holder->used_seconds;
    const struct kt_resources unused = {
        fmax(reserved.cpus * stretch - used.cpus, 0),
        span->has_memory ? fmax(reserved.bytes * stretch - used.bytes, 0) : 0};

    if (!unused.cpus && !unused.bytes)
        return true;
    struct kt_count_row *row = kt_counts_row(
        span, &(struct kt_count_key){.cgroup = holder->path, .labels = holder->labels});
    if (!row)
        return false;
    row->unused_cpu_seconds += unused.cpus;
    row->unused_byte_seconds += unused.bytes;
    row->requests |= holder->source | holder->earlier_sources;
    /* The pod must not pay for this a second time. */
    add_use(all, row, true, unused);
    return true;
}

int kt_reservations_charge(struct kt_reservations *all, struct kt_counts *span,
                           struct kt_error *err)
{
    KT_LOCK(&all->lock);
    const uint64_t now = kt_clock_ns(CLOCK_MONOTONIC);
    const double stretch = (double)span->elapsed_ns / (double)KT_MAX(now - all->charged_ns, 1);
    const struct kt_map_slot *slot;

    for (size_t cursor = 0; (slot = kt_map_next(&all->holders, &cursor));) {
        inform(all, slot->value, now);
        settle(slot->value, now);
    }
    KT_VEC_EACH (row, &span->rows) {
        const struct kt_resources used = {(double)row->cpu_ns / KT_NS_PER_SECOND,
                                          row->memory_byte_seconds};
        add_use(all, row, false, used);
        add_use(all, row, true, used);
    }
    for (int pods = 0; pods <= 1; pods++) {
        for (size_t cursor = 0; (slot = kt_map_next(&all->holders, &cursor));) {
            const struct holder *holder = slot->value;
            if (holder->is_pod == pods && !charge_holder(all, holder, stretch, span))
                return kt_fail_memory(err);
        }
    }
    all->charged_ns = now;
    kt_map_sweep(&all->holders, begin_span, &all->charged_ns);
    return 0;
}

int kt_reservations_open(struct kt_scope *scope, const struct kt_kubelet_access *access,
                         const struct kt_notices *notices, struct kt_reservations **reservations,
                         struct kt_error *err)
{
    KT_CLEANUP(kt_reservations_freep) struct kt_reservations *made = malloc(sizeof(*made));

    if (!made)
        return kt_fail_memory(err);
    *made = (struct kt_reservations){kt_scope_hold(scope), .lock = PTHREAD_MUTEX_INITIALIZER};
    if ((access->url && kt_kubelet_open(access, notices, &made->kubelet, err)) ||
        kt_watcher_start(look_for_holders, made, &made->watcher, err))
        return -1;
    kt_reservations_begin(made);
    *reservations = KT_TAKE(made);
    return 0;
}

void kt_reservations_free(struct kt_reservations *all)
{
    if (!all || !kt_watcher_stop(all->watcher))
        return;
    kt_kubelet_free(all->kubelet);
    kt_map_free(&all->watches, NULL);
    kt_map_free(&all->holders, holder_free);
    pthread_mutex_destroy(&all->lock);
    kt_scope_free(all->scope);
    free(all);
}
