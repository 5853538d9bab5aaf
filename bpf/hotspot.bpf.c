/*
 * HotSpot's stage. It takes the walk through the code cache, one frame of the C stack at a time,
 * until it comes to a return address in a file.
 *
 * A walk that waits for a file's table is finished in user space, which cannot do that. For such a
 * walk the stage goes ahead by the frame pointers that the JDK's own libraries keep, and lists the
 * Java frames that it comes to.
 */
#include "hotspot/interpreter.h"
#include "hotspot/known.h"
#include "hotspot/sites.h"
#include "hotspot/vm.h"

/* How many words may have been pushed that nothing tells of. */
#define MAX_PUSHED_WORDS 12
#define MAX_STUB_FRAME 65536

/* Moves to the caller of a frame of this size, if that is Java's. Returns 1, or 0 if it is not. */
GLOBAL int leave_frame(struct scratch *scratch, struct work *work, __u64 size, __u64 linked)
{
    if (!scratch || !work)
        return 0;

    const struct kt_walk *walk = &scratch->walk;
    const __u64 sp = walk->sp + size;
    const __u64 fp = linked ? stack_word(scratch, sp - 16) : walk->fp;
    const __u64 pc = KT_ARM64 && !linked ? sampled_register(scratch, RETURN_REGISTER)
                                         : stack_word(scratch, sp - 8);
    if (!is_in_code_cache(work, pc & walk->address_mask))
        return 0;
    move_to(scratch, pc, sp, fp);
    return 1;
}

static __always_inline int leave_by_frame_pointer(struct scratch *scratch)
{
    const __u64 fp = scratch->walk.fp;

    if (fp - scratch->walk.sp > MAX_STUB_FRAME)
        return KT_WALK_UNSUPPORTED;

    const __u64 caller_fp = stack_word(scratch, fp), pc = stack_word(scratch, fp + 8);
    /* The barrier at an nmethod's entry puts a word of ones between the two. */
    if (pc == ~0ULL)
        return move_to(scratch, stack_word(scratch, fp + 16), fp + 24, caller_fp);
    return move_to(scratch, pc, fp + 16, caller_fp);
}

/* Whether this is the return address of a call into the blob of work->site. */
GLOBAL int is_call_of_site(struct scratch *scratch, struct work *work, __u64 pc)
{
    if (!scratch || !work)
        return 0;

    const __u64 block = scratch->walk.pc - work->site.into_block;
    pc &= scratch->walk.address_mask;
    return is_in_code_cache(work, pc) && call_target(scratch, pc) - block < work->site.rest;
}

GLOBAL int leave_if_called_from(struct scratch *scratch, struct work *work, __u64 size)
{
    return scratch && work &&
           is_call_of_site(scratch, work, stack_word(scratch, scratch->walk.sp + size - 8)) &&
           leave_frame(scratch, work, size, KT_ARM64);
}

/* Stubs are written by hand, and few say how large their frame is. The surest sign comes first. */
GLOBAL int leave_stub(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work)
        return KT_WALK_UNREADABLE;

    const struct kt_walk *walk = &scratch->walk;
    const struct site *site = &work->site;
    const __u64 link = sampled_register(scratch, RETURN_REGISTER);
    if (site->kind == SITE_PASSING_STUB) {
        /* An adapter moves the return address, and passes on the stack pointer that it was given.
         */
        const __u64 top = KT_ARM64 ? link : stack_word(scratch, walk->sp);
        const __u64 sp = passed_sp(scratch, work);
        if (!KT_ARM64 && sp && is_in_code_cache(work, link) &&
            (link == top || !is_in_code_cache(work, top)))
            return move_to(scratch, link, stack_word(scratch, sp) == link ? sp + 8 : sp, walk->fp);
        return leave_frame(scratch, work, KT_ARM64 ? 0 : 8, false) ? KT_WALK_GOING
                                                                   : KT_WALK_UNSUPPORTED;
    }
    if (!KT_ARM64 && walk->interrupted && leave_if_called_from(scratch, work, 8))
        return KT_WALK_GOING;

    const __u64 above_fp =
        walk->fp - walk->sp < MAX_STUB_FRAME ? stack_word(scratch, walk->fp + 8) : 0;
    if (above_fp == ~0ULL || is_call_of_site(scratch, work, above_fp))
        return leave_by_frame_pointer(scratch);
    if (KT_ARM64 && is_call_of_site(scratch, work, link))
        return move_to(scratch, link, walk->sp + (site->linked ? 0 : site->size), walk->fp);
    if (site->size && leave_frame(scratch, work, site->size, site->linked))
        return KT_WALK_GOING;
