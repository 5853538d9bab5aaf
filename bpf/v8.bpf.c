/*
 * V8's stage: takes the walk through JavaScript, from where it was interrupted or called out to
 * native code, back to where native code called it. All of V8's frames keep the frame pointer. The
 * word below it is a small number that gives the frame's type, or else the frame is a function's.
 */
#include "v8/sites.h"

#define MAX_FRAME_SIZE (16U << 20)
#define MAX_FRAME_TYPE 63
#define KNOWN_RUN 8

/* Types of frame that are the same in every version. */
enum {
    FRAME_ENTRY = 1,
    FRAME_CONSTRUCT_ENTRY = 2,
    FRAME_WEBASSEMBLY = 4,
};

/* Places in walk.registers. An entry frame on arm64 saves 18 registers above its frame record. */
#if KT_ARM64
enum {
    CLOSURE_REGISTER = 1,
    OFFSET_REGISTER = 19,
    BYTECODE_REGISTER = 20,
    LINK_REGISTER = 30,
    ENTRY_SAVES = 18 * 8,
};
#else
enum {
    CLOSURE_REGISTER = 14, /* rdi */
    OFFSET_REGISTER = 8,   /* r9 */
    BYTECODE_REGISTER = 3, /* r12 */
    LINK_REGISTER = 0,     /* none */
    ENTRY_SAVES = 0,
};
#endif

/* A word of the current frame; 0 if it has yet to be pushed. */
static __always_inline __u64 frame_word(struct scratch *scratch, __u64 address)
{
    __u64 word;

    return address >= scratch->walk.sp && stack_read(scratch, address, &word) ? word : 0;
}

/* Reads work->slots. Returns 0 if the frame pointer cannot be one of V8's. */
GLOBAL int v8_read_slots(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work)
        return 0;

    const __u64 fp = scratch->walk.fp;
    if (fp & 7 || fp - scratch->walk.sp > MAX_FRAME_SIZE)
        return 0;
    work->slots.offset = frame_word(scratch, fp - 40);
    work->slots.bytecode = frame_word(scratch, fp - 32);
    work->slots.closure = frame_word(scratch, fp - 16);
    work->slots.marker = frame_word(scratch, fp - 8);
    return 1;
}

static __always_inline void move_to_caller(struct scratch *scratch)
{
    struct kt_walk *walk = &scratch->walk;
    __u64 fp, pc;

    if (!stack_read(scratch, walk->fp, &fp) || !stack_read(scratch, walk->fp + 8, &pc)) {
        walk->stack.end = KT_WALK_UNREADABLE;
        return;
    }
    walk_arrive(walk, pc, walk->fp + 16, fp);
    walk->by_frame_pointer = true;
}

/* Leaves a frame that native code may have called. */
static __always_inline void move_to_native(struct scratch *scratch, __u64 saves)
{
    move_to_caller(scratch);
    scratch->walk.sp += saves;
    scratch->walk.by_frame_pointer = KT_ARM64;
}

/* Readies the next frame for take_frame. Returns 0 if the walk has ended, or left V8's frames. */
static __always_inline int enter_frame(struct scratch *scratch, struct work *work)
{
    work->address = scratch->walk.pc - !scratch->walk.interrupted;
    return scratch->walk.stack.end == KT_WALK_GOING && v8_read_slots(scratch, work);
}

/* Takes a regular expression's frame. Returns 0 if native code called it, and not a built-in. */
GLOBAL int v8_take_regexp(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work)
        return 0;
    work->name = 0;
    frame_push(scratch, runtime_frame(v8_announce(scratch, work, 0, KT_V8_REGEXP, 0), 0));
    move_to_native(scratch, 0);

    const struct slots *slots = &work->slots;
    return enter_frame(scratch, work) &&
           (slots->marker == work->layout.frame_stub << 1 ||
            (is_object(slots->marker) && is_object(slots->closure) &&
             type_of(scratch, closure_info(scratch, work, slots->closure)) ==
                 work->layout.type_info));
}

/* Whether a frame with this marker is a stub's or the like, which gets no frame and ends nothing.
 */
static __always_inline bool is_passed_over(const struct work *work, __u64 marker)
{
    const __u64 type = marker >> 1;

    /* A frame without a context has 0 there. */
    return !marker || (!(marker & 1) && type <= MAX_FRAME_TYPE && type != FRAME_ENTRY &&
                       type != FRAME_CONSTRUCT_ENTRY && type != FRAME_WEBASSEMBLY &&
                       type != work->layout.frame_regexp);
}

/* Takes callers for as long as they have shortcuts. Returns 1 if the next may have one too. */
GLOBAL int v8_take_known_frames(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work || scratch->walk.stack.end != KT_WALK_GOING)
        return 0;

    struct kt_walk *walk = &scratch->walk;
