/* What every user of libbpf needs: loading with errors that name the cure, and reading maps. */
#ifndef KT_COLLECT_LOADER_H
#define KT_COLLECT_LOADER_H

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdint.h>

#include "base/error.h"

#define KT_KERNEL_BTF "/sys/kernel/btf/vmlinux"

/* Stops libbpf from printing, in the whole process. Call it before opening a skeleton. */
void kt_bpf_quiet(void);

/* Fails with "cannot ACTION", the cause that `errnum` stands for in BPF, and its cure. */
int kt_bpf_fail(struct kt_error *err, int errnum, const char *action);

/* Loads an opened object, variables and all. A refusal ends with the verifier's last words. */
int kt_bpf_load(struct bpf_object *object, struct kt_error *err);

/* One more than the highest number that a CPU can have, or -1. */
int kt_bpf_possible_cpus(struct kt_error *err);

/* Both pointers are aligned to 8 if the map's sizes are, and valid only during the call. */
typedef int kt_bpf_visitor(void *context, const void *key, const void *value, struct kt_error *err);

/* Empties a hash map (not a per-CPU one) in batches. Stops at the visitor's first failure. */
int kt_bpf_drain(const struct bpf_map *map, kt_bpf_visitor *visit, void *context,
                 struct kt_error *err);

/* The same, but the entries stay. */
int kt_bpf_read(const struct bpf_map *map, kt_bpf_visitor *visit, void *context,
                struct kt_error *err);

/* Runs an iterator that prints nothing over all the tasks. */
int kt_bpf_iterate(const struct bpf_link *iterator, struct kt_error *err);

/* The kernel memory of a loaded map, and of all the maps that an object made for itself. */
uint64_t kt_bpf_map_bytes(const struct bpf_map *map);
uint64_t kt_bpf_object_bytes(const struct bpf_object *object);

/* The values of a BPF_F_MMAPABLE array, shared with the kernel. A zeroed one may be closed. */
struct kt_bpf_view {
    void *values;
    size_t size;
};

int kt_bpf_view_open(struct kt_bpf_view *view, const struct bpf_map *map, struct kt_error *err);
void kt_bpf_view_close(struct kt_bpf_view *view);

/* Lifts the soft limit on open files to the hard one: events take a descriptor on every CPU. */
void kt_raise_descriptor_limit(void);

#endif
