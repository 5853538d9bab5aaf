#include "format/flame/stacks.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

struct gatherer {
    struct kt_flame_stacks *into;
    struct kt_intern ids[2]; /* of frames and of keys, which may be spelled alike */
    KT_VEC(uint32_t) names[2];
};

static void gatherer_free(struct gatherer *gatherer)
{
    for (size_t i = 0; i < KT_COUNT_OF(gatherer->ids); i++) {
        kt_intern_free(&gatherer->ids[i]);
        kt_vec_free(&gatherer->names[i]);
    }
}

static struct kt_flame_name name_of_frame(const struct kt_flame_stacks *stacks,
                                          const struct kt_profile *profile, uint32_t id,
                                          bool in_base)
{
    static const enum kt_flame_kind kinds[] = {
        [KT_FRAME_NATIVE] = KT_FLAME_PROGRAM, [KT_FRAME_KERNEL] = KT_FLAME_KERNEL,
        [KT_FRAME_JIT] = KT_FLAME_JIT,        [KT_FRAME_GPU] = KT_FLAME_GPU,
        [KT_FRAME_MARKER] = KT_FLAME_MARKER,
    };
    const struct kt_frame *frame = kt_profile_frame(profile, id);
    const struct kt_identity *function =
        &stacks->identities.functions.items[stacks->identities.of_frame[in_base][id]];
    /* Lines move between two versions, so a diff has one box for a whole function. */
    const bool by_line = function->interpreted && !stacks->options->diff;
    struct kt_flame_name name = {by_line ? kt_profile_frame_name(profile, id) : function->label,
                                 frame->module_path ? basename(frame->module_path) : NULL,
                                 kt_frame_is_in_runtime(frame->kind) ? KT_FLAME_RUNTIME
                                                                     : kinds[frame->kind],
                                 by_line ? function->label : NULL};

    if (name.kind == KT_FLAME_PROGRAM && name.module && strstr(name.module, ".so"))
        name.kind = KT_FLAME_LIBRARY;
    return name;
}

static bool find_name(struct gatherer *gatherer, struct kt_flame_name name, uint32_t *index)
{
    const bool is_key = name.kind == KT_FLAME_KEY;
    uint32_t id;
    const int added = kt_intern_add(&gatherer->ids[is_key], name.text, strlen(name.text), &id);

    if (added < 0 ||
        (added && !(kt_vec_push(&gatherer->names[is_key], gatherer->into->names.count) &&
                    kt_vec_push(&gatherer->into->names, name))))
        return false;
    *index = gatherer->names[is_key].items[id];

    /* Frames from folded stacks have no file, and join those that do. */
    struct kt_flame_name *known = &gatherer->into->names.items[*index];
    if (!known->module && name.module)
        *known = name;
    return true;
}

static bool push_name(struct gatherer *gatherer, const char *text, enum kt_flame_kind kind)
{
    uint32_t index;

    return find_name(gatherer, (struct kt_flame_name){text, .kind = kind}, &index) &&
           kt_vec_push(&gatherer->into->frames, index);
}

static bool gather_row(struct gatherer *gatherer, const struct kt_view *view,
                       const struct kt_row *row, uint32_t index, const uint32_t *frame_names,
                       bool in_base)
{
    struct kt_flame_stacks *into = gatherer->into;
    struct kt_flame_stack stack = {into->frames.count, row->values, index, .in_base = in_base};
    const char *cgroup = kt_row_label(row, "cgroup");
    uint32_t id;

    for (size_t i = 0; i < view->key_count; i++) {
        const char *key = kt_view_key(view, row, i);
        if (key && !push_name(gatherer, key, KT_FLAME_KEY))
            return false;
    }
    if (!kt_vec_reserve(&into->frames, into->frames.count + row->depth))
        return false;
    for (size_t i = 0; i < row->depth; i++)
        into->frames.items[into->frames.count++] = frame_names[row->frames[i]];
    if (into->frames.count == stack.start && !push_name(gatherer, "[unknown]", KT_FLAME_MARKER))
        return false;
    if (cgroup) {
        if (kt_intern_add(&into->cgroups, cgroup, strlen(cgroup), &id) < 0)
            return false;
        stack.cgroup = id + 1;
    }
    stack.depth = into->frames.count - stack.start;
    into->max_depth = KT_MAX(into->max_depth, stack.depth);
    return kt_vec_push(&into->stacks, stack);
}

