#include "collect/sample/tally_add.h"

#include <string.h>

#include "base/lock.h"
#include "collect/sample/hardware_rows.h"
#include "collect/sample/memory_rows.h"
#include "collect/sample/wait_rows.h"

/* What a row takes in a profile, beside the ids of its frames. */
#define ROW_BYTES 160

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

int kt_tally_add_lost(struct kt_tally *tally, uint32_t event, const struct kt_context *context,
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
    return kt_tally_add_lost(tally, event, NULL, values, err);
}

/* A row of waits has no count of its own, and is taken as one. */
static uint64_t count_of(uint32_t event, const uint64_t *values)
{
    return event == KT_OFF_CPU_EVENT ? 1 : values[KT_VALUE_SAMPLES];
}

int kt_tally_lose(struct kt_tally *tally, uint32_t event, const struct kt_context *context,
                  const uint64_t *values, const char *reason, struct kt_error *err)
{
    if (kt_tally_loss(tally, event == KT_BRANCH_EVENT ? KT_LOST_BRANCHES : "lost", reason,
                      count_of(event, values), err))
        return -1;
    return kt_tally_add_lost(tally, event, context, values, err);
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
    return tally->control->began_ns + key->details.first_slice * KT_SLICE_NS;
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

int kt_tally_add_resolved(struct kt_tally *tally, const struct kt_resolved *row,
                          const struct kt_held_key *key, const uint64_t *values, uint64_t since_ns,
                          struct kt_error *err)
{
    const struct kt_namer *namer = &tally->namer;
    const uint32_t event = row->context->event;
    const uint64_t tenant = row->context->tenant;
    const size_t rows = kt_profile_row_count(namer->profile);

    if (!kt_shares_allow(&tally->profile_bytes, tenant, tally->announced->sources.budget->profile))
        return kt_tally_lose(tally, event, row->context, values, "over_share", err);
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
