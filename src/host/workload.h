/*
 * The labels that say who runs in a cgroup. `unit`, and the ids in `container` and `pod`, come from
 * the names of the cgroup and its ancestors. A directory adds the names that go with those ids:
 * `namespace`, `pod_name`, `container_name` and `workload`.
 *
 * A tenant chooses the names inside its own cgroup, so those must say nothing. Names are therefore
 * read from the root down, a label that is set never changes, and reading ends inside a container
 * and inside a delegated cgroup: one in which a user other than root can make cgroups.
 */
#ifndef KT_HOST_WORKLOAD_H
#define KT_HOST_WORKLOAD_H

#include "base/labels.h"

/* As much of a container's id as runtimes show. */
#define KT_SHORT_CONTAINER_ID 12
#define KT_POD_ID_LENGTH 36 /* or less, for a static pod */
#define KT_MAX_WORKLOAD_LABELS 8

struct kt_workload;

/* What knows the names of pods and containers. Any thread may use it. */
struct kt_directory {
    /* Adds the names that go with the workload's ids, of which it has at least one. */
    void (*name)(struct kt_directory *directory, struct kt_workload *workload);
    void (*free)(struct kt_directory *directory);
};

/* The items point into the struct itself, so a copy of it is valid only beside the original. */
struct kt_workload {
    struct kt_label items[KT_MAX_WORKLOAD_LABELS]; /* the outermost first */
    size_t count;
    struct kt_directory *directory; /* borrowed; NULL gives no names */
    bool sealed;                    /* a tenant chooses the names from here down */
    char text[2048];                /* the keys and values */
};

/* Starts at the root, which has no labels. */
void kt_workload_init(struct kt_workload *workload, struct kt_directory *directory);

/* Goes down to the child of that name. `delegated` describes the cgroup that is left. */
void kt_workload_enter(struct kt_workload *workload, const char *name, bool delegated);

/* Adds a label unless there is one with that key. It copies both strings. */
void kt_workload_add(struct kt_workload *workload, const char *key, const char *value);

/* For the folder of a cgroup that exists. Names are read from the top of its mount. */
void kt_workload_of_folder(struct kt_workload *workload, struct kt_directory *directory,
                           const char *folder);

/* For a path from a file that has no labels. It cannot tell which cgroups were delegated. */
void kt_workload_of_path(struct kt_workload *workload, const char *path);

/* For the labels that a cgroup had earlier: their ids, with the names that the directory has now.
 */
void kt_workload_of_ids(struct kt_workload *workload, struct kt_directory *directory,
                        struct kt_labels labels);

static inline struct kt_labels kt_workload_labels(const struct kt_workload *workload)
{
    return (struct kt_labels){workload->items, workload->count};
}

/* Those of a cgroup's labels that its ancestor has too: the first `length` bytes of its path. */
struct kt_labels kt_workload_of_ancestor(struct kt_labels labels, const char *path, size_t length);

/* Whether a cgroup can have a label with this key. */
bool kt_workload_has_key(const char *key);

/* Whether the label with this key comes from a directory. It follows the id that it goes with. */
bool kt_workload_key_is_name(const char *key);

/* Leaves out names that go with no id, as those of pods whose rows were folded into an ancestor. */
struct kt_labels kt_workload_without_strays(struct kt_labels labels);

/* Writes NAMESPACE/POD/CONTAINER, as far as the labels have those names. False if they have none.
 */
bool kt_workload_full_name(struct kt_labels labels, char *text, size_t size);

/* The unit for people to read: "" if there is none, or if it only repeats the container's id. */
const char *kt_workload_short_unit(struct kt_labels labels);

#endif
