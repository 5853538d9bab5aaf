/*
 * A short cut through the callers that need no look at the process: those whose site or method has
 * been checked under the current stamp, and whose frames are of the usual kind. Most are, and
 * several of them then share one call.
 */
#ifndef KT_BPF_HOTSPOT_KNOWN_H
#define KT_BPF_HOTSPOT_KNOWN_H

#include "hotspot/interpreter.h"
#include "hotspot/sites.h"

#define KNOWN_RUN 8

static __always_inline bool known_call_take(struct scratch *scratch, struct work *work)
{
    struct kt_walk *walk = &scratch->walk;
    const __u64 key = walk_mix(work->salt, walk->pc), depth = walk->stack.depth;
    const struct site *slot = site_slot(key, false), *site = &work->site;
    __u64 fp, pc;

    if (!slot || !site_load(work, slot, key) || site->stamp != work->stamp ||
        site->kind != SITE_CALL || site->rest)
        return false;

    const __u64 sp = walk->sp + site->size;
    if (depth > KT_MAX_FRAMES - SITE_FRAMES || !stack_read(scratch, sp - 16, &fp) ||
        !stack_read(scratch, sp - 8, &pc) || !is_in_code_cache(work, pc & walk->address_mask))
        return false;
#pragma unroll
    for (int i = 0; i < SITE_FRAMES; i++) {
        if (i >= site->count)
            break;
        walk_push(walk, site->frames[i]);
    }
    walk_arrive(walk, pc, sp, fp);
    return true;
}

static __always_inline bool known_method_take(struct scratch *scratch, struct work *work)
{
    struct kt_walk *walk = &scratch->walk;
    const __u64 fp = walk->fp;
    __u64 bytecode, address, sp, caller_fp, pc;

    if (fp < walk->sp + BYTECODE_SLOT || !stack_read(scratch, fp - BYTECODE_SLOT, &bytecode) ||
        !stack_read(scratch, fp - METHOD_SLOT, &address))
        return false;

    const __u64 key = walk_mix(work->salt, address);
    const struct method *slot = method_slot(key);
    if (!slot || !method_load(work, slot, key) || work->method.stamp != work->stamp ||
        !is_bytecode_of(&work->method, bytecode) ||
        !stack_read(scratch, fp - CALLER_SP_SLOT, &sp) || !stack_read(scratch, fp, &caller_fp) ||
        !stack_read(scratch, fp + 8, &pc) || !interpreter_push(scratch, work, bytecode))
        return false;
    walk_arrive(walk, pc, sp, caller_fp);
    return true;
}

/* Returns 1 if the next frame may be such a one too. */
GLOBAL int known_frames_take(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work)
        return 0;
#pragma nounroll
    for (int i = 0; i < KNOWN_RUN; i++) {
        const __u64 pc = scratch->walk.pc;
        if (is_in_interpreter(work, pc)
                ? !known_method_take(scratch, work)
                : !is_in_code_cache(work, pc) || !known_call_take(scratch, work))
            return 0;
    }
    return 1;
}

#endif
