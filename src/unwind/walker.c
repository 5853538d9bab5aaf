#include "unwind/walker.h"

#include <string.h>

#define WALKER struct kt_walker
#define WALK_APART static
#include "weave.h"

#include "unwind_search.h"

WALK_INLINE bool walk_read(struct kt_walker *walker, __u64 address, __u64 *word)
{
    for (size_t i = 0; i < walker->piece_count; i++) {
        const struct kt_stack_piece *piece = &walker->pieces[i];
        const uint64_t index = (address - piece->address) / 8;
        if (index < piece->word_count) {
            *word = piece->words[index];
            return true;
        }
    }
    return false;
}

WALK_INLINE bool walk_peek(struct kt_walker *walker, __u64 address, __u64 *word)
{
    const unsigned shift = 8 * (address % 8);
    __u64 next = 0;

    if (!walk_read(walker, address, word) || (shift && !walk_read(walker, address + 8, &next)))
        return false;
    *word = shift ? *word >> shift | next << (64 - shift) : *word;
    return true;
}

WALK_INLINE enum kt_walk_end walk_locate(struct kt_walker *walker, __u64 address)
{
    for (size_t i = 0; i < walker->mapping_count; i++) {
        const struct kt_mapping *mapping = &walker->mappings[i];
        if (address < mapping->start || address >= mapping->end)
            continue;
        walker->walk.mapping = *mapping;
        if (mapping->file.state != KT_TABLE_NOT_A_FILE)
            walker->words = walker->find_table(walker->context, &walker->walk.mapping.file);
        return KT_WALK_GOING;
    }
    return KT_WALK_BAD_ADDRESS;
}

WALK_INLINE const struct kt_unwind_rule *walk_rule(struct kt_walker *walker, __u32 offset)
{
    const __u32 at = unwind_search(walker->words, walker->walk.mapping.file.table_at, offset);
    const struct kt_unwind_rule *rule = (const struct kt_unwind_rule *)&walker->words[at];

    return at && rule->cfa_kind != KT_CFA_NO_RULE ? rule : NULL;
}

static void weave(struct kt_walker *walker)
{
    struct kt_stack *stack = &walker->walk.stack;

    weave_begin(walker);
    if (walker->listing.calls) {
        for (size_t i = 0; i < stack->depth; i++)
            weave_count_call(walker, i);
        weave_align(walker);
    }
    while (weave_step(walker))
        ;
    weave_end(walker);
    memcpy(stack->frames, walker->weave.frames, stack->depth * sizeof(*stack->frames));
}

void kt_walker_begin(struct kt_walker *walker)
{
    walk_begin(walker);
}

void kt_walker_finish(struct kt_walker *walker)
{
    enum kt_walk_end end = KT_WALK_GOING;

    walker->walk.mapping.end = 0; /* so that its table is asked for */
    while (end == KT_WALK_GOING)
        end = walk_step(walker);
    /* Here a word is unreadable because it was not copied. */
    walker->walk.stack.end = end == KT_WALK_UNREADABLE ? KT_WALK_LATE_BUDGET : end;
    if (end == KT_WALK_NEEDS_TABLE)
        walk_give_up(&walker->walk, KT_WALK_LATE_BUDGET);
    weave_precise_leaf(walker);
    if (walker->listing.count)
        weave(walker);
}
