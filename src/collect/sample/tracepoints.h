/* Hangs the sampler's programs on tracepoints. One link serves every CPU. */
#ifndef KT_COLLECT_SAMPLE_TRACEPOINTS_H
#define KT_COLLECT_SAMPLE_TRACEPOINTS_H

#include "collect/sample/program.h"

/* A zeroed one has none. */
struct kt_tracepoint_links {
    bool followed[KT_MAX_SAMPLED_EVENTS];
    struct bpf_link *own[KT_MAX_SAMPLED_EVENTS];
    struct bpf_link *syscalls[2]; /* entering and leaving; see bpf/sample/syscalls.h */
};

/* Has the hits of event `index` sampled, unless they are. `fd` is that event, open on `cpu`. */
int kt_tracepoint_links_add(struct kt_tracepoint_links *links,
                            const struct kt_sample_program *program, const struct kt_event *event,
                            size_t index, int fd, int cpu, struct kt_error *err);
void kt_tracepoint_links_free(struct kt_tracepoint_links *links);

#endif
