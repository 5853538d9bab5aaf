/*
 * The stack walker, compiled both into the BPF programs and into libktally. The includer defines
 * WALKER, a struct type with a member `struct kt_walk walk` and one `struct kt_listing listing`,
 * and the functions declared below.
 */
#ifndef KT_SHARED_WALK_H
#define KT_SHARED_WALK_H

#include "walk_format.h"

/* Reads a word of the stack. */
WALK_INLINE bool walk_read(WALKER *walker, __u64 address, __u64 *word);

/* Sets walk.mapping to the executable mapping at `address`, or says why the walk ends. */
WALK_INLINE enum kt_walk_end walk_locate(WALKER *walker, __u64 address);

/* The rule at this offset of walk.mapping's table, which is ready; NULL for none. */
WALK_INLINE const struct kt_unwind_rule *walk_rule(WALKER *walker, __u32 offset);

/* A frame that is larger than this is taken for a stray pointer, when no rule vouches for it. */
#define WALK_MAX_GUESSED_FRAME (16U << 20)

#if KT_ARM64
enum {
    WALK_FP = 29,
    WALK_LINK = 30,
    WALK_SP = 31,
    WALK_PC = 32,
    WALK_AUX = 19
};
/* In struct rt_sigframe: siginfo, then the ucontext up to its x0. */
#define WALK_SIGNAL_REGISTERS (128 + 176 + 8)
#define WALK_SAMPLED_SLOT(number) (number)
#define WALK_SIGNAL_SLOT(number) (number)
#else
enum {
    WALK_AUX = 3,
    WALK_FP = 6,
    WALK_SP = 7,
    WALK_PC = 16,
    WALK_LINK = 17 /* none */
};
#define WALK_SIGNAL_REGISTERS 40
/* A hexadecimal digit for each DWARF register: its place in pt_regs, and in a sigcontext. */
#define WALK_DIGIT(digits, number) ((number) == WALK_PC ? 16 : (digits) >> 4 * (number)&15)
#define WALK_SAMPLED_SLOT(number)                                                                  \
    ((number) == WALK_SP ? 19 : WALK_DIGIT(0x0123678904ed5bcaULL, number))
#define WALK_SIGNAL_SLOT(number) WALK_DIGIT(0x76543210fa89becdULL, number)
#endif

/* Any register of an interrupted frame. */
WALK_INLINE bool walk_interrupted_register(WALKER *walker, __u64 number, __u64 *value)
{
    const struct kt_walk *walk = &walker->walk;

    if (number > WALK_PC)
        return false;
    if (walk->signal_context)
        return walk_read(walker, walk->signal_context + 8 * WALK_SIGNAL_SLOT(number), value);

    __u64 slot = WALK_SAMPLED_SLOT(number);
    WALK_PIN(slot);
    if (slot >= KT_REGISTER_WORDS)
        return false;
    *value = walk->registers[slot];
    return true;
}

WALK_INLINE bool walk_register(WALKER *walker, __u64 number, __u64 *value)
{
    const struct kt_walk *walk = &walker->walk;

    if (number == WALK_SP)
        *value = walk->sp;
    else if (number == WALK_FP)
        *value = walk->fp;
    else if (!KT_ARM64 && number == WALK_AUX)
        *value = walk->aux;
    else
        return walk->interrupted && walk_interrupted_register(walker, number, value);
    return true;
}

/* Moves to the frame whose registers were saved at `signal_context`, or else sampled. */
WALK_INLINE bool walk_enter_interrupted(WALKER *walker, __u64 signal_context)
{
    struct kt_walk *walk = &walker->walk;

    walk->signal_context = signal_context;
    walk->interrupted = true;
    walk->by_frame_pointer = false;
    return walk_interrupted_register(walker, WALK_PC, &walk->pc) &&
           walk_interrupted_register(walker, WALK_SP, &walk->sp) &&
           walk_interrupted_register(walker, WALK_FP, &walk->fp) &&
           walk_interrupted_register(walker, WALK_AUX, &walk->aux);
}

