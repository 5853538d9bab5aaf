/*
 * A machine instruction, reduced to what bears on the stack: the words that it moves between
 * registers and memory, the registers that it changes in any other way, and where it goes next.
 */
#ifndef KT_UNWIND_INSTRUCTION_H
#define KT_UNWIND_INSTRUCTION_H

#include <stddef.h>

#include "unwind/machine.h"

#define KT_MAX_INSTRUCTION_BYTES 15
#define KT_NO_REGISTER 0xff

enum kt_flow {
    KT_FLOW_NEXT,
    KT_FLOW_BRANCH, /* to the target, or to the next instruction */
    KT_FLOW_JUMP,
    KT_FLOW_JUMP_INDIRECT,
    KT_FLOW_CALL,
    KT_FLOW_CALL_INDIRECT,
    KT_FLOW_RETURN,
    KT_FLOW_SYSTEM_CALL,
    KT_FLOW_TRAP,
};

enum kt_move_kind {
    KT_MOVE_ADD,   /* subject = base + offset */
    KT_MOVE_SET,   /* subject = offset; only for the scratch registers that hold a frame's size */
    KT_MOVE_GROW,  /* base, the sp, gains the subject times the offset, which is 1 or -1 */
    KT_MOVE_LOAD,  /* subject = memory[base + offset] */
    KT_MOVE_STORE, /* memory[base + offset] = subject, or `size` bytes of something else */
};

struct kt_move {
    uint8_t kind, subject, base, size;
    int32_t offset;
};

struct kt_instruction {
    struct kt_move moves[3]; /* in the order in which they take effect */
    uint32_t spoiled;        /* a bit for each register that then gets some other value */
    int32_t target;          /* from the instruction's start */
    uint8_t move_count, length, flow;
    bool is_padding;
    bool selects_clone; /* it loads the number of the system call that starts a thread */
};

/* Each returns false if the bytes are no instruction. */
bool kt_decode_x86(const struct kt_machine *machine, const uint8_t *code, size_t size,
                   struct kt_instruction *instruction);
bool kt_decode_arm64(const uint8_t *code, size_t size, struct kt_instruction *instruction);

static inline void kt_instruction_add(struct kt_instruction *instruction, struct kt_move move)
{
    instruction->moves[instruction->move_count++] = move;
}

static inline bool kt_flow_is_call(enum kt_flow flow)
{
    return flow == KT_FLOW_CALL || flow == KT_FLOW_CALL_INDIRECT;
}

/* Whether the next instruction is never reached from this one. */
static inline bool kt_flow_ends(enum kt_flow flow)
{
    return flow == KT_FLOW_JUMP || flow == KT_FLOW_JUMP_INDIRECT || flow == KT_FLOW_RETURN ||
           flow == KT_FLOW_TRAP;
}

#endif
