/*
 * Has the probes of --heap take effect in chosen processes, and in all that those start from then
 * on. The kernel puts a breakpoint only into a process that has the probe's event, so no other is
 * slowed.
 */
#ifndef KT_COLLECT_SAMPLE_HEAP_EVENTS_H
#define KT_COLLECT_SAMPLE_HEAP_EVENTS_H

#include "collect/sample/allocator.h"
#include "collect/sample/program.h"
#include "event/probe_group.h"

/* One kind of probe, at all its places in the files that were found at one time. */
struct kt_heap_event {
    uint64_t id; /* as a tracepoint */
    enum kt_heap_probe probe;
    bool has_program;
};

/* A zeroed one may be closed. */
struct kt_heap_events {
    const struct kt_sample_program *program;
    enum kt_heap_following following;
    struct kt_probe_group group;
    uint32_t batch; /* how often places have been made into events */
    KT_VEC(struct kt_heap_event) all;
    KT_VEC(struct bpf_link *) links;
};

/* The events that were opened on one process. It starts zeroed, but for its pid. */
struct kt_heap_process {
    pid_t pid;
    size_t event_count; /* it has the first so many of `all` */
    KT_VEC(int) fds;
};

/* Finds out how well this kernel lets children be followed. */
void kt_heap_events_open(struct kt_heap_events *events, const struct kt_sample_program *program);

/* Close the processes first. */
void kt_heap_events_close(struct kt_heap_events *events);

/* With KT_HEAP_ALONE these probes take effect at once, in `pid`. Otherwise two steps follow. */
int kt_heap_events_add(struct kt_heap_events *events, int file,
                       const struct kt_allocator *allocator, pid_t pid, struct kt_error *err);

/* Makes events of the probes that have been added since the last call. */
int kt_heap_events_seal(struct kt_heap_events *events, struct kt_error *err);

/* Opens on the process those events that it lacks. One that has ended is no failure. */
int kt_heap_events_join(struct kt_heap_events *events, struct kt_heap_process *process,
                        struct kt_error *err);

/* Its descendants lose what they have inherited of these. */
void kt_heap_process_close(struct kt_heap_process *process);

#endif
