/* The labels that say where a row came from, the same in the store and in every back end. */
#ifndef KT_FLEET_LABELS_H
#define KT_FLEET_LABELS_H

#include "host/workload.h"
#include "profile/profile.h"

/* With those that the agent adds, these stay under Pyroscope's 30 for a series. */
#define KT_MAX_HOST_LABELS 20
#define KT_MAX_LABEL_BYTES 1024

/* An agent's --host and --label. It borrows its strings. */
struct kt_identity {
    const char *host;
    struct kt_label labels[KT_MAX_HOST_LABELS];
    size_t label_count;
};

/* Adds a label, or replaces its value. The key must suit every back end. */
int kt_identity_set(struct kt_identity *identity, const char *key, const char *value,
                    struct kt_error *err);

/* Fails unless the text is short, valid UTF-8 with no control characters. */
int kt_check_label_value(const char *value, struct kt_error *err);

/* Its items borrow from the arguments that filled it. */
struct kt_label_set {
    struct kt_label items[KT_MAX_HOST_LABELS + KT_MAX_WORKLOAD_LABELS + 8];
    size_t count;
};

/*
 * Sets host, the host's labels and, unless it is NULL, the cgroup with its own labels. Where a
 * stored host label has the key of a cgroup's, the cgroup's counts.
 */
void kt_label_set_init(struct kt_label_set *set, const struct kt_identity *identity,
                       const char *cgroup, struct kt_labels labels);

/* Adds those of the labels whose keys the set lacks, as far as it has room. */
void kt_label_set_add(struct kt_label_set *set, struct kt_labels labels);

/* NULL if there is none with that key. */
const char *kt_label_set_find(const struct kt_label_set *set, const char *key);

/* Whether the label can differ between the rows of one host. */
bool kt_label_varies_on_host(const char *key);

#endif
