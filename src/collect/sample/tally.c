#include "collect/sample/tally.h"

#include <string.h>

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

/* A key, looked up. A half that the sample lacks is NULL. It lasts until the next is. */
struct resolved {
    const struct kt_context *context;
    const struct kt_known_stack *user, *kernel;
    uint64_t user_leaf, kernel_leaf;
};

int kt_tally_init(struct kt_tally *tally, const struct kt_sample_plan *plan, struct kt_scope *scope,
                  struct kt_announced *announced, struct kt_error *err)
{
    *tally = (struct kt_tally){
        .plan = plan,
        .announced = announced,
        .namer = {.announced = announced,
                  .kernel = kt_kernel_symbols_new("/proc/kallsyms", &plan->options.notices)},
        .labeller = {.keys = plan->options.keys,
                     .workload = plan->options.workload_labels,
                     .scope = scope,
                     .files = announced->files},
    };
    return tally->namer.kernel ? 0 : kt_fail_memory(err);
}

static void free_held(struct kt_held_rows *held)
{
    kt_intern_free(&held->keys);
    kt_vec_free(&held->rows);
}

void kt_tally_free(struct kt_tally *tally)
{
    kt_namer_free(&tally->namer);
    kt_labeller_reset(&tally->labeller);
    free_held(&tally->unfinished);
    free_held(&tally->unnamed);
}

int kt_tally_loss(struct kt_tally *tally, const char *kind, const char *reason, uint64_t count,
                  struct kt_error *err)
{
    return count ? kt_profile_add_loss(tally->namer.profile, kind, reason, count, err) : 0;
}

/* Adds the stack that the namer holds. */
static int add_sample(struct kt_tally *tally, uint32_t event, const uint64_t *values,
                      size_t label_count, struct kt_error *err)
{
    struct kt_value amounts[KT_VALUE_COUNT];
    size_t count = KT_VALUE_READS;

    if (event == KT_OFF_CPU_EVENT) {
        amounts[KT_VALUE_ASLEEP].column = tally->asleep.total;
        amounts[KT_VALUE_RUNNABLE].column = tally->runnable.total;
    } else {
        amounts[KT_VALUE_SAMPLES].column = tally->columns[event].samples;
        amounts[KT_VALUE_TOTAL].column = tally->columns[event].total;
        for (size_t i = 1; i <= tally->plan->settings.events[event].read_count; i++)
            amounts[count++].column = tally->columns[event + i].total;
    }
    for (size_t i = 0; i < count; i++)
        amounts[i].amount =
            event == KT_OFF_CPU_EVENT || i < KT_VALUE_TOTAL
                ? (double)values[i]
                : kt_scale_apply(&tally->scales[event + i - KT_VALUE_TOTAL], values[i]);

    const struct kt_sample sample = {tally->namer.stack.items,
                                     tally->namer.stack.count,
                                     tally->labeller.labels,
                                     label_count,
                                     amounts,
                                     count};
    return kt_profile_add_sample(tally->namer.profile, &sample, err);
}

int kt_tally_lost(struct kt_tally *tally, uint32_t event, const uint64_t *values,
                  struct kt_error *err)
{
    if (!values[0] && !values[1])
        return 0;
    if (event != KT_OFF_CPU_EVENT)
        tally->lost += values[KT_VALUE_SAMPLES];
    tally->namer.stack.count = 0;
    return kt_namer_push_marker(&tally->namer, "[lost]", err) ||
                   add_sample(tally, event, values, 0, err)
               ? -1
               : 0;
}

static bool resolve(struct kt_tally *tally, const struct kt_row_key *key, struct resolved *row)
{
    struct kt_dictionary *dictionary = &tally->announced->dictionary;

    *row = (struct resolved){
        .context = kt_dictionary_context(dictionary, key->context),
        .user = key->user ? kt_dictionary_stack(dictionary, key->user, &tally->user) : NULL,
        .kernel = key->kernel ? kt_dictionary_stack(dictionary, key->kernel, &tally->kernel) : NULL,
    };
    *(KT_FRAME_TAG(key->leaf) == KT_TAG_KERNEL ? &row->kernel_leaf : &row->user_leaf) = key->leaf;
    return row->context && (row->user || !key->user) && (row->kernel || !key->kernel);
}

static size_t user_depth(const struct resolved *row)
{
    return row->user ? row->user->depth + (row->user_leaf != 0) : 0;
}

/* Counted from the innermost. */
static uint64_t user_frame(const struct resolved *row, size_t index)
{
    if (!row->user_leaf)
        return row->user->frames[index];
    return index ? row->user->frames[index - 1] : row->user_leaf;
}

static int mark_truncation(struct kt_tally *tally, const struct resolved *row,
                           const uint64_t *values, struct kt_error *err)
{
    const bool user_cut = row->user && row->user->end != KT_WALK_ROOT;
    const bool waiting = row->context->event == KT_OFF_CPU_EVENT;
    const uint64_t count = waiting ? 1 : values[KT_VALUE_SAMPLES];

    if (!user_cut && (row->kernel ? row->kernel->end == KT_WALK_ROOT : row->user != NULL))
        return 0;
    tally->truncated += waiting ? 0 : count;
    if (kt_tally_loss(tally, waiting ? "truncated_waits" : "truncated",
                      user_cut ? truncation_reasons[row->user->end] : "kernel_stack", count, err))
        return -1;
    return kt_namer_push_marker(&tally->namer, "[truncated]", err);
}

