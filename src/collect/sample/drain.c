/*
 * A drain takes the kernel's rows, asks for their names, adds those that are ready to the profile,
 * and then lets go of what nothing refers to any more.
 */
#include "collect/sample/drain.h"

#include <string.h>

#include "base/lock.h"
#include "collect/sample/hardware_rows.h"
#include "profile/wall.h"

/* Past this, stacks are forgotten, and the kernel announces afresh those that still occur. */
#define DICTIONARY_BYTES_FOR_A_ROW 512
/* The most that the dictionary takes for one of the units that bpf/sample/shares.h counts. */
#define BYTES_FOR_A_UNIT 1280
#define SOURCES_FOR_AN_EPOCH 512
#define LONGEST_EPOCH_NS (300 * KT_NS_PER_SECOND)

#define GRACE_NS (100 * KT_NS_PER_MS)
#define HURRIED_FINISH_NS (1500 * KT_NS_PER_MS)

#define LOOK_NS (500 * KT_NS_PER_MS)
#define QUICK_LOOK_NS (200 * KT_NS_PER_MS)
#define JIT_ACTIVE_NS (3 * KT_NS_PER_SECOND)

static int take_row(void *context, const void *key, const void *values, struct kt_error *err)
{
    struct kt_sampler *sampler = context;

    sampler->rows++;
    sampler->row_bytes +=
        8ULL * (sampler->plan.settings.key_words + sampler->plan.settings.value_words);
    return kt_tally_take(&sampler->tally, key, values, sampler->collected_ns, err);
}

/* The caller holds `rows_lock`. Takes the kernel's rows, and asks for their names. */
static int collect(struct kt_sampler *sampler, struct kt_error *err)
{
    struct kt_sources *sources = &sampler->announced.sources;
    const uint64_t began_ns = kt_clock_ns(CLOCK_MONOTONIC);
    KT_AUTO_VEC kt_packed_rows rows = {0};

    if (kt_rows_take(&sampler->kernel_rows, sources->epoch, &rows, err))
        return -1;
    kt_intake_catch_up(&sampler->intake);
    pthread_mutex_lock(&sources->lock);
    kt_sources_stamp(sources);
    kt_late_keep(sampler->announced.late);
    sampler->tally.has_jits = sampler->announced.jits.by_process.count;
    pthread_mutex_unlock(&sources->lock);

    const int result = kt_rows_visit(&sampler->kernel_rows, &rows, take_row, sampler, err);
    sampler->collected_ns = began_ns;
    return result;
}

/*
 * Between drains, the readers' thread collects rows too, if that is needed to close a file whose
 * processes have gone, or to read a perf map before its addresses are reused.
 */
static uint64_t look(struct kt_sampler *sampler)
{
    struct kt_sources *sources = &sampler->announced.sources;
    const uint64_t step = sampler->plan.options.one_profile ? QUICK_LOOK_NS : LOOK_NS;
    const uint64_t now = kt_clock_ns(CLOCK_MONOTONIC);

    if (pthread_mutex_trylock(&sampler->rows_lock))
        return now + step;

    const bool has_room = sampler->tally.held.rows.count < sampler->plan.options.max_stacks;
    if (sampler->collected_ns && !sampler->stopped_ns && has_room && !sampler->look_failed &&
        now >= sampler->collected_ns + step) {
        sampler->look_failed = collect(sampler, &sampler->look_error);
        kt_tally_ask(&sampler->tally);
        pthread_mutex_lock(&sources->lock);
        kt_sources_review(sources);
        pthread_mutex_unlock(&sources->lock);
    }

    const uint64_t next = sampler->collected_ns + step;
    pthread_mutex_unlock(&sampler->rows_lock);
    return next > now ? next : now + step;
}