#pragma nounroll
    for (__u64 words = 1; words <= MAX_PUSHED_WORDS; words++)
        if (leave_if_called_from(scratch, work, 8 * words))
            return KT_WALK_GOING;
    /* A stub that passes an exception on was jumped to, by a method that had left its frame. */
    const bool called_from_c = above_fp && !is_in_code_cache(work, above_fp & walk->address_mask);
    if (!KT_ARM64 && !called_from_c &&
        (leave_frame(scratch, work, 8, false) || leave_frame(scratch, work, 16, false)))
        return KT_WALK_GOING;
    return leave_by_frame_pointer(scratch);
}

/* For an nmethod's frame that is not where its site says, or whose site is only a guess. */
GLOBAL int leave_odd_nmethod(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work)
        return KT_WALK_UNREADABLE;

    const struct kt_walk *walk = &scratch->walk;
    const struct site *site = &work->site;
    /* The frame that enters a virtual thread grows by the arguments of the frame inside it. */
    if (site->kind == SITE_NATIVE && !walk->interrupted &&
        walk->fp + 16 - walk->sp - site->size < MAX_STUB_FRAME)
        return leave_by_frame_pointer(scratch);
    if (leave_frame(scratch, work, site->size, site->linked))
        return KT_WALK_GOING;
    if (!KT_ARM64 && walk->interrupted && leave_frame(scratch, work, 8, false))
        return KT_WALK_GOING;
#pragma nounroll
    for (__u64 words = 1; words <= MAX_PUSHED_WORDS; words++)
        if (leave_frame(scratch, work, site->size + 8 * words, true))
            return KT_WALK_GOING;
    return KT_WALK_UNSUPPORTED;
}

/* Takes a frame of any blob but the interpreter, or the next part of its inlined methods. */
GLOBAL int compiled_step(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work)
        return KT_WALK_UNREADABLE;

    struct kt_walk *walk = &scratch->walk;
    const struct site *site = &work->site;
    if (!(work->has_rest ? site_find_rest(scratch, work) : site_find(scratch, work))) {
        walk_push(walk, runtime_frame(KT_UNKNOWN_FUNCTION, 0));
        return KT_WALK_UNSUPPORTED;
    }
    if (site->kind == SITE_RETURN_BARRIER)
        return work->chunk.end ? KT_WALK_UNSUPPORTED : chunk_begin(scratch, work);
#pragma unroll
    for (int i = 0; i < SITE_FRAMES; i++)
        if (i < site->count && !walk_push(walk, site->frames[i]))
            return KT_WALK_TOO_DEEP;
    work->has_rest = site->kind <= SITE_COMPILED && site->rest;
    if (work->has_rest)
        return KT_WALK_GOING;

    const __u64 sp = walk->sp + site->size;
    if (work->chunk.end && site->kind != SITE_DEOPTIMISED)
        return chunk_leave_frame(scratch, work, sp + 16, sp - 16, sp);
    switch (site->kind) {
    case SITE_CALL:
        return leave_frame(scratch, work, site->size, true) ? KT_WALK_GOING : KT_WALK_UNSUPPORTED;
    case SITE_COMPILED:
    case SITE_NATIVE:
        return leave_odd_nmethod(scratch, work);
    case SITE_DEOPTIMISED:
        return move_to(scratch, stack_word(scratch, sp), walk->sp, walk->fp);
    case SITE_STUB:
    case SITE_PASSING_STUB:
        return leave_stub(scratch, work);
    default:
        return leave_by_frame_pointer(scratch);
    }
}

