/*
 * Weaves the frames that a runtime listed into the native ones, on both sides. The includer defines
 * WALKER, a struct type with the members `struct kt_walk walk`, `struct kt_listing listing` and
 * `struct kt_weave weave`.
 *
 * An interpreter runs its frames inside a native function, its evaluator. The frames of one call of
 * the evaluator take that call's place. Which call that is, is told in one of two ways:
 *
 * - by address: a frame's anchor is a word in the evaluator's part of the C stack;
 * - by order: the anchor counts the evaluator's calls, from 0 for the innermost. In a whole stack
 *   the outermost call takes all that are left.
 *
 * Frames that find no place, as when the native walk was cut short, go outside all others.
 */
#ifndef KT_SHARED_WEAVE_STEPS_H
#define KT_SHARED_WEAVE_STEPS_H

#include "walk_format.h"

/* A longer step between two frames is a change of stacks, and holds no anchor. */
#define WEAVE_MAX_FRAME (1U << 20)
/* The most frames that one step moves. */
#define WEAVE_RUN 16

WALK_INLINE bool weave_is_evaluator(const struct kt_listing *listing, __u64 frame)
{
    bool inside = false;

    for (int i = 0; i < KT_EVALUATOR_PARTS; i++)
        inside |= frame - listing->evaluator_file - listing->evaluator[i].start <
                  listing->evaluator[i].size;
    return inside;
}

/* Some evaluators run bytecode in a function of its own. Its time is that of the listed frames. */
WALK_INLINE bool weave_is_loop(const struct kt_listing *listing, __u64 frame)
{
    return frame - listing->evaluator_file - listing->evaluator_loop.start <
           listing->evaluator_loop.size;
}

WALK_INLINE void weave_begin(WALKER *walker)
{
    struct kt_weave *weave = &walker->weave;

    weave->native = weave->listed = weave->depth = 0;
    weave->call = 0;
    weave->replaced = false;
}

/*
 * A call of the evaluator that has only begun, or is about to return, has no frames. That can only
 * be the innermost, so calls are counted from the root when the walk has reached it. Call this for
 * each native frame, then weave_align, unless listing.calls is 0.
 */
WALK_INLINE void weave_count_call(WALKER *walker, __u64 index)
{
    WALK_PIN(index);
    if (index < KT_MAX_FRAMES)
        walker->weave.call +=
            weave_is_evaluator(&walker->listing, walker->walk.stack.frames[index]);
}

WALK_INLINE void weave_align(WALKER *walker)
{
    const bool whole = walker->walk.stack.end == KT_WALK_ROOT && !walker->listing.cut_short;
    const __s32 spare = walker->weave.call - walker->listing.calls;

    walker->weave.last_call = whole ? walker->weave.call - 1 - (spare > 0 ? spare : 0) : -1;
    walker->weave.call = whole && spare > 0 ? -spare : 0;
}

/* Whether a frame with this anchor stands for native frame `index`, which is not the last. */
WALK_INLINE bool weave_belongs(const WALKER *walker, __u32 anchor, __u64 index)
{
    const struct kt_walk *walk = &walker->walk;

    if (walker->listing.calls)
        return ((__s32)anchor == walker->weave.call ||
                (walker->weave.call == walker->weave.last_call && walker->weave.call >= 0)) &&
               weave_is_evaluator(&walker->listing, walk->stack.frames[index]);

    const __u32 size = walk->sps[index + 1] - walk->sps[index];
    return size < WEAVE_MAX_FRAME && anchor - walk->sps[index] < size;
}

/* The index is checked next to its use, since Linux 6.1 loses the bounds of one that is spilled. */
WALK_INLINE void weave_put(struct kt_weave *weave, __u64 frame)
{
    __u64 depth = weave->depth;

    WALK_PIN(depth);
    if (depth < KT_MAX_FRAMES)
        weave->frames[depth] = frame;
}

/* Moves listed frames for as long as they have this anchor. */
WALK_INLINE void weave_listed_run(WALKER *walker, __u32 anchor)
{
    const struct kt_listing *listing = &walker->listing;
    struct kt_weave *weave = &walker->weave;
    const __u64 first = weave->listed, depth = weave->depth, left = listing->count - first;
    __u64 i = 0;

    for (; i < WEAVE_RUN && i < left; i++) {
        __u64 from = first + i, to = depth + i;
        WALK_PIN(from);
        WALK_PIN(to);
        if (from >= KT_MAX_LISTED_FRAMES || to >= KT_MAX_FRAMES ||
            listing->frames[from].anchor != anchor)
            break;
        weave->frames[to] = listing->frames[from].frame;
    }
    weave->listed = first + i;
    weave->depth = depth + i;
    weave->replaced = true;
}

/* Moves some frames to weave.frames. False when none is left, or there is no more room. */
WALK_INLINE bool weave_step(WALKER *walker)
{
    struct kt_stack *stack = &walker->walk.stack;
    struct kt_weave *weave = &walker->weave;
    __u64 native = weave->native, listed = weave->listed;

    WALK_PIN(native);
    WALK_PIN(listed);

    /* Linux 6.12 forgets the bounds of an index that is compared as `index + 1`. */
    __u64 last = stack->depth - 1;
    WALK_PIN(last);

    const bool has_native = native < stack->depth && native < KT_MAX_FRAMES;
    const bool has_listed = listed < walker->listing.count && listed < KT_MAX_LISTED_FRAMES;
    if (!has_native && !has_listed)
        return false;
    if (weave->depth >= KT_MAX_FRAMES) {
        stack->end = KT_WALK_TOO_DEEP;
        return false;
    }
    if (has_listed) {
        const struct kt_listed_frame *frame = &walker->listing.frames[listed];
        if (!has_native || (native < last && native < KT_MAX_FRAMES - 1 &&
                            weave_belongs(walker, frame->anchor, native))) {
            weave_listed_run(walker, frame->anchor);
            return true;
        }
    }
    WALK_PIN(native);
    if (native >= KT_MAX_FRAMES)
        return false;

    const __u64 frame = stack->frames[native];
    weave_put(weave, frame);
    weave->depth += !weave->replaced && !weave_is_loop(&walker->listing, frame);
    weave->native++;
    weave->call += weave_is_evaluator(&walker->listing, frame);
    weave->replaced = false;
    return true;
}

/* The includer then copies weave.depth frames from weave.frames to the stack. */
WALK_INLINE void weave_end(WALKER *walker)
{
    walker->walk.stack.depth = walker->weave.depth;
    if (walker->listing.cut_short)
        walker->walk.stack.end = KT_WALK_TOO_DEEP;
}

#endif
