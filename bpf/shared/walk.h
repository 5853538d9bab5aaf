/*
 * The stack walker, compiled both into the BPF programs and into libktally. The includer defines
 * WALKER, a struct type with a member `struct kt_walk walk` and one `struct kt_listing listing`,
 * and the functions declared below and in walk_registers.h. It also defines WALK_APART, which marks
 * a function that BPF compiles once rather than at each call.
 */
#ifndef KT_SHARED_WALK_H
#define KT_SHARED_WALK_H

#include "walk_code.h"
#include "walk_go.h"

/* Sets walk.mapping to the executable mapping at `address`, or says why the walk ends. */
WALK_INLINE enum kt_walk_end walk_locate(WALKER *walker, __u64 address);

/* The rule at this offset of walk.mapping's table, which is ready; NULL for none. */
WALK_INLINE const struct kt_unwind_rule *walk_rule(WALKER *walker, __u32 offset);

/* A frame that is larger than this is taken for a stray pointer, when no rule vouches for it. */
#define WALK_MAX_GUESSED_FRAME (16U << 20)

/* Call it with walk.registers set. */
WALK_INLINE void walk_begin(WALKER *walker)
{
    struct kt_walk *walk = &walker->walk;

    walk->word_size = walk_is_narrow(walk) ? 4 : 8;
    walk->address_mask = KT_ARM64 ? (1ULL << 48) - 1 : walk->word_size == 4 ? ~0U : ~0ULL;
    walk->stack.depth = 0;
    walk_note_interruption(walk, 0);
    walk->pc = walk->registers[WALK_SAMPLED_SLOT(WALK_PC)];
    walk->sp = walk->registers[WALK_SAMPLED_SLOT(WALK_SP)];
    walk->fp = walk->registers[WALK_SAMPLED_SLOT(WALK_FP)];
    walk->mapping.end = 0;
    walk->precise_pc = 0;
    walk->stack.end = KT_WALK_GOING;
    walker->listing.count = 0;
}

/* A return address is moved into its call, which may be the last instruction of its function. */
WALK_INLINE __u64 walk_address(const struct kt_walk *walk)
{
    return walk->pc - !walk->interrupted;
}

WALK_INLINE __u64 walk_frame(const struct kt_walk *walk)
{
    const __u64 address = walk_address(walk);

    if (walk->mapping.file.state == KT_TABLE_NOT_A_FILE)
        return address;
    return KT_FILE_FRAME(walk->mapping.file.id, address - walk->mapping.base);
}

/* Finds the CFA by a rule. Returns KT_WALK_GOING, or why the walk ends with this frame. */
WALK_INLINE enum kt_walk_end walk_cfa(WALKER *walker, const struct kt_unwind_rule *rule, __u64 *cfa)
{
    const struct kt_walk *walk = &walker->walk;

    if (rule->cfa_kind == KT_CFA_ROOT)
        return KT_WALK_ROOT;
    if (rule->cfa_kind == KT_CFA_SIGNAL) {
        *cfa = walk->sp;
        return KT_WALK_GOING;
    }
    if (rule->cfa_kind == KT_CFA_UNSUPPORTED)
        return KT_WALK_UNSUPPORTED;
    if (rule->cfa_kind >= KT_CFA_GO_C_CALL)
        return walk_go_cfa(walker, rule, cfa);
    if (!walk_register(walker, rule->cfa_register, cfa))
        return KT_WALK_UNSUPPORTED;
    if (rule->cfa_kind == KT_CFA_INDEXED)
        *cfa = walk->sp + 8 * *cfa;
    *cfa += rule->cfa_offset;
    if (rule->cfa_kind == KT_CFA_PLT && (__s64)(walk->pc & 15) >= rule->cfa_extra)
        *cfa += walk_word_size(walk);
    if (rule->cfa_kind == KT_CFA_DEREF || rule->cfa_kind == KT_CFA_INDEXED) {
        if (!walk_read_address(walker, *cfa, cfa))
            return KT_WALK_UNREADABLE;
        *cfa += rule->cfa_extra;
    }
    /* An arm64 frame record does not say where its frame ends, so the sp is only a guess. */
    if (KT_ARM64 && walk->by_frame_pointer && rule->saved_kind[KT_SAVED_FP] == KT_SAVED_AT_CFA)
        *cfa = walk->fp - rule->saved_offset[KT_SAVED_FP];
    return KT_WALK_GOING;
}

WALK_INLINE enum kt_walk_end walk_cfa_by_frame_pointer(const struct kt_walk *walk, __u64 *cfa)
{
    /* Only a chain can end in a null or change stacks: elsewhere the register may hold anything. */
    if (walk->by_frame_pointer && !walk->fp)
        return KT_WALK_ROOT;
    if (walk->fp & (walk_word_size(walk) - 1) ||
        (!walk->by_frame_pointer && walk->fp - walk->sp > WALK_MAX_GUESSED_FRAME))
        return KT_WALK_NO_FRAME_POINTER;
    *cfa = walk->fp + 2 * walk_word_size(walk);
    return KT_WALK_GOING;
}

