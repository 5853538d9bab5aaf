/* Decides for each held row whether it is added now, waits, or is lost, and counts what it lacks.
 */
#include "collect/sample/tally.h"

#include <string.h>

#include "base/lock.h"
#include "collect/sample/hardware_rows.h"
#include "collect/sample/memory_rows.h"
#include "collect/sample/wait_rows.h"

/* What a row takes in a profile, beside the ids of its frames. */
#define ROW_BYTES 160
/* In a run of many profiles, a row that has waited this long for names goes without. */
#define LONGEST_HOLD_NS (30 * KT_NS_PER_SECOND)
#define MOST_TIMED_PARKED_ROWS 200000
#define PARKED_SLICES 65536

static const char *const truncation_reasons[KT_WALK_END_COUNT] = {
    [KT_WALK_GOING] = "too_deep",
    [KT_WALK_NEEDS_TABLE] = "late_budget",
    [KT_WALK_TOO_DEEP] = "too_deep",
    [KT_WALK_NO_FRAME_POINTER] = "no_frame_pointer",
    [KT_WALK_UNREADABLE] = "unreadable_stack",
    [KT_WALK_BAD_ADDRESS] = "bad_address",
    [KT_WALK_UNSUPPORTED] = "unsupported_rule",
    [KT_WALK_TABLE_BUDGET] = "table_budget",
    [KT_WALK_LATE_BUDGET] = "late_budget",
    [KT_WALK_FILE_LIMIT] = "file_limit",
};

static const char *const nameless_reasons[KT_NAMELESS_COUNT] = {
    [KT_NAMELESS_UNREACHABLE] = "unreachable", [KT_NAMELESS_UNREADABLE] = "unreadable",
    [KT_NAMELESS_TOO_SLOW] = "too_slow",       [KT_NAMELESS_OVER_BUDGET] = "over_budget",
    [KT_NAMELESS_REUSED] = "reused_address",
};

void kt_tally_init(struct kt_tally *tally, const struct kt_sample_plan *plan,
                   struct kt_scope *scope, struct kt_announced *announced)
{
    *tally = (struct kt_tally){
        .plan = plan,
        .announced = announced,
        .namer = {.announced = announced},
        .labeller = {.keys = plan->options.keys,
                     .workload = plan->options.workload_labels,
                     .scope = scope,
                     .sources = &announced->sources},
        .held = {.width = plan->settings.value_words},
        .parked = {.width = plan->settings.value_words},
    };
}

void kt_tally_free(struct kt_tally *tally)
{
    kt_namer_free(&tally->namer);
    kt_labeller_reset(&tally->labeller);
    kt_held_free(&tally->held);
    kt_held_free(&tally->parked);
    kt_shares_free(&tally->profile_bytes);
    kt_shares_free(&tally->frame_bytes);
    kt_condenser_free(&tally->condenser);
    kt_vec_free(&tally->clues.by_frame);
}

int kt_tally_loss(struct kt_tally *tally, const char *kind, const char *reason, uint64_t count,
                  struct kt_error *err)
{
    return count ? kt_profile_add_loss(tally->namer.profile, kind, reason, count, err) : 0;
}

int kt_tally_add(struct kt_tally *tally, const struct kt_value *values, size_t count,
                 struct kt_span when, struct kt_error *err)
{
    const struct kt_sample sample = {tally->namer.stack.items,
                                     tally->namer.stack.count,
                                     tally->labeller.labels,
                                     tally->labeller.count,
                                     values,
                                     count};

    return kt_profile_add_sample_at(tally->namer.profile, &sample, when, err);
}

/* A row that does not know its time lies somewhere in the drain. */
static struct kt_span span_of(const struct kt_tally *tally, const struct kt_held_key *key)
{
    const struct kt_row_details *details = &key->details;

    if (!key->row.context)
        return tally->drained;
    return (struct kt_span){tally->began_unix_ns + details->first_slice * KT_SLICE_NS,
                            (details->last_slice - details->first_slice + 1) * KT_SLICE_NS};
}

