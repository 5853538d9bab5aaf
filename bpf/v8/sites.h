/*
 * Turns one frame of the stack into the frames of its functions: several, if some were inlined.
 * The result for each site, which is a place in one function's code, is kept. Its key is made of
 * ids that V8 never uses twice, and those are read afresh for every frame.
 */
#ifndef KT_BPF_V8_SITES_H
#define KT_BPF_V8_SITES_H

#include "v8/eras.h"
#include "v8/maglev.h"
#include "v8/names.h"

#define SITE_COUNT 8192
#define MAX_INLINING_DEPTH 64
#define INLINING_SIZE 16 /* the position of the call, and the callee's index among the literals */
#define WRAPPER_INFO 8
#define INFO_DATA 1 /* a word: the bytecode, or baseline code or other data that points to it */
#define INTERPRETER_DATA_BYTECODE 8

/* As with notes, a check word makes a half-written entry read as a missing one. */
struct site {
    __u64 check;
    __u64 frames[SITE_FRAMES]; /* innermost first, up to a 0 */
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, SITE_COUNT);
    __type(key, __u32);
    __type(value, struct site);
} v8_sites SEC(".maps");

static __always_inline volatile struct site *site_slot(const struct work *work)
{
    const __u32 slot = (work->site_key >> 20) % SITE_COUNT;

    return bpf_map_lookup_elem(&v8_sites, &slot);
}

static __always_inline void frame_push(struct scratch *scratch, __u64 frame)
{
    if (!walk_push(&scratch->walk, frame))
        scratch->walk.stack.end = KT_WALK_TOO_DEEP;
}

/* Adds a site's frames to the stack if they are known. If not, it returns 0 and begins the site. */
GLOBAL int v8_site_recall(struct scratch *scratch, struct work *work, __u64 key)
{
    if (!scratch || !work)
        return 0;
    work->site_key = key;
    work->site_depth = 0;
    work->is_provisional = false;

    const volatile struct site *site = site_slot(work);
    const __u16 depth = scratch->walk.stack.depth;
    if (!site)
        return 0;
#pragma nounroll
    for (__u64 i = 0; i < SITE_FRAMES; i++) {
        const __u64 frame = site->frames[i];
        if (!frame)
            break;
        key = walk_mix(key, frame);
        frame_push(scratch, frame);
    }
    if (key == site->check)
        return 1;
    scratch->walk.stack.depth = depth;
    scratch->walk.stack.end = KT_WALK_GOING;
    return 0;
}

/* Adds a function's frame to the stack and to the site. `place` is as for function_frame. */
GLOBAL int v8_site_add(struct scratch *scratch, struct work *work, __u64 info, __s64 place)
{
    if (!scratch || !work)
        return 0;

    const __u64 frame = v8_function_read(scratch, work, info)
                            ? function_frame(scratch, work, place)
                            : runtime_frame(KT_UNKNOWN_FUNCTION, 0);
    __u64 depth = work->site_depth++;
    WALK_PIN(depth);
    if (depth < SITE_FRAMES)
        work->site[depth] = frame;
    work->is_provisional |= KT_FRAME_FUNCTION(frame) == KT_UNKNOWN_FUNCTION;
    frame_push(scratch, frame);
    return 0;
}

GLOBAL int v8_site_keep(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work || work->is_provisional || work->site_depth > SITE_FRAMES ||
        memory_is_missing(scratch))
        return 0;

    volatile struct site *site = site_slot(work);
    __u64 check = work->site_key;
    if (!site)
        return 0;
#pragma nounroll
    for (__u64 i = 0; i < SITE_FRAMES; i++) {
        site->frames[i] = i < work->site_depth ? work->site[i] : 0;
        if (i >= work->site_depth)
            break;
        check = walk_mix(check, work->site[i]);
    }
    site->check = check;
    return 0;
}

