#include "collect/sample/program.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "collect/kernel_types.h"
#include "collect/read/protocol.h"
#include "scope_format.h"

#include "sample.skel.h"

/* A tail call stays within one type of program, so each has a native stage and a table of stages.
 */
struct stage_type {
    const struct bpf_program *native;
    const struct bpf_map *table;
};

static struct stage_type stage_type_of(const struct sample_bpf *skeleton,
                                       const struct bpf_program *stage)
{
    switch (bpf_program__type(stage)) {
    case BPF_PROG_TYPE_PERF_EVENT:
        return (struct stage_type){skeleton->progs.overflow_stage, skeleton->maps.overflow_stages};
    case BPF_PROG_TYPE_TRACEPOINT:
        return (struct stage_type){skeleton->progs.trace_stage, skeleton->maps.trace_stages};
    case BPF_PROG_TYPE_KPROBE:
        return (struct stage_type){skeleton->progs.probe_stage, skeleton->maps.probe_stages};
    default:
        return (struct stage_type){skeleton->progs.raw_stage, skeleton->maps.raw_stages};
    }
}

/* Puts a stage in its table, if it is loaded. */
static int enter_stage(const struct sample_bpf *skeleton, const struct bpf_program *stage,
                       uint32_t kind, struct kt_error *err)
{
    const int fd = bpf_program__fd(stage),
              table = bpf_map__fd(stage_type_of(skeleton, stage).table);

    if (fd >= 0 && bpf_map_update_elem(table, &kind, &fd, BPF_ANY))
        return kt_bpf_fail(err, errno, "join the sampler's stages");
    return 0;
}

/*
 * An overflow and a switch each interrupt any other sample, but never their own like. A tracepoint
 * can be hit inside another, or while a preempted task is in one.
 */
static uint32_t slots_per_cpu(const struct kt_sample_plan *plan)
{
    const bool has_hits = kt_sample_plan_has(plan, KT_ROLE_TRACEPOINT) ||
                          kt_sample_plan_has(plan, KT_ROLE_PROBE) || plan->settings.holds;

    return kt_sample_plan_has(plan, KT_ROLE_OVERFLOW) + plan->options.off_cpu +
           has_hits * (KT_MAX_SLOTS_PER_CPU - 2);
}

static void set_filter(struct kt_sample_filter *filter, const struct kt_task_filter *tasks)
{
    static_assert(sizeof(filter->tids) == sizeof(tasks->tids), "threads must fit");
    static_assert(sizeof(filter->cpus) == sizeof(tasks->cpus), "CPUs must fit");

    *filter = (struct kt_sample_filter){.by_user = tasks->by_user,
                                        .by_cpu = kt_cpu_set_count(&tasks->cpus) > 0,
                                        .tid_count = (__u8)tasks->tid_count,
                                        .uid = tasks->uid};
    memcpy(filter->tids, tasks->tids, sizeof(filter->tids));
    memcpy(filter->cpus, &tasks->cpus, sizeof(filter->cpus));
}