/* Adds a row's values under the namer's stack and the labeller's labels. */
static int add_values(struct kt_tally *tally, uint32_t event, const struct kt_held_key *key,
                      const uint64_t *values, struct kt_error *err)
{
    struct kt_value amounts[KT_VALUE_COUNT];
    size_t count = 0;

    if (event == KT_OFF_CPU_EVENT)
        return kt_wait_rows_add(tally, key, values, span_of(tally, key), err);
    if (event == KT_BRANCH_EVENT)
        return kt_branch_rows_add(tally, values, span_of(tally, key), err);
    if (event > KT_OFF_CPU_EVENT)
        return kt_memory_rows_add(tally, event, key, values, span_of(tally, key), err);
    amounts[count++] =
        (struct kt_value){tally->columns[event].samples, (double)values[KT_VALUE_SAMPLES]};
    for (size_t i = 0; i <= tally->plan->settings.events[event].read_count; i++)
        amounts[count++] = (struct kt_value){
            tally->columns[event + i].total,
            kt_scale_apply(&tally->scales[event + i], values[KT_VALUE_TOTAL + i])};
    count += kt_access_amounts(tally, event, values, amounts + count);
    return kt_tally_add(tally, amounts, count, span_of(tally, key), err);
}

static double waited_ns(const uint64_t *values)
{
    return (double)(values[KT_WAIT_ASLEEP] + values[KT_WAIT_QUEUED] + values[KT_WAIT_THROTTLED] +
                    values[KT_WAIT_ON_CPU]);
}

/* Adds values that have a marker for a stack. With a context, they stay with its cgroup. */
static int add_marked(struct kt_tally *tally, const char *marker, uint32_t event,
                      const struct kt_context *context, const uint64_t *values,
                      struct kt_error *err)
{
    if (!memcmp(values, (const uint64_t[KT_VALUE_COUNT]){0}, tally->held.width * sizeof(*values)))
        return 0;
    tally->namer.stack.count = 0;
    tally->labeller.count = 0;
    if (context)
        kt_labeller_fill_cgroup(&tally->labeller, context);
    if (kt_namer_push_marker(&tally->namer, marker, err))
        return -1;
    return add_values(tally, event, &(struct kt_held_key){0}, values, err);
}

static int add_lost(struct kt_tally *tally, uint32_t event, const struct kt_context *context,
                    const uint64_t *values, struct kt_error *err)
{
    if (event != KT_OFF_CPU_EVENT && event != KT_BRANCH_EVENT)
        tally->lost += values[KT_VALUE_SAMPLES];
    return add_marked(tally, "[lost]", event, context, values, err);
}

int kt_tally_remainder(struct kt_tally *tally, uint32_t leader, const uint64_t *values,
                       struct kt_error *err)
{
    return add_marked(tally, "[after the last sample]", leader, NULL, values, err);
}

int kt_tally_lost(struct kt_tally *tally, uint32_t event, const uint64_t *values,
                  struct kt_error *err)
{
    return add_lost(tally, event, NULL, values, err);
}

/* A row of waits has no count of its own, and is taken as one. */
static uint64_t count_of(uint32_t event, const uint64_t *values)
{
    return event == KT_OFF_CPU_EVENT ? 1 : values[KT_VALUE_SAMPLES];
}

static int lose(struct kt_tally *tally, uint32_t event, const struct kt_context *context,
                const uint64_t *values, const char *reason, struct kt_error *err)
{
    if (kt_tally_loss(tally, event == KT_BRANCH_EVENT ? KT_LOST_BRANCHES : "lost", reason,
                      count_of(event, values), err))
        return -1;
    return add_lost(tally, event, context, values, err);
}

/* Pushes the marker that a stack begins with, if it is not whole. */
static int mark_truncation(struct kt_tally *tally, const struct kt_resolved *row,
                           const uint64_t *values, struct kt_error *err)
{
    const bool user_cut = row->user && row->user->end != KT_WALK_ROOT;
    const bool waiting = row->context->event == KT_OFF_CPU_EVENT;
    const uint64_t count = count_of(row->context->event, values);

    if (waiting && !row->user && !row->kernel && row->user_leaf)
        return kt_namer_push_marker(
            &tally->namer, row->user_leaf == KT_WAIT_STARTING ? "[starting]" : "[running]", err);
    if (!user_cut && (row->kernel ? row->kernel->end == KT_WALK_ROOT : row->user != NULL))
        return 0;
    tally->truncated += waiting ? 0 : count;
    if (kt_tally_loss(tally, waiting ? "truncated_waits" : "truncated",
                      user_cut ? truncation_reasons[row->user->end] : "kernel_stack", count, err))
        return -1;
    return kt_namer_push_marker(&tally->namer, "[truncated]", err);
}

