/*
 * Follows a virtual thread onto the Java heap. When one yields, its frames are copied into objects
 * called chunks. It takes back only the innermost when it goes on, and the last of those returns to
 * a barrier that fetches more. Frames in a chunk are laid out as on the stack, but for the pointers
 * between them, which become distances in words.
 */
#ifndef KT_BPF_HOTSPOT_CHUNKS_H
#define KT_BPF_HOTSPOT_CHUNKS_H

#include "hotspot/work.h"

/* A ContinuationEntry lies below the frame pointer of the frame that entered the thread. */
#define ENTRY_SIZE 64
#define ENTRY_CONTINUATION 16
#define MAX_EMPTY_CHUNKS 4

GLOBAL __u64 chunk_read_variable(struct scratch *scratch, struct work *work, __u64 variable)
{
    return scratch && work && variable < HS_VARIABLE_COUNT ? variable_word(scratch, work, variable)
                                                           : 0;
}

static __always_inline void chunk_learn_layout(struct scratch *scratch, struct work *work)
{
    struct chunk_layout *layout = &work->chunk_layout;

#define READ(variable) chunk_read_variable(scratch, work, variable)
    layout->entry_pc = READ(HS_ENTRY_RETURN);
    layout->base = READ(HS_REFERENCE_BASE);
    layout->shift = READ(HS_REFERENCE_SHIFT);
    layout->is_narrow = READ(HS_NARROW_REFERENCES) & 1;
    layout->is_coloured =
        READ(HS_USES_ZGC) & 1 && (work->layout.version >= 25 || READ(HS_GENERATIONAL_ZGC) & 1);
    layout->tail = READ(HS_CONTINUATION_TAIL);
    layout->parent = READ(HS_CHUNK_PARENT);
    layout->sp = READ(HS_CHUNK_SP);
    layout->pc = READ(HS_CHUNK_PC);
    layout->bottom = READ(HS_CHUNK_BOTTOM);
    layout->stack = READ(HS_CHUNK_STACK);
#undef READ
    layout->process = memory_is_missing(scratch) ? 0 : scratch->context.process;
}

/* The object that the reference at an address leads to. */
GLOBAL __u64 object_at(struct scratch *scratch, struct work *work, __u64 address)
{
    if (!scratch || !work)
        return 0;

    const struct chunk_layout *layout = &work->chunk_layout;
    const __u64 word = user_word(scratch, address);
    if (layout->is_narrow)
        return (__u32)word ? layout->base + ((word & 0xffffffff) << layout->shift % 32) : 0;
    if (!layout->is_coloured)
        return word;
    /* ZGC's address lies above its colour, of which x86-64 keeps only up to one of four bits. */
    return word >> (KT_ARM64         ? 16
                    : word >> 12 & 1 ? 13
                    : word >> 13 & 1 ? 14
                                     : 16 - (word >> 14 & 1));
}

/* Moves to a frame of the chunk. `link` is where its callee keeps its frame pointer and its pc. */
static __always_inline int chunk_move(struct scratch *scratch, const struct work *work, __u64 link,
                                      __u64 sp)
{
    const __u64 fp = link + 8 * stack_word(scratch, link);

    move_to(scratch, stack_word(scratch, link + 8), sp, fp);
    return is_in_code_cache(work, scratch->walk.pc) ? KT_WALK_GOING : KT_WALK_UNSUPPORTED;
}

/* Moves to the first frame of the chunk that `reference` leads to, or if none back to the stack. */
GLOBAL int chunk_enter(struct scratch *scratch, struct work *work, __u64 reference)
{
    if (!scratch || !work)
        return KT_WALK_UNREADABLE;

    const struct chunk_layout *layout = &work->chunk_layout;
#pragma nounroll
    for (int i = 0; i < MAX_EMPTY_CHUNKS; i++) {
        const __u64 chunk = object_at(scratch, work, reference), stack = chunk + layout->stack;
        if (!chunk) {
            work->chunk.end = 0;
            return move_to(scratch, layout->entry_pc, work->chunk.entry_fp - ENTRY_SIZE,
                           work->chunk.entry_fp);
        }

        const __u64 sp = stack + 8ULL * (__u32)user_word(scratch, chunk + layout->sp);
        work->chunk.end = stack + 8ULL * (__u32)user_word(scratch, chunk + layout->bottom);
        work->chunk.next = reference = chunk + layout->parent;
        /* A chunk has its first pc twice, so what a collector has moved away is noticed. */
        if (sp < work->chunk.end)
            return user_word(scratch, chunk + layout->pc) == stack_word(scratch, sp - 8)
                       ? chunk_move(scratch, work, sp - 16, sp)
                       : KT_WALK_UNSUPPORTED;
    }
    return KT_WALK_UNSUPPORTED;
}

/* Starts from the barrier. Its site's frame is the marker that stands in if the chunks fail. */
GLOBAL int chunk_begin(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work)
        return KT_WALK_UNREADABLE;

    const struct chunk_layout *layout = &work->chunk_layout;
    const struct kt_walk *walk = &scratch->walk;
    work->chunk = (struct chunk){
        .end = 1, .entry_fp = walk->fp, .marker = work->site.frames[0], .depth = walk->stack.depth};
    if (layout->process != scratch->context.process)
        chunk_learn_layout(scratch, work);

    const __u64 continuation = stack_word(scratch, walk->fp - ENTRY_SIZE + ENTRY_CONTINUATION);
    if (!layout->tail || !layout->bottom || !object_at(scratch, work, continuation + layout->tail))
        return KT_WALK_UNSUPPORTED;
    return chunk_enter(scratch, work, continuation + layout->tail);
}

/* Drops the frames that came from chunks for the marker, and goes on along the stack. */
static __always_inline int chunk_give_up(struct scratch *scratch, struct work *work)
{
    const struct chunk *chunk = &work->chunk;

    scratch->walk.stack.depth = chunk->depth;
    walk_push(&scratch->walk, chunk->marker);
    work->chunk.end = 0;
    work->has_rest = false;
    return move_to(scratch, work->chunk_layout.entry_pc, chunk->entry_fp - ENTRY_SIZE,
                   chunk->entry_fp);
}

/* `top` is where the frame ends, and `link` where it keeps its caller's frame pointer and pc. */
GLOBAL int chunk_leave_frame(struct scratch *scratch, struct work *work, __u64 top, __u64 link,
                             __u64 sp)
{
    if (!scratch || !work)
        return KT_WALK_UNREADABLE;
    return top >= work->chunk.end ? chunk_enter(scratch, work, work->chunk.next)
                                  : chunk_move(scratch, work, link, sp);
}

#endif
