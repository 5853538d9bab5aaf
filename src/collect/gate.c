/* Flips the generation in each CPU's slot, and spins until the programs in flight have left. */
#include "collect/gate.h"

#include <sched.h>

#include "gate_format.h"

int kt_gate_size(struct bpf_map *map, struct kt_error *err)
{
    const int cpus = kt_bpf_possible_cpus(err);

    if (cpus < 0)
        return -1;
    bpf_map__set_max_entries(map, cpus);
    return 0;
}

int kt_gate_open(struct kt_gate *gate, const struct bpf_map *map, struct kt_error *err)
{
    gate->generation = 0;
    return kt_bpf_view_open(&gate->slots, map, err);
}

void kt_gate_close(struct kt_gate *gate)
{
    kt_bpf_view_close(&gate->slots);
}

void kt_gate_wait(const struct kt_gate *gate)
{
    const struct gate_slot *slots = gate->slots.values;

    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    for (size_t cpu = 0; cpu < gate->slots.size / sizeof(*slots); cpu++)
        while (__atomic_load_n(&slots[cpu].inside, __ATOMIC_SEQ_CST))
            sched_yield();
}

unsigned kt_gate_flip(struct kt_gate *gate)
{
    struct gate_slot *slots = gate->slots.values;
    const size_t count = gate->slots.size / sizeof(*slots);

    gate->generation ^= 1;
    for (size_t cpu = 0; cpu < count; cpu++)
        __atomic_store_n(&slots[cpu].generation, gate->generation, __ATOMIC_SEQ_CST);
    kt_gate_wait(gate);
    return gate->generation ^ 1;
}