/* Passes a frame of C. Returns 1, or 0 if its frame pointer leads nowhere that is sure. */
GLOBAL int pass_native_frame(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work || scratch->walk.fp % 8 ||
        leave_by_frame_pointer(scratch) != KT_WALK_GOING)
        return 0;
    /* On arm64 that gives no stack pointer, which only the interpreter's frames can do without. */
    return !KT_ARM64 || !is_in_code_cache(work, scratch->walk.pc) ||
           is_in_interpreter(work, scratch->walk.pc);
}

static long step_next(__u32 index, struct context *context)
{
    struct scratch *scratch = context->scratch;
    struct work *work = context->work;

    if (!scratch->walk.interrupted && !work->has_rest && !work->chunk.end &&
        known_frames_take(scratch, work))
        return 0;
    if (!is_in_code_cache(work, scratch->walk.pc))
        return !work->is_ahead || !pass_native_frame(scratch, work);

    int end = is_in_interpreter(work, scratch->walk.pc) ? interpreter_step(scratch, work)
                                                        : compiled_step(scratch, work);
    if (end != KT_WALK_GOING && end != KT_WALK_TOO_DEEP && work->chunk.end)
        end = chunk_give_up(scratch, work);
    scratch->walk.stack.end = end;
    return end != KT_WALK_GOING;
}

static __always_inline void step_all(struct scratch *scratch, struct work *work, bool is_ahead)
{
    struct context context = {scratch, work};

    work->is_ahead = is_ahead;
    work->has_rest = false;
    work->chunk.end = 0;
    bpf_loop(2 * KT_MAX_FRAMES, step_next, &context, 0);
}

static __always_inline void runtime_step(struct scratch *scratch, struct work *work, __u64 bias)
{
    if (vm_enter(scratch, work, bias))
        step_all(scratch, work, false);
}

static long list_next(__u32 index, struct context *context)
{
    const struct kt_walk *walk = &context->scratch->walk;
    struct work *work = context->work;
    __u64 at = work->borrowed.depth + (__u64)index;

    WALK_PIN(at);
    if (at >= KT_MAX_FRAMES)
        return 1;
    /* A frame on the heap goes with the one before it. */
    if (walk->sps[at] - work->borrowed.anchor < MAX_ARGUMENT_BYTES)
        work->borrowed.anchor = walk->sps[at];
    WALK_PIN(at);
    return at >= KT_MAX_FRAMES ||
           !listing_add(context->scratch, walk->stack.frames[at], work->borrowed.anchor);
}

#define COPY_REGISTERS(to, from)                                                                   \
    ((to).pc = (from).pc, (to).sp = (from).sp, (to).fp = (from).fp, (to).link = (from).link,       \
     (to).interrupted = (from).interrupted, (to).by_frame_pointer = (from).by_frame_pointer,       \
     (to).doubt = (from).doubt)

static __always_inline void runtime_list(struct scratch *scratch, struct work *work, __u64 bias)
{
    struct kt_walk *walk = &scratch->walk;
    struct context context = {scratch, work};

    if (!vm_enter(scratch, work, bias))
        return;
    COPY_REGISTERS(work->borrowed, *walk);
    work->borrowed.anchor = walk->sp;
    work->borrowed.depth = walk->stack.depth;
    work->borrowed.end = walk->stack.end;
    step_all(scratch, work, true);
    /* A failure shows that some library kept other things in the frame pointer. */
    if (walk->stack.end == work->borrowed.end || walk->stack.end == KT_WALK_GOING)
        bpf_loop(walk->stack.depth - work->borrowed.depth, list_next, &context, 0);
    COPY_REGISTERS(*walk, work->borrowed);
    walk->stack.depth = work->borrowed.depth;
    walk->stack.end = work->borrowed.end;
}
