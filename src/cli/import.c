/* ktally import: AMD GPU PC samples to a profile. */
#include <errno.h>
#include <inttypes.h>

#include "base/text.h"
#include "cli/cli.h"
#include "cli/output.h"
#include "format/rocm/rocm.h"

enum {
    OPTION_KERNEL_TRACE = 0x4900,
    OPTION_GFX,
    OPTION_DOORBELL_SHIFT,
    OPTION_WAVE_SIZE,
    OPTION_INTERVAL,
};

struct import_options {
    struct cli_output output;
    struct kt_rocm_options rocm;
    bool packets;
    const char *path, *trace;
    const char *packet_option; /* the last one given that only `rocr` takes */
};

static const struct argp_option options[] = {
    {"kernel-trace", OPTION_KERNEL_TRACE, "FILE", 0,
     "rocprof: the run's kernel trace, which names devices and kernels", 0},
    {"gfx", OPTION_GFX, "9", 0,
     "rocr: the GPU's generation, 9 (the default), or a chip of it such as 950", 0},
    {"doorbell-shift", OPTION_DOORBELL_SHIFT, "3|0", 0,
     "rocr: 3 (the default), or 0 for runtimes before December 2023", 0},
    {"wave-size", OPTION_WAVE_SIZE, "64|32", 0,
     "Lanes in a wave (default: what the input says, or 64)", 0},
    {"interval", OPTION_INTERVAL, "INTERVAL", 0,
     "The run's sampling interval, such as 1048576cycles or 512us, which merging and comparing "
     "runs need (default: what the JSON says)",
     0},
    {0},
};

static unsigned either(const char *option, const char *text, const char *first, const char *second)
{
    if (strcmp(text, first) != 0 && strcmp(text, second) != 0)
        cli_usage_error("%s is %s or %s, not '%s'", option, first, second, text);
    return strtoul(text, NULL, 10);
}

static bool is_gfx950(const char *text)
{
    const char *chip = text + (kt_starts_with(text, "gfx") ? strlen("gfx") : 0);
    const size_t length = strspn(chip, "0123456789abcdef");

    if (*chip != '9' || chip[length] || (length != 1 && length != 3))
        cli_usage_error("--gfx: only generation 9 is decoded, not '%s'; for others, import "
                        "rocprofv3's CSV or JSON",
                        text);
    return !strcmp(chip, "950");
}

static void take_argument(struct import_options *import, unsigned index, const char *text)
{
    if (index > 1)
        cli_usage_error("import takes one file; for a kernel trace, write --kernel-trace %s", text);
    if (index)
        import->path = text;
    else if (!strcmp(text, "rocr") || !strcmp(text, "rocprof"))
        import->packets = !strcmp(text, "rocr");
    else
        cli_usage_error(
            "unknown format '%s'; write 'import rocprof SAMPLES' or 'import rocr PACKETS'", text);
}

static void check_options(const struct import_options *import)
{
    if (!import->path)
        cli_usage_error(
            "write 'import rocprof SAMPLES' or 'import rocr PACKETS'; '-' is standard input");
    if (import->packets && import->trace)
        cli_usage_error(
            "--kernel-trace is for 'import rocprof'; a packet stream holds its own dispatches");
    if (!import->packets && import->packet_option)
        cli_usage_error("%s is for 'import rocr'", import->packet_option);
    if (import->trace && !strcmp(import->trace, "-") && !strcmp(import->path, "-"))
        cli_usage_error("the samples and the kernel trace cannot both be standard input");
}

