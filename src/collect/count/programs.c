/* Loads bpf/count.bpf.c with the hooks that the run needs, and runs its programs on other CPUs. */
#include "collect/count/programs.h"

#include <errno.h>
#include <sched.h>
#include <string.h>

#include "base/util.h"
#include "collect/kernel_types.h"
#include "scope_format.h"

#include "count.skel.h"

#define DEFAULT_ROWS 16384
#define MAX_SEATED_SLOTS 16   /* with more, reading them costs far more than finding the row */
#define RENAME_US 100         /* a new name is announced before it is stored */
#define ROW_BUDGET (64 << 20) /* bytes of values in one generation, unless max_rows says more */

static bool wants_modes(const struct kt_event_list *list)
{
    KT_VEC_EACH (event, &list->events)
        if (event->kind == KT_EVENT_USER_TIME || event->kind == KT_EVENT_SYSTEM_TIME)
            return true;
    return false;
}

static uint32_t row_count(const struct kt_count_programs *programs, uint32_t asked)
{
    const struct count_settings *settings = &programs->settings;
    const uint32_t places = settings->by_cpu ? programs->cpu_limit : 1;

    if (asked)
        return asked;
    if (!settings->by_cgroup && !settings->by_comm)
        return 2 * places; /* tasks and idle */
    /* More CPUs start more tasks, and spread each key over more rows. */
    const uint32_t growth = settings->by_pid || settings->by_cpu ? programs->cpu_limit / 16 : 0;
    return KT_MIN((size_t)DEFAULT_ROWS * (1 + growth), ROW_BUDGET / programs->row_size);
}

static size_t seat_size(const struct kt_count_programs *programs)
{
    return sizeof(struct count_seat) + programs->row_size;
}

static uint32_t seat_count(const struct count_settings *settings, uint32_t asked_rows)
{
    return settings->by_comm || settings->slots > MAX_SEATED_SLOTS || asked_rows ? 0 : COUNT_SEATS;
}

static int try_load(struct kt_count_programs *programs, const struct kt_scope *scope, uint32_t rows,
                    bool takes_turns, struct kt_error *err)
{
    const uint32_t counters = KT_MAX(programs->cpu_limit * programs->settings.slots, 1);
    KT_CLEANUP(kt_kernel_types_close) struct kt_kernel_types types = {0};

    count_bpf__destroy(programs->bpf);
    if (KT_OPEN_FITTED(count_bpf, programs->bpf, &types, err))
        return -1;

    struct count_bpf *bpf = programs->bpf;
    bpf->rodata->settings = programs->settings;
    bpf_map__set_max_entries(bpf->maps.cpus, programs->cpu_limit);
    bpf_map__set_max_entries(bpf->maps.counters, counters);
    bpf_map__set_max_entries(bpf->maps.baselines, counters);
    bpf_map__set_max_entries(bpf->maps.rows_0, rows);
    bpf_map__set_max_entries(bpf->maps.rows_1, rows);
    bpf_map__set_value_size(bpf->maps.rows_0, programs->row_size);
    bpf_map__set_value_size(bpf->maps.rows_1, programs->row_size);
    bpf_map__set_value_size(bpf->maps.spare_rows, programs->row_size);
    bpf_map__set_max_entries(bpf->maps.seats,
                             KT_MAX(programs->cpu_limit * 2 * programs->settings.seats, 1));
    bpf_map__set_value_size(bpf->maps.seats, seat_size(programs));
    bpf_program__set_autoload(bpf->progs.count_take_turn, takes_turns);
    bpf_program__set_autoload(bpf->progs.count_arrival, !programs->settings.only_estimates);
    bpf_program__set_autoload(bpf->progs.count_rename, programs->settings.by_comm);
    return kt_scope_load(scope, bpf->obj, err);
}

