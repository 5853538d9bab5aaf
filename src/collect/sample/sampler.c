/* Puts the sampler's parts together, and takes them apart. */
#include "collect/sampler.h"

#include <math.h>

#include "base/lock.h"
#include "collect/sample/prepare.h"

/* Of a reader's job: on a shared host, elsewhere, and when it may have to download. */
#define SHARED_DEADLINE_NS (10 * KT_NS_PER_SECOND)
#define DEADLINE_NS (15 * KT_NS_PER_SECOND)
#define DOWNLOAD_DEADLINE_NS (300 * KT_NS_PER_SECOND)
#define MOST_THINNING 1024
/* A turn begins and ends some milliseconds late, which must stay a small part of it. */
#define SHORTEST_TURN_NS (250 * KT_NS_PER_MS)

static uint64_t deadline_ns(const struct kt_sampler_options *options)
{
    return options->debuginfod   ? DOWNLOAD_DEADLINE_NS
           : options->max_memory ? SHARED_DEADLINE_NS
                                 : DEADLINE_NS;
}

static int open_readers(struct kt_sampler *sampler, struct kt_error *err)
{
    const struct kt_sampler_options *sampling = &sampler->plan.options;
    const struct kt_budget *budget = &sampler->budget;
    struct kt_announced *announced = &sampler->announced;
    struct kt_sources *sources = &announced->sources;

    sampler->deadline_ns = deadline_ns(sampling);
    if (kt_sources_init(sources, &sampler->plan, budget, err))
        return -1;

    const struct kt_readers_options options = {
        .setup = {.cache_bytes = budget->usual_parser / 3 * 2,
                  .identify_slot = sampler->program.identify_slot,
                  .debug_info = !sampling->no_inline,
                  .debuginfod = sampling->debuginfod},
        .identify_program = sampler->program.identify_fd,
        .usual_bytes = budget->usual_parser,
        .slow_bytes = budget->slow_parser,
        .reply_bytes = sampling->max_memory
                           ? KT_MAX(4ULL * sampler->plan.settings.pool_words, 8 * KT_ANSWER_BYTES)
                           : budget->slow_parser,
        .deadline_ns = sampler->deadline_ns,
        .strict = sampling->max_memory,
        .watched_fd = sources->holders_fd,
        .on_turn = kt_sampler_on_turn,
        .context = sampler};
    announced->jits.sources = sources;
    if (kt_readers_open(&options, &sources->lock, &sources->readers, err))
        return -1;

    KT_LOCK(&sources->lock);
    if (kt_files_open(sources, &sampler->program, announced->runtimes, &announced->files, err))
        return -1;
    return kt_late_open(sources, announced->files, &announced->dictionary, &announced->late, err);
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
    if (kt_sample_plan_make(&made->plan, options, err))
        return -1;
    kt_budget_fit_maps(&made->plan);
    if (kt_sample_program_open(program, scope, plan, err))
        return -1;
    made->map_bytes = kt_bpf_object_bytes(program->object) + kt_scope_map_bytes(scope);
    if (kt_budget_make(&made->budget, plan, made->map_bytes + 4ULL * plan->settings.pool_words,
                       err) ||
        kt_rows_open(&made->kernel_rows, program, err))
        return -1;
    kt_sampler_renew_shares(made);
    program->control->shares.most_waits = plan->max_threads / 2;
    announced->dictionary.limit = made->budget.dictionary;
    announced->runtimes = kt_runtimes_new(program, &plan->options.notices, made->budget.functions);
    if (!announced->runtimes)
        return kt_fail_memory(err);
    announced->kernel = (struct kt_kernel_names){.print = kt_sample_program_print_kernel,
                                                 .context = program,
                                                 .notices = &plan->options.notices};
    kt_tally_init(&made->tally, plan, scope, announced, program->control);
    if (open_readers(made, err) || kt_intake_open(&made->intake, program, announced, err))
        return -1;
    kt_sampler_prepare_runtimes(made);
    if (kt_waits_open(&made->waits, plan, program, err) ||
        kt_holdings_open(&made->holdings, plan, program, scope, err) ||
        kt_taps_open(plan, program, &made->taps, err))
        return -1;

    KT_LOCK(&made->rows_lock);
    made->drained_unix_ns = kt_clock_ns(CLOCK_REALTIME);
    made->drained_ns = program->control->began_ns = kt_clock_ns(CLOCK_MONOTONIC);
    made->tally.began_unix_ns = made->drained_unix_ns;
    made->collected_ns = made->epoch_ns = made->drained_ns;
    __atomic_store_n(&program->control->stopped, false, __ATOMIC_SEQ_CST);
    *sampler = KT_TAKE(made);
    return 0;
}

