/* Decides for each held row whether it is added now, waits, or is lost. */
#include "collect/sample/tally.h"

#include "base/lock.h"
#include "collect/sample/hardware_rows.h"
#include "collect/sample/memory_rows.h"
#include "collect/sample/tally_add.h"
#include "collect/sample/wait_rows.h"

/* In a run of many profiles, a row that has waited this long for names goes without. */
#define LONGEST_HOLD_NS (30 * KT_NS_PER_SECOND)
#define MOST_TIMED_PARKED_ROWS 200000
#define PARKED_SLICES 65536

void kt_tally_init(struct kt_tally *tally, const struct kt_sample_plan *plan,
                   struct kt_scope *scope, struct kt_announced *announced,
                   struct kt_sample_control *control)
{
    *tally = (struct kt_tally){
        .plan = plan,
        .announced = announced,
        .control = control,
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
        return kt_tally_add_lost(tally, event, &(struct kt_context){.cgroup = key->row.leaf},
                                 values, err);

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
        return kt_tally_lose(tally, event, row->context, values,
                             kt_dictionary_has_failed(&tally->announced->dictionary)
                                 ? "out_of_memory"
                                 : "unknown_stack",
                             err);
    if (may_wait && lacks_perf_map(tally, row, key->from_ns, &is_let_go))
        return name_file_frames(tally, row, err)
                   ?: park(tally, is_let_go ? &tally->held : &tally->parked, key, values,
                           held->since_ns, err);
    return kt_tally_add_resolved(tally, row, key, values, held->since_ns, err);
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
    /* The first event is the usual weight. In a recording, memory is there only if it is wanted. */
    if ((tally->plan->options.one_profile && kt_memory_rows_begin(tally, err)) ||
        (tally->plan->options.weight_leads && kt_hardware_rows_add_weight(tally, err)) ||
        add_events(tally, profile, err))
        return -1;
    return kt_memory_rows_begin(tally, err) ?: kt_hardware_rows_begin(tally, err);
}
