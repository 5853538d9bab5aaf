/*
 * Turns what the kernel has summed into a table of counts. The sums come from the programs at
 * switches (count/programs.h) or, where nothing needs those, from the census (count/census.h).
 * Where only estimated events need the programs there are both, so that the programs can be taken
 * away for a rest: they give those events, and the census all else.
 */
#include "collect/counter.h"

#include <string.h>

#include "base/util.h"
#include "collect/count/census.h"
#include "collect/count/events.h"
#include "collect/count/memory.h"
#include "collect/count/programs.h"
#include "collect/count/sums.h"

#define BY_PLACE (KT_BY_CPU | KT_BY_CORE | KT_BY_SOCKET)

struct cpu {
    struct kt_cpu_place place;
    bool placed;
    uint64_t failed_reads; /* that have been reported */
};

struct kt_counter {
    struct kt_scope *scope;
    struct kt_counter_options options;
    struct kt_census *census;          /* may be NULL */
    struct kt_count_programs programs; /* may be zeroed */
    struct kt_count_events events;
    struct kt_count_memory memory;
    struct cpu *cpus;
    struct kt_cpu_set online; /* at the last drain */
    unsigned generation;
    uint64_t drained_ns, drained_unix_ns;
    uint64_t unseen;      /* the CPUs' sum, at the last drain */
    bool resting, rested; /* now; at some time since the last drain */
    bool told_shares;
};

struct drain {
    struct kt_counter *counter;
    struct kt_counts *counts;
    bool partial; /* the programs missed some of the span, so the census tells how long it was */
};

/* Where a row of sums comes from. */
enum origin {
    FROM_PROGRAMS,
    FROM_CENSUS,
};

KT_DEFINE_CLEANUP(struct kt_counter, kt_counter_free)

static struct kt_count_key key_on(const struct kt_counter *counter, enum kt_row_kind kind, int cpu)
{
    const struct kt_cpu_place *place = &counter->cpus[cpu].place;

    return (struct kt_count_key){
        .kind = kind, .cpu = cpu, .socket = place->socket, .die = place->die, .core = place->core};
}

static int add_row(const struct drain *drain, const struct kt_count_key *key,
                   const struct count_row *from, enum origin origin, struct kt_error *err)
{
    const bool both = drain->counter->programs.settings.only_estimates;
    const bool has_times = origin == FROM_CENSUS || !both;
    const struct kt_count_events *events = &drain->counter->events;
    struct kt_count_row *row = kt_counts_row(drain->counts, key);

    if (!row)
        return kt_fail_memory(err);
    row->cpu_ns += has_times ? from->times.run_ns : 0;
    for (size_t i = 0; i < drain->counts->event_count; i++) {
        const struct kt_count_event *state = &events->states[i];
        struct kt_count count = {0};
        if (both && state->opened)
            count = origin == FROM_CENSUS ? kt_count_census_part(from, drain->partial)
                                          : kt_count_programs_part(state, from, drain->partial);
        else if (has_times)
            count = kt_count_of(state, from);
        kt_count_add(&row->counts[i], &count);
    }
    return 0;
}

/* The key borrows from `cgroup`. */
static void name_cgroup(const struct drain *drain, uint64_t id, struct kt_cgroup_info *cgroup,
                        struct kt_count_key *key)
{
    kt_scope_describe(drain->counter->scope, id, cgroup);
    key->cgroup = cgroup->path;
    key->labels = kt_workload_labels(&cgroup->workload);
}

static int take_row(void *context, const void *key_bytes, const void *value, struct kt_error *err)
{
    const struct drain *drain = context;
    const struct count_key *from = key_bytes;
    const bool idle = from->owner == COUNT_IDLE;
    struct kt_count_key key =
        key_on(drain->counter, idle ? KT_ROW_IDLE : KT_ROW_TASKS, (int)from->cpu);
    char comm[sizeof(from->comm.text) + 1] = "";
    struct kt_cgroup_info cgroup;

    if (!idle) {
        key.comm = memcpy(comm, from->comm.text, sizeof(from->comm.text));
        if (from->cgroup)
            name_cgroup(drain, from->cgroup, &cgroup, &key);
        key.pid = (int)from->pid;
        key.tid = (int)from->tid;
        key.started = from->started;
    }
    return add_row(drain, &key, value, FROM_PROGRAMS, err);
}