#pragma nounroll
    for (int i = 0; i < KNOWN_RUN; i++) {
        const __u64 fp = walk->fp;
        __u64 caller_fp, caller_pc;
        struct slots slots;
        if (fp & 7 || fp - walk->sp - 8 > MAX_FRAME_SIZE ||
            !stack_read(scratch, fp - 40, &slots.offset) ||
            !stack_read(scratch, fp - 32, &slots.bytecode) ||
            !stack_read(scratch, fp - 8, &slots.marker) || !stack_read(scratch, fp, &caller_fp) ||
            !stack_read(scratch, fp + 8, &caller_pc))
            return 0;
        if (is_object(slots.marker) ? !era_recall(scratch, work, walk->pc - 1, &slots)
                                    : !is_passed_over(work, slots.marker))
            return 0;
        walk_arrive(walk, caller_pc, fp + 16, caller_fp);
        walk->by_frame_pointer = true;
    }
    return 1;
}

/* Takes the frame in work->slots, and moves to its caller. False when the turn is over. */
static __always_inline bool take_frame(struct scratch *scratch, struct work *work)
{
    const __u64 marker = work->slots.marker;

    if (is_object(marker)) {
        const __u64 first = scratch->walk.stack.depth;
        work->shortcut = 0;
        if (!add_function(scratch, work, work->address))
            return v8_take_regexp(scratch, work);
        if (work->shortcut && work->era != NO_ERA && !work->is_provisional &&
            scratch->walk.stack.end == KT_WALK_GOING)
            v8_era_remember(scratch, work, first);
    } else if (marker == FRAME_WEBASSEMBLY << 1) {
        if (work->address)
            frame_push(scratch, work->address);
    } else if (marker == FRAME_ENTRY << 1 || marker == FRAME_CONSTRUCT_ENTRY << 1) {
        move_to_native(scratch, ENTRY_SAVES);
        return false;
    } else if (!is_passed_over(work, marker)) {
        return marker == work->layout.frame_regexp << 1 && v8_take_regexp(scratch, work);
    }
    work->interrupted_info = 0;
    move_to_caller(scratch);
    return true;
}

static long take_next_frames(__u32 index, struct context *context)
{
    struct scratch *scratch = context->scratch;
    struct work *work = context->work;

    if (!work->is_entered && v8_take_known_frames(scratch, work))
        return 0;
    if (!work->is_entered && !enter_frame(scratch, work))
        return 1;
    work->is_entered = false;
    return take_frame(scratch, work) ? 0 : 1;
}

/* Whether work->code is of the function whose frame is in work->slots. */
GLOBAL int v8_code_has_frame(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work || !is_object(work->slots.marker) || !is_object(work->slots.closure))
        return 0;
    if (work->code.kind == CODE_OPTIMISED)
        return !deopt_read(scratch, work) ||
               deopt_info(scratch, work) == closure_info(scratch, work, work->slots.closure);
    return work->code.kind == CODE_BASELINE && is_object(work->slots.bytecode) &&
           (work->code.data == work->slots.bytecode ||
            object_word(scratch, work->code.data, INTERPRETER_DATA_BYTECODE) ==
                work->slots.bytecode);
}

static __always_inline bool follows_call(struct scratch *scratch, __u64 address)
{
    const __u64 before = user_word(scratch, address - 8);

#if KT_ARM64
    /* bl or blr */
    return before >> 58 == 0x25 || (before >> 32 & 0xfffffc1f) == 0xd63f0000;
#else
    /* To a near address, a register, or a word at a short or a long distance from one. */
    return (__u8)(before >> 24) == 0xe8 || (before >> 48 & 0xf8ff) == 0xd0ff ||
           (before >> 40 & 0xf8ff) == 0x50ff || (before >> 16 & 0xf8ff) == 0x90ff;
#endif
}

/*
 * Where the function in work->slots called code that has no frame. The return address is at or
 * near the top of the stack, and is believed only if it is in that function's code. Else this is 0.
 */
GLOBAL __u64 v8_find_call(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work || !is_object(work->slots.marker))
        return 0;

    const struct kt_walk *walk = &scratch->walk;
#pragma nounroll
    for (__u64 i = 0; i < 3; i++) {
        const __u64 word =
            KT_ARM64 && !i ? walk->registers[LINK_REGISTER] : frame_word(scratch, walk->sp + 8 * i);
        const __u64 address = word & walk->address_mask;
        if (address >> 16 && !(address >> 48) && follows_call(scratch, address) &&
            v8_code_find(scratch, work, address - 1) && v8_code_has_frame(scratch, work))
            return address - 1;
    }
    return 0;
}

