/* The perf events behind a counter: opened in their groups on each CPU, and kept alive. */
#ifndef KT_COLLECT_COUNT_EVENTS_H
#define KT_COLLECT_COUNT_EVENTS_H

#include "collect/count/programs.h"

enum kt_count_source {
    KT_SOURCE_NONE,
    KT_SOURCE_SLOT,
    KT_SOURCE_UNCORE,
    KT_SOURCE_WALL_TIME,
    KT_SOURCE_SWITCHES,
    KT_SOURCE_USER_TIME,
    KT_SOURCE_SYSTEM_TIME,
};

/* One for each event of the list. */
struct kt_count_event {
    enum kt_count_source source;
    int slot;       /* -1 unless BPF reads it */
    bool opened;    /* on some CPU */
    bool estimated; /* BPF reads it, but not during a rest */
    bool ungrouped; /* of a leader: its weak group did not fit */
    /* Since the timing was last read, on all CPUs; only on kernels where BPF cannot read the
     * timing. */
    uint64_t enabled_ns, running_ns;
};

struct kt_count_reading {
    uint64_t value, enabled_ns, running_ns;
};

/* A descriptor that user space reads too. */
struct kt_count_handle {
    int fd, cpu, socket;
    uint32_t pmu; /* of an uncore box */
    size_t event;
    struct kt_count_reading last;
};

/* A zeroed one may be closed. It borrows the list and the programs. */
struct kt_count_events {
    const struct kt_event_list *list;
    const struct kt_count_programs *programs;
    struct kt_notices notices;
    struct kt_count_event *states;
    uint32_t slots;
    struct kt_cpu_set open_on;
    KT_VEC(struct kt_count_handle) core, uncore;
};

/* Gives out the slots; nothing is opened yet. */
int kt_count_events_plan(struct kt_count_events *events, const struct kt_counter_options *options,
                         struct kt_error *err);

/* Which events need a program at switches: not those that are unsupported or in the census. */
enum kt_count_need {
    KT_NEED_NONE,
    KT_NEED_ESTIMATED, /* only estimated ones */
    KT_NEED_EXACT,
};

enum kt_count_need kt_count_events_need(const struct kt_count_events *events,
                                        const struct kt_cpu_set *online);

int kt_count_events_open(struct kt_count_events *events, const struct kt_count_programs *programs,
                         const struct kt_cpu_set *online, struct kt_error *err);
void kt_count_events_close(struct kt_count_events *events);

void kt_count_events_read_timing(struct kt_count_events *events);

/* Opens events on CPUs that are new or have been offline, whose old ones stay dead. */
int kt_count_events_reopen(struct kt_count_events *events, const struct kt_cpu_set *online,
                           struct kt_error *err);

/* What the handle has counted since this was last called. False if it cannot be read. */
bool kt_count_handle_advance(struct kt_count_handle *handle, struct kt_count_reading *change);

static inline bool kt_count_event_unsupported(const struct kt_count_event *state)
{
    return (state->source == KT_SOURCE_SLOT || state->source == KT_SOURCE_UNCORE) && !state->opened;
}

#endif
