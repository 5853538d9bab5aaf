/*
 * A short list of the kernel's types, for libbpf to fit an object to. libbpf searches all the types
 * that it is given once for each type that an object uses, which with the kernel's own list is a
 * quarter of a short run's CPU. It also makes libbpf leave the modules alone, where looking takes
 * CAP_SYS_ADMIN. Types get other ids in the list, so no object may use bpf_core_type_id_kernel.
 */
#ifndef KT_COLLECT_KERNEL_TYPES_H
#define KT_COLLECT_KERNEL_TYPES_H

#include "collect/loader.h"

/* Keep it until the object is loaded. A zeroed one may be closed. */
struct kt_kernel_types {
    int fd;
    bool is_open;
};

/* Opens the skeleton's object, with the list and the ids of kernel_call_format.h. */
int kt_kernel_types_fit(struct kt_kernel_types *types, struct bpf_object_skeleton *skeleton,
                        struct kt_error *err);
void kt_kernel_types_close(struct kt_kernel_types *types);

/* Takes the place of NAME__open. Whether or not it fails, `made` is for NAME__destroy. */
#define KT_OPEN_FITTED(name, made, types, err)                                                     \
    (!((made) = calloc(1, sizeof(struct name))) || name##__create_skeleton(made)                   \
         ? kt_fail_memory(err)                                                                     \
         : kt_kernel_types_fit(types, (made)->skeleton, err))

#endif