/* Turns `*value` into the caller's value of the register. */
WALK_INLINE bool walk_restore(WALKER *walker, const struct kt_unwind_rule *rule,
                              enum kt_saved_register which, __u64 cfa, __u64 *value)
{
    const __u8 kind = rule->saved_kind[which];
    const __s64 offset = rule->saved_offset[which];

    if (kind == KT_SAVED_SAME)
        return which != KT_SAVED_RA || (KT_ARM64 && walk_register(walker, WALK_LINK, value));
    if (kind == KT_SAVED_IN_REGISTER)
        return walk_register(walker, offset, value);
    if (kind == KT_SAVED_UNKNOWN)
        return false;

    const __u64 base = kind == KT_SAVED_AT_CFA  ? cfa
                       : kind == KT_SAVED_AT_FP ? walker->walk.fp
                                                : walker->walk.sp;
    return walk_read_address(walker, base + offset, value);
}

/*
 * The arm64 vDSO has no rules, and some of its functions make no frame record. It never calls out,
 * so a link register that points elsewhere holds its return address.
 */
WALK_INLINE bool walk_link_out_of_vdso(WALKER *walker, __u64 *link)
{
    const struct kt_walk *walk = &walker->walk;

    if (walk->mapping.file.id != KT_VDSO_FILE || !KT_ARM64 ||
        !walk_register(walker, WALK_LINK, link))
        return false;
    *link &= walk->address_mask;
    return *link < walk->mapping.start || *link >= walk->mapping.end;
}

WALK_INLINE enum kt_walk_end walk_to_caller_by_frame_pointer(WALKER *walker, __u64 cfa)
{
    struct kt_walk *walk = &walker->walk;
    __u64 pc, fp, link;

    walk_note_kept(walk, cfa, 0);
    if (!walk_read_address(walker, walk->fp, &fp) ||
        !walk_read_address(walker, cfa - walk_word_size(walk), &pc))
        return KT_WALK_NO_FRAME_POINTER;
    if (!fp && !pc && walk->by_frame_pointer)
        return KT_WALK_ROOT;
    if (walk_link_out_of_vdso(walker, &link) && link != pc)
        walk_arrive(walk, link, walk->sp, walk->fp);
    else
        walk_arrive(walk, pc, cfa, fp);
    walk_note_kept(walk, cfa, ~0U);
    walk->by_frame_pointer = true;
    return KT_WALK_GOING;
}

WALK_INLINE enum kt_walk_end walk_to_caller(WALKER *walker, const struct kt_unwind_rule *rule,
                                            __u64 cfa)
{
    struct kt_walk *walk = &walker->walk;
    __u64 pc = 0, fp = walk->fp, link = 0;

    if (rule->cfa_kind == KT_CFA_SIGNAL)
        return walk_enter_interrupted(walker, cfa + WALK_SIGNAL_REGISTERS) ? KT_WALK_GOING
                                                                           : KT_WALK_UNREADABLE;
    /* Until the step is made, registers are still those of the frame that was just pushed. */
    walk_note_kept(walk, cfa, 0);
    /* A register that cannot be restored matters only if a later frame depends on it. */
    if (!walk_restore(walker, rule, KT_SAVED_FP, cfa, &fp))
        fp = 0;
    if (rule->cfa_kind == KT_CFA_GO_GROW ? !walk_go_return_from_growing(walker, rule, &pc, &link)
                                         : !walk_restore(walker, rule, KT_SAVED_RA, cfa, &pc))
        return KT_WALK_UNREADABLE;
    /* A null return address ends a stack, but an inferred rule may just have missed the real one.
     */
    if (!pc)
        return rule->inferred ? KT_WALK_BAD_ADDRESS : KT_WALK_ROOT;
    walk_note_kept(walk, cfa, rule->kept);
    walk_arrive(walk, pc, cfa, fp);
    walk->link = link;
    if (rule->inferred)
        walk->doubt = walk_follows_call(walker, walk->pc) ? KT_DOUBT_INFERRED : KT_DOUBT_NO_CALL;
    return KT_WALK_GOING;
}

/*
 * glibc's x86-64 rules for clone stop short of the system call, since it returns on two stacks. The
 * wrapper has no frame: in the parent its return address is on top, and the child begins there.
 */
WALK_INLINE bool walk_is_in_clone(const struct kt_walk *walk)
{
    enum {
        SYSTEM_CALL_SLOT = 15,
        CLONE = 56,
        CLONE3 = 435
    };
    const __u64 number = walk->registers[SYSTEM_CALL_SLOT];

    return (number == CLONE || number == CLONE3) && !KT_ARM64 && !walk->stack.depth &&
           walk->word_size == 8;
}

