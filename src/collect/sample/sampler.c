#include "collect/sampler.h"

#include <string.h>

#include "collect/sample/blocked.h"
#include "collect/sample/tally.h"
#include "collect/sample/taps.h"

/* Past this, stacks are forgotten, and the kernel announces afresh those that still occur. */
#define DICTIONARY_BYTES_FOR_A_ROW 512

struct kt_sampler {
    struct kt_sample_plan plan;
    struct kt_sample_program program;
    struct kt_announced announced;
    struct kt_intake intake;
    struct kt_taps *taps;
    struct kt_tally tally;
    struct kt_sample_control drained; /* the counts as of the last drain */
    uint64_t epoch;
    bool sweep_due;
    size_t dictionary_floor; /* what the last sweep left */
    uint64_t drained_unix_ns, drained_ns, stopped_ns;
    uint64_t rows, row_bytes, ring_bytes, map_bytes, known_bytes;
};

static int find_open_waits(struct kt_sampler *sampler, struct kt_error *err)
{
    if (!sampler->plan.options.off_cpu)
        return 0;
    __atomic_store_n(&sampler->program.control->follows_waits, true, __ATOMIC_SEQ_CST);
    return kt_blocked_find(&sampler->program, err);
}

int kt_sampler_open(struct kt_scope *scope, const struct kt_sampler_options *options,
                    struct kt_sampler **sampler, struct kt_error *err)
{
    KT_CLEANUP(kt_sampler_freep) struct kt_sampler *made = calloc(1, sizeof(*made));

    if (!made)
        return kt_fail_memory(err);

    const struct kt_sample_plan *plan = &made->plan;
    struct kt_sample_program *program = &made->program;
    struct kt_announced *announced = &made->announced;
    kt_raise_descriptor_limit();
    if (kt_sample_plan_make(&made->plan, options, err) ||
        kt_sample_program_open(program, scope, plan, err))
        return -1;
    announced->jits.notices = &plan->options.notices;
    announced->runtimes = kt_runtimes_new(program, &plan->options.notices);
    if (!announced->runtimes)
        return kt_fail_memory(err);
    kt_runtimes_expect(announced->runtimes, options->command);
    if (kt_files_open(plan, program, announced->runtimes, &announced->files, err) ||
        kt_late_open(plan, program, announced->files, &announced->dictionary, &announced->late,
                     err) ||
        kt_intake_open(&made->intake, program, announced, err) ||
        kt_tally_init(&made->tally, plan, scope, announced, err) || find_open_waits(made, err) ||
        kt_taps_open(plan, program, &made->taps, err))
        return -1;

    made->drained_unix_ns = kt_clock_ns(CLOCK_REALTIME);
    made->drained_ns = program->control->began_ns = kt_clock_ns(CLOCK_MONOTONIC);
    __atomic_store_n(&program->control->stopped, false, __ATOMIC_SEQ_CST);
    made->map_bytes = kt_bpf_object_bytes(program->object) + kt_scope_map_bytes(scope);
    *sampler = KT_TAKE(made);
    return 0;
}

void kt_sampler_free(struct kt_sampler *sampler)
{
    if (!sampler)
        return;
    kt_taps_free(sampler->taps);
    kt_intake_close(&sampler->intake);
    kt_late_free(sampler->announced.late);
    kt_tally_free(&sampler->tally);
    kt_files_free(sampler->announced.files);
    if (sampler->announced.runtimes)
        kt_runtimes_free(sampler->announced.runtimes);
    kt_jits_free(&sampler->announced.jits);
    kt_dictionary_free(&sampler->announced.dictionary);
    kt_sample_program_close(&sampler->program);
    free(sampler);
}

void kt_sampler_stop(struct kt_sampler *sampler)
{
    if (sampler->stopped_ns)
        return;
    __atomic_store_n(&sampler->program.control->follows_waits, false, __ATOMIC_SEQ_CST);
    __atomic_store_n(&sampler->program.control->stopped, true, __ATOMIC_SEQ_CST);
    kt_gate_wait(&sampler->program.gate);
    sampler->stopped_ns = kt_clock_ns(CLOCK_MONOTONIC);
    kt_taps_stop(sampler->taps);
}