int kt_count_programs_load(struct kt_count_programs *programs, const struct kt_scope *scope,
                           const struct kt_counter_options *options, uint32_t slots,
                           bool only_estimates, struct kt_error *err)
{
    const unsigned by = options->by;

    programs->settings = (struct count_settings){
        .slots = slots,
        .by_cgroup = !!(by & KT_BY_CGROUP),
        .by_pid = !!(by & (KT_BY_PID | KT_BY_TID)),
        .by_tid = !!(by & KT_BY_TID),
        .by_comm = !!(by & (KT_BY_PID | KT_BY_TID | KT_BY_COMM)),
        .by_cpu = !!(by & (KT_BY_CPU | KT_BY_CORE | KT_BY_SOCKET)),
        .split_modes = wants_modes(options->events),
        .reads_timing = true,
        .only_estimates = only_estimates,
    };
    programs->settings.seats = seat_count(&programs->settings, options->max_rows);
    programs->row_size = sizeof(struct count_row) + slots * sizeof(struct count_sum);
    programs->cpu_limit = kt_bpf_possible_cpus(err);
    if (programs->cpu_limit < 0)
        return -1;
    programs->settings.cpu_count = programs->cpu_limit;

    const uint32_t rows = row_count(programs, options->max_rows);
    if (try_load(programs, scope, rows, options->estimated, err)) {
        /* Linux 6.12.122 refuses bpf_perf_event_read_value, and only the verifier can tell. */
        programs->settings.reads_timing = false;
        if (try_load(programs, scope, rows, options->estimated, err))
            return -1;
    }
    if (kt_bpf_view_open(&programs->cpus, programs->bpf->maps.cpus, err) ||
        kt_bpf_view_open(&programs->baselines, programs->bpf->maps.baselines, err) ||
        kt_bpf_view_open(&programs->seats, programs->bpf->maps.seats, err))
        return -1;
    return kt_bpf_view_open(&programs->spare_rows, programs->bpf->maps.spare_rows, err);
}

/* Interrupts `cpu` to run the program there. */
static int run_on(const struct bpf_program *program, int cpu, uint64_t argument)
{
    struct bpf_test_run_opts run = {.sz = sizeof(run),
                                    .ctx_in = &argument,
                                    .ctx_size_in = sizeof(argument),
                                    .flags = BPF_F_TEST_RUN_ON_CPU,
                                    .cpu = cpu};
    int failure;

    while (!(failure = bpf_prog_test_run_opts(bpf_program__fd(program), &run)) &&
           run.retval == COUNT_AGAIN)
        sched_yield();
    return failure;
}

/* A CPU that cannot be reached has gone offline, and its task with it. */
static int check_stale_cpus(void *context, void *record, size_t size)
{
    const struct kt_count_programs *programs = context;

    (void)record, (void)size;
    for (int cpu = 0; cpu < programs->cpu_limit; cpu++) {
        if (!__atomic_exchange_n(&kt_count_cpu(programs, cpu)->stale, false, __ATOMIC_SEQ_CST))
            continue;
        if (programs->settings.by_comm)
            usleep(RENAME_US);
        run_on(programs->bpf->progs.count_check, cpu, 0);
    }
    return 0;
}

static int attach_to_switches(struct kt_count_programs *programs, struct kt_error *err)
{
    if (!programs->switches)
        programs->switches = bpf_program__attach(programs->bpf->progs.count_switch);
    return programs->switches ? 0 : kt_bpf_fail(err, errno, "attach to the scheduler's switches");
}

int kt_count_programs_attach(struct kt_count_programs *programs, const struct kt_scope *scope,
                             struct kt_error *err)
{
    const struct count_bpf *bpf = programs->bpf;
    const enum kt_target_kind kind = kt_scope_kind(scope);
    const bool cgroups = programs->settings.by_cgroup || kind == KT_TARGET_CGROUPS;
    const bool names = programs->settings.by_comm;
    const struct {
        bool needed;
        const struct bpf_program *program;
        const char *tracepoint; /* NULL for the one in its section's name */
    } hooks[KT_COUNT_HOOKS] = {
        {true, bpf->progs.count_hotplug, NULL},
        {!programs->settings.only_estimates, bpf->progs.count_arrival, NULL},
        {names, bpf->progs.count_rename, NULL},
        {kind == KT_TARGET_COMMAND || names, bpf->progs.count_check, "sched_process_exec"},
        {cgroups, bpf->progs.count_move, NULL},
    };

