/* The sampler's BPF object, loaded by a plan, and the memory that it shares with user space. */
#ifndef KT_COLLECT_SAMPLE_PROGRAM_H
#define KT_COLLECT_SAMPLE_PROGRAM_H

#include "collect/gate.h"
#include "collect/sample/plan.h"
#include "collect/sample/pool.h"
#include "runtime_format.h"

struct sample_bpf;

/* A zeroed one may be closed. The pointers lead into the skeleton. */
struct kt_sample_program {
    struct sample_bpf *skeleton;
    struct bpf_object *object;
    struct kt_sample_control *control;
    struct kt_sample_settings settings; /* the plan's, completed */
    struct kt_gate gate;
    struct kt_bpf_view cpus; /* of struct kt_sample_cpu */
    struct kt_bpf_view rows;
    struct kt_pool pool;
    const struct bpf_map *bell, *holdings, *threads, *wait_bell, *files, *members, *ring, *layouts,
        *foreign_copies;
    const struct bpf_program *on_overflow, *on_tracepoint, *on_syscall, *find_syscall,
        *walk_blocked, *flush_waits, *flush_groups;
    const struct bpf_map *heap_joined;
    const struct bpf_link *list_measured;
    const struct bpf_program *on_probe, *on_page_alloc, *on_heap_call, *on_heap_return,
        *review_holdings;
    const struct bpf_link *find_blocked;
    int identify_fd; /* the program that tells openers whether a file is the one that was mapped */
    uint32_t identify_slot;
};

/* Also attaches the programs that follow switches. Nothing is recorded until control.stopped is 0.
 */
int kt_sample_program_open(struct kt_sample_program *program, const struct kt_scope *scope,
                           const struct kt_sample_plan *plan, struct kt_error *err);
void kt_sample_program_close(struct kt_sample_program *program);

/* Puts the programs of sampled waits on the scheduler's tracepoints, or takes them off. */
int kt_sample_program_follow_waits(struct kt_sample_program *program, bool follows,
                                   struct kt_error *err);

/* Loads a runtime's object, and lets samples pass through it. The caller closes `object`. */
int kt_sample_program_add_stage(const struct kt_sample_program *program, enum kt_runtime_kind kind,
                                const void *bytes, size_t size, struct bpf_object **object,
                                struct kt_error *err);

/* A kt_kernel_printer, whose context is the program. One thread at a time. */
bool kt_sample_program_print_kernel(const void *context, uint64_t address,
                                    char text[KT_KERNEL_NAME_BYTES]);

static inline struct kt_sample_cpu *kt_sample_program_cpu(const struct kt_sample_program *program,
                                                          int cpu)
{
    return (struct kt_sample_cpu *)program->cpus.values + cpu;
}

#endif
