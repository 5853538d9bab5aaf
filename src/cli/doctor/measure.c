#include "cli/doctor/measure.h"

#include <link.h>
#include <math.h>

#include "collect/counter.h"
#include "collect/sampler.h"

#define REHEARSAL_PART 20
#define MOST_REHEARSALS 20

/* All that one measurement holds. */
struct bench {
    struct cli_subject subject;
    struct kt_scope *scope;
    struct kt_counter *counter;
    struct kt_sampler *sampler;
    struct kt_profile *profile;
};

static void bench_free(struct bench *bench)
{
    kt_sampler_freep(&bench->sampler);
    kt_profile_freep(&bench->profile);
    if (bench->counter)
        kt_counter_free(bench->counter);
    if (bench->scope)
        kt_scope_free(bench->scope);
    cli_subject_end(&bench->subject);
}

static int read_counter(struct kt_counter *counter, size_t event_count, struct cli_reading *reading,
                        struct kt_error *err)
{
    KT_CLEANUP(kt_counts_free) struct kt_counts counts;

    kt_counts_init(&counts, 0, event_count);
    if (kt_counter_drain(counter, &counts, err))
        return -1;

    const struct kt_count_row *row = kt_counts_row(&counts, &(struct kt_count_key){0});
    if (!row)
        return kt_fail_memory(err);
    reading->counted = event_count ? 0 : (double)row->cpu_ns;
    for (size_t i = 0; i < event_count; i++) {
        const struct kt_count *count = &row->counts[i];
        reading->counted += kt_count_scaled(count) / (double)event_count;
        if (count->enabled_ns)
            reading->counted_share =
                fmin(reading->counted_share, (double)count->running_ns / (double)count->enabled_ns);
    }
    return 0;
}

/* Turns an address in this program, which comes first in the list, into its offset in the file. */
static int find_offset(struct dl_phdr_info *program, size_t size, void *context)
{
    uintptr_t *address = context;

    (void)size;
    for (size_t i = 0; i < program->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &program->dlpi_phdr[i];
        const uintptr_t inside = *address - program->dlpi_addr - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && inside < segment->p_filesz) {
            *address = segment->p_offset + inside;
            break;
        }
    }
    return 1;
}

/*
 * Whether a stack reached its root, through exactly the subject's calls to itself. It goes by
 * addresses, since a packaged ktally has no names for its own functions.
 */
static bool is_whole(const struct kt_profile *profile, const struct kt_row *row)
{
    size_t run = 0, longest = 0;

    for (size_t i = 0; i < row->depth; i++) {
        if (kt_profile_frame(profile, row->frames[i])->kind == KT_FRAME_MARKER)
            return false;
        run = i && row->frames[i] == row->frames[i - 1] ? run + 1 : 1;
        longest = KT_MAX(longest, run);
    }
    return longest == CLI_SUBJECT_DEPTH;
}

static void read_profile(const struct kt_profile *profile, bool at_spot,
                         struct cli_reading *reading)
{
    uintptr_t spot = reading->truth.work.spot;

    dl_iterate_phdr(find_offset, &spot);
    for (size_t i = 0; i < kt_profile_row_count(profile); i++) {
        const struct kt_row row = kt_profile_row(profile, i);
        const double total = row.values[kt_profile_event(profile, 0)->columns.total];
        reading->sampled += total;
        if (is_whole(profile, &row) &&
            (!at_spot || kt_profile_frame(profile, row.frames[row.depth - 1])->address == spot))
            reading->sampled_right += total;
    }
    for (size_t i = 0; i < kt_profile_loss_count(profile); i++) {
        const struct kt_loss *loss = kt_profile_loss(profile, i);
        if (!strcmp(loss->reason, "skipped_overflows"))
            reading->skipped_overflows += loss->count;
        if (!strcmp(loss->reason, "throttles"))
            reading->throttles += loss->count;
    }
    if (kt_profile_event_count(profile))
        reading->counted_share =
            fmin(reading->counted_share, kt_counted_share(kt_profile_event(profile, 0)));
}

/*
 * The first samples of a program are unwound in user space, while its tables are made. Rehearsing
 * until one has come through leaves the measured run to the unwinder in the kernel.
 */
static int ready_sampler(struct bench *bench, const struct cli_trial *trial,
                         const struct kt_event_list *events, struct kt_error *err)
{
    const struct kt_sampler_options options = {
        .events = events, .period = trial->period, .no_inline = true};

    if (!(bench->profile = kt_profile_new()))
        return kt_fail_memory(err);
    if (kt_sampler_open(bench->scope, &options, &bench->sampler, err))
        return -1;
    for (int i = 0; i < MOST_REHEARSALS && !kt_profile_row_count(bench->profile); i++)
        if (cli_subject_rehearse(&bench->subject, trial->size / REHEARSAL_PART, err) ||
            kt_sampler_drain(bench->sampler, bench->profile, err))
            return -1;
    kt_profile_clear(bench->profile);
    return 0;
}

int cli_measure(const struct cli_trial *trial, const struct kt_event_list *events, int cpu,
                struct cli_reading *reading, struct kt_error *err)
{
    KT_CLEANUP(bench_free) struct bench bench = {0};
    const struct kt_target target = {KT_TARGET_PIDS, .pids = &bench.subject.pid, .pid_count = 1};
    const struct kt_counter_options counting = {.events = events};
    const bool counts = !trial->period || trial->basis == CLI_BASIS_COUNT;

    *reading = (struct cli_reading){.counted_share = 1};
    if (cli_subject_start(&bench.subject, trial->workload, cpu, err) ||
        cli_subject_rehearse(&bench.subject, 1, err) ||
        kt_scope_open(&target, &(struct kt_notices){0}, &bench.scope, err) ||
        (trial->period && ready_sampler(&bench, trial, events, err)) ||
        (counts && kt_counter_open(bench.scope, &counting, &bench.counter, err)) ||
        cli_subject_run(&bench.subject, trial->size, &reading->truth, err) ||
        (counts && read_counter(bench.counter, events->events.count, reading, err)))
        return -1;
    if (!trial->period)
        return 0;
    kt_sampler_stop(bench.sampler);
    if (kt_sampler_drain(bench.sampler, bench.profile, err))
        return -1;
    read_profile(bench.profile, trial->at_spot, reading);
    return 0;
}
