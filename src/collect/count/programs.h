/* The counter's BPF object: sized for the run, loaded, attached, and flushed CPU by CPU. */
#ifndef KT_COLLECT_COUNT_PROGRAMS_H
#define KT_COLLECT_COUNT_PROGRAMS_H

#include "collect/counter.h"
#include "collect/listener.h"
#include "count_format.h"

#define KT_COUNT_HOOKS 5

/* A zeroed one may be closed. */
struct kt_count_programs {
    struct count_bpf *bpf;
    struct bpf_link *switches, *links[KT_COUNT_HOOKS];
    struct kt_listener *listener;
    struct count_settings settings;
    int cpu_limit; /* above every possible CPU's number */
    size_t row_size;
    struct kt_bpf_view cpus, baselines, spare_rows, seats;
};

/* `only_estimates` is as in count_settings. */
int kt_count_programs_load(struct kt_count_programs *programs, const struct kt_scope *scope,
                           const struct kt_counter_options *options, uint32_t slots,
                           bool only_estimates, struct kt_error *err);
int kt_count_programs_attach(struct kt_count_programs *programs, const struct kt_scope *scope,
                             struct kt_error *err);
void kt_count_programs_close(struct kt_count_programs *programs);

/*
 * Charges what is pending on `cpu`, which writes `generation` from then on. Returns 1, 0 if the
 * CPU is offline, or -1.
 */
int kt_count_programs_flush(const struct kt_count_programs *programs, int cpu, uint64_t generation,
                            struct kt_error *err);

/* Begins or ends a rest on every CPU. With only_estimates, none has a program at switches then. */
int kt_count_programs_rest(struct kt_count_programs *programs, bool resting, struct kt_error *err);

/* Makes an open event the counter of this slot. Its descriptor may be closed afterwards. */
int kt_count_programs_install(const struct kt_count_programs *programs, int cpu, uint32_t slot,
                              int fd, struct kt_error *err);

/* Empties a generation that no CPU writes. `visit` gets each count_key and its count_row. */
int kt_count_programs_drain(const struct kt_count_programs *programs, unsigned generation,
                            kt_bpf_visitor *visit, void *context, struct kt_error *err);
uint64_t kt_count_programs_bytes(const struct kt_count_programs *programs);

static inline struct count_cpu *kt_count_cpu(const struct kt_count_programs *programs, int cpu)
{
    return (struct count_cpu *)programs->cpus.values + cpu;
}

static inline struct count_baseline *kt_count_baseline(const struct kt_count_programs *programs,
                                                       int cpu, uint32_t slot)
{
    return (struct count_baseline *)programs->baselines.values + cpu * programs->settings.slots +
           slot;
}

static inline struct count_row *kt_count_lost_row(const struct kt_count_programs *programs,
                                                  unsigned generation)
{
    return (struct count_row *)((char *)programs->spare_rows.values +
                                (COUNT_SPARE_LOST + generation) * programs->row_size);
}

#endif
