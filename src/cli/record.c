/* ktally record: samples stacks, and writes them as a profile. */
#include <inttypes.h>
#include <string.h>

#include "base/number.h"
#include "cli/cli.h"
#include "cli/event_options.h"
#include "cli/output.h"
#include "cli/record_hardware.h"
#include "cli/record_summary.h"
#include "cli/record_tasks.h"
#include "cli/run.h"
#include "cli/stripped_notice.h"
#include "collect/keys.h"

enum {
    OPTION_OFF_CPU = 0x5200,
    OPTION_WAKERS,
    OPTION_MEMORY,
    OPTION_HEAP,
    OPTION_UNWIND,
    OPTION_CALL_GRAPH,
    OPTION_NO_INLINE,
    OPTION_DEBUGINFOD,
    OPTION_MAX_STACKS,
    OPTION_TABLE_BUDGET,
    OPTION_PROFILE_BUDGET,
    OPTION_DRAIN,
};

struct record {
    struct cli_target target;
    struct cli_events events;
    struct cli_output output;
    struct cli_hardware hardware;
    struct kt_task_filter tasks;
    struct kt_sampler_options sampling;
    pid_t child;
    bool heap, verbose;
};

static const struct argp_option options[] = {
    {"freq", 'F', "HZ", 0, "Samples a second of each event on each CPU (default 99)", 0},
    {"count", 'c', "PERIOD", 0, "One sample every PERIOD events, or nanoseconds of a clock", 0},
    {"off-cpu", OPTION_OFF_CPU, NULL, 0, "Add time asleep (off-cpu) and runnable, with its reasons",
     0},
    {"wakers", OPTION_WAKERS, NULL, 0,
     "The same, and put the stack that ended a sleep on top of it", 0},
    {"memory", OPTION_MEMORY, NULL, 0,
     "Sample pages: those still held (resident), and all (touched)", 0},
    {"heap", OPTION_HEAP, NULL, 0,
     "Sample malloc's blocks: those still held (heap), and all (allocated)", 0},
    {"unwind", OPTION_UNWIND, "auto|fp", 0, "Use unwind tables (default), or frame pointers only",
     0},
    {NULL, 'g', NULL, 0, "Does nothing, since stacks are always taken", 0},
    {"call-graph", OPTION_CALL_GRAPH, "fp|dwarf", 0, "As in perf: --unwind fp, or auto", 0},
    {"no-inline", OPTION_NO_INLINE, NULL, 0, "Read no DWARF: no inlined frames, files or lines", 0},
    {"debuginfod", OPTION_DEBUGINFOD, NULL, 0, "Fetch debug files from $DEBUGINFOD_URLS", 0},
    {"max-stacks", OPTION_MAX_STACKS, "N", 0,
     "Distinct stacks that the kernel holds between drains (default: by the rate)", 0},
    {"table-budget", OPTION_TABLE_BUDGET, "SIZE", 0,
     "Kernel memory for unwind tables (default 32M)", 0},
    {"profile-budget", OPTION_PROFILE_BUDGET, "SIZE", 0,
     "Memory for the profile, past which rare callers are left out (default 64M)", 0},
    {"drain", OPTION_DRAIN, "DURATION", 0, "Time between drains of the kernel's maps (default 2s)",
     0},
    {"quiet", 'q', NULL, 0, "Print no table, progress or summary, unless samples were lost", 0},
    {"verbose", 'v', NULL, 0, "Add ktally's own cost, and even trifling gaps, to the summary", 0},
    {0},
};

