/*
 * Ruby's stage. It lists the control frames of the running thread or fiber, which the VM keeps for
 * compiled methods too, and it takes the native walk through the JITs' code.
 */
#include "ruby/names.h"
#include "runtime/chain.h"
#include "runtime/tls.h"

/* Frames that are not shown count too. */
#define MAX_STEPS (2 * KT_MAX_LISTED_FRAMES)
#define MAX_NESTED_SCOPES 32
#define USUAL_YJIT_FRAME 24
#define MAX_YJIT_FRAME 128

enum {
    NOTE_FRAME = NOTE_RUNTIME_OWN,
    NOTE_HEAP,
};

/* A scope points to the last of its three words. */
#define SCOPE_BEHIND 16

static __always_inline __u64 ruby_copy_scope(struct work *work, __u64 scope)
{
    const __u64 *words = window_at(&work->scopes, scope - SCOPE_BEHIND);

    work->scope[0] = words[0];
    work->scope[1] = words[1];
    return work->scope[2] = words[2];
}

/*
 * Fills work->scope, and returns its flags. A scope is on the stack until a closure keeps it. The
 * window `moves` only for a frame's own scope, since those of the outer frames are just below that.
 */
GLOBAL __u64 ruby_read_scope(struct scratch *scratch, struct work *work, __u64 scope, __u64 moves)
{
    if (!scratch || !work)
        return 0;

    const __u64 start = scope - SCOPE_BEHIND, end = scope + 8;
    if (window_holds(&work->scopes, start, sizeof(work->scope)) ||
        (moves && start >= work->stack && end <= work->innermost &&
         window_fill(scratch, &work->scopes,
                     end - work->stack < WINDOW_BYTES ? work->stack : end - WINDOW_BYTES, end)))
        return ruby_copy_scope(work, scope);
    user_read(scratch, work->scope, sizeof(work->scope), start);
    return work->scope[2];
}

/* Copies an object to work->entry, and returns its type among the VM's own. */
static __always_inline __u64 ruby_open_entry(struct scratch *scratch, struct work *work,
                                             __u64 object)
{
    if (!object || !user_read(scratch, work->entry, sizeof(work->entry), object))
        return 0;
    return work->entry[0] & KT_RUBY_INTERNAL_TYPE;
}

/* Looks for a method in work->scope, or else moves to the scope round it. Returns 0 to go on. */
GLOBAL int ruby_search_scope(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work)
        return 1;

    const bool outermost = work->scope[2] & KT_RUBY_SCOPE_IS_OUTERMOST;
    __u64 method = work->scope[0], type = ruby_open_entry(scratch, work, method);
    if (type == KT_RUBY_MATCH_HOLDER && outermost) {
        method = FIELD_WORD(work->entry, KT_RUBY_HOLDER_METHOD);
        type = ruby_open_entry(scratch, work, method);
    }
    work->in_eval |= (work->scope[2] & KT_RUBY_SCOPE_TYPE) == KT_RUBY_SCOPE_EVAL;
    work->draft.unreadable |= (type & KT_RUBY_TYPE) == MOVED_OBJECT;
    if (type != KT_RUBY_METHOD_ENTRY)
        return outermost || !ruby_read_scope(scratch, work, work->scope[1] & ~3ULL, false);
    if (user_read(scratch, work->definition, sizeof(work->definition),
                  FIELD_WORD(work->entry, KT_RUBY_ENTRY_DEFINITION)))
        work->method = method;
    return 1;
}

/* The VM may publish a frame before it fills it in. What is there until then does not add up. */
static __always_inline bool ruby_frame_is_made(const struct work *work)
{
    const __u64 type = work->flags & KT_RUBY_SCOPE_TYPE;

    if (type == KT_RUBY_SCOPE_METHOD)
        return work->method &&
               (work->definition[0] & KT_RUBY_DEFINITION_TYPE ||
                FIELD_WORD(work->definition, KT_RUBY_DEFINITION_SEQUENCE) == work->sequence);
    if (type == KT_RUBY_SCOPE_C_METHOD)
        return work->method;
    return type == KT_RUBY_SCOPE_BLOCK || type == KT_RUBY_SCOPE_CLASS ||
           type == KT_RUBY_SCOPE_TOP || type == KT_RUBY_SCOPE_EVAL || type == KT_RUBY_SCOPE_RESCUE;
}