static bool gather(struct gatherer *gatherer, const struct kt_profile *profile,
                   const struct kt_view *view, bool in_base)
{
    const size_t frame_count = kt_profile_frame_count(profile);
    KT_AUTO_FREE uint32_t *frame_names = calloc(frame_count + 1, sizeof(*frame_names));

    if (!frame_names)
        return false;
    for (uint32_t id = 0; id < frame_count; id++)
        if (!find_name(gatherer, name_of_frame(gatherer->into, profile, id, in_base),
                       &frame_names[id]))
            return false;
    for (size_t i = 0; i < kt_profile_row_count(profile); i++) {
        const struct kt_row row = kt_profile_row(profile, i);
        if (!gather_row(gatherer, view, &row, (uint32_t)i, frame_names, in_base))
            return false;
    }
    return true;
}

struct numbered_name {
    struct kt_flame_name name;
    uint32_t number;
};

static int compare_names(const void *left, const void *right)
{
    const struct numbered_name *a = left, *b = right;
    const bool is_key = a->name.kind == KT_FLAME_KEY;

    /* Keys are often numbers: times, CPUs and pids. */
    return KT_COMPARE(b->name.kind == KT_FLAME_KEY, is_key)
               ?: (is_key ? strverscmp : strcmp)(a->name.text, b->name.text);
}

static bool sort_names(struct kt_flame_stacks *stacks)
{
    const size_t count = stacks->names.count;
    KT_AUTO_FREE struct numbered_name *sorted = calloc(count + 1, sizeof(*sorted));
    KT_AUTO_FREE uint32_t *ranks = calloc(count + 1, sizeof(*ranks));

    if (!sorted || !ranks)
        return false;
    for (uint32_t i = 0; i < count; i++)
        sorted[i] = (struct numbered_name){stacks->names.items[i], i};
    qsort(sorted, count, sizeof(*sorted), compare_names);
    for (uint32_t i = 0; i < count; i++) {
        stacks->names.items[i] = sorted[i].name;
        ranks[sorted[i].number] = i;
    }
    KT_VEC_EACH (frame, &stacks->frames)
        *frame = ranks[*frame];
    return true;
}

/* Stacks that are known to share their first `depth` frames. */
struct range {
    size_t first, end, depth;
};

/* A radix sort with frames for digits: it reads each frame once, where comparing would reread. */
struct sorter {
    struct kt_flame_stacks *stacks;
    KT_VEC(struct range) pending;
    struct kt_flame_stack *spare;
    uint32_t *digits; /* by stack */
    uint32_t *seen;   /* the distinct digits of one range */
    size_t *places;   /* by digit; all 0 between ranges */
};

static void sorter_free(struct sorter *sorter)
{
    kt_vec_free(&sorter->pending);
    free(sorter->spare);
    free(sorter->digits);
    free(sorter->seen);
    free(sorter->places);
}

/* A stack's last digit is its cgroup, which sorts before every name. */
static size_t first_name_digit(const struct kt_flame_stacks *stacks)
{
    return kt_intern_count(&stacks->cgroups) + 1;
}