/* perf's sizes and depths follow a comma, and have no meaning here. */
static bool wants_frame_pointers(char *method)
{
    method[strcspn(method, ",")] = '\0';
    if (strcmp(method, "fp") != 0 && strcmp(method, "dwarf") != 0)
        cli_usage_error("--call-graph: '%s' is neither fp nor dwarf; stacks are whole without it",
                        method);
    return !strcmp(method, "fp");
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct record *record = state->input;
    struct kt_sampler_options *sampling = &record->sampling;
    struct kt_error err;
    uint64_t number;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &record->target;
        state->child_inputs[1] = &record->tasks;
        state->child_inputs[2] = &record->events;
        state->child_inputs[3] = &record->hardware;
        state->child_inputs[4] = &record->output;
        return 0;
    case 'g':
        return 0;
    case OPTION_CALL_GRAPH:
        sampling->frame_pointers_only = wants_frame_pointers(text);
        return 0;
    case 'q':
        record->output.quiet = true;
        return 0;
    case 'v':
        record->verbose = true;
        return 0;
    case 'F':
        cli_check_option(kt_parse_u64(text, 1, 1000000, &sampling->frequency, &err), "-F", &err);
        return 0;
    case 'c':
        cli_check_option(kt_parse_u64(text, 1, INT64_MAX, &sampling->period, &err), "-c", &err);
        return 0;
    case OPTION_OFF_CPU:
        sampling->off_cpu = true;
        return 0;
    case OPTION_WAKERS:
        sampling->off_cpu = sampling->wakers = true;
        return 0;
    case OPTION_MEMORY:
        sampling->memory = true;
        return 0;
    case OPTION_HEAP:
        record->heap = true;
        return 0;
    case OPTION_UNWIND:
        sampling->frame_pointers_only = !strcmp(text, "fp");
        if (!sampling->frame_pointers_only && strcmp(text, "auto") != 0)
            cli_usage_error("--unwind: '%s' is neither auto nor fp", text);
        return 0;
    case OPTION_NO_INLINE:
        sampling->no_inline = true;
        return 0;
    case OPTION_DEBUGINFOD:
        sampling->debuginfod = true;
        return 0;
    case OPTION_MAX_STACKS:
        cli_check_option(kt_parse_u64(text, 1, 1 << 24, &number, &err), "--max-stacks", &err);
        sampling->max_stacks = (uint32_t)number;
        return 0;
    case OPTION_TABLE_BUDGET:
        cli_check_option(kt_parse_size(text, &sampling->table_budget, &err), "--table-budget",
                         &err);
        return 0;
    case OPTION_PROFILE_BUDGET:
        cli_check_option(kt_parse_size(text, &sampling->profile_budget, &err), "--profile-budget",
                         &err);
        return 0;
    case OPTION_DRAIN:
        cli_check_option(kt_parse_duration(text, KT_NS_PER_SECOND, &sampling->drain_ns, &err),
                         "--drain", &err);
        return 0;
    case ARGP_KEY_END:
        if (sampling->frequency && sampling->period)
            cli_usage_error("-F and -c both set the rate; give one of them");
        if (sampling->off_cpu && kt_cpu_set_count(&record->tasks.cpus))
            cli_usage_error("a task that waits is on no CPU, so -C takes no --off-cpu");
        if (record->heap && (record->target.machine || record->target.cgroups.count))
            cli_usage_error("--heap slows each call of malloc, so it takes a command or -p; "
                            "--memory takes any target");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_child children[] = {
    {&cli_target_argp, 0, "Target (one is required):", 1},      {&cli_tasks_argp, 0, NULL, 1},
    {&cli_events_argp, 0, "Events (default cpu-clock):", 2},    {&cli_hardware_argp, 0, NULL, 2},
    {&cli_output_argp, 0, "Output (default ktally.pb.gz):", 3}, {0},
};

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .args_doc = "[-- COMMAND [ARGUMENT...]]",
    .doc = "Sample stacks, sum them in the kernel, and write a profile.\v"
           "Examples:\n"
           "  ktally record -o flame.html -- xz -k big.tar\n"
           "  ktally record -p 1234 -d 10s -F 999 -o - | flamegraph.pl > flame.svg\n"
           "  ktally record -G system.slice -d 1m --by cgroup,comm -o services.pb.gz\n"
           "  ktally record --wakers --value wall -o waits.html -- make\n"
           "  ktally record --memory -G nginx.service -d 10m -o growth.html\n"
           "  ktally record --mem-latency --by data,source -- ./program\n"
           "  ktally record -e page-faults -c 1 --by data -o - -- ./program",
    .children = children,
};

/* Samples always carry the cheap keys, so that a stored profile can be regrouped by them. */
/* Comes before the events are resolved, since some keys choose them. */
static int read_keys(struct record *record, struct kt_error *err)
{
    KT_VEC_EACH (name, &record->output.by)
        if (kt_keys_add(&record->sampling.keys, *name, err))
            return kt_fail_within(err, "--by");
    return 0;
}