void kt_sampler_free(struct kt_sampler *sampler)
{
    if (!sampler)
        return;

    struct kt_announced *announced = &sampler->announced;
    kt_taps_free(sampler->taps);
    kt_holdings_close(&sampler->holdings);
    kt_waits_close(&sampler->waits);
    if (announced->sources.readers)
        kt_readers_stop(announced->sources.readers);
    kt_intake_close(&sampler->intake);
    kt_rows_close(&sampler->kernel_rows);
    kt_late_free(announced->late);
    kt_tally_free(&sampler->tally);
    kt_files_free(announced->files);
    kt_jits_free(&announced->jits);
    kt_readers_free(announced->sources.readers);
    kt_sources_free(&announced->sources);
    if (announced->runtimes)
        kt_runtimes_free(announced->runtimes);
    kt_dictionary_free(&sampler->announced.dictionary);
    kt_sample_program_close(&sampler->program);
    free(sampler);
}

double kt_sampler_set_share(struct kt_sampler *sampler, double share)
{
    /* The margin keeps 1.0 / 49 from becoming one in 50. */
    const uint64_t run =
        share > 1.0 / MOST_THINNING ? (uint64_t)ceil(1 / KT_MIN(share, 1) - 1e-9) : MOST_THINNING;

    __atomic_store_n(&sampler->program.control->thinning, run, __ATOMIC_RELAXED);
    return 1 / (double)run;
}

double kt_sampler_set_wait_share(struct kt_sampler *sampler, double share)
{
    const double most = (double)KT_MAX(sampler->plan.options.drain_ns / SHORTEST_TURN_NS, 1);
    const uint64_t scale =
        sampler->plan.settings.samples_waits ? (uint64_t)fmin(ceil(1 / share), most) : 1;

    sampler->waits.scale = scale;
    return 1 / (double)scale;
}

int kt_sampler_take_turns(struct kt_sampler *sampler, uint64_t *due_ns, struct kt_error *err)
{
    KT_LOCK(&sampler->rows_lock);

    *due_ns = UINT64_MAX;
    return sampler->stopped_ns ? 0 : kt_waits_take_turns(&sampler->waits, due_ns, err);
}

void kt_sampler_stop(struct kt_sampler *sampler)
{
    KT_LOCK(&sampler->rows_lock);

    if (sampler->stopped_ns)
        return;
    __atomic_store_n(&sampler->program.control->stopped, true, __ATOMIC_SEQ_CST);
    kt_gate_wait(&sampler->program.gate);
    sampler->stopped_ns = kt_clock_ns(CLOCK_MONOTONIC);
    /* The ticks of sampled waits drift from this clock, so those end at the last drain instead. */
    if (!sampler->plan.settings.samples_waits)
        sampler->program.control->waits.until_ns = sampler->stopped_ns;
    kt_taps_stop(sampler->taps);
}

void kt_sampler_hurry(struct kt_sampler *sampler)
{
    sampler->hurried = true;
}

struct kt_sampler_stats kt_sampler_stats(const struct kt_sampler *sampler)
{
    const struct kt_sources *sources = &sampler->announced.sources;
    KT_LOCK((pthread_mutex_t *)&sources->lock);
    struct kt_sampler_stats stats = {
        .readers_bytes = kt_readers_bytes(sources->readers),
        .readers_ns = kt_readers_cpu_ns(sources->readers),
        .lost = sampler->tally.lost,
        .truncated = sampler->tally.truncated,
        .rows = sampler->rows,
        .finished_late = kt_late_finished(sampler->announced.late),
        .bytes_crossed = sampler->row_bytes + sampler->intake.bytes,
        .map_bytes = sampler->map_bytes + sampler->program.pool.bytes +
                     kt_runtimes_map_bytes(sampler->announced.runtimes),
        .known_bytes = sampler->known_bytes,
    };

    for (int i = 0; i < (int)sampler->plan.settings.cpu_count; i++) {
        const struct kt_sample_cpu *cpu = kt_sample_program_cpu(&sampler->program, i);
        stats.samples += cpu->samples;
        stats.kernel_ns += cpu->busy_ns + cpu->switches_busy_ns;
        stats.switches_ns += cpu->switches_busy_ns;
    }
    return stats;
}
