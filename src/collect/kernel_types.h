/*
 * A short list of the kernel's types, for libbpf to fit an object to. libbpf searches all the types
 * that it is given once for each type that an object uses, which with the kernel's own list is a
 * quarter of a short run's CPU. It also makes libbpf leave the modules alone, where looking takes
 * CAP_SYS_ADMIN. Types get other ids in the list, so no object may use bpf_core_type_id_kernel.
 *
 * Open the list, open the object with its `options`, fill the list, and load the object.
 */
#ifndef KT_COLLECT_KERNEL_TYPES_H
#define KT_COLLECT_KERNEL_TYPES_H

#include "collect/loader.h"

/* A zeroed one may be closed. It must not be copied. */
struct kt_kernel_types {
    struct bpf_object_open_opts options;
    int fd;
    char path[32];
};

int kt_kernel_types_open(struct kt_kernel_types *types, struct kt_error *err);
int kt_kernel_types_fill(const struct kt_kernel_types *types, const struct bpf_object *object,
                         struct kt_error *err);
void kt_kernel_types_close(struct kt_kernel_types *types);

#endif