static int take_row(void *context, const void *key, const void *values, struct kt_error *err)
{
    struct kt_sampler *sampler = context;

    sampler->rows++;
    sampler->row_bytes +=
        sizeof(struct kt_row_key) + 8 * (KT_VALUE_READS + sampler->plan.settings.read_count);
    return kt_tally_row(&sampler->tally, key, values, err);
}

static int take_open_wait(void *context, const void *tid, const void *value, struct kt_error *err)
{
    struct kt_sampler *sampler = context;
    const struct kt_wait *wait = value;
    uint64_t values[KT_VALUE_COUNT] = {0};

    (void)tid;
    kt_wait_measure(wait, sampler->program.control->began_ns, sampler->stopped_ns, (__u64 *)values);
    if (wait->key.context)
        return kt_tally_row(&sampler->tally, &wait->key, values, err);
    if (kt_tally_loss(&sampler->tally, "lost", "ring_full", 1, err))
        return -1;
    return kt_tally_lost(&sampler->tally, KT_OFF_CPU_EVENT, values, err);
}

/* A wait can last for ever, and its stack is named only at its end. */
static int await_open_wait(void *context, const void *tid, const void *value, struct kt_error *err)
{
    struct kt_sampler *sampler = context;
    const struct kt_wait *wait = value;

    (void)tid, (void)err;
    kt_tally_await(&sampler->tally, &wait->key);
    return 0;
}

static int take_waits(struct kt_sampler *sampler, bool last, struct kt_error *err)
{
    if (!sampler->plan.options.off_cpu)
        return 0;
    return last ? kt_bpf_drain(sampler->program.waits, take_open_wait, sampler, err)
                : kt_bpf_read(sampler->program.waits, await_open_wait, sampler, err);
}

static uint64_t growth(const __u64 *count, __u64 *before)
{
    const uint64_t step = __atomic_load_n(count, __ATOMIC_RELAXED) - *before;

    *before += step;
    return step;
}

static int take_drops(struct kt_sampler *sampler, struct kt_error *err)
{
    static const char *const reasons[KT_DROP_COUNT][2] = {
        [KT_DROP_ROWS_FULL] = {"lost", "maps_full"},
        [KT_DROP_RING_FULL] = {"lost", "ring_full"},
        [KT_DROP_WAITS_FULL] = {"unsampled", "waits_full"},
        [KT_DROP_FAILED_READ] = {"unsampled", "failed_reads"},
        [KT_DROP_NESTED] = {"lost", "nested"},
    };
    const struct kt_sample_control *control = sampler->program.control;

    for (size_t i = 0; i < KT_DROP_COUNT; i++)
        if (kt_tally_loss(&sampler->tally, reasons[i][0], reasons[i][1],
                          growth(&control->drops[i], &sampler->drained.drops[i]), err))
            return -1;
    for (uint32_t event = 0; event <= KT_OFF_CPU_EVENT; event++) {
        uint64_t values[KT_VALUE_COUNT];
        for (size_t i = 0; i < KT_VALUE_COUNT; i++)
            values[i] = growth(&control->lost[event][i], &sampler->drained.lost[event][i]);
        if (kt_tally_lost(&sampler->tally, event, values, err))
            return -1;
    }
    return 0;
}

static int take_gaps(struct kt_sampler *sampler, struct kt_error *err)
{
    struct kt_tally *tally = &sampler->tally;
    struct kt_tap_gaps gaps;

    if (kt_taps_check(sampler->taps, &gaps, err) ||
        kt_tally_loss(tally, "unsampled", "skipped_overflows", gaps.skipped, err) ||
        kt_tally_loss(tally, "unsampled", "throttles", gaps.throttles, err) ||
        kt_tally_loss(tally, "unsampled", "multiplexed_ms", gaps.multiplexed_ms, err) ||
        kt_tally_loss(tally, "unsampled", "cpus_added", gaps.cpus_added, err))
        return -1;
    kt_taps_scale(sampler->taps, tally->scales);
    for (size_t i = 0; i < sampler->plan.settings.event_count; i++)
        kt_profile_add_multiplexing(tally->namer.profile, tally->columns[i].total,
                                    tally->scales[i].times);
    return 0;
}