/*
 * Returns the frame, or 0 for one that is only half made. A definition's serial number is never
 * used twice, and the definition keeps its bytecode alive, so a note under it cannot go stale. Code
 * outside methods has no such number, and is named anew each time.
 */
static __always_inline __u64 ruby_check_frame(struct scratch *scratch, struct work *work)
{
    work->method = 0;
    work->in_eval = work->draft.unreadable = false;
#pragma nounroll
    for (int i = 0; i < MAX_NESTED_SCOPES && !ruby_search_scope(scratch, work); i++)
        ;
    if (work->draft.unreadable)
        return runtime_frame(KT_UNKNOWN_FUNCTION, 0);
    if (!scratch->listing.count && !ruby_frame_is_made(work))
        return 0;

    __u64 key = 0;
    if (work->method && !work->in_eval) {
        key = walk_mix(FIELD_WORD(work->definition, KT_RUBY_DEFINITION_SERIAL), work->sequence);
        key = walk_mix(walk_mix(key, work->pc), FIELD_WORD(work->entry, KT_RUBY_ENTRY_OWNER));
        key = note_key(scratch, NOTE_FRAME,
                       walk_mix(key, FIELD_WORD(work->definition, KT_RUBY_DEFINITION_NAME)));

        const __u64 noted = note_get(key).first;
        if (function_is_known(scratch, KT_FRAME_FUNCTION(noted)))
            return noted;
    }

    const __u64 frame = ruby_name(scratch, work);
    if (key && KT_FRAME_FUNCTION(frame) != KT_UNKNOWN_FUNCTION)
        note_put(key, frame, 0);
    return frame;
}

/* The frame that has this scope, and no shortcut under `key`. */
GLOBAL __u64 ruby_find_frame(struct scratch *scratch, struct work *work, __u64 scope, __u64 key)
{
    if (!scratch || !work)
        return 0;
    /* Recursion repeats a frame, and no memory is reused during a sample. */
    if (key == work->last_key && work->last_frame)
        return work->last_frame;
    if (!(work->flags & KT_RUBY_SCOPE_IS_OUTERMOST))
        ruby_read_scope(scratch, work, scope, false);
    work->last_key = key;
    work->last_frame = ruby_check_frame(scratch, work);
    shortcut_put(work->era, key, work->last_frame);
    return work->last_frame;
}

/* A block's name depends on the method that a scope round it has. This mixes those into a key. */
GLOBAL __u64 ruby_mix_outer_scopes(struct scratch *scratch, struct work *work, __u64 key)
{
    if (!scratch || !work)
        return 0;
#pragma nounroll
    for (int i = 0; i < MAX_NESTED_SCOPES; i++) {
        const __u64 flags = ruby_read_scope(scratch, work, work->scope[1] & ~3ULL, false);
        key = walk_mix(key, work->scope[0]);
        if (!flags || flags & KT_RUBY_SCOPE_IS_OUTERMOST)
            break;
    }
    return key;
}

