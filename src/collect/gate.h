/* User space's side of bpf/gate.h: flips the generation that programs write. */
#ifndef KT_COLLECT_GATE_H
#define KT_COLLECT_GATE_H

#include "collect/loader.h"

/* A zeroed one may be closed. */
struct kt_gate {
    struct kt_bpf_view slots;
    unsigned generation;
};

/* `map` is the object's `gate`. Size it before the object is loaded, and open it after. */
int kt_gate_size(struct bpf_map *map, struct kt_error *err);
int kt_gate_open(struct kt_gate *gate, const struct bpf_map *map, struct kt_error *err);
void kt_gate_close(struct kt_gate *gate);

/* Returns once every program that was in flight has ended. */
void kt_gate_wait(const struct kt_gate *gate);

/* Returns the generation, 0 or 1, that programs wrote until now. None is still writing it. */
unsigned kt_gate_flip(struct kt_gate *gate);

#endif