static void configure(struct kt_sample_program *program, const struct kt_sample_plan *plan)
{
    struct sample_bpf *skeleton = program->skeleton;
    struct kt_sample_settings *settings = &program->settings;
    const bool overflows = kt_sample_plan_has(plan, KT_ROLE_OVERFLOW);
    const bool tracepoints = kt_sample_plan_has(plan, KT_ROLE_TRACEPOINT);
    const bool probes = kt_sample_plan_has(plan, KT_ROLE_PROBE);
    const bool pages = plan->options.memory, heap = plan->options.heap_pid_count;
    const bool off_cpu = plan->options.off_cpu, sampled = plan->settings.samples_waits;

    *settings = plan->settings;
    settings->most_rows = plan->options.max_stacks;
    /* The CPUs may all add a row at the very moment that the last one is given out. */
    settings->row_slots = settings->most_rows / 2 * 3 + 2 * settings->cpu_count;
    /* Rows of an even size straddle fewer cache lines. */
    settings->row_words = (1 + settings->key_words + settings->value_words + 1) & ~1U;
    settings->slots_per_cpu = slots_per_cpu(plan);
    arc4random_buf(&settings->seed, sizeof(settings->seed));
    skeleton->rodata_sample->settings = *settings;
    skeleton->rodata->page_shift = (uint32_t)__builtin_ctzl((unsigned long)getpagesize());
    skeleton->rodata->node_map = plan->nodes;
    if (plan->options.tasks)
        set_filter(&skeleton->rodata->filter, plan->options.tasks);
    skeleton->bss->control.stopped = true;
    skeleton->bss->control.began_ns = UINT64_MAX;
    skeleton->bss->control.last_file_id = KT_VDSO_FILE;
    program->identify_slot = settings->cpu_count * settings->slots_per_cpu + KT_SLOT_IDENTIFY;

    bpf_map__set_max_entries(skeleton->maps.rows, 2 * settings->row_slots);
    bpf_map__set_value_size(skeleton->maps.rows, 8 * settings->row_words);
    bpf_map__set_max_entries(skeleton->maps.bell, (uint32_t)getpagesize());
    bpf_map__set_max_entries(skeleton->maps.scratches,
                             settings->cpu_count * settings->slots_per_cpu + KT_SPARE_SLOT_COUNT);
    bpf_map__set_max_entries(skeleton->maps.layouts, plan->max_files);
    bpf_map__set_max_entries(skeleton->maps.foreign_copies, off_cpu ? KT_MAX_FOREIGN_RANGES : 1);
    bpf_map__set_max_entries(skeleton->maps.cpus, settings->cpu_count);
    bpf_map__set_max_entries(skeleton->maps.ring, plan->ring_bytes);
    bpf_map__set_max_entries(skeleton->maps.seen, settings->seen_mask + 1);
    bpf_map__set_max_entries(skeleton->maps.files, plan->max_files);
    bpf_map__set_max_entries(skeleton->maps.threads, plan->max_threads);
    bpf_map__set_max_entries(skeleton->maps.turn_logs, off_cpu ? settings->cpu_count : 1);
    if (sampled) {
        bpf_map__set_max_entries(skeleton->maps.chosen_waits, settings->cpu_count);
        bpf_map__set_max_entries(skeleton->maps.wait_debts, KT_WAIT_DEBTS);
    }
    bpf_map__set_max_entries(skeleton->maps.wait_bell,
                             sampled ? plan->ring_bytes / 16 : (uint32_t)getpagesize());
    bpf_map__set_max_entries(skeleton->maps.holdings, plan->max_holdings);
    bpf_map__set_max_entries(skeleton->maps.movers, pages ? 256 * settings->cpu_count : 1);
    bpf_map__set_autocreate(skeleton->maps.page_marks, pages);
    bpf_map__set_autocreate(skeleton->maps.page_cpus, pages);
    bpf_map__set_autocreate(skeleton->maps.recalled_stacks, pages);
    bpf_map__set_autocreate(skeleton->maps.heap_calls, heap);
    bpf_map__set_autocreate(skeleton->maps.heap_joined, heap);
    kt_pool_size(skeleton->maps.pool, settings->pool_words);
    if (settings->read_count)
        bpf_map__set_max_entries(skeleton->maps.members,
                                 settings->cpu_count * settings->event_count);

    bpf_program__set_autoload(skeleton->progs.on_overflow, overflows);
    bpf_program__set_autoload(skeleton->progs.overflow_stage, overflows);
    bpf_program__set_autoload(skeleton->progs.on_tracepoint, tracepoints);
    bpf_program__set_autoload(skeleton->progs.on_syscall, tracepoints);
    bpf_program__set_autoload(skeleton->progs.find_syscall, tracepoints);
    bpf_program__set_autoload(skeleton->progs.trace_stage, tracepoints);
    bpf_program__set_autoload(skeleton->progs.on_scope_switch, settings->read_count > 0);
    bpf_program__set_autoload(skeleton->progs.on_scope_exec, settings->read_count > 0);
    bpf_program__set_autoload(skeleton->progs.on_scope_arrival, settings->read_count > 0);
    bpf_program__set_autoload(skeleton->progs.flush_groups, settings->read_count > 0);
    bpf_program__set_autoload(skeleton->progs.on_switch, off_cpu && !sampled);
    bpf_program__set_autoload(skeleton->progs.on_waking, plan->options.wakers);
    bpf_program__set_autoload(skeleton->progs.on_sampled_switch, sampled);
    bpf_program__set_autoload(skeleton->progs.on_bell, sampled);
    bpf_program__set_autoload(skeleton->progs.on_birth, off_cpu);
    bpf_program__set_autoload(skeleton->progs.flush_waits, off_cpu);
    bpf_program__set_autoload(skeleton->progs.on_wakeup, off_cpu);
    bpf_program__set_autoload(skeleton->progs.raw_stage, off_cpu || pages);
    bpf_program__set_autoload(skeleton->progs.on_probe, probes);
    bpf_program__set_autoload(skeleton->progs.probe_stage, probes || heap);
    bpf_program__set_autoload(skeleton->progs.on_heap_call, heap);
    bpf_program__set_autoload(skeleton->progs.on_heap_return, heap);
    bpf_program__set_autoload(skeleton->progs.on_heap_birth, heap);
    bpf_program__set_autoload(skeleton->progs.on_heap_exec, heap);
    bpf_program__set_autoload(skeleton->progs.on_heap_exit, heap);
    bpf_program__set_autoload(skeleton->progs.list_measured, heap);
    bpf_program__set_autoload(skeleton->progs.on_page_alloc, pages);
    bpf_program__set_autoload(skeleton->progs.on_page_free, pages);
    bpf_program__set_autoload(skeleton->progs.on_move_begin, pages);
    bpf_program__set_autoload(skeleton->progs.on_move_end, pages);
    bpf_program__set_autoload(skeleton->progs.review_holdings, pages || heap);
    bpf_program__set_autoload(skeleton->progs.find_blocked, off_cpu);
    bpf_program__set_autoload(skeleton->progs.walk_blocked, off_cpu);
}

