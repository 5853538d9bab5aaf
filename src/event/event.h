/* The one description of an event that every dialect produces and every collector opens. */
#ifndef KT_EVENT_EVENT_H
#define KT_EVENT_EVENT_H

#include <linux/perf_event.h>

#include "base/error.h"
#include "base/vec.h"
#include "host/cpus.h"

enum kt_event_kind {
    KT_EVENT_CORE,   /* follows the task on a CPU, so it can be charged to one */
    KT_EVENT_UNCORE, /* belongs to a socket: never charged to a process or a cgroup */
    KT_EVENT_DURATION_TIME,
    KT_EVENT_USER_TIME,
    KT_EVENT_SYSTEM_TIME,
};

/* One PMU's encoding. Hybrid CPUs have one a core type, and uncore events one a box. */
struct kt_event_instance {
    struct perf_event_attr attr; /* holds a period or frequency only if the spec gave one */
    struct kt_cpu_set *cpus;     /* NULL for every CPU */
};

struct kt_event {
    char *name;   /* as shown: the user's spelling, modifiers included */
    char *unit;   /* of value x scale; "" for a plain count */
    double scale; /* 1e-6 for the clocks, which count nanoseconds and show "msec" */
    enum kt_event_kind kind;
    KT_VEC(struct kt_event_instance) instances; /* none for the *_time kinds */
    size_t leader;     /* its group's first event in the list; its own index when alone */
    bool weak_group;   /* :W */
    bool sample_reads; /* :S: members are read at the leader's overflows */
    bool is_probe;     /* a uprobe or kprobe, which takes a BPF program of that type */
    char *probed_path; /* what attr.uprobe_path points to, or NULL */
    bool wants_data_address;
    bool for_accesses;      /* kt_event_list_add_accesses chose it */
    bool is_ibs_op;         /* AMD's sampling of single operations, which is precise without :p */
    bool highest_precision; /* :P: kt_event_open lowers precise_ip until the PMU takes it */
    bool rate_yields;       /* gprofng's "auto": a rate given for the whole run replaces its own */
    double cycles_each;     /* gprofng's cycle counters, also shown as time; 0 for the others */
};

/* Owns its events. A zeroed list is empty, and a group's events are adjacent. */
struct kt_event_list {
    KT_VEC(struct kt_event) events;
};

/* Where names are looked up: sysfs, libpfm4 and the user's tables. */
struct kt_event_catalog;

/* `sysfs` is "/sys", or a tree made by a test. */
int kt_event_catalog_open(const char *sysfs, const struct kt_notices *notices,
                          struct kt_event_catalog **catalog, struct kt_error *err);
void kt_event_catalog_free(struct kt_event_catalog *catalog);

/* Adds perf JSON events (a file or a folder) or a LIKWID event table. Earlier tables win. */
int kt_event_catalog_add_table(struct kt_event_catalog *catalog, const char *path,
                               struct kt_error *err);

/* Whether `text` parses as events. It opens nothing and gives no notices. */
bool kt_event_catalog_has(struct kt_event_catalog *catalog, const char *text);

/* A known event. The strings last for the visit; `alias` and `constant` may be NULL. */
struct kt_event_info {
    const char *name, *alias, *constant, *source, *description;
    bool absent; /* this machine cannot count it */
};

typedef void kt_event_visitor(const struct kt_event_info *info, void *context);

/* Visits the generic events, then those of sysfs, the tables, libpfm4 and tracefs. */
int kt_event_catalog_each(struct kt_event_catalog *catalog, kt_event_visitor *visit, void *context,
                          struct kt_error *err);

/* Appends the events of one -e argument, in any dialect. On failure the list is unchanged. */
int kt_event_list_parse(struct kt_event_list *list, struct kt_event_catalog *catalog,
                        const char *text, struct kt_error *err);

/* The same for a gprofng counter list. */
int kt_event_list_parse_hwc(struct kt_event_list *list, struct kt_event_catalog *catalog,
                            const char *text, struct kt_error *err);

/*
 * Appends the events with which this CPU samples memory accesses, as `perf mem record` picks them.
 * Loads that wait under `least_cycles` are passed over; 0 gives perf's choice.
 */
int kt_event_list_add_accesses(struct kt_event_list *list, struct kt_event_catalog *catalog,
                               unsigned least_cycles, struct kt_error *err);

/*
 * AMD gives precise events to IBS, which has no branch records. There, this keeps each :P on its
 * counter, and marks the other precise events as IBS's.
 */
int kt_event_list_ready_for_branches(struct kt_event_list *list, struct kt_event_catalog *catalog,
                                     struct kt_error *err);

/* Frees the events from index `count` on. */
void kt_event_list_truncate(struct kt_event_list *list, size_t count);
void kt_event_list_free(struct kt_event_list *list);

/*
 * Tries the hardware groups and pinned events on this machine, and explains one that could never
 * get its counters. Weak groups, and events that do not open even alone, are left to the collector.
 */
int kt_event_list_check(const struct kt_event_list *list, struct kt_error *err);

/* cpu-clock or task-clock. */
bool kt_event_is_clock(const struct kt_event *event);

/* Whether its samples can have a latency and a data source. */
bool kt_event_has_source(const struct kt_event *event);

/* Whether they can have the address of their data. */
bool kt_event_has_address(const struct kt_event *event);

/* Whether an encoding needs a PMU, rather than the kernel alone. */
bool kt_event_attr_is_hardware(const struct perf_event_attr *attr);

/* The encoding of a core event on `cpu`, or NULL where no PMU counts it. */
const struct perf_event_attr *kt_event_attr_on(const struct kt_event *event, int cpu);

/*
 * Opens `attr`, the caller's adjusted copy of one of the event's encodings, for all tasks on
 * `cpu`. Returns the descriptor, or -1 with an error that names the cure.
 */
int kt_event_open(const struct kt_event *event, const struct perf_event_attr *attr, int cpu,
                  int group_fd, struct kt_error *err);

/* Whether the code of an error from kt_event_open means that this machine lacks the event. */
bool kt_event_is_unsupported(int errnum);

#endif