/* The condenser learns from the second half of the budget, and acts once that is used. */
static int condense(struct kt_tally *tally, const struct kt_context *context,
                    const uint64_t *values, struct kt_error *err)
{
    const struct kt_sampler_options *options = &tally->plan->options;
    const uint64_t count = count_of(context->event, values);
    struct kt_namer *namer = &tally->namer;
    struct kt_condensed stack = {.depth = namer->stack.count};

    if (!options->profile_budget || tally->profile_bytes.total < options->profile_budget / 2)
        return 0;
    if (!tally->condensing && tally->profile_bytes.total >= options->profile_budget) {
        tally->condensing = true;
        kt_notice(&options->notices,
                  "the profile has reached --profile-budget, so rare callers become [rare calls] "
                  "from now on");
    }

    /* A long wait must not count as rare, so time weighs as samples at 100 Hz would. */
    const double waited = context->event == KT_OFF_CPU_EVENT ? waited_ns(values) : 0;
    if (kt_condenser_take(&tally->condenser, namer->profile, namer->stack.items, context->process,
                          (double)count + waited / 1e7, tally->condensing, &stack, err))
        return -1;
    namer->stack.count = stack.depth;
    if (stack.process_is_rare && !options->keeps_pids)
        kt_labeller_merge_pid(&tally->labeller);
    return kt_tally_loss(tally, "condensed", "profile_budget", stack.elided ? count : 0, err);
}

/* Gives the namer the row's stack, and the labeller its labels. */
static int describe(struct kt_tally *tally, const struct kt_resolved *row,
                    const struct kt_held_key *key, const uint64_t *values, struct kt_error *err)
{
    struct kt_namer *namer = &tally->namer;
    const uint32_t event = row->context->event;
    const bool traced =
        event >= KT_OFF_CPU_EVENT || tally->plan->events[event].role == KT_ROLE_TRACEPOINT;

    kt_namer_begin_stack(namer);
    if (kt_labeller_fill(&tally->labeller, row->context, err))
        return -1;
    if (event == KT_BRANCH_EVENT)
        return kt_branch_push(namer, row->context, key, err);
    kt_access_label(tally, row->context);
    if (mark_truncation(tally, row, values, err) ||
        kt_row_push_user(row, namer, key->from_ns, err) ||
        (row->kernel && kt_namer_push_kernel(namer, row->kernel, row->kernel_leaf, traced, err)))
        return -1;
    return condense(tally, row->context, values, err);
}

/* No sample of the row is older than this, by the monotonic clock. */
static uint64_t earliest_ns(const struct kt_tally *tally, const struct kt_held_key *key,
                            uint64_t since_ns)
{
    if (!tally->plan->options.timed)
        return since_ns;
    return kt_files_program(tally->announced->files)->control->began_ns +
           key->details.first_slice * KT_SLICE_NS;
}

/* Counts the samples that came before their runtime's stage was ready, and so lack its frames. */
static int count_native_only(struct kt_tally *tally, const struct kt_resolved *row,
                             uint64_t taken_ns, const uint64_t *values, struct kt_error *err)
{
    const uint32_t event = row->context->event;
    KT_LOCK(&tally->announced->sources.lock);

    if (!row->user || event == KT_BRANCH_EVENT ||
        !kt_files_missed_runtime(tally->announced->files, row->user->frames, row->user->depth,
                                 row->user_leaf, taken_ns))
        return 0;
    return kt_tally_loss(tally, event == KT_OFF_CPU_EVENT ? "native_only_waits" : "native_only",
                         "runtime_not_ready", count_of(event, values), err);
}

