/*
 * The last steps of a walk, on both sides: the leaf of a precise event, and the weave of
 * weave_steps.h.
 */
#ifndef KT_SHARED_WEAVE_H
#define KT_SHARED_WEAVE_H

#include "walk.h"
#include "weave_steps.h"

/* A precise event names another instruction than the one that was interrupted, maybe far off. */
WALK_INLINE void weave_precise_leaf(WALKER *walker)
{
    struct kt_walk *walk = &walker->walk;

    if (!walk->precise_pc || !walk->stack.depth ||
        walk_locate(walker, walk->precise_pc) != KT_WALK_GOING)
        return;
    walk->pc = walk->precise_pc;
    walk->interrupted = true;
    walk->stack.frames[0] = walk_frame(walk);
}

#endif
