/* Runs the programs of bpf/sample/wait_programs.h that no event starts. */
#include "collect/sample/waits.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "collect/sample/blocked.h"

/* A walk may have to wait for a file to be opened and its table compiled, for each file in turn. */
#define PATIENCE_NS (4 * KT_NS_PER_SECOND)
#define PATIENCE_FOR_TABLES_NS (20 * KT_NS_PER_SECOND)

/* A sampled wait gets its stack when it ends. Past this age it gets one sooner, a few at a drain.
 */
#define LONG_WAIT_NS (5 * KT_NS_PER_SECOND)
#define LONG_WAITS_A_DRAIN 32

static const struct kt_blocked_patience briefly = {300 * KT_NS_PER_MS, 300 * KT_NS_PER_MS};

static struct kt_wait_control *control_of(const struct kt_waits *waits)
{
    return &waits->program->control->waits;
}

static int find_stacks(struct kt_waits *waits, uint64_t least_age_ns, int64_t most,
                       struct kt_blocked_patience patience, struct kt_error *err)
{
    /* One child that hangs for good must not be followed by another at each drain. */
    if (waits->abandoned && waitpid(waits->abandoned, NULL, WNOHANG))
        waits->abandoned = 0;
    control_of(waits)->least_age_ns = least_age_ns;
    control_of(waits)->most_listed = waits->abandoned ? 0 : most;
    return kt_blocked_find(waits->program, patience, &waits->abandoned, err);
}

static int ignore_record(void *context, void *record, size_t size)
{
    (void)context, (void)record, (void)size;
    return 0;
}

int kt_waits_open(struct kt_waits *waits, const struct kt_sample_plan *plan,
                  struct kt_sample_program *program, struct kt_error *err)
{
    if (!plan->options.off_cpu)
        return 0;
    *waits = (struct kt_waits){.plan = plan, .program = program, .scale = 1};
    waits->bell = ring_buffer__new(bpf_map__fd(program->wait_bell), ignore_record, NULL, NULL);
    if (!waits->bell)
        return kt_bpf_fail(err, errno, "follow waits");
    control_of(waits)->scale = 1;
    control_of(waits)->gap_ns = (uint64_t)(KT_WAIT_CLASS_COUNT * 1e9 / plan->wait_rate);
    control_of(waits)->until_ns = UINT64_MAX;
    __atomic_store_n(&control_of(waits)->following, true, __ATOMIC_SEQ_CST);

    const struct kt_blocked_patience patience = {
        PATIENCE_NS, plan->options.one_profile ? PATIENCE_FOR_TABLES_NS : PATIENCE_NS};
    return find_stacks(waits, 0, INT64_MAX, patience, err);
}

void kt_waits_close(struct kt_waits *waits)
{
    ring_buffer__free(KT_TAKE(waits->bell));
}

static int charge_open_waits(const struct kt_waits *waits, struct kt_error *err)
{
    LIBBPF_OPTS(bpf_test_run_opts, run);

    if (bpf_prog_test_run_opts(bpf_program__fd(waits->program->flush_waits), &run))
        return kt_bpf_fail(err, errno, "charge the open waits");
    return 0;
}

static int begin_turn(struct kt_waits *waits, struct kt_error *err)
{
    control_of(waits)->turn_begins = true;
    return kt_sample_program_follow_waits(waits->program, true, err)
               ?: find_stacks(waits, 0, 0, briefly, err);
}

/* The open waits are cut here. Those that have lasted for most of the turn get their user stacks.
 */
static int end_turn(struct kt_waits *waits, uint64_t length_ns, struct kt_error *err)
{
    control_of(waits)->turn_ends = true;
    if (find_stacks(waits, KT_MIN(length_ns / 2, LONG_WAIT_NS), LONG_WAITS_A_DRAIN, briefly, err) ||
        charge_open_waits(waits, err))
        return -1;
    control_of(waits)->turn_ends = false;
    __atomic_store_n(&control_of(waits)->following, false, __ATOMIC_SEQ_CST);
    return kt_sample_program_follow_waits(waits->program, false, err);
}

/* A round lasts from one drain to the next, and each of its instants is as likely to be followed.
 */
int kt_waits_take_turns(struct kt_waits *waits, uint64_t *due_ns, struct kt_error *err)
{
    *due_ns = UINT64_MAX;
    if (!waits->plan || !waits->plan->settings.samples_waits)
        return 0;

    struct kt_wait_control *control = control_of(waits);
    const uint64_t round_ns = waits->plan->options.drain_ns, now = kt_clock_ns(CLOCK_MONOTONIC);
    if (!waits->round_ns) {
        waits->round_ns = now;
        waits->turn_offset_ns = (uint64_t)((double)round_ns * arc4random() / UINT32_MAX);
        control->scale = waits->scale;
    }

    const uint64_t turn_ns = round_ns / control->scale;
    const uint64_t phase_ns = (now - waits->round_ns + round_ns - waits->turn_offset_ns) % round_ns;
    const bool is_turn = phase_ns < turn_ns;
    if (control->scale > 1)
        *due_ns = now + (is_turn ? turn_ns : round_ns) - phase_ns;
    if (!control->following)
        waits->rested_ns += now - waits->changed_ns;
    if (is_turn && control->following)
        return 0;

    const uint64_t lasted_ns = now - waits->changed_ns;
    waits->changed_ns = now;
    return is_turn              ? begin_turn(waits, err)
           : control->following ? end_turn(waits, lasted_ns, err)
                                : 0;
}

int kt_waits_flush(struct kt_waits *waits, uint64_t stopped_ns, struct kt_error *err)
{
    waits->round_ns = 0;
    /* In one profile a wait can be left whole, and so keeps its waker. */
    if (!waits->plan || !control_of(waits)->following ||
        (waits->plan->options.one_profile && !stopped_ns))
        return 0;
    ring_buffer__consume(waits->bell);
    if (waits->plan->settings.samples_waits &&
        find_stacks(waits, stopped_ns ? 0 : LONG_WAIT_NS,
                    stopped_ns ? INT64_MAX : LONG_WAITS_A_DRAIN, briefly, err))
        return -1;
    if (charge_open_waits(waits, err))
        return -1;
    if (!stopped_ns)
        return 0;

    /* A thread is passed over if it has an event at that very instant, so all are visited twice. */
    const int status = charge_open_waits(waits, err);
    __atomic_store_n(&control_of(waits)->following, false, __ATOMIC_SEQ_CST);
    return status;
}

static int keep_thread(void *context, const void *tid, const void *value, struct kt_error *err)
{
    const struct kt_thread *thread = value;
    const struct kt_row_key *const keys[] = {&thread->wait, &thread->waker, &thread->sample};

    (void)tid, (void)err;
    for (size_t i = 0; i < KT_COUNT_OF(keys); i++)
        if (keys[i]->context)
            kt_tally_await(context, keys[i]);
    return 0;
}

int kt_waits_keep(const struct kt_waits *waits, struct kt_tally *tally, struct kt_error *err)
{
    return waits->plan ? kt_bpf_read(waits->program->threads, keep_thread, tally, err) : 0;
}
