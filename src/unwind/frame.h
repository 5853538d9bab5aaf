/*
 * What is known about a function's frame at one of its instructions: which registers point into the
 * stack, and where the caller's registers and the return address are. Instructions are applied to
 * it one by one, and the unwind rule of each is read off it.
 */
#ifndef KT_UNWIND_FRAME_H
#define KT_UNWIND_FRAME_H

#include <linux/types.h>

#include "unwind/instruction.h"
#include "unwind_format.h"

#define KT_FRAME_SLOTS 14

enum kt_value_base {
    KT_VALUE_UNKNOWN,
    KT_VALUE_CFA,     /* the CFA plus the offset */
    KT_VALUE_CALLERS, /* the caller's value of the register that the offset names */
    KT_VALUE_NUMBER,  /* the offset itself */
    KT_VALUE_SPENT,   /* what a call that has returned left in the link register */
    /*
     * From here on, the offset counts from an unknown place that the sp was moved to, as by
     * alignment. The base is this number plus the file offset of the instruction that did it.
     */
    KT_VALUE_MOVED,
};

struct kt_value {
    uint32_t base;
    int32_t offset;
};

enum kt_cloning {
    KT_CLONING_NONE,
    KT_CLONING_SELECTED,
    KT_CLONING_DONE, /* the code may now be running in a new thread, on a new stack */
};

/* It has no padding, so two may be compared with memcmp. */
struct kt_frame_state {
    struct kt_value registers[KT_MAX_REGISTERS];
    struct {
        struct kt_value address, content;
    } slots[KT_FRAME_SLOTS]; /* of the stack; those not in use are zero */
    uint32_t cloning;
    uint32_t is_outermost; /* nothing called it: it is a new thread's */
};

static inline bool kt_value_equals(struct kt_value a, struct kt_value b)
{
    return a.base == b.base && a.offset == b.offset;
}

/* The state at a function's first instruction, once `pushed` more bytes are on the stack. */
void kt_frame_state_enter(struct kt_frame_state *state, const struct kt_machine *machine,
                          int32_t pushed);

/* False if the instruction, which must be no call, surely leaves the state as it is. */
bool kt_frame_state_is_touched(const struct kt_frame_state *state,
                               const struct kt_instruction *instruction);

/* Whether the instruction saves a link register that only a function's start has a use for. */
bool kt_frame_state_saves_spent_link(const struct kt_frame_state *state,
                                     const struct kt_machine *machine,
                                     const struct kt_instruction *instruction);

/* Runs the instruction at file offset `at`. A call is taken to return. */
void kt_frame_state_apply(struct kt_frame_state *state, const struct kt_machine *machine,
                          const struct kt_instruction *instruction, uint32_t at);

/*
 * Keeps what both know, where two paths join at `at`. False if their frames have different sizes
 * and nothing else shows where the frame is, which is never so in sound code.
 */
bool kt_frame_state_join(struct kt_frame_state *state, const struct kt_frame_state *other,
                         const struct kt_machine *machine, uint32_t at);

/* Whether a return from here would leave the stack as the caller had it, and go back to it. */
bool kt_frame_state_can_return(const struct kt_frame_state *state,
                               const struct kt_machine *machine);

/* KT_CFA_UNSUPPORTED if the state does not say where the caller is. */
struct kt_unwind_rule kt_frame_state_rule(const struct kt_frame_state *state,
                                          const struct kt_machine *machine);

#endif