#define DEOPT_ITEM(work, index) FIELD_WORD((work)->deopt, ARRAY_START + 8 * (work)->layout.index)

/* Reads work->deopt. Code that can never be deoptimised, or no longer runs, has too short a one. */
static __always_inline bool deopt_read(struct scratch *scratch, struct work *work)
{
    if (work->code.data == work->deopt_address)
        return true;

    const bool is_whole =
        is_object(work->code.data) &&
        user_read_some(scratch, work->deopt, ARRAY_START + 8 + 8 * work->layout.deopt_exits,
                       sizeof(work->deopt), work->code.data - HEAP_TAG) &&
        small_integer(work->deopt[ARRAY_LENGTH / 8]) > work->layout.deopt_exits;
    work->deopt_address = is_whole ? work->code.data : NOTHING_READ;
    return is_whole;
}

/* The function that work->deopt was made for. */
static __always_inline __u64 deopt_info(struct scratch *scratch, struct work *work)
{
    const __u64 info = DEOPT_ITEM(work, deopt_info);

    return work->layout.deopt_wraps_info ? object_word(scratch, info, WRAPPER_INFO) : info;
}

static __always_inline __u64 closure_info(struct scratch *scratch, struct work *work, __u64 closure)
{
    return object_word(scratch, closure, work->layout.closure_info);
}

static __always_inline __u64 deopt_literal(struct scratch *scratch, struct work *work, __u64 index)
{
    return array_item(scratch, DEOPT_ITEM(work, deopt_literals), index) & ~WEAK_TAG;
}

static __always_inline void add_turbofan(struct scratch *scratch, struct work *work, __s64 offset)
{
    /* A frame that is to be deoptimised returns to an exit, and those have no positions. */
    __u64 position = offset + 1 < work->code.exits
                         ? v8_position(scratch, work, work->code.positions, offset, false)
                         : 0;

#pragma nounroll
    for (int i = 0; i < MAX_INLINING_DEPTH && position_inlining(position) >= 0; i++) {
        const __u64 inlining = DEOPT_ITEM(work, deopt_inlinings) + ARRAY_START +
                               INLINING_SIZE * position_inlining(position);
        const __s64 literal = (__s32)object_word(scratch, inlining, 8);
        v8_site_add(scratch, work,
                    literal < 0 ? deopt_info(scratch, work) : deopt_literal(scratch, work, literal),
                    position_place(position));
        position = object_word(scratch, inlining, 0);
    }
    v8_site_add(scratch, work, deopt_info(scratch, work),
                position_inlining(position) < 0 ? position_place(position) : -1);
}

static __always_inline void add_maglev(struct scratch *scratch, struct work *work, __s64 offset)
{
    const struct inlined *inlined = &work->inlined[0];

    v8_maglev_find(scratch, work, offset);
    if (!inlined->count)
        v8_site_add(scratch, work, deopt_info(scratch, work), -1);
#pragma nounroll
    for (__u64 i = 0; i < MAX_MAGLEV_DEPTH && i < inlined->count; i++) {
        const struct inlined_frame *frame =
            &inlined->frames[(inlined->count - 1 - i) % MAX_MAGLEV_DEPTH];
        const __u64 bytecode =
            array_item(scratch, work->deopt[ARRAY_START / 8 + DEOPT_BYTECODES], frame->bytecode);
        const __s64 place =
            frame->offset < 0 ? -1 : bytecode_place(scratch, work, bytecode, frame->offset);
        v8_site_add(scratch, work, deopt_literal(scratch, work, frame->info), place);
    }
}