    if ((cgroups || names) &&
        kt_listener_open(bpf->maps.bell, check_stale_cpus, programs, &programs->listener, err))
        return -1;
    if (attach_to_switches(programs, err))
        return -1;
    for (size_t i = 0; i < KT_COUNT_HOOKS; i++) {
        if (!hooks[i].needed)
            continue;
        programs->links[i] =
            hooks[i].tracepoint
                ? bpf_program__attach_raw_tracepoint(hooks[i].program, hooks[i].tracepoint)
                : bpf_program__attach(hooks[i].program);
        /* sched_exit_tp came with Linux 6.16. */
        if (!programs->links[i] &&
            (errno != ENOENT || hooks[i].program != bpf->progs.count_arrival))
            return kt_bpf_fail(err, errno, "attach to the scheduler's tracepoints");
    }
    return 0;
}

void kt_count_programs_close(struct kt_count_programs *programs)
{
    bpf_link__destroy(programs->switches);
    for (size_t i = 0; i < KT_COUNT_HOOKS; i++)
        bpf_link__destroy(programs->links[i]);
    kt_listener_free(programs->listener);
    kt_bpf_view_close(&programs->cpus);
    kt_bpf_view_close(&programs->baselines);
    kt_bpf_view_close(&programs->spare_rows);
    kt_bpf_view_close(&programs->seats);
    count_bpf__destroy(programs->bpf);
}

int kt_count_programs_flush(const struct kt_count_programs *programs, int cpu, uint64_t generation,
                            struct kt_error *err)
{
    if (!run_on(programs->bpf->progs.count_flush, cpu, generation))
        return 1;
    return errno == ENXIO ? 0 : kt_bpf_fail(err, errno, "read the counters of a CPU");
}

int kt_count_programs_rest(struct kt_count_programs *programs, bool resting, struct kt_error *err)
{
    if (attach_to_switches(programs, err))
        return -1;
    for (int cpu = 0; cpu < programs->cpu_limit; cpu++) {
        if (!run_on(programs->bpf->progs.count_take_turn, cpu, resting))
            continue;
        if (errno != ENXIO)
            return kt_bpf_fail(err, errno, "read the counters of a CPU");
        /* It is offline, and its events will be opened afresh. */
        kt_count_cpu(programs, cpu)->turn = resting ? COUNT_RESTING : COUNT_ON;
    }
    if (resting && programs->settings.only_estimates)
        bpf_link__destroy(KT_TAKE(programs->switches));
    return 0;
}

int kt_count_programs_install(const struct kt_count_programs *programs, int cpu, uint32_t slot,
                              int fd, struct kt_error *err)
{
    const uint32_t index = cpu * programs->settings.slots + slot;

    if (bpf_map_update_elem(bpf_map__fd(programs->bpf->maps.counters), &index, &fd, BPF_ANY))
        return kt_bpf_fail(err, errno, "give a counter to BPF");
    return 0;
}

int kt_count_programs_drain(const struct kt_count_programs *programs, unsigned generation,
                            kt_bpf_visitor *visit, void *context, struct kt_error *err)
{
    const size_t size = seat_size(programs), seats = programs->settings.seats;

    for (size_t cpu = 0; cpu < (size_t)programs->cpu_limit; cpu++) {
        char *const first = (char *)programs->seats.values + (cpu * 2 + generation) * seats * size;
        for (size_t i = 0; i < seats; i++) {
            struct count_seat *seat = (struct count_seat *)(first + i * size);
            if (seat->owner == COUNT_NOBODY)
                continue;
            const struct count_key key = {.cgroup = seat->cgroup,
                                          .cpu = programs->settings.by_cpu ? cpu : 0,
                                          .owner = seat->owner};
            if (visit(context, &key, seat + 1, err))
                return -1;
            memset(seat, 0, size);
        }
    }
    return kt_bpf_drain(generation ? programs->bpf->maps.rows_1 : programs->bpf->maps.rows_0, visit,
                        context, err);
}

uint64_t kt_count_programs_bytes(const struct kt_count_programs *programs)
{
    return kt_bpf_object_bytes(programs->bpf->obj);
}
