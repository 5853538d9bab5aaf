/*
 * Go runs C code and parts of its runtime on the thread's own stack, the system stack. This finds
 * the way back from there to the goroutine's. The runtime describes each stack with a `g`, and each
 * thread with an `m`. The offsets below are fixed, since Go's assembler and its C code know them.
 */
#ifndef KT_SHARED_WALK_GO_H
#define KT_SHARED_WALK_GO_H

#include "walk_registers.h"

enum {
    GO_G_STACK_LOW = 0,
    GO_G_STACK_HIGH = 8,
    GO_G_THREAD = 48,
    GO_G_SAVED_SP = 56,
    GO_G_SAVED_PC = 64,
    GO_M_SYSTEM_G = 0,
    GO_G_REGISTER = KT_ARM64 ? 28 : 14,
};

/*
 * asmcgocall leaves the goroutine and its depth of stack beside each other, at `depth_at` from the
 * sp. It keeps no pointer, because a call back into Go may move the goroutine's stack. If it had no
 * need to switch, the goroutine is null and the depth is the old sp. Sets walk.found to that sp.
 */
WALK_APART int walk_go_leave_c(WALKER *walker, __s64 depth_at)
{
    __u64 depth, g, high;

    if (!walker || !walk_read(walker, walker->walk.sp + depth_at, &depth) ||
        !walk_read(walker, walker->walk.sp + depth_at + (KT_ARM64 ? -8 : 8), &g) ||
        (g && !walk_peek(walker, g + GO_G_STACK_HIGH, &high)))
        return KT_WALK_UNREADABLE;
    walker->walk.found = g ? high - depth : depth;
    return KT_WALK_GOING;
}

/*
 * Sets walk.found to the goroutine that this thread is working for, which is at `curg_at` in the
 * thread's m. Assembly may use the register of the g for other things, so the m is believed only if
 * the walk is on its system stack.
 */
WALK_APART int walk_go_find_goroutine(WALKER *walker, __s64 curg_at)
{
    __u64 g, m, low, high;

    if (!walker)
        return KT_WALK_UNSUPPORTED;
    if (!walk_register(walker, GO_G_REGISTER, &g) &&
        !walk_interrupted_register(walker, GO_G_REGISTER, &g))
        return KT_WALK_UNSUPPORTED;
    if (!walk_peek(walker, g + GO_G_THREAD, &m) || !walk_peek(walker, m + GO_M_SYSTEM_G, &g) ||
        !walk_peek(walker, g + GO_G_STACK_LOW, &low) ||
        !walk_peek(walker, g + GO_G_STACK_HIGH, &high) ||
        !walk_peek(walker, m + curg_at, &walker->walk.found))
        return KT_WALK_UNREADABLE;
    if (walker->walk.sp < low || walker->walk.sp > high)
        return KT_WALK_UNSUPPORTED;
    /* With none, the thread has put its goroutine aside, and is looking for another. */
    return walker->walk.found ? KT_WALK_GOING : KT_WALK_ROOT;
}

/* Finds the CFA by one of Go's rules. For KT_CFA_GO_GROW, walk.found is then the goroutine. */
WALK_INLINE enum kt_walk_end walk_go_cfa(WALKER *walker, const struct kt_unwind_rule *rule,
                                         __u64 *cfa)
{
    const struct kt_walk *walk = &walker->walk;

    if (rule->cfa_kind == KT_CFA_GO_C_CALL) {
        const enum kt_walk_end end = walk_go_leave_c(walker, rule->cfa_offset);
        *cfa = walk->found + rule->cfa_extra;
        return end;
    }

    const enum kt_walk_end end = walk_go_find_goroutine(walker, rule->cfa_extra);
    if (end != KT_WALK_GOING)
        return end;
    if (!walk_peek(walker, walk->found + GO_G_SAVED_SP, cfa) || !*cfa)
        return KT_WALK_UNREADABLE;
    if (rule->cfa_kind == KT_CFA_GO_SYSTEM)
        *cfa += rule->cfa_offset;
    return KT_WALK_GOING;
}

/*
 * While morestack moves a goroutine's stack, the return address is only in the g. So, on arm64, is
 * that of the function which asked for the room: it has not made its frame yet.
 */
WALK_INLINE bool walk_go_return_from_growing(WALKER *walker, const struct kt_unwind_rule *rule,
                                             __u64 *pc, __u64 *link)
{
    const __u64 g = walker->walk.found;

    return walk_peek(walker, g + GO_G_SAVED_PC, pc) &&
           (!KT_ARM64 || walk_peek(walker, g + rule->cfa_offset, link));
}

#endif