/* Adds the frames at an address in work->code, which is optimised. Returns 0 if it cannot. */
GLOBAL int v8_add_optimised(struct scratch *scratch, struct work *work, __u64 address)
{
    if (!scratch || !work || !deopt_read(scratch, work))
        return 0;

    const __u64 key = walk_mix(scratch->context.process ^ scratch->context.epoch, address);
    work->shortcut = optimised_key(scratch, address, work->interrupted_info);
    if (v8_site_recall(scratch, work,
                       walk_mix(walk_mix(key, work->code.data), DEOPT_ITEM(work, deopt_id))))
        return 1;
    work->code.exits = small_integer(DEOPT_ITEM(work, deopt_exits));
    if (work->code.is_maglev)
        add_maglev(scratch, work, (__s64)(address - work->code.start));
    else
        add_turbofan(scratch, work, (__s64)(address - work->code.start));
    v8_site_keep(scratch, work);
    return 1;
}

/* Whether the frame's slot holds the bytecode of work->info, and not what an older frame left. */
GLOBAL int v8_has_own_bytecode(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work)
        return 0;

    const __u64 data = work->info[INFO_DATA], bytecode = work->slots.bytecode;
    return is_object(bytecode) &&
           (data == bytecode || object_word(scratch, data, work->layout.code_data) == bytecode ||
            object_word(scratch, data, INTERPRETER_DATA_BYTECODE) == bytecode);
}

/* The place that a frame in baseline code, or else in the interpreter, has come to; or -1. */
GLOBAL __s64 v8_unoptimised_place(struct scratch *scratch, struct work *work, __u64 address)
{
    if (!scratch || !work || type_of(scratch, work->slots.bytecode) != work->layout.type_bytecode ||
        !v8_has_own_bytecode(scratch, work))
        return -1;

    /* The interpreter counts from the tagged pointer to the array. */
    const __s64 offset =
        address ? v8_baseline_offset(scratch, work, address)
        : is_object(work->slots.offset)
            ? -1
            : small_integer(work->slots.offset) + HEAP_TAG - work->layout.bytecode_start;
    return offset < 0 ? -1 : bytecode_place(scratch, work, work->slots.bytecode, offset);
}

/*
 * Adds the frames for work->slots, running at `address`, which is 0 if that is not known. Returns
 * 0 for a frame that turns out to be a regular expression's.
 */
static __always_inline bool add_function(struct scratch *scratch, struct work *work, __u64 address)
{
    const struct slots *slots = &work->slots;

    if (code_was_optimised(scratch, address) && v8_code_find(scratch, work, address) &&
        work->code.kind == CODE_OPTIMISED && v8_add_optimised(scratch, work, address))
        return true;

    const __u64 info = is_object(slots->closure) ? closure_info(scratch, work, slots->closure) : 0;
    const bool is_read = v8_function_read(scratch, work, info);
    __u64 key = walk_mix(is_read ? work->function_key : 0, address);
    if (work->has_script)
        key =
            walk_mix(walk_mix(key, slots->bytecode), is_object(slots->offset) ? 0 : slots->offset);
    if (work->era != NO_ERA && !scratch->walk.interrupted && is_read && work->has_script &&
        v8_has_own_bytecode(scratch, work))
        work->shortcut = unoptimised_key(scratch, address, slots->bytecode, slots->offset);
    if (v8_site_recall(scratch, work, key))
        return true;

    const bool has_code = v8_code_find(scratch, work, address);
    const __u64 kind = has_code ? work->code.kind : CODE_OTHER;
    if (kind == CODE_REGEXP)
        return false;
    if (kind == CODE_OPTIMISED && v8_add_optimised(scratch, work, address))
        return true;
    /* Some built-ins keep a context in their frames, but no function. */
    if (!is_object(slots->closure) && kind == CODE_OTHER)
        return true;

    const bool is_lost = kind == CODE_OPTIMISED || (!has_code && work->is_in_code_page);
    work->is_provisional = is_lost;
    v8_site_add(scratch, work, info,
                is_read && work->has_script && !is_lost
                    ? v8_unoptimised_place(scratch, work, kind == CODE_BASELINE ? address : 0)
                    : -1);
    v8_site_keep(scratch, work);
    return true;
}

#endif
