/* Sampling: stacks are unwound and summed in the kernel, and named when they are drained. */
#ifndef KT_COLLECT_SAMPLER_H
#define KT_COLLECT_SAMPLER_H

#include "collect/scope.h"
#include "event/event.h"
#include "host/cpus.h"
#include "profile/profile.h"

#define KT_MAX_CHOSEN_THREADS 32

/* Narrows the scope. Each part that is left zero lets every task pass. */
struct kt_task_filter {
    pid_t tids[KT_MAX_CHOSEN_THREADS];
    size_t tid_count;
    struct kt_cpu_set cpus;
    bool by_user;
    uid_t uid; /* the real one, as the machine's first user namespace numbers it */
};

/* Zero gives each field's default. */
struct kt_sampler_options {
    const struct kt_event_list *events; /* must outlive the sampler */
    uint64_t frequency;                 /* for events with no rate of their own; 99 Hz */
    uint64_t period;                    /* instead of the frequency */
    unsigned keys;                      /* a set of enum kt_key: the labels that samples carry */
    bool workload_labels;               /* with KT_KEY_CGROUP: also its unit, container and pod */
    bool off_cpu;
    bool wakers;         /* with off_cpu: each sleep also gets the stack that ended it */
    bool samples_waits;  /* with off_cpu and no wakers: take short waits by their length, cheaply */
    bool no_wait_stacks; /* with samples_waits: give waits only their kernel frames */
    bool memory;         /* sample pages, for the values resident and touched */
    const pid_t *heap_pids; /* sample these processes' allocators; must outlive the sampler */
    size_t heap_pid_count;
    bool heap_of_command; /* the one process is that of `command` */
    bool weight_leads;    /* with KT_KEY_SOURCE: "weight" is the profile's first value */
    bool branches;        /* with one_profile: sum the hardware events' branch records */
    bool timed;           /* with one_profile: keep when each sample fell */
    bool frame_pointers_only;
    bool no_inline;
    bool debuginfod;
    bool kernel_walk;    /* let the kernel follow frame pointers, as where user reads are unsafe */
    bool one_profile;    /* all drains go to one profile, so JIT frames can wait for their names */
    uint32_t max_stacks; /* distinct stacks between two drains */
    uint64_t table_budget;    /* bytes of unwind tables in the kernel; 16 MiB */
    uint64_t profile_budget;  /* with one_profile: bytes past which stacks are condensed; none */
    bool keeps_pids;          /* even then, those of short processes */
    uint64_t drain_ns;        /* the longest time between two calls of kt_sampler_drain; 1 s */
    uint64_t late_ns;         /* the longest that a sample waits for its tables; 30 s */
    uint64_t max_memory;      /* bytes for all of its maps, caches and processes; no limit */
    char *const *command;     /* that is about to run, if any: its runtime is made ready at once */
    const pid_t *joined_pids; /* the same for these; borrowed only while the sampler is opened */
    size_t joined_pid_count;
    const struct kt_task_filter *tasks; /* or NULL; borrowed only while the sampler is opened */
    struct kt_notices notices;
};

/* Totals since the sampler was opened. */
struct kt_sampler_stats {
    uint64_t samples; /* all that were taken, the lost ones too */
    uint64_t lost;
    uint64_t truncated;
    uint64_t rows;          /* read from the kernel's maps */
    uint64_t finished_late; /* samples unwound in user space, for want of a table */
    uint64_t bytes_crossed; /* from the kernel to user space */
    uint64_t kernel_ns;     /* spent in the BPF programs, estimated by timing some of their runs */
    uint64_t switches_ns;   /* the part of that which was spent at task switches */
    uint64_t readers_ns;    /* the CPU time of the child processes that read files */
    uint64_t readers_bytes; /* and their memory */
    uint64_t map_bytes;     /* kernel memory */
    uint64_t known_bytes;   /* of stacks that user space remembers, as of the last drain */
};

struct kt_sampler;

/* Sampling has begun when this returns. The sampler runs threads and child processes. */
int kt_sampler_open(struct kt_scope *scope, const struct kt_sampler_options *options,
                    struct kt_sampler **sampler, struct kt_error *err);
void kt_sampler_free(struct kt_sampler *sampler);
KT_DEFINE_CLEANUP(struct kt_sampler, kt_sampler_free)

/*
 * From now on takes at most this share of the samples that the options ask for, and returns the
 * share in force: 1, 1/2, 1/3 and so on, down to 1/1024. Each sample then stands for that much
 * more, so events' totals stay right, while counts of samples are those taken. Waits are not
 * affected. Any thread may call it, at any time.
 */
double kt_sampler_set_share(struct kt_sampler *sampler, double share);

/*
 * Has sampled waits followed for only this share of the time between two drains, and scaled for it.
 * Returns the share in force. Whoever lowers it calls the next function after each drain, and again
 * at `due_ns` on CLOCK_MONOTONIC unless that is UINT64_MAX.
 */
double kt_sampler_set_wait_share(struct kt_sampler *sampler, double share);
int kt_sampler_take_turns(struct kt_sampler *sampler, uint64_t *due_ns, struct kt_error *err);

/* Ends sampling. The next drain is complete, with the waits that were still open. */
void kt_sampler_stop(struct kt_sampler *sampler);

/* That drain then waits only a moment for slow files, as it always does under max_memory. */
void kt_sampler_hurry(struct kt_sampler *sampler);

/*
 * Adds all since the last drain to `profile`, with its time span and its losses by reason. The
 * profile may be a new one or the one from the last drain. No gap lies between two drains. A
 * row whose names do not come within a moment goes to a later drain.
 */
int kt_sampler_drain(struct kt_sampler *sampler, struct kt_profile *profile, struct kt_error *err);

struct kt_sampler_stats kt_sampler_stats(const struct kt_sampler *sampler);

#endif