static int add_resolved(struct kt_tally *tally, const struct kt_resolved *row,
                        const struct kt_held_key *key, const uint64_t *values, uint64_t since_ns,
                        struct kt_error *err)
{
    const struct kt_namer *namer = &tally->namer;
    const uint32_t event = row->context->event;
    const uint64_t tenant = row->context->tenant;
    const size_t rows = kt_profile_row_count(namer->profile);

    if (!kt_shares_allow(&tally->profile_bytes, tenant, tally->announced->sources.budget->profile))
        return lose(tally, event, row->context, values, "over_share", err);
    if (describe(tally, row, key, values, err) || add_values(tally, event, key, values, err) ||
        count_native_only(tally, row, earliest_ns(tally, key, since_ns), values, err))
        return -1;

    const size_t added = kt_profile_row_count(namer->profile) - rows;
    kt_shares_add(&tally->frame_bytes, tenant, namer->new_bytes);
    kt_shares_add(&tally->profile_bytes, tenant,
                  namer->new_bytes + added * (ROW_BYTES + 4 * namer->stack.count));
    if (!namer->nameless)
        return 0;
    return kt_tally_loss(tally, event == KT_BRANCH_EVENT ? "unnamed_branches" : "unnamed",
                         nameless_reasons[namer->nameless], count_of(event, values), err);
}

/* A JVM writes its perf map only when it is asked to, which is often at the end. */
static bool lacks_perf_map(struct kt_tally *tally, const struct kt_resolved *row, uint64_t from_ns,
                           bool *is_let_go)
{
    struct kt_code_names names;

    for (size_t i = 0; from_ns && tally->plan->options.one_profile && i < kt_row_user_depth(row);
         i++) {
        const struct kt_question question = {kt_row_user_frame(row, i), from_ns};
        if (KT_FRAME_TAG(question.address) != KT_TAG_ADDRESS)
            continue;

        KT_LOCK(&tally->announced->sources.lock);
        const struct kt_source *jit = kt_jits_find(&tally->announced->jits, row->context->process);
        *is_let_go = jit && !jit->kept_open;
        return jit && kt_source_is_open(jit) && !kt_source_answer(jit, question, &names) &&
               !names.count && names.function_offset != KT_ANSWER_REUSED;
    }
    return false;
}

/* The namer remembers them, so their files can be closed while the row is parked. */
static int name_file_frames(struct kt_tally *tally, const struct kt_resolved *row,
                            struct kt_error *err)
{
    KT_LOCK(&tally->announced->sources.lock);

    kt_namer_begin_stack(&tally->namer);
    for (size_t i = 0; i < kt_row_user_depth(row); i++)
        if (KT_FRAME_TAG(kt_row_user_frame(row, i)) == KT_TAG_FILE &&
            kt_namer_push_user(&tally->namer, kt_row_user_frame(row, i), 0, 0, err))
            return -1;
    return 0;
}

/* Each slice of time takes a row here, so past a limit times are kept only roughly. */
static int park(struct kt_tally *tally, struct kt_held_rows *rows, const struct kt_held_key *key,
                const uint64_t *values, uint64_t since_ns, struct kt_error *err)
{
    struct kt_held_key parked = {key->row, key->details, .from_ns = 0};

    if (tally->plan->options.timed && rows->rows.count >= MOST_TIMED_PARKED_ROWS) {
        const uint32_t mask = PARKED_SLICES - 1;
        parked.details.first_slice &= ~mask;
        parked.details.last_slice |= mask;
        kt_profile_blur(tally->namer.profile, PARKED_SLICES * KT_SLICE_NS);
    }
    return kt_held_add(rows, &parked, values, since_ns, err);
}

struct adding {
    bool all;
    bool walks_are_done; /* so a stack that is not in the dictionary will never be */
    uint64_t now_ns;
    struct kt_shares held_bytes;
};

