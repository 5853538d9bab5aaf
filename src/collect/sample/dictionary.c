/* Keeps stacks as trees that share their callers, each entry stamped with an epoch. */
#include "collect/sample/dictionary.h"

#include <string.h>

#include "base/lock.h"

/* A context; or a stack's innermost frames, whose callers are another entry. */
struct entry {
    uint64_t epoch; /* never later than that of its callers, so they outlast it */
    struct entry *callers;
    uint16_t content_size;
    uint8_t type, end;
    uint64_t content[];
};

/* What malloc and the table take for each entry. */
#define ENTRY_OVERHEAD 40

static size_t bytes_of(const struct entry *entry)
{
    return ENTRY_OVERHEAD + sizeof(*entry) + entry->content_size;
}

static void keep(struct entry *entry, uint64_t epoch)
{
    for (; entry && entry->epoch < epoch; entry = entry->callers)
        entry->epoch = epoch;
}

/* Returns the entry with this id, which is `wanted` if it is new; NULL without memory. */
static struct entry *add(struct kt_dictionary *dictionary, uint64_t id, const struct entry *wanted,
                         const void *content)
{
    struct entry *entry = kt_map_get(&dictionary->entries, id);

    if (!entry) {
        /* The tenants' shares keep it below the limit. Contexts are few, and say whose a loss is.
         */
        if (!dictionary->limit || dictionary->bytes < dictionary->limit ||
            wanted->type == KT_RECORD_CONTEXT)
            entry = malloc(sizeof(*entry) + wanted->content_size);
        if (!entry || !kt_map_put(&dictionary->entries, id, entry)) {
            free(entry);
            dictionary->failed = true;
            return NULL;
        }
        *entry = *wanted;
        memcpy(entry->content, content, wanted->content_size);
        dictionary->bytes += bytes_of(entry);
    }
    keep(entry, dictionary->epoch);
    return entry;
}

static struct entry *find(const struct kt_dictionary *dictionary, uint64_t id, uint8_t type)
{
    struct entry *entry = kt_map_get(&dictionary->entries, id);

    return entry && entry->type == type ? entry : NULL;
}

void kt_dictionary_add_context(struct kt_dictionary *dictionary, const struct kt_context *context)
{
    KT_LOCK(&dictionary->lock);

    add(dictionary, context->id,
        &(struct entry){.content_size = sizeof(*context), .type = KT_RECORD_CONTEXT}, context);
}

static struct entry *add_frames(struct kt_dictionary *dictionary, uint64_t id,
                                struct entry *callers, uint8_t end, const __u64 *frames,
                                size_t count)
{
    const struct entry wanted = {.callers = callers,
                                 .content_size = count * sizeof(*frames),
                                 .type = KT_RECORD_STACK,
                                 .end = end};

    return add(dictionary, id, &wanted, frames);
}

void kt_dictionary_add_stack(struct kt_dictionary *dictionary, const struct kt_stack *stack)
{
    KT_LOCK(&dictionary->lock);
    const __u64 *frames = stack->frames + stack->skip;
    const size_t count = stack->depth - stack->skip;
    uint64_t ids[KT_STACK_BRANCHES] = {stack->id}, id = stack->id;

    for (size_t i = 0; i < count; i++) {
        if (i < KT_STACK_BRANCHES)
            ids[i] = id;
        id = kt_stack_retract(id, frames[i]);
    }

    struct entry *entry = find(dictionary, id, KT_RECORD_STACK);
    if (!entry && id != kt_stack_root(stack->end))
        return;
    size_t first = KT_MIN(KT_MAX(count, 1), KT_STACK_BRANCHES) - 1;
    entry = add_frames(dictionary, ids[first], entry, stack->end, frames + first, count - first);
    while (entry && first--)
        entry = add_frames(dictionary, ids[first], entry, stack->end, frames + first, 1);
}

void kt_dictionary_add_late_stack(struct kt_dictionary *dictionary, const struct kt_stack *stack)
{
    KT_LOCK(&dictionary->lock);

    add_frames(dictionary, stack->id, NULL, stack->end, stack->frames, stack->depth);
}

const struct kt_context *kt_dictionary_context(struct kt_dictionary *dictionary, uint64_t id)
{
    KT_LOCK(&dictionary->lock);
    const struct entry *entry = find(dictionary, id, KT_RECORD_CONTEXT);

    return entry ? (const struct kt_context *)entry->content : NULL;
}

const struct kt_known_stack *kt_dictionary_stack(struct kt_dictionary *dictionary, uint64_t id,
                                                 struct kt_known_stack *copy)
{
    KT_LOCK(&dictionary->lock);
    const struct entry *entry = find(dictionary, id, KT_RECORD_STACK);

    if (!entry)
        return NULL;
    copy->depth = 0;
    copy->end = entry->end;
    for (; entry; entry = entry->callers) {
        const size_t count = entry->content_size / sizeof(*copy->frames);
        /* Only two stacks with one hash could make it so. */
        if (copy->depth + count > KT_MAX_FRAMES)
            return NULL;
        memcpy(copy->frames + copy->depth, entry->content, entry->content_size);
        copy->depth += count;
    }
    return copy;
}

void kt_dictionary_keep(struct kt_dictionary *dictionary, const struct kt_row_key *key)
{
    KT_LOCK(&dictionary->lock);
    const uint64_t ids[] = {key->context, key->user, key->kernel};

    for (size_t i = 0; i < KT_COUNT_OF(ids); i++)
        keep(kt_map_get(&dictionary->entries, ids[i]), dictionary->epoch);
}

bool kt_dictionary_has_failed(struct kt_dictionary *dictionary)
{
    KT_LOCK(&dictionary->lock);

    return dictionary->failed;
}

size_t kt_dictionary_bytes(struct kt_dictionary *dictionary)
{
    KT_LOCK(&dictionary->lock);

    return dictionary->bytes;
}

static bool drop_if_old(uint64_t id, void *value, void *context)
{
    struct kt_dictionary *dictionary = context;
    struct entry *entry = value;

    (void)id;
    if (entry->epoch >= dictionary->epoch)
        return false;
    dictionary->bytes -= bytes_of(entry);
    free(entry);
    return true;
}

uint64_t kt_dictionary_next_epoch(struct kt_dictionary *dictionary)
{
    KT_LOCK(&dictionary->lock);

    return ++dictionary->epoch;
}

void kt_dictionary_sweep(struct kt_dictionary *dictionary)
{
    KT_LOCK(&dictionary->lock);

    kt_map_sweep(&dictionary->entries, drop_if_old, dictionary);
}

void kt_dictionary_free(struct kt_dictionary *dictionary)
{
    kt_map_free(&dictionary->entries, free);
}