/* Adds the function of work->code, which is entering or leaving its frame. */
static __always_inline void add_frameless(struct scratch *scratch, struct work *work)
{
    const struct kt_walk *walk = &scratch->walk;

    if (work->code.kind == CODE_OPTIMISED && deopt_read(scratch, work))
        v8_site_add(scratch, work, deopt_info(scratch, work), -1);
    /* Baseline code leaves its frame in a built-in, so this is the way in. */
    else if (work->code.kind == CODE_BASELINE && !walk->signal_context)
        v8_site_add(scratch, work, closure_info(scratch, work, walk->registers[CLOSURE_REGISTER]),
                    -1);
}

/*
 * Gives a frame to a built-in that has a symbol, unless it is one of the interpreter's handlers,
 * whose time is the function's own. Returns whether it did.
 */
static __always_inline bool add_built_in(struct scratch *scratch, struct work *work)
{
    const struct kt_mapping *mapping = &scratch->walk.mapping;
    const __u64 offset = scratch->walk.pc - mapping->base;

    if (mapping->file.state == KT_TABLE_NOT_A_FILE || offset >= work->layout.named_end)
        return false;
    frame_push(scratch, KT_FILE_FRAME(mapping->file.id, offset));
    return true;
}

/*
 * A handler has its offset in a register, and writes it to the frame only before a call. If it is
 * using the registers for something else just now, the offset is not known.
 */
static __always_inline void take_live_offset(struct scratch *scratch, struct work *work)
{
    const struct kt_walk *walk = &scratch->walk;
    const __u64 bytecode = work->slots.bytecode, offset = walk->registers[OFFSET_REGISTER];

    if (!is_object(work->slots.marker) || is_object(work->slots.offset))
        return;
    work->slots.offset = !walk->signal_context && walk->registers[BYTECODE_REGISTER] == bytecode &&
                                 offset + HEAP_TAG - work->layout.bytecode_start <
                                     object_word(scratch, bytecode, ARRAY_LENGTH) >> 32
                             ? offset << 32
                             : HEAP_TAG;
}

/*
 * Takes an interrupted frame by its shortcut, or else readies it for take_frame. The frame pointer
 * may still, or again, be the caller's, and many built-ins never set it. Returns 0 when the turn is
 * over.
 */
GLOBAL int v8_enter_interrupted(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work)
        return 0;

    const struct kt_walk *walk = &scratch->walk;
    __u64 info = 0;
    if (walk->mapping.file.state == KT_TABLE_NOT_A_FILE && is_object(work->slots.marker) &&
        is_object(work->slots.closure) && code_was_optimised(scratch, walk->pc)) {
        v8_find_era(scratch, work, work->slots.marker);
        info = closure_info(scratch, work, work->slots.closure);
        if (info && v8_recall_inlined(scratch, work, optimised_key(scratch, walk->pc, info))) {
            move_to_caller(scratch);
            return 1;
        }
    }

    const bool has_code = v8_code_find(scratch, work, walk->pc);
    work->is_entered = true;
    if (has_code && work->code.kind == CODE_REGEXP)
        return v8_take_regexp(scratch, work);
    if (has_code ? v8_code_has_frame(scratch, work)
                 : work->slots.marker == FRAME_WEBASSEMBLY << 1 &&
                       walk->mapping.file.state == KT_TABLE_NOT_A_FILE) {
        work->interrupted_info = info;
        return 1;
    }
    if (has_code)
        add_frameless(scratch, work);

    const bool may_be_handler = !has_code && !add_built_in(scratch, work);
    /* A frame that is still empty is this code's own. So is a stub's, or it may as well be. */
    const bool has_frame = walk->fp - walk->sp < 16 || work->slots.marker == work->layout.frame_stub
                                                                                 << 1;
    if (has_frame) {
        move_to_caller(scratch);
        if (!enter_frame(scratch, work))
            return 0;
    } else {
        work->address = v8_find_call(scratch, work);
    }
    if (may_be_handler)
        take_live_offset(scratch, work);
    return 1;
}

static __always_inline void runtime_step(struct scratch *scratch, struct work *work, __u64 bias)
{
    struct context context = {scratch, work};

    if (scratch->turns <= 1) {
        work->search_budget = SEARCH_BUDGET;
        work->count_budget = COUNT_BUDGET;
    }
    work->info_address = work->script_address = work->script_map = NOTHING_READ;
    work->deopt_address = NOTHING_READ;
    work->plain_page = work->code.size = 0;
    work->era = NO_ERA;
    work->has_era = false;
    work->interrupted_info = 0;
    work->is_entered = false;
    if (!scratch->walk.interrupted ||
        (enter_frame(scratch, work) && v8_enter_interrupted(scratch, work)))
        bpf_loop(2 * KT_MAX_FRAMES, take_next_frames, &context, 0);
}
