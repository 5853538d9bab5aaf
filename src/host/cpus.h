/* The machine's CPUs. Numbers may be sparse, and some may be offline. */
#ifndef KT_HOST_CPUS_H
#define KT_HOST_CPUS_H

#include <stdint.h>

#include "base/error.h"

#define KT_MAX_CPUS 4096

struct kt_cpu_set {
    uint64_t words[KT_MAX_CPUS / 64];
};

struct kt_cpu_place {
    int socket, die, core;
};

static inline bool kt_cpu_set_has(const struct kt_cpu_set *set, int cpu)
{
    return cpu >= 0 && cpu < KT_MAX_CPUS && (set->words[cpu / 64] >> (cpu % 64) & 1);
}

static inline void kt_cpu_set_add(struct kt_cpu_set *set, int cpu)
{
    set->words[cpu / 64] |= 1ULL << (cpu % 64);
}

static inline void kt_cpu_set_remove(struct kt_cpu_set *set, int cpu)
{
    set->words[cpu / 64] &= ~(1ULL << (cpu % 64));
}

/* The first CPU after `cpu`, or -1. Start from -1. */
int kt_cpu_set_next(const struct kt_cpu_set *set, int cpu);
int kt_cpu_set_count(const struct kt_cpu_set *set);

/* Reads the kernel's list form, such as "0-3,8". */
int kt_cpu_set_parse(struct kt_cpu_set *set, const char *list, struct kt_error *err);
int kt_cpus_online(struct kt_cpu_set *set, struct kt_error *err);
int kt_cpus_possible(struct kt_cpu_set *set, struct kt_error *err);

/* Where an online CPU sits. What the kernel does not say is 0. */
struct kt_cpu_place kt_cpu_place(int cpu);

#endif