static int add_row(struct kt_tally *tally, const struct kt_held_rows *rows, size_t index,
                   struct adding *adding, struct kt_error *err)
{
    const struct kt_held_key *key = kt_held_key(rows, index);
    const struct kt_held_row *held = &rows->rows.items[index];
    const uint64_t *values = kt_held_values(rows, index);
    const uint32_t event = key->row.context & KT_CONTEXT_EVENT_MASK;
    const struct kt_resolved *row = &tally->row;
    /* The next drain has a level of its own, so this one's cannot wait for it. */
    const bool may_wait = !adding->all && (tally->plan->options.one_profile ||
                                           event <= KT_OFF_CPU_EVENT || !values[KT_MEMORY_HELD]);
    bool is_let_go = false;

    /* The kernel side has counted these. */
    if (key->row.user == KT_OVER_SHARE)
        return add_lost(tally, event, &(struct kt_context){.cgroup = key->row.leaf}, values, err);

    const bool resolved = kt_row_resolve(&tally->announced->dictionary, &key->row, &tally->row);
    const uint64_t tenant = row->context ? row->context->tenant : 0;
    /* A row's time is that of the drain before the one that took it. */
    const bool in_time =
        tally->plan->options.one_profile ||
        held->since_ns + tally->plan->options.drain_ns + LONGEST_HOLD_NS > adding->now_ns;
    if (!held->ready && may_wait && (resolved ? in_time : !adding->walks_are_done) &&
        kt_shares_allow(&adding->held_bytes, tenant, tally->announced->sources.budget->held_rows)) {
        kt_shares_add(&adding->held_bytes, tenant, kt_held_row_bytes(rows));
        return kt_held_add(&tally->held, key, values, held->since_ns, err);
    }
    if (!resolved || !row->context)
        return lose(tally, event, row->context, values,
                    kt_dictionary_has_failed(&tally->announced->dictionary) ? "out_of_memory"
                                                                            : "unknown_stack",
                    err);
    if (may_wait && lacks_perf_map(tally, row, key->from_ns, &is_let_go))
        return name_file_frames(tally, row, err)
                   ?: park(tally, is_let_go ? &tally->held : &tally->parked, key, values,
                           held->since_ns, err);
    return add_resolved(tally, row, key, values, held->since_ns, err);
}

int kt_tally_add_rows(struct kt_tally *tally, bool all, struct kt_error *err)
{
    KT_CLEANUP(kt_held_free) struct kt_held_rows rows = tally->held;
    struct adding adding = {.all = all, .now_ns = kt_clock_ns(CLOCK_MONOTONIC)};
    int result = kt_wait_rows_note_weights(tally, err);

    pthread_mutex_lock(&tally->announced->sources.lock);
    adding.walks_are_done = kt_late_is_idle(tally->announced->late);
    pthread_mutex_unlock(&tally->announced->sources.lock);
    tally->held = (struct kt_held_rows){.width = rows.width};

    /* The processes that have shared a pid are numbered by birth, so all must be known first. */
    for (size_t i = 0; !result && i < rows.rows.count; i++) {
        const uint64_t id = kt_held_key(&rows, i)->row.context;
        const uint64_t behind = kt_held_key(&rows, i)->details.behind;
        if ((id & KT_CONTEXT_EVENT_MASK) == KT_OFF_CPU_EVENT && behind && behind != KT_BEHIND_IDLE)
            kt_scope_keep(tally->labeller.scope, behind);
        result = kt_labeller_note(&tally->labeller,
                                  kt_dictionary_context(&tally->announced->dictionary, id), err);
    }
    for (size_t i = 0; !result && i < rows.rows.count; i++)
        result = add_row(tally, &rows, i, &adding, err);
    kt_shares_free(&adding.held_bytes);
    tally->namer.is_aimed = false;
    return result;
}

int kt_tally_take(struct kt_tally *tally, const struct kt_whole_key *whole, const uint64_t *values,
                  uint64_t from_ns, struct kt_error *err)
{
    const struct kt_row_key *key = &whole->row;
    struct kt_held_key held = {.row = *key, .details = whole->details};
    bool timeless =
        !tally->has_jits || (!whole->details.waker.user &&
                             kt_row_resolve(&tally->announced->dictionary, key, &tally->row));

    for (size_t i = 0; tally->has_jits && timeless && i < kt_row_user_depth(&tally->row); i++)
        timeless = KT_FRAME_TAG(kt_row_user_frame(&tally->row, i)) != KT_TAG_ADDRESS;
    held.from_ns = timeless || key->user == KT_OVER_SHARE ? 0 : from_ns;
    return kt_held_add(&tally->held, &held, values, from_ns, err);
}

