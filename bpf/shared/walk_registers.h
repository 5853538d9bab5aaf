/*
 * The registers of the frame that a walk has reached. All are known in an interrupted frame: the
 * innermost, and the one under a signal handler. Elsewhere the walk carries the stack and frame
 * pointers along, and looks for any other register only when a rule asks for it.
 */
#ifndef KT_SHARED_WALK_REGISTERS_H
#define KT_SHARED_WALK_REGISTERS_H

#include "walk_format.h"

/* Reads the 8 aligned bytes of the stack that hold `address`. */
WALK_INLINE bool walk_read(WALKER *walker, __u64 address, __u64 *word);

/* Reads 8 bytes from anywhere else: code, or a runtime's structures. */
WALK_INLINE bool walk_peek(WALKER *walker, __u64 address, __u64 *word);

/* Registers go by their DWARF numbers. */
#if KT_ARM64
enum {
    WALK_FP = 29,
    WALK_LINK = 30,
    WALK_SP = 31,
    WALK_PC = 32,
};
/* In struct rt_sigframe: siginfo, then the ucontext up to its x0. */
#define WALK_SIGNAL_REGISTERS (128 + 176 + 8)
#define WALK_SAMPLED_SLOT(number) (number)
#define WALK_SIGNAL_SLOT(number) (number)
#else
enum {
    WALK_FP = 6,
    WALK_SP = 7,
    WALK_PC = 16,
    WALK_LINK = 17 /* none */
};
#define WALK_SIGNAL_REGISTERS 40
/*
 * The place of each register in struct pt_regs, and in struct sigcontext. Each table is packed into
 * one constant, a hexadecimal digit for a register, since a look-up in memory would need a bounds
 * check of its own. From the right, the digits are for rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, and
 * r8 to r15.
 */
#define WALK_DIGIT(digits, number) ((number) == WALK_PC ? 16 : (digits) >> 4 * (number)&15)
#define WALK_SAMPLED_SLOT(number)                                                                  \
    ((number) == WALK_SP ? 19 : WALK_DIGIT(0x0123678904ed5bcaULL, number))
#define WALK_SIGNAL_SLOT(number) WALK_DIGIT(0x76543210fa89becdULL, number)
#endif

/* Whether the sampled code is 32-bit. */
WALK_INLINE bool walk_is_narrow(const struct kt_walk *walk)
{
#if KT_ARM64
    return walk->registers[33] & 0x10; /* a bit of the processor's state */
#else
    return (__u16)walk->registers[17] == 0x23; /* the code segment */
#endif
}

WALK_INLINE __u64 walk_word_size(const struct kt_walk *walk)
{
    return KT_ARM64 ? 8 : walk->word_size;
}

/* Reads an address from the stack, in a process of either width. */
WALK_INLINE bool walk_read_address(WALKER *walker, __u64 at, __u64 *address)
{
    if (!walk_read(walker, at, address))
        return false;
    *address = *address >> 8 * (at & 4) & walker->walk.address_mask;
    return true;
}

/* Any register of the last interrupted frame. */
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

/* Notes where the frame that was pushed last has saved its caller's other registers. */
WALK_INLINE void walk_note_kept(struct kt_walk *walk, __u64 cfa, __u32 kept)
{
    walk->kept[walk->stack.depth % KT_KEPT_FRAMES] = (struct kt_kept){cfa, kept};
}

/*
 * Sets walk.found to a register's value in this frame, and returns 1 if it could. The nearest
 * callee that saved the register has it. If none did, it is as it was in the interrupted frame.
 */
WALK_APART int walk_find_register(WALKER *walker, __u64 number)
{
    if (!walker)
        return 0;

    struct kt_walk *walk = &walker->walk;
    __u32 shift = kt_kept_shift(number, KT_ARM64), depth = walk->stack.depth;

    WALK_PIN(shift);
    for (int i = 0; depth > walk->interrupted_depth; i++, depth--) {
        const struct kt_kept *frame = &walk->kept[depth % KT_KEPT_FRAMES];
        const __u32 words = frame->places >> shift & KT_KEPT_UNKNOWN;
        if (i == KT_KEPT_FRAMES || words == KT_KEPT_UNKNOWN)
            return 0;
        if (words)
            return walk_read_address(
                walker, walk->sp - (__u32)(walk->sp - frame->cfa) - words * walk_word_size(walk),
                &walk->found);
    }
    return walk_interrupted_register(walker, number, &walk->found);
}

/* Call it before the frame is pushed. */
WALK_INLINE bool walk_register(WALKER *walker, __u64 number, __u64 *value)
{
    const struct kt_walk *walk = &walker->walk;

    if (number == WALK_SP)
        *value = walk->sp;
    else if (number == WALK_FP)
        *value = walk->fp;
    else if (number == WALK_LINK && !walk->interrupted)
        return (*value = walk->link) != 0;
    else if (walk_find_register(walker, number))
        *value = walk->found;
    else
        return false;
    return true;
}

/* The next frame's registers were saved at `signal_context`, or else sampled. */
WALK_INLINE void walk_note_interruption(struct kt_walk *walk, __u64 signal_context)
{
    walk->signal_context = signal_context;
    walk->interrupted = true;
    walk->interrupted_depth = walk->stack.depth;
    walk->by_frame_pointer = false;
    walk->doubt = KT_DOUBT_NONE;
    walk->link = 0;
}

/* Moves to the frame that a signal interrupted. */
WALK_INLINE bool walk_enter_interrupted(WALKER *walker, __u64 signal_context)
{
    struct kt_walk *walk = &walker->walk;

    walk_note_interruption(walk, signal_context);
    return walk_interrupted_register(walker, WALK_PC, &walk->pc) &&
           walk_interrupted_register(walker, WALK_SP, &walk->sp) &&
           walk_interrupted_register(walker, WALK_FP, &walk->fp);
}

#endif
