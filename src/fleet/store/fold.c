/*
 * Bounds a summary's size without letting one tenant blur another's bill. The charges are sorted
 * so that each cgroup's subtree is one run. Going down from the root, a cgroup shares its allowance
 * of charges equally among its children, and what a small child does not need goes to the others.
 * If there are more children than charges, those that used the least are folded into their parent.
 * A folded charge keeps its namespace, or a tenant could shed its bill by running many pods.
 */
#include <string.h>

#include "fleet/store/summary.h"

/* The workloads of one namespace whose folded charges keep their name. */
#define MAX_WORKLOADS 100

struct folding {
    struct kt_summary summary;
    struct kt_intern namespaces, workloads; /* of their addresses, the second in pairs */
    KT_VEC(size_t) workload_counts;         /* by the namespace's id */
};

static void folding_free(struct folding *folding)
{
    kt_summary_free(&folding->summary);
    kt_intern_free(&folding->namespaces);
    kt_intern_free(&folding->workloads);
    kt_vec_free(&folding->workload_counts);
}

/* Within a summary, equal texts have equal addresses. Without memory the answer is no. */
static bool admits(struct folding *folding, const char *namespace, const char *workload)
{
    const char *const pair[] = {namespace, workload};
    uint32_t id, pair_id;

    if (kt_intern_find(&folding->workloads, pair, sizeof(pair), &pair_id))
        return true;
    if (kt_intern_add(&folding->namespaces, pair, sizeof(*pair), &id) < 0 ||
        (id >= folding->workload_counts.count && !kt_vec_push(&folding->workload_counts, 0)))
        return false;
    return id < folding->workload_counts.count &&
           folding->workload_counts.items[id]++ < MAX_WORKLOADS &&
           kt_intern_add(&folding->workloads, pair, sizeof(pair), &pair_id) >= 0;
}

/* Fills `kept` with the labels that a charge has under the first `length` bytes of its path. */
static void keep_labels(struct folding *folding, const struct kt_charge *charge, size_t length,
                        struct kt_workload *kept)
{
    const struct kt_labels own =
        kt_workload_of_ancestor(kt_workload_without_strays(charge->labels), charge->name, length);
    const char *namespace = kt_labels_find(charge->labels, "namespace");
    const char *workload = kt_labels_find(charge->labels, "workload");

    kt_workload_init(kept, NULL);
    for (size_t i = 0; i < own.count; i++)
        kt_workload_add(kept, own.items[i].key, own.items[i].value);
    if (namespace)
        kt_workload_add(kept, "namespace", namespace);
    if (workload && !kt_labels_find(own, "workload") && admits(folding, namespace, workload))
        kt_workload_add(kept, "workload", workload);
}

/* A run of the sorted charges: all of one child cgroup's. */
struct subtree {
    const struct kt_charge *first;
    size_t count;
    size_t path_length;
    uint64_t cpu_ns;
};

/* A slash sorts before every other character, which keeps "a/b" next to "a" rather than "a-b". */
static int by_path(const void *left, const void *right)
{
    const struct kt_charge *a = left, *b = right;
    const unsigned char *x = (const unsigned char *)a->name, *y = (const unsigned char *)b->name;

    if (a->is_cgroup != b->is_cgroup)
        return KT_COMPARE(a->is_cgroup, b->is_cgroup);
    while (*x && *x == *y)
        x++, y++;
    return KT_COMPARE(*x == '/' ? 1 : *x, *y == '/' ? 1 : *y);
}

static int busiest_first(const void *left, const void *right)
{
    const struct subtree *a = left, *b = right;

    return KT_COMPARE(b->cpu_ns, a->cpu_ns);
}

static int smallest_first(const void *left, const void *right)
{
    const struct subtree *a = left, *b = right;

    return KT_COMPARE(a->count, b->count);
}

/* Adds a subtree's charges to `into`, under the first `length` bytes of their paths. */
static int move_up(struct folding *folding, const struct subtree *tree, size_t length,
                   struct kt_error *err)
{
    KT_AUTO_FREE char *ancestor = strndup(tree->first->name, length);

