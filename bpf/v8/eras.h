/*
 * V8's shortcuts. Code and bytecode lie in V8's old generation, so only a full
 * collection frees or moves them, and an era lasts from one to the next. A frame is told by its
 * return address if that is in optimised code, and else by its bytecode and offset too.
 */
#ifndef KT_BPF_V8_ERAS_H
#define KT_BPF_V8_ERAS_H

#include "v8/code.h"

/* A Heap's state is 0 between collections, and 1 in one of the young generation. */
#define LAST_HARMLESS_STATE 1

/* The functions at one place have shortcuts side by side, innermost first. */
#define MAX_SHORTCUT_FRAMES 16
#define WAS_INLINED SHORTCUT_FLAG
#define NEXT_SHORTCUT (1ULL << SHORTCUT_SLOT_BIT)

/* For one thread, a page comes to belong to another heap only if the process's mappings change. */
static __always_inline __u64 heap_of_page(struct scratch *scratch,
                                          const struct kt_v8_layout *layout, __u64 page)
{
    const __u64 key = note_key(scratch, NOTE_V8_HEAP, walk_mix(scratch->thread_pointer, page));
    const struct note note = note_get(key);

    if (note.first && note.second == scratch->mappings_owner)
        return note.first;

    const __u64 header =
        layout->page_metadata ? user_word(scratch, page + layout->page_metadata) : page;
    const __u64 heap = header ? user_word(scratch, header + layout->page_heap) : 0;
    remember(scratch, key, heap, scratch->mappings_owner);
    return heap;
}

/* Sets work->era, from any object of the thread's heap. */
GLOBAL int v8_find_era(struct scratch *scratch, struct work *work, __u64 object)
{
    if (!scratch || !work)
        return 0;

    const struct kt_v8_layout *layout = &work->layout;
    work->era = NO_ERA;
    work->has_era = true;
    if (!layout->heap_state)
        return 0;

    const __u64 heap = heap_of_page(scratch, layout, object & -HEAP_PAGE);
    if (!heap ||
        !user_read(scratch, work->object, sizeof(work->object), heap + layout->heap_state) ||
        FIELD_U32(work->object, 0) > LAST_HARMLESS_STATE)
        return 0;
    /* A new heap counts from 0, and may have the addresses of one whose pages were unmapped. */
    work->era = era_of(scratch, walk_mix(scratch->mappings_owner, heap),
                       FIELD_U32(work->object, layout->heap_collections - layout->heap_state));
    return 0;
}

/* `info` is 0 for a caller. For an interrupted frame, it shows that the frame is the code's own. */
static __always_inline __u64 optimised_key(const struct scratch *scratch, __u64 address, __u64 info)
{
    return shortcut_key(scratch, address, info);
}

/* Baseline code keeps an object in the offset's slot. */
static __always_inline __u64 unoptimised_key(const struct scratch *scratch, __u64 address,
                                             __u64 bytecode, __u64 offset)
{
    return walk_mix(shortcut_key(scratch, address, bytecode), is_object(offset) ? 0 : offset);
}

/* Adds all frames of a place in optimised code. If one is missing, it returns 0. */
GLOBAL int v8_recall_inlined(struct scratch *scratch, struct work *work, __u64 key)
{
    if (!scratch || !work)
        return 0;

    const __u16 depth = scratch->walk.stack.depth;
#pragma nounroll
    for (__u64 i = 0; i < MAX_SHORTCUT_FRAMES; i++) {
        const __u64 frame = shortcut_get(work->era, key + i * NEXT_SHORTCUT);
        if (!frame || !walk_push(&scratch->walk, frame & ~WAS_INLINED))
            break;
        if (!(frame & WAS_INLINED))
            return 1;
    }
    scratch->walk.stack.depth = depth;
    return 0;
}

/* Adds the frames of a caller with these slots. False if it has no shortcut. */
static __always_inline bool era_recall(struct scratch *scratch, struct work *work, __u64 address,
                                       const struct slots *slots)
{
    if (!work->has_era)
        v8_find_era(scratch, work, slots->marker);

    const __u64 key = optimised_key(scratch, address, 0);
    const __u64 frame =
        shortcut_get(work->era, key)
            ?: shortcut_get(work->era,
                            unoptimised_key(scratch, address, slots->bytecode, slots->offset));
    if (frame & WAS_INLINED)
        return v8_recall_inlined(scratch, work, key);
    return frame && walk_push(&scratch->walk, frame);
}

/* Makes shortcuts under work->shortcut to the stack's frames from `first` on. */
GLOBAL int v8_era_remember(struct scratch *scratch, struct work *work, __u64 first)
{
    if (!scratch || !work)
        return 0;

    const struct kt_stack *stack = &scratch->walk.stack;
#pragma nounroll
    for (__u64 i = 0; i < MAX_SHORTCUT_FRAMES; i++) {
        __u64 at = first + i;
        const __u64 more = stack->depth - at > 1 ? WAS_INLINED : 0;
        WALK_PIN(at);
        if (at >= stack->depth || at >= KT_MAX_FRAMES)
            break;
        shortcut_put(work->era, work->shortcut + i * NEXT_SHORTCUT, stack->frames[at] | more);
    }
    return 0;
}

#endif
