/*
 * The thread sleeps until it is asked to drain. While it is busy the sampler and the profile are
 * its own; at other times the profile is the other thread's. A sampler that fails is closed, and
 * another is opened at the next request.
 */
#include "fleet/profiler.h"

#include <malloc.h>
#include <math.h>

#include "base/lock.h"
#include "fleet/timer.h"

#define MAX_PROFILE_USES 60
#define MAX_KEPT_FRAMES 16000 /* about 4 MiB */

struct kt_profiler {
    struct kt_scope *scope;
    struct kt_sampler_options options;
    struct kt_sampler *sampler;
    struct kt_sampler_stats earlier; /* of the samplers that failed */
    struct kt_profile *profile;
    unsigned profile_uses;
    bool failing;
    double wanted_wait_share, wait_share;
    double earlier_share; /* before the last drain */
    int alarm_fd;
    pthread_t thread;

    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t asked;
    bool busy, stopping, closing;
    uint64_t owed_since_ns; /* when the first drain that has not succeeded was asked for, or 0 */
    double wanted_share;
    struct kt_profiler_state state;
};

static void profiler_free(struct kt_profiler *profiler)
{
    kt_sampler_free(profiler->sampler);
    kt_profile_free(profiler->profile);
    kt_scope_free(profiler->scope);
    kt_close_descriptor(&profiler->alarm_fd);
    free(profiler);
}

KT_DEFINE_CLEANUP(struct kt_profiler, profiler_free)

/* Also puts a new share in force, so that each span between two drains has one. */
static void note_totals(struct kt_profiler *profiler)
{
    const struct kt_sampler_stats stats = kt_sampler_stats(profiler->sampler);
    const uint64_t now = kt_clock_ns(CLOCK_MONOTONIC);
    KT_LOCK(&profiler->mutex);

    profiler->state.sampled_ns +=
        (uint64_t)((double)(now - profiler->state.drained_ns) * profiler->state.share);
    profiler->state.followed_ns +=
        (uint64_t)((double)(now - profiler->state.drained_ns) * profiler->wait_share);
    profiler->state.drained_ns = now;
    profiler->wait_share =
        kt_sampler_set_wait_share(profiler->sampler, profiler->wanted_wait_share);
    profiler->earlier_share = profiler->state.share;
    profiler->state.share = kt_sampler_set_share(profiler->sampler, profiler->wanted_share);
    profiler->state.samples = profiler->earlier.samples + stats.samples;
    profiler->state.kernel_ns = profiler->earlier.kernel_ns + stats.kernel_ns;
    profiler->state.readers_ns = profiler->earlier.readers_ns + stats.readers_ns;
    profiler->state.switches_ns = profiler->earlier.switches_ns + stats.switches_ns;
    profiler->state.readers_bytes = stats.readers_bytes;
    profiler->state.map_bytes = stats.map_bytes;
}

/*
 * Samples at a lowered rate are worth more than the others, so reports must weigh them by their
 * totals. The rows of the span before may have waited for their names until now.
 */
static int note_lowered_rate(struct kt_profiler *profiler, struct kt_error *err)
{
    const double share = profiler->state.share;
    const uint64_t taken = profiler->earlier.samples + kt_sampler_stats(profiler->sampler).samples -
                           profiler->state.samples;

    if (share == 1 && profiler->earlier_share == 1)
        return 0;
    for (size_t i = 0; i < kt_profile_event_count(profiler->profile); i++) {
        const struct kt_event_columns columns = kt_profile_event(profiler->profile, i)->columns;
        if (columns.samples == KT_NO_COLUMN)
            continue;
        kt_profile_set_period(profiler->profile, columns.total, 0);
        kt_profile_mix_rates(profiler->profile, columns.total);
    }
    return kt_profile_add_loss(profiler->profile, "unsampled", "max_overhead",
                               (uint64_t)llround((double)taken * (1 / share - 1)), err);
}

static int try_drain(struct kt_profiler *profiler, bool last, struct kt_error *err)
{
    if (!profiler->sampler &&
        kt_sampler_open(profiler->scope, &profiler->options, &profiler->sampler, err))
        return -1;
    if (last)
        kt_sampler_stop(profiler->sampler);

    const bool failed = kt_sampler_drain(profiler->sampler, profiler->profile, err) ||
                        note_lowered_rate(profiler, err);
    note_totals(profiler);
    return failed ? -1 : 0;
}

static void drain(struct kt_profiler *profiler, bool last)
{
    struct kt_error err;
    const bool failed = try_drain(profiler, last, &err);

    if (failed && !profiler->failing)
        kt_notice(&profiler->options.notices, "%s; counting goes on, and sampling starts afresh",
                  err.message);
    profiler->failing = failed;
    if (!failed)
        return;
    kt_profile_add_loss(profiler->profile, "unsampled", "failed_drains", 1, &err);
    profiler->earlier.samples = profiler->state.samples;
    profiler->earlier.readers_ns = profiler->state.readers_ns;
    profiler->earlier.switches_ns = profiler->state.switches_ns;
    profiler->earlier.kernel_ns = profiler->state.kernel_ns;
    kt_sampler_free(KT_TAKE(profiler->sampler));
}

/* Returns when it is due again. */
static uint64_t take_turns(struct kt_profiler *profiler)
{
    uint64_t due_ns = UINT64_MAX;
    struct kt_error err;

    if (profiler->sampler && kt_sampler_take_turns(profiler->sampler, &due_ns, &err))
        kt_notice(&profiler->options.notices, "%s; waits are not followed for now", err.message);
    return due_ns;
}

