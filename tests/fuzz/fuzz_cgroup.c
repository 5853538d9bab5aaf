/* Cgroup paths: the first line is a tenant's own cgroup, and the rest is what it makes inside. */
#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "host/cgroup.h"
#include "host/workload.h"
#include "metric/cost.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void insist(bool truth)
{
    if (!truth)
        abort();
}

/* Whatever follows a path, the labels of that path stay, and come first. */
static void check_labels(struct kt_labels outer, struct kt_labels inner)
{
    insist(outer.count <= inner.count);
    for (size_t i = 0; i < outer.count; i++)
        insist(!strcmp(outer.items[i].key, inner.items[i].key) &&
               !strcmp(outer.items[i].value, inner.items[i].value));
}

/* A row that is cut to any depth has the labels of that ancestor, and no others. */
static void check_depths(const char *path, struct kt_labels labels)
{
    for (unsigned depth = 0; depth < 6; depth++) {
        KT_CLEANUP(kt_bill_free) struct kt_bill bill;
        struct kt_workload ancestor;
        kt_bill_init(&bill, depth, 0);
        const struct kt_bill_row *row = kt_bill_cgroup(&bill, path, labels);
        insist(row);
        kt_workload_of_path(&ancestor, row->name);
        insist(row->labels.count == ancestor.count);
    }
}

static void check_roll_up(const char *path, struct kt_labels labels)
{
    KT_CLEANUP(kt_counts_free) struct kt_counts leaves, tree;
    struct kt_error err;

    kt_counts_init(&leaves, KT_BY_CGROUP, 0);
    kt_counts_row(&leaves, &(struct kt_count_key){.cgroup = path, .labels = labels})->cpu_ns = 1;
    insist(!kt_counts_roll_up(&leaves, &tree, &err));
    KT_VEC_EACH (row, &tree.rows)
        insist(row->cpu_ns == 1 && row->key.labels.count <= labels.count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    KT_AUTO_FREE char *own = strndup((const char *)data, size);
    struct kt_workload outer, whole, delegated;
    char *inside = own;

    insist(own);
    strsep(&inside, "\n");
    if (!inside)
        return 0;
    KT_AUTO_FREE char *path = kt_format("%s/%s", own, inside);
    KT_AUTO_FREE char *joined = kt_cgroup_path_join(own, inside);
    insist(path && joined && kt_cgroup_path_below(path, own));
    insist(kt_cgroup_path_depth(joined) <= (int)strlen(joined));

    kt_workload_of_path(&outer, own);
    kt_workload_of_path(&whole, path);
    check_labels(kt_workload_labels(&outer), kt_workload_labels(&whole));
    check_depths(path, kt_workload_labels(&whole));
    check_roll_up(path, kt_workload_labels(&whole));

    kt_workload_of_path(&delegated, own);
    for (bool first = true; inside; first = false)
        kt_workload_enter(&delegated, strsep(&inside, "/"), first);
    insist(delegated.count == outer.count);
    return 0;
}
