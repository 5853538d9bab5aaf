#include "collect/sample/program.h"

#include <errno.h>
#include <sys/mman.h>

#include "scope_format.h"

#include "sample.skel.h"

static void configure(struct kt_sample_program *program, const struct kt_sample_plan *plan)
{
    struct sample_bpf *skeleton = program->skeleton;
    const struct kt_sample_settings *settings = &plan->settings;
    const bool off_cpu = plan->options.off_cpu;

    skeleton->rodata->settings = *settings;
    skeleton->rodata->page_shift = (uint32_t)__builtin_ctzl((unsigned long)getpagesize());
    skeleton->bss->control.stopped = true;
    skeleton->bss->control.last_file_id = KT_VDSO_FILE;
    program->identify_slot = settings->cpu_count * (off_cpu ? 2 : 1);

    struct bpf_map *rows[] = {skeleton->maps.rows_0, skeleton->maps.rows_1};
    for (size_t i = 0; i < KT_COUNT_OF(rows); i++) {
        bpf_map__set_max_entries(rows[i], plan->options.max_stacks);
        bpf_map__set_value_size(rows[i], 8 * (KT_VALUE_READS + settings->read_count));
        program->rows[i] = rows[i];
    }
    bpf_map__set_max_entries(skeleton->maps.scratches, program->identify_slot + 1);
    bpf_map__set_max_entries(skeleton->maps.cpus, settings->cpu_count);
    bpf_map__set_max_entries(skeleton->maps.ring, plan->ring_bytes);
    bpf_map__set_max_entries(skeleton->maps.seen, settings->seen_mask + 1);
    bpf_map__set_max_entries(skeleton->maps.files, plan->max_files);
    bpf_map__set_max_entries(skeleton->maps.waits, plan->max_waits);
    bpf_map__set_value_size(skeleton->maps.pool, 4 * settings->pool_words);
    if (settings->read_count)
        bpf_map__set_max_entries(skeleton->maps.members,
                                 settings->cpu_count * settings->event_count);

    bpf_program__set_autoload(skeleton->progs.on_overflow,
                              kt_sample_plan_has(plan, KT_ROLE_OVERFLOW));
    bpf_program__set_autoload(skeleton->progs.on_tracepoint,
                              kt_sample_plan_has(plan, KT_ROLE_TRACEPOINT));
    bpf_program__set_autoload(skeleton->progs.on_scope_switch, settings->read_count > 0);
    bpf_program__set_autoload(skeleton->progs.on_switch, off_cpu);
    bpf_program__set_autoload(skeleton->progs.on_wakeup, off_cpu);
}

static int check_region_walk(const struct kt_sample_program *program, struct kt_error *err)
{
    KT_AUTO_CLOSE int one = memfd_create("ktally", MFD_CLOEXEC);
    KT_AUTO_CLOSE int other = memfd_create("ktally", MFD_CLOEXEC);
    const uint64_t identity = kt_sample_program_identify(program, one);

    if (!identity || identity != kt_sample_program_identify(program, one) ||
        identity == kt_sample_program_identify(program, other))
        return kt_fail(err, "cannot sample: this kernel lays out a process's mappings in a way "
                            "that ktally does not know; try a newer ktally");
    return 0;
}

int kt_sample_program_open(struct kt_sample_program *program, const struct kt_scope *scope,
                           const struct kt_sample_plan *plan, struct kt_error *err)
{
    kt_bpf_quiet();

    /* Else libbpf seeks a type that this kernel lacks in modules, which takes CAP_SYS_ADMIN. */
    const struct bpf_object_open_opts options = {.sz = sizeof(options),
                                                 .btf_custom_path = "/sys/kernel/btf/vmlinux"};
    struct sample_bpf *skeleton = program->skeleton = sample_bpf__open_opts(&options);
    if (!skeleton)
        return kt_bpf_fail(err, errno, "open the sampler");
    configure(program, plan);
    if (kt_gate_size(skeleton->maps.gate, err) || kt_scope_load(scope, skeleton->obj, err) ||
        kt_gate_open(&program->gate, skeleton->maps.gate, err) ||
        kt_bpf_view_open(&program->cpus, skeleton->maps.cpus, err) ||
        kt_bpf_view_open(&program->pool, skeleton->maps.pool, err))
        return -1;
    program->object = skeleton->obj;
    program->control = &skeleton->bss->control;
    program->waits = skeleton->maps.waits;
    program->files = skeleton->maps.files;
    program->members = skeleton->maps.members;
    program->ring = skeleton->maps.ring;
    program->on_overflow = skeleton->progs.on_overflow;
    program->on_tracepoint = skeleton->progs.on_tracepoint;

    bpf_program__set_autoattach(skeleton->progs.on_tracepoint, false);
    bpf_program__set_autoattach(skeleton->progs.identify, false);
    if (sample_bpf__attach(skeleton))
        return kt_bpf_fail(err, errno, "follow task switches");
    return check_region_walk(program, err);
}

void kt_sample_program_close(struct kt_sample_program *program)
{
    kt_gate_close(&program->gate);
    kt_bpf_view_close(&program->cpus);
    kt_bpf_view_close(&program->pool);
    sample_bpf__destroy(KT_TAKE(program->skeleton));
}

uint64_t kt_sample_program_identify(const struct kt_sample_program *program, int fd)
{
    void *mapping = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
    const uint64_t arguments[] = {(uintptr_t)mapping, program->identify_slot};
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));
    uint64_t identity = 0;

    if (mapping == MAP_FAILED)
        return 0;
    /* Our other threads may be changing the tree that the program walks. */
    for (int attempt = 0; attempt < 8 && !identity; attempt++)
        if (!bpf_prog_test_run_opts(bpf_program__fd(program->skeleton->progs.identify), &run))
            identity = program->skeleton->bss->identified;
    munmap(mapping, 1);
    return identity;
}
