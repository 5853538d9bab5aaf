/*
 * Steps through a frame of HotSpot's interpreter. It keeps a frame pointer, and below that its
 * caller's stack pointer, its Method and the address of its bytecode. The running frame has that
 * address in a register, and may be only half built.
 */
#ifndef KT_BPF_HOTSPOT_INTERPRETER_H
#define KT_BPF_HOTSPOT_INTERPRETER_H

#include "hotspot/chunks.h"
#include "hotspot/instructions.h"
#include "hotspot/methods.h"

/* In bytes below the frame pointer. */
#define CALLER_SP_SLOT 8
#define METHOD_SLOT 24
#define VARIABLES_SLOT (KT_ARM64 ? 64 : 56)
#define BYTECODE_SLOT (KT_ARM64 ? 72 : 64)

/* Places in walk.registers: x12 and x22, or rbx, r13 and rax. */
#define METHOD_REGISTER (KT_ARM64 ? 12 : 5)
#define BYTECODE_REGISTER (KT_ARM64 ? 22 : 2)
#define RETURN_REGISTER (KT_ARM64 ? 30 : 10)

/* A method can have 65,535 arguments and variables. */
#define MAX_ARGUMENT_BYTES (8U << 16)
#define MAX_BARRIER_DISTANCE 1024

/* What a caller passes to an interpreted method as its own stack pointer; 0 if that is not here. */
static __always_inline __u64 passed_sp(const struct scratch *scratch, const struct work *work)
{
    const __u64 sp = !KT_ARM64                    ? sampled_register(scratch, BYTECODE_REGISTER)
                     : work->layout.version >= 21 ? sampled_register(scratch, 19)
                                                  : sampled_register(scratch, 13);

    return sp - scratch->walk.sp + 8 < MAX_ARGUMENT_BYTES ? sp : 0;
}

static __always_inline bool interpreter_push(struct scratch *scratch, const struct work *work,
                                             __u64 bytecode)
{
    const struct method *method = &work->method;

    return walk_push(&scratch->walk,
                     runtime_frame(method->id, method->code_size ? bytecode - method->code
                                                                 : KT_HOTSPOT_NO_BYTECODE));
}

/* A native method has no bytecodes. */
static __always_inline bool is_bytecode_of(const struct method *method, __u64 address)
{
    return method->code_size ? address - method->code < method->code_size
                             : !address || address == method->code;
}

/* Sets work->method. Returns 1, or 0 if there is none at the address. */
GLOBAL int interpreter_find_method(struct scratch *scratch, struct work *work, __u64 address)
{
    return scratch && work && method_find(scratch, work, address);
}

#define NOT_AT_AN_EDGE (-1)

/* Takes a running frame that is being entered or left. The frame pointer may be the caller's. */
static __always_inline int interpreter_step_edge(struct scratch *scratch, struct work *work)
{
    struct kt_walk *walk = &scratch->walk;
    const __u64 method = sampled_register(scratch, METHOD_REGISTER);
    __u64 pc = sampled_register(scratch, RETURN_REGISTER) & walk->address_mask;
    __u64 sp = passed_sp(scratch, work), fp = walk->fp;

    if (!KT_ARM64) {
        /* On the way out: leave; pop r13; mov rsp, rbx; and a jump to r13. */
        const __u64 top = stack_word(scratch, walk->sp);
        const __u64 popped = user_word(scratch, walk->pc) << 24 == 0xe38b485d41ULL << 24
                                 ? top
                                 : sampled_register(scratch, BYTECODE_REGISTER);
        if (is_in_code_cache(work, popped) && method - walk->sp < MAX_ARGUMENT_BYTES)
            return move_to(scratch, popped, method, fp);
        if (is_in_code_cache(work, top))
            pc = top;
        if (!sp && fp - walk->sp < BYTECODE_SLOT)
            sp = stack_word(scratch, fp - CALLER_SP_SLOT);
    }
    if (fp >= walk->sp && fp < sp) {
        pc = stack_word(scratch, fp + 8) & walk->address_mask;
        fp = stack_word(scratch, fp);
    }
    if (!sp || !is_in_code_cache(work, pc) || pc == walk->pc ||
        !interpreter_find_method(scratch, work, method))
        return NOT_AT_AN_EDGE;
    /* On arm64 the registers look the same when a call has just returned. */
    if (!(KT_ARM64 && is_in_interpreter(work, pc)))
        interpreter_push(scratch, work, work->method.code);
    return move_to(scratch, pc, sp, fp);
}

/* Returns KT_WALK_GOING, or why the walk ends. */
GLOBAL int interpreter_step(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work)
        return KT_WALK_UNREADABLE;

    struct kt_walk *walk = &scratch->walk;
    const __u64 fp = walk->fp;
    __u64 bytecode = stack_word(scratch, fp - BYTECODE_SLOT);
    const __u64 method = stack_word(scratch, fp - METHOD_SLOT);
    bool is_whole = fp >= walk->sp + BYTECODE_SLOT && method_find(scratch, work, method) &&
                    is_bytecode_of(&work->method, bytecode);

    if (walk->interrupted) {
        const __u64 running = sampled_register(scratch, BYTECODE_REGISTER);
        if (is_whole && running && is_bytecode_of(&work->method, running)) {
            bytecode = running;
        } else {
            const int end = interpreter_step_edge(scratch, work);
            if (end != NOT_AT_AN_EDGE)
                return end;
            is_whole = is_whole && interpreter_find_method(scratch, work, method);
        }
    }
    if (!is_whole) {
        /* A collector's barrier saves the frame pointer as a callee would, but no return address.
         */
        const __u64 outer = stack_word(scratch, fp);
        if (!work->chunk.end && fp >= walk->sp && outer - fp - 1 < MAX_BARRIER_DISTANCE &&
            !is_in_code_cache(work, stack_word(scratch, fp + 8) & walk->address_mask))
            return move_to(scratch, walk->pc, fp, outer);
        walk_push(walk, runtime_frame(KT_UNKNOWN_FUNCTION, 0));
        return KT_WALK_UNSUPPORTED;
    }
    if (!interpreter_push(scratch, work, bytecode))
        return KT_WALK_TOO_DEEP;

    const __u64 sp = stack_word(scratch, fp - CALLER_SP_SLOT), caller_fp = stack_word(scratch, fp);
    if (work->chunk.end)
        return chunk_leave_frame(
            scratch, work, fp + 8 * stack_word(scratch, fp - VARIABLES_SLOT) + 8, fp, fp + 8 * sp);
    return move_to(scratch, stack_word(scratch, fp + 8), sp, caller_fp);
}

#endif