    if (!ancestor)
        return kt_fail_memory(err);
    for (size_t i = 0; i < tree->count; i++) {
        struct kt_charge charge = tree->first[i];
        struct kt_workload kept;
        folding->summary.folded += charge.name[length] != '\0';
        keep_labels(folding, &charge, length, &kept);
        charge.labels = kt_workload_labels(&kept);
        charge.name = ancestor;
        if (kt_summary_add(&folding->summary, &charge, err))
            return -1;
    }
    return 0;
}

static int copy(struct kt_summary *into, const struct kt_charge *first, size_t count,
                struct kt_error *err)
{
    for (size_t i = 0; i < count; i++)
        if (kt_summary_add(into, &first[i], err))
            return -1;
    return 0;
}

/* The child subtree that begins at `first`, below a cgroup whose path has `length` bytes. */
static struct subtree child_at(const struct kt_charge *first, const struct kt_charge *end,
                               size_t length)
{
    struct subtree child = {first,
                            .path_length = length + 1 + strcspn(first->name + length + 1, "/")};

    for (const struct kt_charge *at = first; at < end; at++, child.count++) {
        if (strncmp(at->name, first->name, child.path_length) != 0 ||
            (at->name[child.path_length] && at->name[child.path_length] != '/'))
            break;
        child.cpu_ns += at->cpu_ns;
    }
    return child;
}

// NOLINTNEXTLINE(misc-no-recursion): each call takes one from an allowance of a few thousand.
static int fold(struct folding *folding, const struct subtree *tree, size_t allowance,
                struct kt_error *err)
{
    KT_AUTO_VEC KT_VEC(struct subtree) children = {0};
    struct kt_summary *into = &folding->summary;
    const struct kt_charge *at = tree->first, *end = at + tree->count;

    if (tree->count <= allowance)
        return copy(into, at, tree->count, err);
    for (; at < end && !at->name[tree->path_length]; at++)
        if (kt_summary_add(into, at, err))
            return -1;
    for (; at < end; at += children.items[children.count - 1].count)
        if (!kt_vec_push(&children, child_at(at, end, tree->path_length)))
            return kt_fail_memory(err);
    if (!children.count)
        return 0;

    allowance--; /* for the cgroup's own charge */
    qsort(children.items, children.count, sizeof(*children.items), busiest_first);
    for (; children.count > allowance; children.count--)
        if (move_up(folding, &children.items[children.count - 1], tree->path_length, err))
            return -1;
    qsort(children.items, children.count, sizeof(*children.items), smallest_first);
    for (size_t i = 0; i < children.count; i++) {
        const size_t share = KT_MIN(children.items[i].count, allowance / (children.count - i));
        if (fold(folding, &children.items[i], share, err))
            return -1;
        allowance -= share;
    }
    return 0;
}

int kt_summary_fold(struct kt_summary *summary, size_t limit, struct kt_error *err)
{
    const size_t count = summary->charges.count;
    size_t plain = 0;

    if (count <= limit)
        return 0;

    KT_AUTO_FREE struct kt_charge *sorted = malloc(count * sizeof(*sorted));
    KT_CLEANUP(folding_free)
    struct folding folding = {.summary = {.intervals = summary->intervals,
                                          .first_end_ns = summary->first_end_ns,
                                          .last_end_ns = summary->last_end_ns,
                                          .folded = summary->folded}};
    if (!sorted)
        return kt_fail_memory(err);
    memcpy(sorted, summary->charges.items, count * sizeof(*sorted));
    qsort(sorted, count, sizeof(*sorted), by_path);
    while (plain < count && !sorted[plain].is_cgroup)
        plain++;
    if (copy(&folding.summary, sorted, plain, err) ||
        fold(&folding, &(struct subtree){sorted + plain, .count = count - plain}, limit, err))
        return -1;
    kt_summary_free(summary);
    *summary = folding.summary;
    folding.summary = (struct kt_summary){0};
    return 0;
}