static void *run(void *argument)
{
    struct kt_profiler *profiler = argument;
    bool last = false;

    pthread_mutex_lock(&profiler->mutex);
    while (!last && !profiler->closing) {
        if (!profiler->busy) {
            pthread_mutex_unlock(&profiler->mutex);
            const uint64_t due_ns = take_turns(profiler);
            const struct timespec due = {(time_t)(due_ns / KT_NS_PER_SECOND),
                                         (long)(due_ns % KT_NS_PER_SECOND)};
            pthread_mutex_lock(&profiler->mutex);
            if (!profiler->busy && !profiler->closing)
                pthread_cond_clockwait(&profiler->asked, &profiler->mutex, CLOCK_MONOTONIC, &due);
            continue;
        }
        last = profiler->stopping;
        pthread_mutex_unlock(&profiler->mutex);
        drain(profiler, last);
        pthread_mutex_lock(&profiler->mutex);
        if (!profiler->failing)
            profiler->owed_since_ns = 0;
        profiler->busy = profiler->stopping && !last;
        if (!profiler->busy)
            kt_timer_set(profiler->alarm_fd, 0);
    }
    /* Freeing a sampler waits for its own threads, so that too happens here. */
    pthread_mutex_unlock(&profiler->mutex);
    kt_sampler_free(KT_TAKE(profiler->sampler));
    return NULL;
}

int kt_profiler_open(struct kt_scope *scope, const struct kt_sampler_options *options,
                     struct kt_profiler **profiler, struct kt_error *err)
{
    KT_CLEANUP(profiler_freep) struct kt_profiler *made = malloc(sizeof(*made));

    if (!made)
        return kt_fail_memory(err);
    *made = (struct kt_profiler){.scope = kt_scope_hold(scope),
                                 .options = *options,
                                 .profile = kt_profile_new(),
                                 .wanted_share = 1,
                                 .wanted_wait_share = 1,
                                 .state.share = 1,
                                 .mutex = PTHREAD_MUTEX_INITIALIZER,
                                 .asked = PTHREAD_COND_INITIALIZER};
    made->alarm_fd = kt_timer_open(err);
    if (made->alarm_fd < 0)
        return -1;
    if (!made->profile)
        return kt_fail_memory(err);
    if (kt_sampler_open(scope, &made->options, &made->sampler, err))
        return -1;
    note_totals(made);

    const int failure = kt_thread_start(&made->thread, run, made);
    if (failure)
        return kt_fail_errno(err, failure, "cannot start a thread");
    pthread_setname_np(made->thread, "ktally-profile");
    *profiler = KT_TAKE(made);
    return 0;
}

bool kt_profiler_close(struct kt_profiler *profiler, uint64_t deadline_ns)
{
    const uint64_t now = kt_clock_ns(CLOCK_MONOTONIC);
    const struct timespec deadline =
        kt_timespec_of(kt_clock_ns(CLOCK_REALTIME) + (deadline_ns > now ? deadline_ns - now : 0));

    if (!profiler)
        return true;
    pthread_mutex_lock(&profiler->mutex);
    profiler->closing = true;
    pthread_cond_signal(&profiler->asked);
    pthread_mutex_unlock(&profiler->mutex);
    if (pthread_timedjoin_np(profiler->thread, NULL, &deadline)) {
        pthread_detach(profiler->thread);
        return false;
    }
    profiler_free(profiler);
    return true;
}

static void ask(struct kt_profiler *profiler, bool last)
{
    KT_LOCK(&profiler->mutex);

    profiler->busy = true;
    profiler->stopping = last;
    if (!profiler->owed_since_ns)
        profiler->owed_since_ns = kt_clock_ns(CLOCK_MONOTONIC);
    pthread_cond_signal(&profiler->asked);
}

void kt_profiler_drain(struct kt_profiler *profiler)
{
    ask(profiler, false);
}

void kt_profiler_stop(struct kt_profiler *profiler)
{
    ask(profiler, true);
}

void kt_profiler_set_share(struct kt_profiler *profiler, double share, double wait_share)
{
    KT_LOCK(&profiler->mutex);

    profiler->wanted_share = share;
    profiler->wanted_wait_share = wait_share;
}

int kt_profiler_alarm(struct kt_profiler *profiler, uint64_t patience_ns)
{
    KT_LOCK(&profiler->mutex);

    kt_timer_set(profiler->alarm_fd, profiler->busy ? patience_ns : 0);
    return profiler->alarm_fd;
}

struct kt_profile *kt_profiler_profile(struct kt_profiler *profiler)
{
    KT_LOCK(&profiler->mutex);

    return profiler->busy ? NULL : profiler->profile;
}

/* Naming is the dearest part of a drain, so a profile's frames serve the next intervals too. */
int kt_profiler_empty(struct kt_profiler *profiler, struct kt_error *err)
{
    if (++profiler->profile_uses < MAX_PROFILE_USES &&
        kt_profile_frame_count(profiler->profile) < MAX_KEPT_FRAMES) {
        kt_profile_clear(profiler->profile);
        return 0;
    }
    struct kt_profile *fresh = kt_profile_new();
    if (!fresh)
        return kt_fail_memory(err);
    kt_profile_free(profiler->profile);
    profiler->profile = fresh;
    profiler->profile_uses = 0;
    /* An agent lives for months, and must not keep the memory of its busiest interval. */
    malloc_trim(0);
    return 0;
}

struct kt_profiler_state kt_profiler_state(struct kt_profiler *profiler)
{
    KT_LOCK(&profiler->mutex);
    struct kt_profiler_state state = profiler->state;

    if (profiler->owed_since_ns)
        state.troubled_ns = kt_clock_ns(CLOCK_MONOTONIC) - profiler->owed_since_ns;
    return state;
}