uint64_t kt_sampler_on_turn(void *context, bool holder_ended)
{
    struct kt_sampler *sampler = context;
    struct kt_announced *announced = &sampler->announced;
    struct kt_sources *sources = &announced->sources;

    pthread_mutex_lock(&sources->lock);
    kt_sources_stamp(sources);
    if (holder_ended)
        kt_sources_check_holders(sources);
    if (announced->late)
        kt_late_go_on(announced->late, false);

    const bool wanted =
        kt_sources_want_review(sources) ||
        (announced->jits.active_ns && sources->now_ns - announced->jits.active_ns < JIT_ACTIVE_NS);
    pthread_mutex_unlock(&sources->lock);
    return wanted ? look(sampler) : UINT64_MAX;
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
        [KT_DROP_OVER_SHARE] = {"lost", "over_share"},
        [KT_DROP_MISSED_SWITCH] = {"lost", "missed_switch"},
        [KT_DROP_MISSED_ALLOCATION] = {"unsampled", "missed_allocations"},
        [KT_DROP_UNTRACKED_BYTES] = {"unsampled", "untracked_bytes"},
        [KT_DROP_HEAP_UNFOLLOWED] = {"unsampled", "heap_unfollowed"},
        [KT_DROP_HEAP_UNSEEN] = {"unsampled", "programs_without_malloc"},
        [KT_DROP_BRANCH_ROWS_FULL] = {KT_LOST_BRANCHES, "maps_full"},
        [KT_DROP_BRANCH_RING_FULL] = {KT_LOST_BRANCHES, "ring_full"},
        [KT_DROP_WRONG_PATH] = {"unused_branches", "wrong_path"},
        [KT_DROP_NO_BRANCHES] = {"unused_branches", "empty_samples"},
    };
    const struct kt_sample_control *control = sampler->program.control;

    for (size_t i = 0; i < KT_DROP_COUNT; i++)
        if (kt_tally_loss(&sampler->tally, reasons[i][0], reasons[i][1],
                          growth(&control->drops[i], &sampler->drained.drops[i]), err))
            return -1;
    for (uint32_t event = 0; event < KT_EVENT_KINDS; event++) {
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
        kt_tally_loss(tally, "unsampled", "waits_unfollowed_ms",
                      sampler->waits.rested_ns / KT_NS_PER_MS, err) ||
        kt_tally_loss(tally, "unsampled", "cpus_added", gaps.cpus_added, err))
        return -1;
    sampler->waits.rested_ns %= KT_NS_PER_MS;
    kt_taps_scale(sampler->taps, tally->scales);
    for (size_t i = 0; i < sampler->plan.settings.event_count; i++)
        kt_profile_add_multiplexing(tally->namer.profile, tally->columns[i].total,
                                    tally->scales[i].times);
    kt_hardware_rows_note_turns(tally);
    return 0;
}

/* What the members of :S groups have counted since each CPU's last sample has no sample to join. */
static int take_remainders(struct kt_sampler *sampler, struct kt_error *err)
{
    const struct kt_sample_settings *settings = &sampler->plan.settings;

    if (!settings->read_count)
        return 0;
    if (kt_taps_flush_groups(sampler->taps, err))
        return -1;
    for (uint32_t leader = 0; leader < settings->event_count; leader++) {
        uint64_t values[KT_VALUE_COUNT] = {0};
        for (int cpu = 0; cpu < (int)settings->cpu_count; cpu++) {
            __u64 *owed = kt_sample_program_cpu(&sampler->program, cpu)->owed + leader + 1;
            for (size_t i = 0; i < settings->events[leader].read_count; i++)
                values[KT_VALUE_READS + i] += __atomic_exchange_n(&owed[i], 0, __ATOMIC_RELAXED);
        }
        if (kt_tally_remainder(&sampler->tally, leader, values, err))
            return -1;
    }
    return 0;
}

/*
 * Nearly all names come within milliseconds, and a moment's grace keeps their rows in this drain.
 * Only the last drain waits for a slow file.
 */