static int add_resolved(struct kt_tally *tally, const struct resolved *row, const uint64_t *values,
                        struct kt_error *err)
{
    const uint32_t event = row->context->event;
    const bool traced =
        event == KT_OFF_CPU_EVENT || tally->plan->events[event].role == KT_ROLE_TRACEPOINT;

    tally->namer.stack.count = 0;
    if (mark_truncation(tally, row, values, err))
        return -1;
    for (size_t i = user_depth(row); i-- > 0;)
        if (kt_namer_push_user(&tally->namer, user_frame(row, i), row->context->process, err))
            return -1;
    if (row->kernel &&
        kt_namer_push_kernel(&tally->namer, row->kernel, row->kernel_leaf, traced, err))
        return -1;
    if (kt_labeller_fill(&tally->labeller, row->context, err))
        return -1;
    return add_sample(tally, event, values, tally->labeller.count, err);
}

static int hold(struct kt_tally *tally, struct kt_held_rows *held, const struct kt_row_key *key,
                const uint64_t *values, struct kt_error *err)
{
    const struct kt_held_row fresh = {.key = *key};
    uint32_t index;

    if (!kt_vec_reserve(&held->rows, held->rows.count + 1))
        return kt_fail_memory(err);

    const int added = kt_intern_add(&held->keys, key, sizeof(*key), &index);
    if (added < 0)
        return kt_fail_memory(err);
    if (added)
        held->rows.items[held->rows.count++] = fresh;
    for (size_t i = 0; i < KT_VALUE_READS + tally->plan->settings.read_count; i++)
        held->rows.items[index].values[i] += values[i];
    kt_dictionary_keep(&tally->announced->dictionary, key,
                       held == &tally->unnamed ? KT_EPOCH_FOREVER : tally->epoch);
    return 0;
}

/* A JVM writes its perf map only when it is asked to, which is often at the end. */
static bool awaits_jit_names(struct kt_tally *tally, const struct resolved *row)
{
    bool waits = false;

    if (!tally->plan->options.one_profile || tally->last_drain)
        return false;
    for (size_t i = 0; !waits && i < user_depth(row); i++)
        waits = KT_FRAME_TAG(user_frame(row, i)) == KT_TAG_ADDRESS &&
                !kt_jits_name(&tally->announced->jits, row->context->process, user_frame(row, i));
    for (size_t i = 0; waits && i < user_depth(row); i++)
        if (KT_FRAME_TAG(user_frame(row, i)) == KT_TAG_FILE)
            kt_files_keep(tally->announced->files, KT_FRAME_FILE(user_frame(row, i)), true);
    return waits;
}

/* A row whose key cannot be read is held, unless it has waited `long_enough`. */
static int take_row(struct kt_tally *tally, const struct kt_row_key *key, const uint64_t *values,
                    bool long_enough, struct kt_error *err)
{
    struct resolved row;

    if (resolve(tally, key, &row))
        return awaits_jit_names(tally, &row) ? hold(tally, &tally->unnamed, key, values, err)
                                             : add_resolved(tally, &row, values, err);
    if (!tally->last_drain && !long_enough)
        return hold(tally, &tally->unfinished, key, values, err);

    const uint32_t event = row.context ? row.context->event : 0;
    if (kt_tally_loss(tally, "lost", "out_of_memory",
                      event == KT_OFF_CPU_EVENT ? 1 : values[KT_VALUE_SAMPLES], err))
        return -1;
    return kt_tally_lost(tally, event, values, err);
}

int kt_tally_row(struct kt_tally *tally, const struct kt_row_key *key, const uint64_t *values,
                 struct kt_error *err)
{
    return take_row(tally, key, values, false, err);
}

void kt_tally_await(struct kt_tally *tally, const struct kt_row_key *key)
{
    struct resolved row;

    kt_dictionary_keep(&tally->announced->dictionary, key, tally->epoch);
    resolve(tally, key, &row);
    if (row.context && (tally->labeller.keys & KT_KEY_CGROUP))
        kt_scope_keep(tally->labeller.scope, row.context->cgroup);
    for (size_t i = 0; i < user_depth(&row); i++) {
        const uint64_t frame = user_frame(&row, i);
        if (KT_FRAME_TAG(frame) == KT_TAG_FILE)
            kt_files_keep(tally->announced->files, KT_FRAME_FILE(frame), false);
        else if (KT_FRAME_TAG(frame) == KT_TAG_RUNTIME)
            kt_runtimes_keep(tally->announced->runtimes, frame, tally->epoch);
    }
}

static int retry(struct kt_tally *tally, struct kt_held_rows *held, struct kt_error *err)
{
    KT_CLEANUP(free_held) struct kt_held_rows rows = *held;
    /* These rows are a drain old, so with no walk left to finish, nothing more will come. */
    const bool long_enough = kt_late_is_idle(tally->announced->late);

    *held = (struct kt_held_rows){0};
    KT_VEC_EACH (row, &rows.rows)
        if (take_row(tally, &row->key, row->values, long_enough, err))
            return -1;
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

int kt_tally_begin(struct kt_tally *tally, struct kt_profile *profile, uint64_t epoch,
                   bool last_drain, struct kt_error *err)
{
    if (tally->namer.serial != kt_profile_serial(profile))
        kt_labeller_reset(&tally->labeller);
    kt_namer_aim(&tally->namer, profile);
    tally->epoch = epoch;
    tally->last_drain = last_drain;
    if (add_events(tally, profile, err) || retry(tally, &tally->unfinished, err))
        return -1;
    return last_drain ? retry(tally, &tally->unnamed, err) : 0;
}