static int take_rows(struct drain *drain, unsigned generation, struct kt_error *err)
{
    const struct kt_count_programs *programs = &drain->counter->programs;
    struct count_row *lost = kt_count_lost_row(programs, generation);

    if (kt_count_programs_drain(programs, generation, take_row, drain, err))
        return -1;
    if (lost->wall_ns &&
        add_row(drain, &(struct kt_count_key){.kind = KT_ROW_LOST}, lost, FROM_PROGRAMS, err))
        return -1;
    memset(lost, 0, programs->row_size);
    return 0;
}

/* Turns every CPU to the other generation, and learns which have just gone offline. */
static int flush(struct kt_counter *counter, struct kt_error *err)
{
    counter->generation ^= 1;
    for (int cpu = 0; cpu < counter->programs.cpu_limit; cpu++) {
        struct count_cpu *state = kt_count_cpu(&counter->programs, cpu);
        const int flushed =
            kt_cpu_set_has(&counter->online, cpu)
                ? kt_count_programs_flush(&counter->programs, cpu, counter->generation, err)
                : 0;
        if (flushed < 0)
            return -1;
        if (!flushed) {
            /* No program runs there, so its flush is done from here. */
            kt_cpu_set_remove(&counter->online, cpu);
            state->generation = counter->generation;
            state->idle_ns = KT_MAX(state->unclaimed_ns, 0);
            state->unclaimed_ns = 0;
        } else if (!counter->cpus[cpu].placed && counter->programs.settings.by_cpu) {
            counter->cpus[cpu].place = kt_cpu_place(cpu);
            counter->cpus[cpu].placed = true;
        }
    }
    return 0;
}

/* The CPUs are flushed one by one, so only their mean makes their times add up to the span. */
static uint64_t flushed_ns(const struct kt_counter *counter)
{
    const uint64_t count = kt_cpu_set_count(&counter->online);
    uint64_t mean = 0;

    for (int cpu = -1; (cpu = kt_cpu_set_next(&counter->online, cpu)) >= 0;)
        mean += kt_count_cpu(&counter->programs, cpu)->flushed_ns / count;
    return mean;
}

static int add_idle(const struct drain *drain, const struct kt_count_key *key, uint64_t idle_ns,
                    struct kt_error *err)
{
    if (kt_scope_kind(drain->counter->scope) != KT_TARGET_MACHINE)
        return 0;

    struct kt_count_row *idle = kt_counts_row(drain->counts, key);
    if (!idle)
        return kt_fail_memory(err);
    idle->cpu_ns += idle_ns;
    return 0;
}

static int take_cpus(const struct drain *drain, struct kt_error *err)
{
    struct kt_counter *counter = drain->counter;

    for (int cpu = 0; cpu < counter->programs.cpu_limit; cpu++) {
        const struct count_cpu *state = kt_count_cpu(&counter->programs, cpu);
        const uint64_t failed_reads = state->failed_reads;
        drain->counts->failed_reads += failed_reads - counter->cpus[cpu].failed_reads;
        counter->cpus[cpu].failed_reads = failed_reads;
        const struct kt_count_key key = key_on(counter, KT_ROW_IDLE, cpu);
        if (!counter->census && (state->idle_ns || kt_cpu_set_has(&counter->online, cpu)) &&
            add_idle(drain, &key, state->idle_ns, err))
            return -1;
    }
    return 0;
}

static int take_uncore(const struct drain *drain, struct kt_error *err)
{
    KT_VEC_EACH (handle, &drain->counter->events.uncore) {
        const struct kt_count_key key = {.kind = KT_ROW_UNCORE, .socket = handle->socket};
        struct kt_count_row *row = kt_counts_row(drain->counts, &key);
        struct kt_count_reading change;
        if (!row)
            return kt_fail_memory(err);
        if (!kt_count_handle_advance(handle, &change)) {
            drain->counts->failed_reads++;
            continue;
        }
        const struct kt_count count = {change.value, change.enabled_ns, change.running_ns,
                                       change.running_ns ? KT_COUNT_COUNTED : KT_COUNT_NOT_COUNTED};
        kt_count_add(&row->counts[handle->event], &count);
    }
    return 0;
}

/* Rows that are known without anything having run: the total, each CPU, each named cgroup. */
static int add_expected_rows(const struct drain *drain, struct kt_error *err)
{
    const struct kt_counter *counter = drain->counter;
    const unsigned by = drain->counts->by;
    struct kt_count_key key = {0};

    if (by == KT_BY_CGROUP) {
        for (size_t i = 0; (key.cgroup = kt_scope_target_cgroup(counter->scope, i)); i++) {
            key.labels = kt_scope_target_labels(counter->scope, i);
            if (!kt_counts_row(drain->counts, &key))
                return kt_fail_memory(err);
        }
    } else if (!(by & ~BY_PLACE)) {
        for (int cpu = -1; (cpu = kt_cpu_set_next(&counter->online, cpu)) >= 0;) {
            key = key_on(counter, KT_ROW_TASKS, cpu);
            if (!kt_counts_row(drain->counts, &key))
                return kt_fail_memory(err);
        }
    }
    return 0;
}

