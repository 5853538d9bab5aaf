#include "collect/sample/hardware_rows.h"

#include <math.h>

#include "base/lock.h"

int kt_hardware_rows_add_weight(struct kt_tally *tally, struct kt_error *err)
{
    return kt_profile_add_event(tally->namer.profile, KT_WEIGHT_VALUE, "cycles", true, 0,
                                &tally->weight, err);
}

static int add_access_columns(struct kt_tally *tally, struct kt_error *err)
{
    struct kt_profile *profile = tally->namer.profile;

    if (kt_hardware_rows_add_weight(tally, err) ||
        kt_profile_add_event(profile, KT_TIMED_VALUE, "accesses", false, 0, &tally->timed, err))
        return -1;
    kt_profile_set_evidence(profile, tally->timed.total, tally->weight.samples);
    return 0;
}

/* Each record is a sample of the branches taken, and the other two values are read at it. */
static int add_branch_columns(struct kt_tally *tally, struct kt_error *err)
{
    static const char *const names[KT_BRANCH_VALUE_COUNT] = {
        [KT_BRANCH_TAKEN] = KT_TAKEN_VALUE,
        [KT_BRANCH_MISPREDICTED] = KT_MISPREDICTED_VALUE,
        [KT_BRANCH_PREDICTED] = KT_PREDICTED_VALUE,
    };

    for (size_t i = 0; i < KT_BRANCH_VALUE_COUNT; i++)
        if (kt_profile_add_event(tally->namer.profile, names[i], "records", i == KT_BRANCH_TAKEN,
                                 i == KT_BRANCH_TAKEN, &tally->branches[i], err))
            return -1;
    return 0;
}

int kt_hardware_rows_begin(struct kt_tally *tally, struct kt_error *err)
{
    if (tally->plan->settings.by_source && add_access_columns(tally, err))
        return -1;
    return tally->plan->settings.branches ? add_branch_columns(tally, err) : 0;
}

void kt_hardware_rows_note_turns(struct kt_tally *tally)
{
    for (size_t i = 0; i < tally->plan->settings.event_count; i++)
        if (tally->plan->settings.events[i].source)
            kt_profile_add_multiplexing(tally->namer.profile, tally->weight.total,
                                        tally->scales[i].times);
}

void kt_access_label(struct kt_tally *tally, const struct kt_context *context)
{
    struct kt_labeller *labeller = &tally->labeller;

    if (context->event >= KT_MAX_SAMPLED_EVENTS)
        return;

    const struct kt_sampled_event *event = &tally->plan->settings.events[context->event];
    if (event->source)
        kt_labeller_add(labeller, "source",
                        kt_access_source_name(context->source, labeller->source));
    if (event->node)
        kt_labeller_add(labeller, "node", kt_access_node_name(context->node, labeller->node));
}

size_t kt_access_amounts(const struct kt_tally *tally, uint32_t event, const uint64_t *values,
                         struct kt_value amounts[static KT_ACCESS_VALUE_COUNT])
{
    const struct kt_sample_settings *settings = &tally->plan->settings;

    if (!settings->events[event].source)
        return 0;

    const uint64_t *own = values + KT_VALUE_READS + settings->read_count;
    const double factor = 1 + tally->scales[event].extra;
    amounts[0] = (struct kt_value){tally->weight.samples, (double)own[KT_ACCESS_TIMED_SAMPLES]};
    amounts[1] =
        (struct kt_value){tally->timed.total, round((double)own[KT_ACCESS_TIMED] * factor)};
    amounts[2] =
        (struct kt_value){tally->weight.total, round((double)own[KT_ACCESS_WEIGHT] * factor)};
    return KT_ACCESS_VALUE_COUNT;
}

static int push_end(struct kt_namer *namer, uint64_t frame, uint64_t process, uint64_t from_ns,
                    struct kt_error *err)
{
    static const struct kt_known_stack no_callers;

    if (!frame)
        return kt_namer_push_marker(namer, "[unknown]", err);
    if (KT_FRAME_TAG(frame) == KT_TAG_KERNEL)
        return kt_namer_push_kernel(namer, &no_callers, frame, false, err);

    KT_LOCK(&namer->announced->sources.lock);
    return kt_namer_push_user(namer, frame, process, from_ns, err);
}

int kt_branch_push(struct kt_namer *namer, const struct kt_context *context,
                   const struct kt_held_key *key, struct kt_error *err)
{
    return push_end(namer, key->row.user, context->process, key->from_ns, err)
               ?: push_end(namer, key->row.leaf, context->process, key->from_ns, err);
}

int kt_branch_rows_add(struct kt_tally *tally, const uint64_t *values, struct kt_span when,
                       struct kt_error *err)
{
    struct kt_value amounts[1 + KT_BRANCH_VALUE_COUNT] = {
        {tally->branches[KT_BRANCH_TAKEN].samples, (double)values[KT_BRANCH_TAKEN]}};

    for (size_t i = 0; i < KT_BRANCH_VALUE_COUNT; i++)
        amounts[1 + i] = (struct kt_value){tally->branches[i].total, (double)values[i]};
    return kt_tally_add(tally, amounts, KT_COUNT_OF(amounts), when, err);
}
