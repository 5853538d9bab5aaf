/* Infers the rules of one function, by following its stack along every path through its code. */
#ifndef KT_UNWIND_TRACE_H
#define KT_UNWIND_TRACE_H

#include "unwind/code.h"

struct kt_trace_options {
    /* Nothing shows that a function starts here, so its code has to: it must return soundly. */
    bool is_guess;
    int32_t pushed; /* bytes that are on the stack already, beyond the return address */
    uint32_t end;   /* of the function, if that is known; else 0 */
    /* The rule wherever the function has left its stack, and keeps no pointer to it; or NULL. */
    const struct kt_unwind_rule *when_lost;
    /* What it calls from another stack may move its own, so that no pointer to that stays good. */
    bool stack_may_move;
};

/*
 * Adds rules for the function at `offset`, if its code is sound, and queues the functions that it
 * calls. Returns where to look for another: past its first straight run of code, if it was unsound.
 */
uint32_t kt_trace(struct kt_code *code, uint32_t offset, const struct kt_trace_options *options);

#endif