static __always_inline bool chain_step(struct scratch *scratch, struct work *work)
{
    const __u64 at = work->next, end = work->stack_end;

    if (at >= end || (!window_holds(&work->frames, at, work->layout.frame_size) &&
                      !window_fill(scratch, &work->frames, at,
                                   end - at < WINDOW_BYTES ? end : at + WINDOW_BYTES)))
        return false;

    const __u64 *words = window_at(&work->frames, at), scope = words[KT_RUBY_FRAME_SCOPE / 8];
    work->next += work->layout.frame_size;
    work->pc = words[KT_RUBY_FRAME_PC / 8];
    work->sequence = words[KT_RUBY_FRAME_SEQUENCE / 8];
    work->flags = window_holds(&work->scopes, scope - SCOPE_BEHIND, sizeof(work->scope))
                      ? ruby_copy_scope(work, scope)
                      : ruby_read_scope(scratch, work, scope, true);

    /* A top frame with no pc stands for an extension that is being loaded. */
    const __u64 type = work->flags & KT_RUBY_SCOPE_TYPE;
    if (type == KT_RUBY_SCOPE_DUMMY || type == KT_RUBY_SCOPE_C_BLOCK ||
        (type == KT_RUBY_SCOPE_TOP && !work->pc))
        return true;
    if (type == KT_RUBY_SCOPE_C_METHOD)
        work->pc = work->sequence = 0;

    const __u64 kind = work->flags & (KT_RUBY_SCOPE_TYPE | KT_RUBY_SCOPE_IS_DEFINED);
    __u64 key =
        walk_mix(shortcut_key(scratch, work->pc, work->sequence ^ kind << 32), work->scope[0]);
    /* The program's own code is run as an eval just above the stack's dummy frame, in no method. */
    const bool is_main = type == KT_RUBY_SCOPE_EVAL && work->next + work->layout.frame_size >= end;
    if (!(work->flags & KT_RUBY_SCOPE_IS_OUTERMOST) && !is_main)
        key = ruby_mix_outer_scopes(scratch, work, key);

    const __u64 frame = shortcut_get(work->era, key) ?: ruby_find_frame(scratch, work, scope, key);
    if (!frame)
        return true;
    if (!listing_add(scratch, frame, scratch->listing.calls))
        return false;
    if (work->flags & KT_RUBY_SCOPE_ENDS_CALL) {
        scratch->listing.calls++;
        work->may_wait |= scratch->listing.count == 1;
    }
    return true;
}

/*
 * What a running frame points to can be freed or moved only by a collection that has yet to finish
 * its marking. So an era lasts from the end of one marking to the start of the next.
 */
GLOBAL __u64 ruby_era(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work || !work->layout.vm)
        return NO_ERA;

    const struct kt_ruby_layout *layout = &work->layout;
    const __u64 key = note_key(scratch, NOTE_HEAP, work->bias);
    __u64 heap = note_get(key).first;
    if (!heap) {
        heap = user_word(scratch, user_word(scratch, work->bias + layout->vm) + layout->vm_heap);
        note_put(key, heap, 0);
    }

    /* The window is not in use yet. */
    struct window *window = &work->frames;
    if (!heap || !window_fill(scratch, window, heap, heap + layout->heap_collections + 8) ||
        *window_at(window, heap + layout->heap_flags) >> layout->heap_flags % 8 * 8 &
            KT_RUBY_HEAP_IS_CHANGING)
        return NO_ERA;
    return era_of(scratch, 0, *window_at(window, heap + layout->heap_collections));
}

static long ruby_count_call(__u32 index, struct context *context)
{
    const struct scratch *scratch = context->scratch;
    __u64 at = index;

    WALK_PIN(at);
    if (at >= KT_MAX_FRAMES)
        return 1;

    const __u64 offset = scratch->walk.stack.frames[at] - scratch->listing.evaluator_file;
    context->work->native_calls +=
        offset - scratch->listing.evaluator[0].start < scratch->listing.evaluator[0].size;
    return 0;
}

static long ruby_renumber_frame(__u32 index, struct context *context)
{
    struct kt_listed_frame *frame = &context->scratch->listing.frames[index % KT_MAX_LISTED_FRAMES];

    frame->anchor -= !!frame->anchor;
    return 0;
}

