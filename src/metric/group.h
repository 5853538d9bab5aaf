/* A bill by labels: a row for each set of values that some keys have. */
#ifndef KT_METRIC_GROUP_H
#define KT_METRIC_GROUP_H

#include "metric/cost.h"

#define KT_BILL_NO_LABEL "[none]"
#define KT_MAX_BILL_KEYS 16

/* The items point into the struct itself, so it must not be copied. With none, rows are cgroups. */
struct kt_bill_keys {
    const char *items[KT_MAX_BILL_KEYS];
    size_t count;
    char text[2048];
};

/* Reads a list such as "namespace,workload". NULL, or "cgroup" alone, gives no keys. */
int kt_bill_keys_parse(struct kt_bill_keys *keys, const char *list, struct kt_error *err);

/*
 * Finds or adds the row for `from`, of which only the name, the kind and the labels count. The new
 * row's labels are the keys, with KT_BILL_NO_LABEL for a value that a cgroup lacks; [idle] and its
 * like stand for themselves there. Its name is those values, with tabs between. NULL without
 * memory.
 */
struct kt_bill_row *kt_bill_group(struct kt_bill *bill, const struct kt_bill_keys *keys,
                                  const struct kt_bill_row *from);

/* Initialises `grouped`, and adds up a bill of cgroups in it. Free it after a failure too. */
int kt_bill_regroup(const struct kt_bill *bill, const struct kt_bill_keys *keys,
                    struct kt_bill *grouped, struct kt_error *err);

#endif
