#include "collect/sample/dictionary.h"

#include <string.h>

#include "base/lock.h"

struct entry {
    uint64_t epoch;
    uint32_t size;
    uint32_t type;
    uint64_t content[];
};

/* Returns the content to fill in, or NULL if there is nothing to do. */
static void *add(struct kt_dictionary *dictionary, uint64_t id, uint64_t epoch, uint32_t type,
                 size_t content_size)
{
    struct entry *entry = kt_map_get(&dictionary->entries, id);
    const size_t size = sizeof(*entry) + content_size;

    if (entry) {
        entry->epoch = KT_MAX(entry->epoch, epoch);
        return NULL;
    }
    entry = malloc(size);
    if (!entry || !kt_map_put(&dictionary->entries, id, entry)) {
        free(entry);
        return NULL;
    }
    *entry = (struct entry){epoch, (uint32_t)size, type};
    dictionary->bytes += size;
    return entry->content;
}

void kt_dictionary_add_context(struct kt_dictionary *dictionary, const struct kt_context *context)
{
    KT_LOCK(&dictionary->lock);
    struct kt_context *copy =
        add(dictionary, context->id, context->epoch, KT_RECORD_CONTEXT, sizeof(*context));

    if (copy)
        *copy = *context;
}

void kt_dictionary_add_stack(struct kt_dictionary *dictionary, const struct kt_stack *stack)
{
    KT_LOCK(&dictionary->lock);
    const uint32_t depth = stack->depth - stack->skip;
    struct kt_known_stack *copy =
        add(dictionary, stack->id, KT_MAX(stack->epoch, dictionary->epoch), KT_RECORD_STACK,
            sizeof(*copy) + 8 * (size_t)depth);

    if (!copy)
        return;
    copy->depth = depth;
    copy->end = stack->end;
    memcpy(copy->frames, stack->frames + stack->skip, 8 * (size_t)depth);
}

static const void *find(struct kt_dictionary *dictionary, uint64_t id, uint32_t type)
{
    KT_LOCK(&dictionary->lock);
    const struct entry *entry = kt_map_get(&dictionary->entries, id);

    return entry && entry->type == type ? entry->content : NULL;
}

const struct kt_context *kt_dictionary_context(struct kt_dictionary *dictionary, uint64_t id)
{
    return find(dictionary, id, KT_RECORD_CONTEXT);
}

const struct kt_known_stack *kt_dictionary_stack(struct kt_dictionary *dictionary, uint64_t id)
{
    return find(dictionary, id, KT_RECORD_STACK);
}

void kt_dictionary_keep(struct kt_dictionary *dictionary, const struct kt_row_key *key,
                        uint64_t epoch)
{
    KT_LOCK(&dictionary->lock);
    const uint64_t ids[] = {key->context, key->user, key->kernel};

    for (size_t i = 0; i < KT_COUNT_OF(ids); i++) {
        struct entry *entry = kt_map_get(&dictionary->entries, ids[i]);
        if (entry)
            entry->epoch = KT_MAX(entry->epoch, epoch);
    }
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
    dictionary->bytes -= entry->size;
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