static void mark_unsupported(const struct drain *drain)
{
    for (size_t i = 0; i < drain->counts->event_count; i++)
        if (kt_count_event_unsupported(&drain->counter->events.states[i]))
            KT_VEC_EACH (row, &drain->counts->rows)
                row->counts[i].state = KT_COUNT_NOT_SUPPORTED;
}

static void tell_shares(struct kt_counter *counter)
{
    for (size_t i = 0; i < counter->options.events->events.count && !counter->told_shares; i++) {
        const struct kt_count_event *state = &counter->events.states[i];
        if (state->running_ns >= state->enabled_ns)
            continue;
        counter->told_shares = true;
        kt_notice(&counter->options.notices,
                  "this kernel hides from BPF when an event ran, so all rows are scaled by the "
                  "machine's running share; count fewer events to avoid scaling");
    }
}

static int drain_programs(struct drain *drain, struct kt_error *err)
{
    struct kt_counter *counter = drain->counter;

    kt_count_events_read_timing(&counter->events);
    if (take_uncore(drain, err) || take_rows(drain, counter->generation ^ 1, err) ||
        take_cpus(drain, err))
        return -1;
    return kt_count_events_reopen(&counter->events, &counter->online, err);
}

static int add_census_row(const struct drain *drain, const struct kt_count_key *key,
                          const struct census_row *from, struct kt_error *err)
{
    const __u64 *totals = from->totals;
    const struct count_row row = {
        .wall_ns = totals[CENSUS_RUN_NS],
        .switches = totals[CENSUS_SWITCHES],
        .times = {totals[CENSUS_RUN_NS], totals[CENSUS_USER_NS], totals[CENSUS_SYSTEM_NS]}};

    return add_row(drain, key, &row, FROM_CENSUS, err);
}

static int take_census_row(void *context, const void *id, const void *row, struct kt_error *err)
{
    const struct drain *drain = context;
    struct kt_count_key key = {0};
    struct kt_cgroup_info cgroup;

    name_cgroup(drain, *(const uint64_t *)id, &cgroup, &key);
    return add_census_row(drain, &key, row, err);
}

static int drain_census(struct drain *drain, struct kt_error *err)
{
    struct kt_census_rest rest;

    if (kt_census_drain(drain->counter->census, take_census_row, drain, &rest, err))
        return -1;
    drain->counts->failed_reads += rest.unlisted;
    if (rest.lost.totals[CENSUS_RUN_NS] &&
        add_census_row(drain, &(struct kt_count_key){.kind = KT_ROW_LOST}, &rest.lost, err))
        return -1;
    return add_idle(drain, &(struct kt_count_key){.kind = KT_ROW_IDLE}, rest.idle_ns, err);
}

/* Call it once for each drain, after the flush. */
static bool span_is_partial(struct kt_counter *counter)
{
    const uint64_t unseen = counter->unseen;
    const bool rested = counter->rested;

    counter->unseen = 0;
    for (int cpu = 0; cpu < counter->programs.cpu_limit; cpu++)
        counter->unseen += kt_count_cpu(&counter->programs, cpu)->unseen;
    counter->rested = counter->resting;
    return rested || counter->unseen != unseen;
}

int kt_counter_drain(struct kt_counter *counter, struct kt_counts *counts, struct kt_error *err)
{
    struct drain drain = {.counter = counter, .counts = counts};

    if (counts->event_count != counter->options.events->events.count)
        return kt_fail(err, "the table of counts was made for other events");
    if (kt_cpus_online(&counter->online, err) ||
        (counter->census && kt_census_take(counter->census, err)) ||
        (counter->programs.bpf && flush(counter, err)))
        return -1;
    drain.partial = span_is_partial(counter);

    const uint64_t now =
        counter->census ? kt_census_taken_ns(counter->census) : flushed_ns(counter);
    const uint64_t span_ns = now - counter->drained_ns;
    if (!counts->start_unix_ns)
        counts->start_unix_ns = counter->drained_unix_ns;
    counts->elapsed_ns += span_ns;
    counts->cpu_count = KT_MAX(counts->cpu_count, kt_cpu_set_count(&counter->online));
    counter->drained_ns += span_ns;
    counter->drained_unix_ns = kt_clock_ns(CLOCK_REALTIME);

    if (add_expected_rows(&drain, err) || (counter->census && drain_census(&drain, err)) ||
        (counter->programs.bpf && drain_programs(&drain, err)))
        return -1;
    if (counter->options.memory &&
        kt_count_memory_charge(&counter->memory, counter->scope, span_ns, counts, err))
        return -1;
    mark_unsupported(&drain);
    tell_shares(counter);
    return 0;
}