static void await_names(struct kt_sampler *sampler, bool last, uint64_t *until_ns)
{
    struct kt_sources *sources = &sampler->announced.sources;

    /* A late row needs a pass for its stack, and one for its names. */
    for (int settled = 0; kt_tally_ask(&sampler->tally) && settled < 3;) {
        const uint64_t now = kt_clock_ns(CLOCK_MONOTONIC);
        if (last && kt_is_told_to_end())
            *until_ns = KT_MIN(*until_ns, now + HURRIED_FINISH_NS);
        if (now >= *until_ns)
            return;

        KT_LOCK(&sources->lock);
        settled += kt_readers_wait(sources->readers, last, KT_MIN(*until_ns, now + 5 * GRACE_NS));
    }
}

static int add_rows(struct kt_sampler *sampler, bool last, struct kt_error *err)
{
    struct kt_announced *announced = &sampler->announced;
    const struct kt_sampler_options *options = &sampler->plan.options;
    const uint64_t finish_ns =
        options->max_memory || sampler->hurried ? HURRIED_FINISH_NS : 8 * sampler->deadline_ns;
    uint64_t until_ns = kt_clock_ns(CLOCK_MONOTONIC) +
                        (last ? finish_ns : KT_MIN(GRACE_NS, options->drain_ns / 10));

    /* The rows that lack a perf map are parked, and then all that are parked ask once more. */
    if (last && options->one_profile) {
        await_names(sampler, last, &until_ns);
        if (kt_tally_add_rows(&sampler->tally, false, err))
            return -1;
    }
    pthread_mutex_lock(&announced->sources.lock);
    const bool let_go = kt_jits_let_go(&announced->jits, last);
    pthread_mutex_unlock(&announced->sources.lock);
    if (let_go && kt_tally_unpark(&sampler->tally, err))
        return -1;
    await_names(sampler, last, &until_ns);
    if (last) {
        KT_LOCK(&announced->sources.lock);
        kt_late_go_on(announced->late, true);
    }
    return kt_tally_add_rows(&sampler->tally, last, err);
}

/*
 * All that a row refers to lives by epochs. Each thing notes the latest epoch in which the kernel
 * announced it, or a row or an open wait referred to it. In a new epoch the kernel announces afresh
 * whatever still occurs, and a drain later the sweep frees the rest. What frames refer to is kept
 * for one epoch more, since a late sample has frames before it has a stack.
 */
static bool is_time_for_epoch(struct kt_sampler *sampler)
{
    struct kt_announced *announced = &sampler->announced;
    const size_t usual = (size_t)(sampler->plan.settings.seen_mask + 1) / 8;
    const size_t bytes =
        kt_dictionary_bytes(&announced->dictionary) + kt_runtimes_bytes(announced->runtimes);
    KT_LOCK(&announced->sources.lock);

    return bytes > sampler->swept_bytes + usual * DICTIONARY_BYTES_FOR_A_ROW ||
           bytes > sampler->budget.dictionary / 4 ||
           kt_files_retired(announced->files) + announced->jits.by_process.count >
               sampler->swept_sources + SOURCES_FOR_AN_EPOCH ||
           sampler->drained_ns - sampler->epoch_ns > LONGEST_EPOCH_NS;
}

static void begin_epoch(struct kt_sampler *sampler)
{
    KT_LOCK(&sampler->announced.sources.lock);

    sampler->announced.sources.epoch = kt_dictionary_next_epoch(&sampler->announced.dictionary);
    sampler->epoch_ns = sampler->drained_ns;
}

static void sweep(struct kt_sampler *sampler)
{
    struct kt_announced *announced = &sampler->announced;
    const uint64_t oldest = announced->sources.epoch - 1;

    kt_tally_keep_parked(&sampler->tally);
    kt_dictionary_sweep(&announced->dictionary);
    kt_runtimes_sweep(announced->runtimes, oldest);
    sampler->swept_bytes =
        kt_dictionary_bytes(&announced->dictionary) + kt_runtimes_bytes(announced->runtimes);

    KT_LOCK(&announced->sources.lock);
    kt_files_sweep(announced->files, oldest);
    kt_jits_sweep(&announced->jits, oldest);
    sampler->swept_sources = kt_files_retired(announced->files) + announced->jits.by_process.count;
}

