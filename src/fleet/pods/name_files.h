/*
 * The files in which the kubelet, Docker and Podman name what they run. Only root can write them.
 * Labels and annotations are never read: an image brings its own, so a tenant could forge them.
 */
#ifndef KT_FLEET_PODS_NAME_FILES_H
#define KT_FLEET_PODS_NAME_FILES_H

#include "base/labels.h"
#include "fleet/pods/options.h"
#include "fleet/pods/watcher.h"

/* Names are found under a pod's id, under an id outside pods, or under this key for both ids. */
#define KT_CONTAINER_IN_POD "%s/%.12s"
#define KT_NAME_KEY_SIZE 80

/* One reading of the files, and what receives it. */
struct kt_name_reading {
    const struct kt_pod_options *options;
    const char *node; /* this host's name */
    struct kt_watcher *watcher;
    /* `stamp` identifies the state of the file that gave the names, or is 0. */
    void (*put)(void *context, const char *key, struct kt_labels names, uint64_t stamp);
    /* Keeps the names that were put with this stamp. False if there are none. */
    bool (*keep)(void *context, const char *key, uint64_t stamp);
    void *context;
    /* Why some pods, or some containers outside pods, may lack names. The messages may be empty. */
    struct kt_error pods_trouble, containers_trouble;
};

/* Reads all that is there, and has the watcher follow it. */
void kt_name_files_read(struct kt_name_reading *reading);

#endif
