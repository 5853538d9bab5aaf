/* Labels each part of a wait, and puts the waker's frames on top of the sleep. */
#include "collect/sample/wait_rows.h"

#include <stdio.h>

#include "profile/wall.h"

/* A sleep comes first, then throttling, then the queue; each takes its share of the span. */
static struct kt_span span_of_part(const uint64_t *parts, enum kt_wait_part part,
                                   struct kt_span when)
{
    const double all =
        (double)(parts[KT_WAIT_ASLEEP] + parts[KT_WAIT_THROTTLED] + parts[KT_WAIT_QUEUED]);
    const double before = (double)((part != KT_WAIT_ASLEEP ? parts[KT_WAIT_ASLEEP] : 0) +
                                   (part == KT_WAIT_QUEUED ? parts[KT_WAIT_THROTTLED] : 0));
    const double length = (double)when.duration_ns;

    /* Many short waits in one row lie all over it. */
    if (when.duration_ns <= 2 * KT_SLICE_NS)
        return when;
    return (struct kt_span){when.start_unix_ns + (uint64_t)(length * before / all),
                            (uint64_t)(length * (double)parts[part] / all) + 1};
}

static int add_part(struct kt_tally *tally, const uint64_t *parts, enum kt_wait_part part,
                    const char *reason, struct kt_span when, struct kt_error *err)
{
    const struct kt_value value = {
        part == KT_WAIT_ASLEEP ? tally->asleep.total : tally->runnable.total, (double)parts[part]};

    kt_labeller_add(&tally->labeller, "wait", reason);

    const int status = kt_tally_add(tally, &value, 1, span_of_part(parts, part, when), err);
    tally->labeller.count--;
    return status;
}

static int add_queued(struct kt_tally *tally, uint64_t behind, const uint64_t *parts,
                      struct kt_span when, struct kt_error *err)
{
    const size_t labels = tally->labeller.count;
    struct kt_cgroup_info holder;

    if (behind == KT_BEHIND_IDLE) {
        kt_labeller_add(&tally->labeller, "behind", "[idle]");
    } else if (behind) {
        kt_scope_describe(tally->labeller.scope, behind, &holder);
        kt_labeller_add(&tally->labeller, "behind", *holder.path ? holder.path : "/");
    }

    const int status = add_part(tally, parts, KT_WAIT_QUEUED, "queued", when, err);
    tally->labeller.count = labels;
    return status;
}

/* Sets `name` if the waker's kernel stack is an interrupt's. The namer's stack stays as it was. */
static int find_interrupt(struct kt_tally *tally, const struct kt_resolved *waker,
                          const char **name, struct kt_error *err)
{
    struct kt_namer *namer = &tally->namer;
    const size_t depth = namer->stack.count;

    if (waker->kernel && kt_namer_push_kernel(namer, waker->kernel, waker->kernel_leaf, true, err))
        return -1;
    *name = kt_clues_interrupt(&tally->clues, namer->profile, namer->stack.items + depth,
                               namer->stack.count - depth);
    namer->stack.count = depth;
    return 0;
}

static int push_waker(struct kt_tally *tally, const struct kt_held_key *key, struct kt_error *err)
{
    struct kt_namer *namer = &tally->namer;
    struct kt_cgroup_info cgroup;
    struct kt_resolved waker;
    const char *interrupt;
    char marker[sizeof(cgroup.path) + 32];

    if (!kt_row_resolve(&tally->announced->dictionary, &key->details.waker, &waker))
        return kt_namer_push_marker(namer, "[woken by an unknown task]", err);
    if (find_interrupt(tally, &waker, &interrupt, err))
        return -1;
    if (interrupt)
        snprintf(marker, sizeof(marker), "[woken by %s]", interrupt);
    else
        snprintf(marker, sizeof(marker), "[woken by %.16s]", (const char *)waker.context->comm);
    if (kt_namer_push_marker(namer, marker, err))
        return -1;
    if (interrupt)
        return 0;
    if (!waker.user) {
        kt_scope_describe(tally->labeller.scope, waker.context->cgroup, &cgroup);
        snprintf(marker, sizeof(marker), "[in cgroup %s]", *cgroup.path ? cgroup.path : "/");
        return kt_namer_push_marker(namer, marker, err);
    }
    if (waker.user->end != KT_WALK_ROOT && kt_namer_push_marker(namer, "[truncated]", err))
        return -1;
    return kt_row_push_user(&waker, namer, key->from_ns, err);
}

int kt_wait_rows_add(struct kt_tally *tally, const struct kt_held_key *key, const uint64_t *parts,
                     struct kt_span when, struct kt_error *err)
{
    const struct kt_namer *namer = &tally->namer;
    const struct kt_value on_cpu = {tally->columns[tally->plan->settings.wall_event].total,
                                    (double)parts[KT_WAIT_ON_CPU]};

    if ((parts[KT_WAIT_ON_CPU] && kt_tally_add(tally, &on_cpu, 1, when, err)) ||
        (parts[KT_WAIT_QUEUED] && add_queued(tally, key->details.behind, parts, when, err)) ||
        (parts[KT_WAIT_THROTTLED] &&
         add_part(tally, parts, KT_WAIT_THROTTLED, "throttled", when, err)))
        return -1;
    if (!parts[KT_WAIT_ASLEEP])
        return 0;

    const char *reason = kt_clues_reason(&tally->clues, namer->profile, namer->stack.items,
                                         namer->stack.count, key->details.on_disk);
    if (key->details.waker.context && push_waker(tally, key, err))
        return -1;
    return add_part(tally, parts, KT_WAIT_ASLEEP, reason, when, err);
}

int kt_wait_rows_note_weights(struct kt_tally *tally, struct kt_error *err)
{
    struct kt_wait_control *control = &tally->control->waits;
    const uint64_t least = tally->plan->settings.samples_waits ? KT_WAIT_TICK_NS : 0;
    struct kt_profile *profile = tally->namer.profile;
    uint64_t asleep = least, runnable = least;

    /* A profile with times is known to be exact. */
    if (!tally->plan->options.off_cpu || (tally->plan->options.timed && !least))
        return 0;
    for (size_t i = 0; i < KT_WAIT_CLASS_COUNT; i++) {
        uint64_t *most = i == KT_WAIT_CLASS_RUNNABLE ? &runnable : &asleep;
        const uint64_t latest =
            __atomic_exchange_n(&control->paces[i].heaviest_ns, 0, __ATOMIC_RELAXED);
        /* Rows of the drain before may have waited for their names until now. */
        const uint64_t heaviest = KT_MAX(latest, tally->wait_weights[i]);
        *most = KT_MAX(*most, heaviest);
        tally->wait_weights[i] = latest;
    }
    return kt_profile_note_wait_weight(profile, "off-cpu", asleep, err)
               ?: kt_profile_note_wait_weight(profile, "runnable", runnable, err);
}