static uint64_t identify(const struct kt_sample_program *program, int fd)
{
    return kt_identity_of(fd, bpf_program__fd(program->skeleton->progs.identify),
                          program->identify_slot);
}

bool kt_sample_program_print_kernel(const void *context, uint64_t address,
                                    char text[KT_KERNEL_NAME_BYTES])
{
    const struct sample_bpf *skeleton = ((const struct kt_sample_program *)context)->skeleton;
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof(address));

    if (bpf_prog_test_run_opts(bpf_program__fd(skeleton->progs.name_kernel), &run) || !run.retval)
        return false;
    memcpy(text, skeleton->bss->kernel_name, KT_KERNEL_NAME_BYTES);
    return true;
}

static int check_region_walk(const struct kt_sample_program *program, struct kt_error *err)
{
    KT_AUTO_CLOSE int one = memfd_create("ktally", MFD_CLOEXEC);
    KT_AUTO_CLOSE int other = memfd_create("ktally", MFD_CLOEXEC);
    const uint64_t identity = identify(program, one);

    if (!identity || identity != identify(program, one) || identity == identify(program, other))
        return kt_fail(err, "cannot sample: this kernel lays out a process's mappings in a way "
                            "that ktally does not know; try a newer ktally");
    return 0;
}

int kt_sample_program_open(struct kt_sample_program *program, const struct kt_scope *scope,
                           const struct kt_sample_plan *plan, struct kt_error *err)
{
    KT_CLEANUP(kt_kernel_types_close) struct kt_kernel_types types = {0};

    if (KT_OPEN_FITTED(sample_bpf, program->skeleton, &types, err))
        return -1;

    struct sample_bpf *skeleton = program->skeleton;
    configure(program, plan);
    if (kt_gate_size(skeleton->maps.gate, err) || kt_scope_load(scope, skeleton->obj, err) ||
        kt_gate_open(&program->gate, skeleton->maps.gate, err) ||
        kt_bpf_view_open(&program->cpus, skeleton->maps.cpus, err) ||
        kt_bpf_view_open(&program->rows, skeleton->maps.rows, err) ||
        kt_pool_open(&program->pool, skeleton->maps.pool, err) ||
        kt_pool_reserve(&program->pool, plan->settings.unwind_mode == KT_UNWIND_TABLES, err))
        return -1;
    program->object = skeleton->obj;
    program->control = &skeleton->bss->control;
    program->threads = skeleton->maps.threads;
    program->wait_bell = skeleton->maps.wait_bell;
    program->flush_waits = skeleton->progs.flush_waits;
    program->flush_groups = skeleton->progs.flush_groups;
    program->holdings = skeleton->maps.holdings;
    program->review_holdings = skeleton->progs.review_holdings;
    program->on_page_alloc = skeleton->progs.on_page_alloc;
    program->on_heap_call = skeleton->progs.on_heap_call;
    program->on_heap_return = skeleton->progs.on_heap_return;
    program->heap_joined = skeleton->maps.heap_joined;
    program->on_probe = skeleton->progs.on_probe;
    program->bell = skeleton->maps.bell;
    program->files = skeleton->maps.files;
    program->members = skeleton->maps.members;
    program->ring = skeleton->maps.ring;
    program->layouts = skeleton->maps.layouts;
    program->foreign_copies = skeleton->maps.foreign_copies;
    program->identify_fd = bpf_program__fd(skeleton->progs.identify);
    program->walk_blocked = skeleton->progs.walk_blocked;
    program->on_syscall = skeleton->progs.on_syscall;
    program->find_syscall = skeleton->progs.find_syscall;
    program->on_overflow = skeleton->progs.on_overflow;
    program->on_tracepoint = skeleton->progs.on_tracepoint;

    if (enter_stage(skeleton, skeleton->progs.overflow_stage, KT_RUNTIME_NONE, err) ||
        enter_stage(skeleton, skeleton->progs.trace_stage, KT_RUNTIME_NONE, err) ||
        enter_stage(skeleton, skeleton->progs.probe_stage, KT_RUNTIME_NONE, err) ||
        enter_stage(skeleton, skeleton->progs.raw_stage, KT_RUNTIME_NONE, err))
        return -1;

    /* The rest are attached to events one by one, are stages, or are run from here. */
    struct bpf_program *each;
    bpf_object__for_each_program (each, program->object)
        bpf_program__set_autoattach(each, strchr(bpf_program__section_name(each), '/'));
    /* Its tracepoint came with Linux 6.16. */
    bpf_program__set_autoattach(skeleton->progs.on_scope_arrival, false);
    if (plan->settings.read_count)
        skeleton->links.on_scope_arrival = bpf_program__attach(skeleton->progs.on_scope_arrival);
    if (sample_bpf__attach(skeleton))
        return kt_bpf_fail(err, errno, "follow task switches");
    program->find_blocked = skeleton->links.find_blocked;
    program->list_measured = skeleton->links.list_measured;
    return check_region_walk(program, err);
}