/* What the rows that are still held and the open waits ask for now is what is kept. */
static int tidy(struct kt_sampler *sampler, struct kt_error *err)
{
    struct kt_announced *announced = &sampler->announced;
    struct kt_sources *sources = &announced->sources;

    pthread_mutex_lock(&sources->lock);
    sources->round++;
    pthread_mutex_unlock(&sources->lock);
    if (kt_waits_keep(&sampler->waits, &sampler->tally, err) ||
        (sampler->sweep_due && kt_holdings_keep(&sampler->holdings, &sampler->tally, err)))
        return -1;
    kt_tally_ask(&sampler->tally);
    if (sampler->sweep_due)
        sweep(sampler);
    sampler->known_bytes = kt_dictionary_bytes(&announced->dictionary);

    KT_LOCK(&sources->lock);
    kt_sources_drop_answers(sources, sampler->sweep_due || sampler->plan.options.one_profile);
    kt_sources_review(sources);
    kt_files_tidy(announced->files);
    if (kt_sources_want_review(sources))
        kt_readers_wake(sources->readers);
    return 0;
}

static int cover(struct kt_sampler *sampler, struct kt_profile *profile, struct kt_error *err)
{
    const uint64_t now = sampler->stopped_ns ?: kt_clock_ns(CLOCK_MONOTONIC);

    sampler->tally.drained = (struct kt_span){sampler->drained_unix_ns, now - sampler->drained_ns};
    sampler->drained_unix_ns += now - sampler->drained_ns;
    sampler->drained_ns = now;
    /* A run of many profiles follows the wall clock when that is stepped. */
    if (!sampler->plan.options.one_profile)
        sampler->drained_unix_ns = kt_clock_ns(CLOCK_REALTIME);
    return kt_profile_cover(profile, sampler->tally.drained, err);
}

/* Each tenant's shares begin again, in other places, so that no two share one for long. */
void kt_sampler_renew_shares(struct kt_sampler *sampler)
{
    struct kt_share_counts *shares = &sampler->program.control->shares;

    if (!sampler->plan.settings.by_tenant)
        return;

    /* Half of the rows, and half of the dictionary's free room, are kept for samples at a
     * frequency. */
    const uint64_t room =
        sampler->budget.dictionary - KT_MIN(sampler->budget.dictionary, sampler->known_bytes);
    shares->limits[KT_SHARE_ROWS] = sampler->plan.options.max_stacks / 2 + 1;
    shares->limits[KT_SHARE_ANNOUNCEMENTS] =
        (uint32_t)KT_MIN(room / 2 / BYTES_FOR_A_UNIT, INT32_MAX);
    shares->salt++;
    memset(shares->parts, 0, sizeof(shares->parts));
}

int kt_sampler_drain(struct kt_sampler *sampler, struct kt_profile *profile, struct kt_error *err)
{
    KT_LOCK(&sampler->rows_lock);
    const bool last = sampler->stopped_ns;
    const bool new_epoch = !last && !sampler->sweep_due && is_time_for_epoch(sampler);

    if (sampler->look_failed) {
        *err = sampler->look_error;
        return -1;
    }
    if (new_epoch)
        begin_epoch(sampler);
    if (cover(sampler, profile, err) || kt_waits_flush(&sampler->waits, sampler->stopped_ns, err) ||
        kt_holdings_review(&sampler->holdings, last, err) || collect(sampler, err) ||
        kt_tally_begin(&sampler->tally, profile, err) || take_gaps(sampler, err) ||
        add_rows(sampler, last, err) || (last && take_remainders(sampler, err)) ||
        take_drops(sampler, err) ||
        kt_holdings_reconcile(&sampler->holdings, &sampler->tally, err) ||
        kt_profile_derive_wall(profile, err) || (!last && tidy(sampler, err)))
        return -1;
    sampler->sweep_due = new_epoch;
    kt_sampler_renew_shares(sampler);
    return 0;
}