/* Leaves a frame that is nothing but `pushed` words on top of the return address. */
WALK_INLINE enum kt_walk_end walk_out_of_stub(WALKER *walker, __u64 pushed, bool fp_is_on_top)
{
    struct kt_walk *walk = &walker->walk;
    const __u64 return_at = walk->sp + pushed * walk_word_size(walk);
    __u64 pc, fp = walk->fp;

    if (!walk_read_address(walker, return_at, &pc) ||
        (fp_is_on_top && !walk_read_address(walker, walk->sp, &fp)))
        return KT_WALK_UNREADABLE;
    walk_note_kept(walk, 0, 0);
    walk_arrive(walk, pc, return_at + walk_word_size(walk), fp);
    return KT_WALK_GOING;
}

/*
 * A fiber's first frame is made by hand. Its return address is the first byte of a function that
 * ends the fiber, so the byte before belongs to no function, and no call comes before it.
 */
WALK_INLINE bool walk_is_at_fiber_end(WALKER *walker)
{
    const struct kt_walk *walk = &walker->walk;
    __u64 code;

    return !walk->interrupted && !walk->by_frame_pointer && !walk->doubt &&
           walk_rule(walker, walk->pc - walk->mapping.base) &&
           (!walk_peek(walker, walk->pc - 8, &code) || !walk_ends_in_call(code));
}

/* Steps out of a frame for which no table has a rule, or only an inferred one that does not hold.
 */
WALK_APART int walk_step_without_rule(WALKER *walker)
{
    if (!walker)
        return KT_WALK_BAD_ADDRESS;

    struct kt_walk *walk = &walker->walk;
    const bool has_table = walk->mapping.file.state == KT_TABLE_READY;
    const bool in_clone = has_table && walk_is_in_clone(walk);
    const bool ends_fiber = has_table && walk_is_at_fiber_end(walker);
    __u64 cfa;

    if (!walk_push(walk, walk_frame(walk) + ends_fiber))
        return KT_WALK_TOO_DEEP;
    if (ends_fiber || (in_clone && !walk->registers[WALK_SAMPLED_SLOT(0)]))
        return KT_WALK_ROOT;
    if (walk->mapping.file.state == KT_TABLE_TOO_LARGE)
        return KT_WALK_TABLE_BUDGET;
    if (in_clone)
        return walk_out_of_stub(walker, 0, false);
    if (walk_word_size(walk) == 4 && walk->mapping.file.id == KT_VDSO_FILE && walk->interrupted) {
        const int pushed = walk_pushed_by_system_call_stub(walker);
        if (pushed >= 0)
            return walk_out_of_stub(walker, pushed, pushed == 3);
    }

    const enum kt_walk_end end = walk_cfa_by_frame_pointer(walk, &cfa);
    return end == KT_WALK_GOING ? walk_to_caller_by_frame_pointer(walker, cfa) : end;
}

/* Adds at most one frame. Returns KT_WALK_GOING, or why the walk has ended. */
WALK_INLINE enum kt_walk_end walk_step(WALKER *walker)
{
    struct kt_walk *walk = &walker->walk;
    const __u64 address = walk_address(walk);
    const struct kt_unwind_rule *rule = NULL;
    enum kt_walk_end end;
    __u64 cfa = 0;

    if (address < walk->mapping.start || address >= walk->mapping.end) {
        end = walk_locate(walker, address);
        if (end == KT_WALK_BAD_ADDRESS && walk->by_frame_pointer)
            return KT_WALK_NO_FRAME_POINTER;
        if (end != KT_WALK_GOING)
            return end;
    }
    if (walk->mapping.file.state == KT_TABLE_READY)
        rule = walk_rule(walker, address - walk->mapping.base);
    else if (walk->mapping.file.state == KT_TABLE_WANTED)
        return KT_WALK_NEEDS_TABLE;

    /* Only a trampoline is returned to without having made a call. */
    if (walk->doubt == KT_DOUBT_NO_CALL &&
        !(rule && (rule->cfa_kind == KT_CFA_SIGNAL || rule->cfa_kind == KT_CFA_ROOT)))
        return KT_WALK_BAD_ADDRESS;
    if (!rule || (rule->inferred && walk_is_in_clone(walk)))
        return walk_step_without_rule(walker);

    end = walk_cfa(walker, rule, &cfa);
    /* The return address of a signal's handler is the first byte of its trampoline. */
    const bool trampoline = rule->cfa_kind == KT_CFA_SIGNAL && !walk->interrupted;
    if (!walk_push(walk, walk_frame(walk) + trampoline))
        return KT_WALK_TOO_DEEP;
    return end == KT_WALK_GOING ? walk_to_caller(walker, rule, cfa) : end;
}

/* Ends a walk that wants a table, and will not get one, at the frame that it had reached. */
WALK_INLINE void walk_give_up(struct kt_walk *walk, enum kt_walk_end end)
{
    walk_push(walk, walk_frame(walk));
    walk->stack.end = end;
}

#endif