static __always_inline void runtime_list(struct scratch *scratch, struct work *work, __u64 bias)
{
    const __u64 block = tls_block(scratch, &work->layout.tls, bias);
    struct context context = {scratch, work};

    work->bias = bias;
    work->context = block ? user_word(scratch, block + work->layout.context_in_tls) : 0;
    if (!work->context ||
        !user_read(scratch, work->object, KT_RUBY_CONTEXT_FRAME + 8, work->context))
        return;
    work->stack = FIELD_WORD(work->object, KT_RUBY_CONTEXT_STACK);
    work->stack_end = work->stack + 8 * FIELD_WORD(work->object, KT_RUBY_CONTEXT_STACK_WORDS);
    work->next = work->innermost = FIELD_WORD(work->object, KT_RUBY_CONTEXT_FRAME);
    /* The thread or the fiber is being made or destroyed. */
    if (!work->stack || work->next < work->stack || work->next >= work->stack_end)
        return;
    function_forget_parts(&work->draft);
    work->era = ruby_era(scratch, work);
    work->frames.size = work->scopes.size = work->last_frame = 0;
    work->may_wait = false;
    chain_follow(scratch, work, MAX_STEPS);
    if (work->next < work->stack_end)
        scratch->listing.cut_short = true;

    /* C pushes a frame before it calls the evaluator. Until then the frame goes with its caller. */
    if (work->may_wait && scratch->walk.stack.end == KT_WALK_ROOT && !scratch->listing.cut_short) {
        work->native_calls = 0;
        bpf_loop(scratch->walk.stack.depth, ruby_count_call, &context, 0);
        if (work->native_calls < scratch->listing.calls) {
            bpf_loop(scratch->listing.count, ruby_renumber_frame, &context, 0);
            scratch->listing.calls--;
        }
    }
    if (!scratch->listing.calls)
        scratch->listing.calls = 1;
}

/* Whether an address is in Ruby's own code, just after a call through a register or memory. */
GLOBAL int ruby_may_call_jit(struct scratch *scratch, struct work *work, __u64 address)
{
    if (!scratch || !work ||
        address - work->bias - work->layout.code_start >= work->layout.code_size)
        return 0;

    const __u64 code = user_word(scratch, address - 8);
    return (code >> 48 & 0xf8ff) == 0xd0ff || (code >> 40 & 0xf8ff) == 0x50ff ||
           (code >> 16 & 0xf8ff) == 0x90ff;
}

/*
 * YJIT's methods jump to each other, so all that one entry runs share one native frame. It holds
 * nothing but a few saved registers, and so the first return address in it is the real one.
 */
static __always_inline void ruby_leave_yjit(struct scratch *scratch, struct work *work)
{
    struct kt_walk *walk = &scratch->walk;

#pragma nounroll
    for (__u64 offset = 0; offset < MAX_YJIT_FRAME; offset += 8) {
        const __u64 at = walk->sp + offset;
        if (!stack_read(scratch, at, &walk->found))
            return;
        if (!ruby_may_call_jit(scratch, work, walk->found))
            continue;

        /* YJIT leaves the frame pointer alone, unless it was asked to keep one. */
        const bool framed = walk->fp == at - 8;
        if (offset == USUAL_YJIT_FRAME && !framed) {
            note_put(note_key(scratch, NOTE_USUAL_FRAME, 0), work->bias + work->layout.code_start,
                     work->layout.code_size << 32 | offset);
            note_put(note_key(scratch, NOTE_USUAL_FRAME, walk->found), true, 0);
        }
        walk_arrive(walk, walk->found, at + 8, framed ? user_word(scratch, walk->fp) : walk->fp);
        return;
    }
}

/*
 * ZJIT's methods call each other. Their frames may hold stale addresses, but keep the frame
 * pointer. This follows the one in work->record[0].
 */
static long ruby_leave_zjit_frame(__u32 index, struct context *context)
{
    struct scratch *scratch = context->scratch;
    struct work *work = context->work;
    const __u64 frame = work->record[0];

    if (!user_read(scratch, work->record, 16, frame))
        return 1;
    if (work->record[1] - work->bias - work->layout.code_start >= work->layout.code_size)
        return 0;
    if (ruby_may_call_jit(scratch, work, work->record[1]))
        walk_arrive(&scratch->walk, work->record[1], frame + 16, work->record[0]);
    return 1;
}

/* Compiled code gets no frame of its own, since its methods are listed. */
static __always_inline void runtime_step(struct scratch *scratch, struct work *work, __u64 bias)
{
    struct context context = {scratch, work};

    work->bias = bias;
    work->record[0] = scratch->walk.fp;
    if (work->layout.zjit_entry && user_word(scratch, bias + work->layout.zjit_entry))
        bpf_loop(KT_MAX_FRAMES, ruby_leave_zjit_frame, &context, 0);
    else
        ruby_leave_yjit(scratch, work);
}
