/* The mounts that this process sees, one at a time. */
#ifndef KT_BASE_MOUNTS_H
#define KT_BASE_MOUNTS_H

#include <stdio.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/util.h"

/* The strings last until the next mount is asked for. */
struct kt_mount {
    dev_t device;
    const char *root;   /* the folder of its file system that it shows */
    const char *folder; /* where it is mounted */
    const char *type;
    const char *options; /* of the file system, not of this mount */
};

/* A zeroed one may be closed. */
struct kt_mounts {
    FILE *table;
    char *line;
    size_t capacity;
};

#define KT_AUTO_MOUNTS KT_CLEANUP(kt_mounts_close)

int kt_mounts_open(struct kt_mounts *mounts, struct kt_error *err);

/* False after the last. */
bool kt_mounts_next(struct kt_mounts *mounts, struct kt_mount *mount);
void kt_mounts_close(struct kt_mounts *mounts);

#endif