static int choose_keys(struct record *record, struct kt_error *err)
{
    KT_VEC_EACH (event, &record->events.list.events) {
        if (!event->wants_data_address || record->output.by_given || record->output.by.count)
            continue;
        if (!kt_vec_push(&record->output.by, "comm") || !kt_vec_push(&record->output.by, "data"))
            return kt_fail_memory(err);
        record->sampling.keys |= KT_KEY_DATA;
    }

    record->sampling.command = record->target.command;
    if (record->sampling.keys & KT_KEY_WAIT && !record->sampling.off_cpu)
        return kt_fail_usage(err, "--by: 'wait' and 'behind' need --off-cpu");
    if (record->sampling.keys & KT_KEY_MEMORY && !record->sampling.memory)
        return kt_fail_usage(err, "--by: 'memory' needs --memory");
    record->sampling.keeps_pids = record->sampling.keys & KT_KEY_PID;
    record->sampling.keys |= KT_KEY_COMM | KT_KEY_PID | KT_KEY_CGROUP;
    return 0;
}

static int measure(struct record *record, struct cli_run *run, struct kt_error *err)
{
    KT_CLEANUP(kt_profile_freep) struct kt_profile *profile = kt_profile_new();
    KT_CLEANUP(kt_sampler_freep) struct kt_sampler *sampler = NULL;
    const uint64_t drain_ns = record->sampling.drain_ns;
    struct kt_view view;

    if (!profile)
        return kt_fail_memory(err);
    if (record->heap) {
        record->child = cli_run_child(run);
        record->sampling.heap_of_command = !record->target.pids.count;
        record->sampling.heap_pids =
            record->target.pids.count ? record->target.pids.items : &record->child;
        record->sampling.heap_pid_count = record->target.pids.count ?: 1;
    }
    /* The first drain names the events, so a wrong --value is refused before the command runs. */
    if (kt_sampler_open(cli_run_scope(run), &record->sampling, &sampler, err) ||
        kt_sampler_drain(sampler, profile, err) ||
        cli_output_view(&record->output, profile, &view, err) || cli_run_start(run, err))
        return -1;

    const bool show_progress = isatty(STDERR_FILENO) && !record->output.quiet;
    while (cli_run_wait(run, drain_ns)) {
        if (kt_sampler_drain(sampler, profile, err))
            return -1;
        if (show_progress)
            cli_record_progress(sampler, cli_run_elapsed_ns(run));
    }
    kt_sampler_stop(sampler);
    if (cli_run_was_terminated(run))
        kt_sampler_hurry(sampler);
    if (show_progress)
        cli_record_progress_end();
    if (kt_sampler_drain(sampler, profile, err) || cli_output_write(&record->output, profile, err))
        return -1;
    if (record->output.quiet && !kt_sampler_stats(sampler).lost)
        return 0;
    cli_record_summary(sampler, profile, record->verbose);
    cli_hardware_summary(profile, &record->sampling);
    cli_say_if_stripped(profile, record->sampling.debuginfod);
    return 0;
}

int cli_record(int argc, char **argv)
{
    struct record record = {.sampling = {.table_budget = 32 << 20,
                                         .profile_budget = 64 << 20,
                                         .drain_ns = 2 * KT_NS_PER_SECOND,
                                         .one_profile = true,
                                         .timed = true,
                                         .notices = cli_notices}};
    struct cli_run *run = NULL;
    struct kt_error err;

    record.output.by_help = "Tell stacks apart by comm (the default), pid, tid, cgroup, cpu, data, "
                            "source, node, wait, behind or memory; or 'none'";
    cli_parse(&parser, argc, argv, &record);
    /* A run of a set length loses nothing by beginning later, but one that follows a process would.
     */
    if (record.target.duration_ns || record.target.command) {
        record.sampling.joined_pids = record.target.pids.items;
        record.sampling.joined_pid_count = record.target.pids.count;
    }
    record.sampling.tasks = &record.tasks;
    record.sampling.events = &record.events.list;
    record.output.beside_command = record.target.command != NULL;
    record.output.title = record.target.command ? record.target.command[0] : NULL;

    const bool failed = cli_tasks_complete(&record.tasks, &record.target, &err) ||
                        read_keys(&record, &err) ||
                        cli_hardware_resolve(&record.hardware, &record.output, &record.events,
                                             &record.sampling, &err) ||
                        choose_keys(&record, &err) || cli_output_open(&record.output, &err) ||
                        cli_run_open(&record.target, &run, &err) || measure(&record, run, &err);
    const int failure = failed ? cli_fail(&err) : 0;
    const int status = cli_run_close(run);

    cli_output_free(&record.output);
    cli_events_free(&record.events);
    cli_target_free(&record.target);
    return failed ? failure : status;
}