/* Call it with walk.registers and walk.address_mask set. */
WALK_INLINE void walk_begin(WALKER *walker)
{
    struct kt_walk *walk = &walker->walk;

    walk_enter_interrupted(walker, 0);
    walk->mapping.end = 0;
    walk->precise_pc = 0;
    walk->stack.depth = 0;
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
    if (rule->cfa_kind == KT_CFA_UNSUPPORTED || !walk_register(walker, rule->cfa_register, cfa))
        return KT_WALK_UNSUPPORTED;
    *cfa += rule->cfa_offset;
    if (rule->cfa_kind == KT_CFA_PLT && (__s64)(walk->pc & 15) >= rule->cfa_extra)
        *cfa += 8;
    if (rule->cfa_kind == KT_CFA_DEREF) {
        if (!walk_read(walker, *cfa, cfa))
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
    if (walk->fp & 7 || (!walk->by_frame_pointer && walk->fp - walk->sp > WALK_MAX_GUESSED_FRAME))
        return KT_WALK_NO_FRAME_POINTER;
    *cfa = walk->fp + 16;
    return KT_WALK_GOING;
}

/* Turns `*value` into the caller's value of the register. */
WALK_INLINE bool walk_restore(WALKER *walker, const struct kt_unwind_rule *rule,
                              enum kt_saved_register which, __u64 cfa, __u64 *value)
{
    const __u8 kind = rule->saved_kind[which];
    const __s64 offset = rule->saved_offset[which];

    if (kind == KT_SAVED_SAME)
        return which != KT_SAVED_RA || walk_register(walker, WALK_LINK, value);
    if (kind == KT_SAVED_IN_REGISTER)
        return walk_register(walker, offset, value);
    if (kind == KT_SAVED_UNKNOWN)
        return false;

    const __u64 base = kind == KT_SAVED_AT_CFA  ? cfa
                       : kind == KT_SAVED_AT_FP ? walker->walk.fp
                                                : walker->walk.sp;
    return walk_read(walker, base + offset, value);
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

WALK_INLINE enum kt_walk_end walk_to_caller(WALKER *walker, const struct kt_unwind_rule *rule,
                                            __u64 cfa)
{
    struct kt_walk *walk = &walker->walk;
    __u64 pc = 0, fp = walk->fp, aux = walk->aux;

    if (!rule) {
        if (!walk_read(walker, cfa - 16, &fp) || !walk_read(walker, cfa - 8, &pc))
            return KT_WALK_NO_FRAME_POINTER;
        if (!fp && !pc && walk->by_frame_pointer)
            return KT_WALK_ROOT;

        __u64 link;
        if (walk_link_out_of_vdso(walker, &link) && link != (pc & walk->address_mask)) {
            pc = link;
            fp = walk->fp;
            cfa = walk->sp;
        }
    } else if (rule->cfa_kind == KT_CFA_SIGNAL) {
        return walk_enter_interrupted(walker, cfa + WALK_SIGNAL_REGISTERS) ? KT_WALK_GOING
                                                                           : KT_WALK_UNREADABLE;
    } else {
        /* A register that cannot be restored matters only if a later frame depends on it. */
        if (!KT_ARM64 && !walk_restore(walker, rule, KT_SAVED_AUX, cfa, &aux))
            aux = 0;
        if (!walk_restore(walker, rule, KT_SAVED_FP, cfa, &fp))
            fp = 0;
        if (!walk_restore(walker, rule, KT_SAVED_RA, cfa, &pc))
            return KT_WALK_UNREADABLE;
        if (!pc)
            return KT_WALK_ROOT;
    }
    walk->pc = pc & walk->address_mask;
    walk->sp = cfa;
    walk->fp = fp;
    walk->aux = aux;
    walk->interrupted = false;
    walk->by_frame_pointer = !rule;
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

    return (number == CLONE || number == CLONE3) && !KT_ARM64 && !walk->stack.depth;
}

WALK_INLINE enum kt_walk_end walk_out_of_clone(WALKER *walker)
{
    struct kt_walk *walk = &walker->walk;

    walk_push(walk, walk_frame(walk));
    if (!walk->registers[WALK_SAMPLED_SLOT(0)])
        return KT_WALK_ROOT;
    if (!walk_read(walker, walk->sp, &walk->pc))
        return KT_WALK_UNREADABLE;
    walk->sp += 8;
    walk->interrupted = false;
    return KT_WALK_GOING;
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

    if (rule)
        end = walk_cfa(walker, rule, &cfa);
    else if (walk->mapping.file.state == KT_TABLE_TOO_LARGE)
        end = KT_WALK_TABLE_BUDGET;
    else if (walk->mapping.file.state == KT_TABLE_READY && walk_is_in_clone(walk))
        return walk_out_of_clone(walker);
    else
        end = walk_cfa_by_frame_pointer(walk, &cfa);

    /* No call precedes a signal's trampoline: the return address is its first byte. */
    const bool trampoline = rule && rule->cfa_kind == KT_CFA_SIGNAL && !walk->interrupted;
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