size_t kt_tally_ask(struct kt_tally *tally)
{
    return kt_held_ask(&tally->held, &tally->namer, &tally->row);
}

void kt_tally_await(struct kt_tally *tally, const struct kt_row_key *key)
{
    struct kt_error ignored;

    kt_row_ask(&tally->namer, &(struct kt_held_key){.row = *key, .from_ns = KT_NOT_YET},
               &tally->row);
    kt_labeller_note(&tally->labeller, tally->row.context, &ignored);
}

void kt_tally_keep_parked(struct kt_tally *tally)
{
    for (size_t i = 0; i < tally->parked.rows.count; i++) {
        const struct kt_held_key *key = kt_held_key(&tally->parked, i);
        kt_tally_await(tally, &key->row);
        if (key->details.waker.context)
            kt_tally_await(tally, &key->details.waker);
    }
}

static bool is_still_parked(struct kt_tally *tally, const struct kt_held_key *key)
{
    const struct kt_context *context =
        kt_dictionary_context(&tally->announced->dictionary, key->row.context);
    KT_LOCK(&tally->announced->sources.lock);
    const struct kt_source *jit =
        context ? kt_jits_find(&tally->announced->jits, context->process) : NULL;

    return jit && jit->kept_open;
}

int kt_tally_unpark(struct kt_tally *tally, struct kt_error *err)
{
    KT_CLEANUP(kt_held_free) struct kt_held_rows rows = tally->parked;

    tally->parked = (struct kt_held_rows){.width = rows.width};
    for (size_t i = 0; i < rows.rows.count; i++) {
        const struct kt_held_key *key = kt_held_key(&rows, i);
        if (kt_held_add(is_still_parked(tally, key) ? &tally->parked : &tally->held, key,
                        kt_held_values(&rows, i), rows.rows.items[i].since_ns, err))
            return -1;
    }
    return 0;
}

static int add_events(struct kt_tally *tally, struct kt_profile *profile, struct kt_error *err)
{
    for (size_t i = 0; i < tally->plan->settings.event_count; i++) {
        const struct kt_planned_event *planned = &tally->plan->events[i];
        if (kt_profile_add_event(profile, planned->event->name,
                                 kt_event_is_clock(planned->event) ? "nanoseconds" : "count",
                                 planned->role != KT_ROLE_READ, planned->period, &tally->columns[i],
                                 err))
            return -1;
    }
    if (tally->plan->options.off_cpu &&
        (kt_profile_add_event(profile, "off-cpu", "nanoseconds", false, 0, &tally->asleep, err) ||
         kt_profile_add_event(profile, "runnable", "nanoseconds", false, 0, &tally->runnable, err)))
        return -1;
    return 0;
}

int kt_tally_begin(struct kt_tally *tally, struct kt_profile *profile, struct kt_error *err)
{
    size_t cursor = 0;

    if (tally->namer.serial != kt_profile_serial(profile)) {
        kt_labeller_reset(&tally->labeller);
        kt_shares_free(&tally->frame_bytes);
    }
    if (!kt_profile_row_count(profile)) {
        kt_shares_free(&tally->profile_bytes);
        for (const struct kt_map_slot *slot;
             (slot = kt_map_next(&tally->frame_bytes.by_tenant, &cursor));)
            kt_shares_add(&tally->profile_bytes, slot->key,
                          kt_shares_of(&tally->frame_bytes, slot->key));
    }
    if (tally->plan->options.timed)
        kt_profile_keep_times(profile, tally->began_unix_ns);
    kt_namer_aim(&tally->namer, profile);
    if ((tally->plan->options.weight_leads && kt_hardware_rows_add_weight(tally, err)) ||
        add_events(tally, profile, err))
        return -1;
    return kt_memory_rows_begin(tally, err) ?: kt_hardware_rows_begin(tally, err);
}
