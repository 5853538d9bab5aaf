/* ktally top: a live view of cgroups and their hot functions. */
#include "base/text.h"
#include "base/util.h"
#include "cli/cli.h"
#include "cli/top/screen.h"

enum {
    OFF_CPU = 0x580
};

struct options {
    struct cli_meter_options meter;
    const char *sort;
    bool off_cpu;
};

static const struct argp_option option_list[] = {
    {"sort", 's', "COLUMN", 0,
     "Sort by cpu (the default), memory, cost, a reason such as queued, a ratio such as ipc, or an "
     "event",
     0},
    {"off-cpu", OFF_CPU, NULL, 0, "Also show how long threads wait, why, and behind whom", 0},
    {0},
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct options *options = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->meter;
        return 0;
    case 's':
        options->sort = kt_trim(value);
        return 0;
    case OFF_CPU:
        options->off_cpu = true;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    .options = option_list,
    .parser = parse_option,
    .args_doc = "[-- COMMAND [ARG...]]",
    .doc = "Show cgroups by CPU, cost or efficiency, live. Enter opens a cgroup's processes and "
           "hottest functions, Esc goes back, s and r change the order, and q quits."
           "\vExamples:\n"
           "  ktally top -a\n"
           "  ktally top -G kubepods.slice --depth 3 --cpu-hour 0.04 --sort cost\n"
           "  ktally top -a --off-cpu --sort queued\n"
           "  ktally top -a -e page-faults --sort page-faults",
    .children = (const struct argp_child[]){{&cli_meter_argp, 0, NULL, 0}, {0}},
};

static int watch(struct cli_top *top, uint64_t interval_ns, struct kt_error *err)
{
    KT_CLEANUP(cli_screen_closep) struct cli_screen *screen = NULL;
    uint64_t due_ns = interval_ns;

    if (cli_screen_open(&screen, err) || cli_run_start(top->meter.run, err))
        return -1;
    for (bool quit = false; !quit;) {
        if (cli_screen_draw(screen, top, err))
            return -1;
        const enum cli_wake wake = cli_meter_poll(&top->meter, interval_ns, STDIN_FILENO);
        if (wake == CLI_WAKE_OVER)
            break;
        if (wake == CLI_WAKE_TICK &&
            cli_top_update(top, cli_meter_interval_ends(&top->meter, interval_ns, &due_ns), err))
            return -1;
        if (cli_screen_take_keys(top, &quit, err))
            return -1;
    }
    return 0;
}

int cli_top(int argc, char **argv)
{
    struct options options = {.meter.interval_ns = KT_NS_PER_SECOND, .sort = "cpu"};
    struct cli_top top = {0};
    struct kt_error err;

    cli_parse(&parser, argc, argv, &options);
    const bool failed = cli_top_open(&top, &options.meter, options.sort, options.off_cpu, &err) ||
                        watch(&top, options.meter.interval_ns, &err);
    const int status = cli_top_close(&top);
    cli_meter_options_free(&options.meter);
    return failed ? cli_fail(&err) : status;
}