int kt_sample_program_follow_waits(struct kt_sample_program *program, bool follows,
                                   struct kt_error *err)
{
    struct sample_bpf *skeleton = program->skeleton;

    if (follows)
        return sample_bpf__attach(skeleton) ? kt_bpf_fail(err, errno, "follow task switches") : 0;
    bpf_link__destroy(KT_TAKE(skeleton->links.on_sampled_switch));
    bpf_link__destroy(KT_TAKE(skeleton->links.on_wakeup));
    bpf_link__destroy(KT_TAKE(skeleton->links.on_birth));
    return 0;
}

KT_DEFINE_CLEANUP(struct bpf_object, bpf_object__close)

/* A runtime's object has the sampler's settings and maps, and working memory of its own. */
static int share_maps(const struct kt_sample_program *program, struct bpf_object *object)
{
    const struct sample_bpf *skeleton = program->skeleton;
    struct bpf_map *map;

    bpf_object__for_each_map (map, object) {
        const char *name = bpf_map__name(map);
        const int shared = bpf_object__find_map_fd_by_name(program->object, name);
        int status = 0;
        if (!strcmp(name, KT_SAMPLE_SETTINGS_SECTION))
            status = bpf_map__set_initial_value(map, &program->settings, sizeof(program->settings));
        else if (!strcmp(name, "works"))
            status = bpf_map__set_max_entries(map, bpf_map__max_entries(skeleton->maps.scratches));
        else if (shared >= 0 && !bpf_map__is_internal(map))
            status = bpf_map__reuse_fd(map, shared);
        if (status)
            return status;
    }
    return 0;
}

int kt_sample_program_add_stage(const struct kt_sample_program *program, enum kt_runtime_kind kind,
                                const void *bytes, size_t size, struct bpf_object **object,
                                struct kt_error *err)
{
    const struct bpf_object_open_opts options = {.sz = sizeof(options), .object_name = "runtime"};
    KT_CLEANUP(bpf_object__closep)
    struct bpf_object *made = bpf_object__open_mem(bytes, size, &options);

    if (!made || share_maps(program, made))
        return kt_bpf_fail(err, errno, "open a runtime's stage");

    struct bpf_program *stage;
    bpf_object__for_each_program (stage, made)
        bpf_program__set_autoload(
            stage, bpf_program__autoload(stage_type_of(program->skeleton, stage).native));
    if (kt_bpf_load(made, err))
        return -1;
    bpf_object__for_each_program (stage, made)
        if (enter_stage(program->skeleton, stage, kind, err))
            return -1;
    *object = KT_TAKE(made);
    return 0;
}

void kt_sample_program_close(struct kt_sample_program *program)
{
    kt_gate_close(&program->gate);
    kt_bpf_view_close(&program->cpus);
    kt_bpf_view_close(&program->rows);
    kt_pool_close(&program->pool);
    sample_bpf__destroy(KT_TAKE(program->skeleton));
}
