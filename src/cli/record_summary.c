#include "cli/record_summary.h"

#include <inttypes.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "cli/cli.h"
#include "cli/output.h"

#define ERASE_LINE "\033[K"
/* Any virtual machine skips some overflows, and they are counted for whole CPUs. */
#define USUAL_SKIPS_A_SECOND 5

void cli_record_progress(const struct kt_sampler *sampler, uint64_t elapsed_ns)
{
    const struct kt_sampler_stats stats = kt_sampler_stats(sampler);

    /* The cursor goes back, so that whatever the command prints replaces the line. */
    fprintf(stderr, ERASE_LINE "ktally: %.0f s, %" PRIu64 " samples, %" PRIu64 " lost\r",
            (double)elapsed_ns / 1e9, stats.samples, stats.lost);
}

void cli_record_progress_end(void)
{
    fputs(ERASE_LINE, stderr);
}

static void say_losses(const struct kt_profile *profile, const char *kind, const char *title,
                       uint64_t least_skipped)
{
    char line[512];
    size_t used = 0;

    for (size_t i = 0; i < kt_profile_loss_count(profile) && used < sizeof(line); i++) {
        const struct kt_loss *loss = kt_profile_loss(profile, i);
        if (!strcmp(loss->kind, kind) &&
            (loss->count >= least_skipped || strcmp(loss->reason, "skipped_overflows") != 0))
            used += (size_t)snprintf(line + used, sizeof(line) - used, "%s%s %" PRIu64,
                                     used ? ", " : "", loss->reason, loss->count);
    }
    if (used)
        cli_say("%s: %s", title, line);
}

void cli_record_summary(const struct kt_sampler *sampler, const struct kt_profile *profile,
                        bool verbose)
{
    static const char *const kinds[][2] = {
        {"lost", "lost"},
        {"truncated", "truncated"},
        {"truncated_waits", "truncated stacks of waits"},
        {"native_only", "without their runtime's frames"},
        {"native_only_waits", "stacks of waits without their runtime's frames"},
        {"condensed", "without their rare callers"},
        {"unnamed", "with a frame that lacks its name"},
        {"unsampled", "not sampled, in any task"},
        {"lost_branches", "lost branch records"},
        {"unnamed_branches", "branch records with an end that lacks its name"},
        {"unused_branches", "not counted as branches"},
    };
    const struct kt_sampler_stats stats = kt_sampler_stats(sampler);
    const uint64_t seconds = kt_profile_span(profile).duration_ns / KT_NS_PER_SECOND + 1;
    const uint64_t usual_skips = USUAL_SKIPS_A_SECOND * seconds * (uint64_t)get_nprocs();
    const uint64_t least_skipped = verbose ? 0 : KT_MAX(stats.samples / 50, usual_skips);

    cli_say("%" PRIu64 " samples in %.2f s, %zu distinct stacks, %" PRIu64 " lost, %" PRIu64
            " truncated",
            stats.samples, (double)kt_profile_span(profile).duration_ns / 1e9,
            kt_profile_stack_count(profile), stats.lost, stats.truncated);
    for (size_t i = 0; i < KT_COUNT_OF(kinds); i++)
        say_losses(profile, kinds[i][0], kinds[i][1], least_skipped);
    cli_say_scaling(profile);
    if (!verbose)
        return;
    cli_say("own cost: %.3f s of CPU, about %.1f ms in BPF, %.1f MiB of maps; %" PRIu64
            " rows, %" PRIu64 " late walks and %" PRIu64 " bytes left the kernel",
            (double)(kt_clock_ns(CLOCK_PROCESS_CPUTIME_ID) + stats.readers_ns) / 1e9,
            (double)stats.kernel_ns / 1e6, (double)stats.map_bytes / (1 << 20), stats.rows,
            stats.finished_late, stats.bytes_crossed);
}