static int compare_digits(const void *left, const void *right)
{
    return KT_COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

static bool split_range(struct sorter *sorter, struct range range)
{
    struct kt_flame_stack *items = sorter->stacks->stacks.items;
    const size_t first_name = first_name_digit(sorter->stacks);
    size_t distinct = 0, place = range.first;

    for (size_t i = range.first; i < range.end; i++) {
        const uint32_t digit =
            range.depth < items[i].depth
                ? first_name + sorter->stacks->frames.items[items[i].start + range.depth]
                : items[i].cgroup;
        sorter->digits[i] = digit;
        if (!sorter->places[digit]++)
            sorter->seen[distinct++] = digit;
    }
    qsort(sorter->seen, distinct, sizeof(*sorter->seen), compare_digits);
    for (size_t i = 0; i < distinct; i++) {
        const uint32_t digit = sorter->seen[i];
        const struct range part = {place, place + sorter->places[digit], range.depth + 1};
        if (digit >= first_name && part.end - part.first > 1 &&
            !kt_vec_push(&sorter->pending, part))
            return false;
        sorter->places[digit] = place;
        place = part.end;
    }
    if (distinct > 1) {
        for (size_t i = range.first; i < range.end; i++)
            sorter->spare[sorter->places[sorter->digits[i]]++] = items[i];
        memcpy(items + range.first, sorter->spare + range.first,
               (range.end - range.first) * sizeof(*items));
    }
    for (size_t i = 0; i < distinct; i++)
        sorter->places[sorter->seen[i]] = 0;
    return true;
}

static bool sort_stacks(struct kt_flame_stacks *stacks)
{
    const size_t count = stacks->stacks.count;
    const size_t digit_count = first_name_digit(stacks) + stacks->names.count;
    KT_CLEANUP(sorter_free) struct sorter sorter = {.stacks = stacks};

    sorter.spare = calloc(count + 1, sizeof(*sorter.spare));
    sorter.digits = calloc(count + 1, sizeof(*sorter.digits));
    sorter.seen = calloc(digit_count, sizeof(*sorter.seen));
    sorter.places = calloc(digit_count, sizeof(*sorter.places));
    if (!sorter.spare || !sorter.digits || !sorter.seen || !sorter.places ||
        !split_range(&sorter, (struct range){0, count, 0}))
        return false;
    while (sorter.pending.count)
        if (!split_range(&sorter, sorter.pending.items[--sorter.pending.count]))
            return false;
    return true;
}

int kt_flame_stacks_build(struct kt_flame_stacks *stacks, const struct kt_profile *profile,
                          const struct kt_flame_options *options, struct kt_error *err)
{
    KT_CLEANUP(gatherer_free) struct gatherer gatherer = {.into = stacks};
    const struct kt_diff *diff = options->diff;

    stacks->profile = profile;
    stacks->options = options;
    stacks->column_count = kt_profile_column_count(profile) + (diff ? KT_DIFF_COLUMN_COUNT : 0);
    if (kt_identities_build(&stacks->identities, profile, diff ? diff->base : NULL, err))
        return -1;
    if (!gather(&gatherer, profile, options->view, false) ||
        (diff && !gather(&gatherer, diff->base, &diff->view, true)) || !sort_names(stacks) ||
        !sort_stacks(stacks))
        return kt_fail_memory(err);
    return 0;
}

void kt_flame_stacks_free(struct kt_flame_stacks *stacks)
{
    kt_vec_free(&stacks->names);
    kt_vec_free(&stacks->frames);
    kt_vec_free(&stacks->stacks);
    kt_intern_free(&stacks->cgroups);
    kt_identities_free(&stacks->identities);
}

void kt_flame_stacks_sum(const struct kt_flame_stacks *stacks, size_t first, size_t end,
                         double *sums)
{
    const size_t own_columns = kt_profile_column_count(stacks->profile);
    const struct kt_diff *diff = stacks->options->diff;

    memset(sums, 0, stacks->column_count * sizeof(*sums));
    for (size_t i = first; i < end; i++) {
        const struct kt_flame_stack *stack = &stacks->stacks.items[i];
        if (diff)
            kt_diff_add(diff, stack->values, stack->in_base, sums + own_columns);
        for (size_t column = 0; !stack->in_base && column < own_columns; column++)
            sums[column] += stack->values[column];
    }
}

size_t kt_flame_stacks_shared(const struct kt_flame_stacks *stacks, size_t index)
{
    if (!index)
        return 0;

    const struct kt_flame_stack *stack = &stacks->stacks.items[index], *before = stack - 1;
    const uint32_t *frames = stacks->frames.items;
    size_t shared = 0;

    while (shared < KT_MIN(stack->depth, before->depth) &&
           frames[stack->start + shared] == frames[before->start + shared])
        shared++;
    return shared;
}

bool kt_flame_starts_with_cgroups(const struct kt_flame_stacks *stacks)
{
    const struct kt_view *view = stacks->options->view;

    return view->key_count && !strcmp(view->keys[0], "cgroup");
}

void kt_flame_caption(const struct kt_profile *profile, char *text, size_t size)
{
    const struct kt_span span = kt_profile_span(profile);
    const time_t start = span.start_unix_ns / KT_NS_PER_SECOND;
    const uint64_t tenths = span.duration_ns / (KT_NS_PER_SECOND / 10);
    size_t length = 0;
    struct tm utc;

    *text = '\0';
    if (start && gmtime_r(&start, &utc)) {
        length = strftime(text, size, "%F %T UTC", &utc);
        length += snprintf(text + length, size - length, ", for %" PRIu64 ".%" PRIu64 " s",
                           tenths / 10, tenths % 10);
    }
    for (size_t i = 0; i < kt_profile_event_count(profile) && length < size; i++) {
        const struct kt_profile_event *event = kt_profile_event(profile, i);
        if (kt_counted_share(event) < 1)
            length += snprintf(text + length, size - length, "%s%s scaled from %.0f%% of the time",
                               length ? "; " : "", event->name, 100 * kt_counted_share(event));
    }
    for (size_t i = 0; i < kt_profile_loss_count(profile) && length < size; i++) {
        const struct kt_loss *loss = kt_profile_loss(profile, i);
        if (loss->count)
            length += snprintf(text + length, size - length, "%s%" PRIu64 " %s (%s)",
                               length ? "; " : "", loss->count, loss->kind, loss->reason);
    }
    kt_clean_text(text);
}