// NOLINTNEXTLINE(readability-non-const-parameter): argp fixes the signature.
static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct import_options *import = state->input;
    struct kt_error err;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &import->output;
        import->output.by_help =
            "Tell stacks apart by parts of the hardware id, which the CSV lacks: chiplet, "
            "shader_engine, shader_array, cu, simd, wave, workgroup, vm, micro_engine, pipe or "
            "queue";
        return 0;
    case OPTION_KERNEL_TRACE:
        import->trace = text;
        return 0;
    case OPTION_GFX:
        import->packet_option = "--gfx";
        import->rocm.gfx950 = is_gfx950(text);
        return 0;
    case OPTION_DOORBELL_SHIFT:
        import->packet_option = "--doorbell-shift";
        import->rocm.doorbell_shift = either(import->packet_option, text, "3", "0");
        return 0;
    case OPTION_WAVE_SIZE:
        import->rocm.wave_size = either("--wave-size", text, "64", "32");
        return 0;
    case OPTION_INTERVAL:
        cli_check_option(kt_gpu_interval_parse(text, &import->rocm.interval, &err), "--interval",
                         &err);
        return 0;
    case ARGP_KEY_ARG:
        take_argument(import, state->arg_num, text);
        return 0;
    case ARGP_KEY_END:
        check_options(import);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_child children[] = {{.argp = &cli_output_argp}, {0}};

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .args_doc = "rocprof SAMPLES\nrocr PACKETS",
    .doc =
        "Turn AMD GPU PC samples into a profile. SAMPLES is rocprofv3's CSV or JSON, and PACKETS "
        "the runtime's stream of 64-byte packets; '-' is standard input.\v"
        "--value takes issued, stalled or active-lanes.\n\n"
        "Examples:\n"
        "  ktally import rocprof samples.csv --kernel-trace trace.csv -o gpu.html\n"
        "  ktally import rocprof results.json --value stalled -o -\n"
        "  ktally import rocr packets.bin --by chiplet -o gpu.pb.gz",
    .children = children,
};

/* `*owned` stays NULL for standard input. */
static int open_input(const char *path, FILE **owned, struct kt_rocm_input *input,
                      struct kt_error *err)
{
    *input = (struct kt_rocm_input){stdin, "standard input"};
    if (!strcmp(path, "-"))
        return 0;
    *owned = fopen(path, "re");
    *input = (struct kt_rocm_input){*owned, path};
    return *owned ? 0 : kt_fail_errno(err, errno, "cannot open %s", path);
}

static void tell(const struct import_options *import, const struct kt_rocm_summary *summary)
{
    cli_say("imported %" PRIu64 " samples, %" PRIu64 " of them unmatched; left out %" PRIu64
            " invalid snapshots",
            summary->samples, summary->unmatched, summary->invalid);
    if (summary->unmatched <= summary->samples / 2)
        return;
    if (import->packets)
        cli_say("most samples match no dispatch; try --doorbell-shift %d",
                import->rocm.doorbell_shift ? 0 : 3);
    else
        cli_say(
            "most samples match no dispatch; is the kernel trace from the same run and process?");
}

static int run(struct import_options *import, struct kt_error *err)
{
    KT_CLEANUP(kt_profile_freep) struct kt_profile *profile = kt_profile_new();
    KT_AUTO_FCLOSE FILE *file = NULL;
    KT_AUTO_FCLOSE FILE *trace_file = NULL;
    struct kt_rocm_input input, trace;
    struct kt_rocm_summary summary;

    if (!profile)
        return kt_fail_memory(err);
    if (open_input(import->path, &file, &input, err) ||
        (import->trace && open_input(import->trace, &trace_file, &trace, err)) ||
        cli_output_open(&import->output, err))
        return -1;
    import->rocm.keys = import->output.by.items;
    import->rocm.key_count = import->output.by.count;
    if (import->packets ? kt_rocm_read_packets(input, &import->rocm, profile, &summary, err)
                        : kt_rocm_read_rocprof(input, import->trace ? &trace : NULL, &import->rocm,
                                               profile, &summary, err))
        return -1;
    tell(import, &summary);
    return cli_output_write(&import->output, profile, err);
}

int cli_import(int argc, char **argv)
{
    struct import_options import = {.rocm = {.doorbell_shift = 3, .notices = &cli_notices}};
    struct kt_error err;

    cli_parse(&parser, argc, argv, &import);
    const int result = run(&import, &err);
    cli_output_free(&import.output);
    return result ? cli_fail(&err) : 0;
}