static bool is_time_to_forget(struct kt_sampler *sampler)
{
    const size_t usual = (size_t)(sampler->plan.settings.seen_mask + 1) / 8;

    return !sampler->sweep_due &&
           kt_dictionary_bytes(&sampler->announced.dictionary) >
               sampler->dictionary_floor + usual * DICTIONARY_BYTES_FOR_A_ROW;
}

/* The sweep comes a drain after the new epoch, whose first rows hold waits from the old one. */
static void tidy(struct kt_sampler *sampler, bool forget)
{
    struct kt_announced *announced = &sampler->announced;

    if (sampler->sweep_due) {
        kt_dictionary_sweep(&announced->dictionary);
        sampler->dictionary_floor = kt_dictionary_bytes(&announced->dictionary);
        /* One epoch behind, for the rows that are held back. */
        if (!sampler->plan.options.one_profile)
            kt_runtimes_sweep(announced->runtimes, sampler->epoch - 1);
    }
    sampler->sweep_due = forget;
    sampler->known_bytes = kt_dictionary_bytes(&announced->dictionary);
    kt_files_tidy(announced->files);
    kt_jits_tidy(&announced->jits, !sampler->plan.options.one_profile);
}

int kt_sampler_drain(struct kt_sampler *sampler, struct kt_profile *profile, struct kt_error *err)
{
    struct kt_sample_program *program = &sampler->program;
    const bool last = sampler->stopped_ns, forget = !last && is_time_to_forget(sampler);

    if (forget)
        sampler->epoch = kt_dictionary_next_epoch(&sampler->announced.dictionary);
    program->control->epochs[program->gate.generation ^ 1] = sampler->epoch;

    const unsigned generation = kt_gate_flip(&program->gate);
    const uint64_t now = last ? sampler->stopped_ns : kt_clock_ns(CLOCK_MONOTONIC);
    kt_profile_cover(profile, sampler->drained_unix_ns, now - sampler->drained_ns);
    sampler->drained_unix_ns += now - sampler->drained_ns;
    sampler->drained_ns = now;
    /* A run of many profiles follows the wall clock when that is stepped. */
    if (!sampler->plan.options.one_profile)
        sampler->drained_unix_ns = kt_clock_ns(CLOCK_REALTIME);

    sampler->ring_bytes = kt_intake_catch_up(&sampler->intake);
    if (last)
        kt_late_wait(sampler->announced.late);
    if (kt_tally_begin(&sampler->tally, profile, sampler->epoch, last, err) ||
        take_gaps(sampler, err) ||
        kt_bpf_drain(program->rows[generation], take_row, sampler, err) ||
        take_waits(sampler, last, err) || take_drops(sampler, err))
        return -1;
    tidy(sampler, forget);
    return 0;
}

struct kt_sampler_stats kt_sampler_stats(const struct kt_sampler *sampler)
{
    struct kt_sampler_stats stats = {
        .lost = sampler->tally.lost,
        .truncated = sampler->tally.truncated,
        .rows = sampler->rows,
        .finished_late = kt_late_finished(sampler->announced.late),
        .bytes_crossed = sampler->row_bytes + sampler->ring_bytes,
        .map_bytes = sampler->map_bytes,
        .known_bytes = sampler->known_bytes,
    };

    for (int i = 0; i < (int)sampler->plan.settings.cpu_count; i++) {
        const struct kt_sample_cpu *cpu = kt_sample_program_cpu(&sampler->program, i);
        stats.samples += cpu->samples;
        stats.kernel_ns += cpu->busy_ns + cpu->switches_busy_ns;
    }
    return stats;
}