/* The first drain sets every baseline, and what it finds is from before the start. */
static int start(struct kt_counter *counter, struct kt_error *err)
{
    KT_CLEANUP(kt_counts_free) struct kt_counts before;

    kt_counts_init(&before, counter->options.by, counter->options.events->events.count);
    if (counter->options.memory &&
        kt_count_memory_charge(&counter->memory, counter->scope, 0, &before, err))
        return -1;
    return kt_counter_drain(counter, &before, err);
}

static int open_programs(struct kt_counter *counter, struct kt_error *err)
{
    struct kt_count_programs *programs = &counter->programs;

    if (kt_count_programs_load(programs, counter->scope, &counter->options, counter->events.slots,
                               counter->census, err))
        return -1;
    counter->cpus = calloc(KT_MAX(programs->cpu_limit, 1), sizeof(*counter->cpus));
    if (!counter->cpus)
        return kt_fail_memory(err);
    if (kt_count_programs_attach(programs, counter->scope, err) ||
        kt_cpus_online(&counter->online, err))
        return -1;
    return kt_count_events_open(&counter->events, programs, &counter->online, err);
}

static int open_sources(struct kt_counter *counter, struct kt_error *err)
{
    const bool census_suits = counter->options.rare_drains && counter->options.by == KT_BY_CGROUP &&
                              kt_census_suits(counter->scope);
    const enum kt_count_need need =
        census_suits ? kt_count_events_need(&counter->events, &counter->online) : KT_NEED_EXACT;

    if (need != KT_NEED_EXACT && kt_census_open(counter->scope, &counter->census, err))
        return -1;
    return need == KT_NEED_NONE ? 0 : open_programs(counter, err);
}

int kt_counter_open(struct kt_scope *scope, const struct kt_counter_options *options,
                    struct kt_counter **counter, struct kt_error *err)
{
    static const struct kt_event_list no_events;
    KT_CLEANUP(kt_counter_freep) struct kt_counter *made = calloc(1, sizeof(*made));

    if (!made)
        return kt_fail_memory(err);
    made->scope = scope;
    made->options = *options;
    if (!options->events)
        made->options.events = &no_events;
    if (kt_count_events_plan(&made->events, &made->options, err) ||
        kt_cpus_online(&made->online, err) || open_sources(made, err) || start(made, err))
        return -1;
    *counter = KT_TAKE(made);
    return 0;
}

void kt_counter_free(struct kt_counter *counter)
{
    if (!counter)
        return;
    kt_census_free(counter->census);
    kt_count_programs_close(&counter->programs);
    kt_count_events_close(&counter->events);
    kt_count_memory_free(&counter->memory);
    free(counter->cpus);
    free(counter);
}

bool kt_counter_can_rest(const struct kt_counter *counter)
{
    for (size_t i = 0; i < counter->options.events->events.count; i++)
        if (counter->events.states[i].estimated && counter->events.states[i].opened)
            return true;
    return false;
}

int kt_counter_rest(struct kt_counter *counter, bool resting, struct kt_error *err)
{
    if (resting == counter->resting || !kt_counter_can_rest(counter))
        return 0;
    counter->resting = resting;
    counter->rested = true;
    return kt_count_programs_rest(&counter->programs, resting, err);
}

struct kt_counter_cost kt_counter_cost(const struct kt_counter *counter)
{
    struct kt_counter_cost cost = {.census_ns =
                                       counter->census ? kt_census_busy_ns(counter->census) : 0};

    for (int cpu = 0; cpu < counter->programs.cpu_limit; cpu++)
        cost.switches_ns += kt_count_cpu(&counter->programs, cpu)->busy_ns;
    return cost;
}

uint64_t kt_counter_map_bytes(const struct kt_counter *counter)
{
    return (counter->census ? kt_census_map_bytes(counter->census) : 0) +
           (counter->programs.bpf ? kt_count_programs_bytes(&counter->programs) : 0);
}
