/* Turns the sampler's options into rates, map sizes and the settings of the BPF programs. */
#ifndef KT_COLLECT_SAMPLE_PLAN_H
#define KT_COLLECT_SAMPLE_PLAN_H

#include "collect/sampler.h"
#include "sample_format.h"

enum kt_event_role {
    KT_ROLE_OVERFLOW,
    KT_ROLE_TRACEPOINT,
    KT_ROLE_PROBE, /* like a tracepoint, with another type of program */
    KT_ROLE_READ,  /* at its leader's samples */
};

struct kt_planned_event {
    const struct kt_event *event;
    enum kt_event_role role;
    uint64_t period; /* 0 when the kernel adjusts it to the frequency */
    uint64_t frequency;
    uint64_t gain_ns; /* by which a clock's timer comes sooner than its period; see beat.h */
};

struct kt_sample_plan {
    struct kt_sampler_options options; /* with the defaults filled in */
    struct kt_planned_event events[KT_MAX_SAMPLED_EVENTS];
    struct kt_sample_settings settings;
    struct kt_node_map nodes; /* with KT_KEY_NODE */
    uint32_t ring_bytes;
    bool may_raise_tables; /* the caller sets a budget for tables, and so has an option for it */
    uint32_t max_holdings;
    uint32_t max_files;
    uint32_t max_threads; /* that are followed for --off-cpu */
    double wait_rate;     /* stacks a second, where waits are sampled */
    size_t late_bytes;    /* of stack copies that wait in user space */
};

int kt_sample_plan_make(struct kt_sample_plan *plan, const struct kt_sampler_options *options,
                        struct kt_error *err);

/* Whether any event has this role. */
bool kt_sample_plan_has(const struct kt_sample_plan *plan, enum kt_event_role role);

#endif
