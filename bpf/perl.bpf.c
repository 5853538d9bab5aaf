/*
 * Perl's stage. A frame is a context that is a sub's or an eval's, with the statement that was
 * running in it: the interpreter's own for the innermost, and for each other the one that the
 * context inside it saved.
 */
#include "runtime/functions.h"
#include "runtime/shortcuts.h"
#include "runtime/tls.h"
#include "runtime/window.h"

#include "perl_format.h"

/* Blocks and loops are contexts too. */
#define MAX_STEPS 4096
#define LINE_BASE_STEP (1U << (KT_POSITION_BITS - 1))

enum {
    NOTE_FRAME = NOTE_RUNTIME_OWN,
};

struct work {
    struct kt_perl_layout layout;
    __u64 interpreter, era;
    __u64 statement;
    __u64 stack, contexts;
    __s64 index;       /* of the next context in `stack` */
    bool call_is_over; /* the last frame was the outermost of one call of the evaluator */
    __u64 last_key, last_frame;
    struct window window;
    __u64 body[16];
    struct function_draft draft;
};

#define RUNTIME_KIND KT_RUNTIME_PERL
#define RUNTIME_NAME perl
#define RUNTIME_LISTS
#include "runtime/stage.h"

#include "runtime/chain.h"

/* Copies the first `size` bytes of a value's body to work->body. */
static __always_inline void perl_read_body(struct scratch *scratch, struct work *work, __u64 value,
                                           __u32 size)
{
    if (!user_read(scratch, work->body, size, user_word(scratch, value)))
        work->draft.unreadable = true;
}

static __always_inline void perl_add_name(struct scratch *scratch, struct work *work,
                                          enum kt_perl_part part, __u64 name)
{
    const __u32 length = user_word(scratch, name) >> 8 * KT_PERL_NAME_LENGTH;
    __u8 flags;

    if (!user_read(scratch, &flags, 1, name + KT_PERL_NAME_TEXT + length + 1) || !length)
        work->draft.unreadable = true;
    else
        function_part(
            scratch, &work->draft,
            FUNCTION_PART(part, flags & KT_PERL_NAME_IS_UTF8 ? KT_PART_UTF8 : KT_PART_LATIN1),
            name + KT_PERL_NAME_TEXT, length);
}

static __always_inline void perl_add_sub(struct scratch *scratch, struct work *work, __u64 sub)
{
    perl_read_body(scratch, work, sub, KT_PERL_SUB_FLAGS + 4);

    __u64 name = FIELD_WORD(work->body, KT_PERL_SUB_GLOB);
    __u64 package = FIELD_WORD(work->body, KT_PERL_SUB_PACKAGE);
    if (!(FIELD_U32(work->body, KT_PERL_SUB_FLAGS) & KT_PERL_SUB_HAS_NAME)) {
        perl_read_body(scratch, work, name, KT_PERL_GLOB_PACKAGE + 8);
        name = FIELD_WORD(work->body, KT_PERL_GLOB_NAME);
        package = FIELD_WORD(work->body, KT_PERL_GLOB_PACKAGE);
    }
    perl_add_name(scratch, work, KT_PERL_NAME, name);
    if (!package || function_repeat_part(&work->draft, KT_PERL_PACKAGE, package))
        return;
    perl_read_body(scratch, work, package, KT_PERL_PACKAGE_NAME_COUNT + 4);
    name = FIELD_WORD(work->body, KT_PERL_PACKAGE_NAME);
    if (FIELD_U32(work->body, KT_PERL_PACKAGE_NAME_COUNT))
        name = user_word(scratch, name);
    perl_add_name(scratch, work, KT_PERL_PACKAGE, name);
}

/* The length of a string that ends in a NUL, up to the most that a part takes; 0 if unreadable. */
GLOBAL __u64 perl_measure(struct scratch *scratch, struct work *work, __u64 text)
{
    if (!scratch || !work)
        return 0;

    /* A blocked task's memory is copied in whole pages, and the next may not be there. */
    __u64 length = 0;
#pragma unroll
    for (int page = 0; page < 2; page++) {
        const __u64 left = KT_STACK_PAGE - (text + length) % KT_STACK_PAGE;
        const void *from = user_pointer(scratch, text + length, left);
        const long size = bpf_probe_read_user_str(work->draft.slack, KT_STACK_PAGE + 1, from);
        if (size <= 0) {
            work->draft.unreadable = true;
            return 0;
        }
        if (size <= left || !scratch->foreign)
            return length + size - 1;
        length += left;
    }
    return length;
}

/* The frame of the statement in work->body. `sub` is 0 unless the type is KT_PERL_IN_SUB. */
static __always_inline __u64 perl_draft_frame(struct scratch *scratch, struct work *work,
                                              __u64 type, __u64 sub)
{
    struct function_draft *draft = &work->draft;
    const __u32 line = FIELD_U32(work->body, KT_PERL_STATEMENT_LINE);
    const __u64 file = FIELD_WORD(work->body, KT_PERL_STATEMENT_FILE);
    function_begin(draft);
    draft->record.numbers[KT_PERL_FRAME_TYPE] = type;
    draft->record.numbers[KT_PERL_LINE_BASE] = line - line % LINE_BASE_STEP;
    if (file && !function_repeat_part(draft, KT_PERL_FILE, file))
        function_part(scratch, draft, FUNCTION_PART(KT_PERL_FILE, KT_PART_UTF8), file,
                      perl_measure(scratch, work, file));
    if (type == KT_PERL_IN_SUB)
        perl_add_sub(scratch, work, sub);
    return runtime_frame(function_finish(scratch, draft, RUNTIME_KIND), line % LINE_BASE_STEP);
}

/* The frame at work->statement. Its serial number tells it from any that had its memory before. */
GLOBAL __u64 perl_find_frame(struct scratch *scratch, struct work *work, __u64 type, __u64 sub,
                             __u64 shortcut)
{
    if (!scratch || !work)
        return 0;
    /* Recursion repeats a frame, and no memory is reused during a sample. */
    if (shortcut == work->last_key)
        return work->last_frame;
    if (!user_read(scratch, work->body, KT_PERL_STATEMENT_SERIAL + 4, work->statement))
        return runtime_frame(KT_UNKNOWN_FUNCTION, 0);

    __u64 key = walk_mix(shortcut, FIELD_WORD(work->body, KT_PERL_STATEMENT_FILE));
    key = note_key(scratch, NOTE_FRAME,
                   walk_mix(key, (__u64)FIELD_U32(work->body, KT_PERL_STATEMENT_SERIAL) << 32 |
                                     FIELD_U32(work->body, KT_PERL_STATEMENT_LINE)));

    __u64 frame = frame_recall(scratch, key);
    if (!frame) {
        frame = perl_draft_frame(scratch, work, type, sub);
        frame_remember(scratch, key, frame);
    }
    /* The statement that is being compiled lies in the interpreter, and its line moves on. */
    if (work->statement - work->interpreter >= work->layout.interpreter_serial)
        shortcut_put(work->era, shortcut, frame);
    work->last_key = shortcut;
    return work->last_frame = frame;
}

/* Lists a frame at work->statement. False if the listing is full. */
static __always_inline bool perl_add_frame(struct scratch *scratch, struct work *work, __u64 type,
                                           __u64 sub)
{
    const __u64 key = shortcut_key(scratch, work->statement, sub + type);
    const __u64 frame =
        shortcut_get(work->era, key) ?: perl_find_frame(scratch, work, type, sub, key);

    work->call_is_over = false;
    return listing_add(scratch, frame, scratch->listing.calls);
}

static __always_inline void perl_end_call(struct scratch *scratch, struct work *work)
{
    scratch->listing.calls += !work->call_is_over;
    work->call_is_over = true;
}

GLOBAL int perl_enter_stack(struct scratch *scratch, struct work *work, __u64 stack)
{
    if (!scratch || !work)
        return 0;

    const bool read = user_read(scratch, work->body, KT_PERL_STACK_TOP + 4, stack);
    work->contexts = FIELD_WORD(work->body, KT_PERL_STACK_CONTEXTS);
    work->stack = FIELD_WORD(work->body, KT_PERL_STACK_PREVIOUS);
    work->index = read ? (__s32)FIELD_U32(work->body, KT_PERL_STACK_TOP) : -1;
    return 0;
}

static __always_inline bool chain_step(struct scratch *scratch, struct work *work)
{
    if (work->index < 0) {
        if (!work->stack)
            return false;
        /* C began this stack, and the evaluator that runs it, even if only for a sort's block. */
        perl_end_call(scratch, work);
        work->call_is_over = false;
        perl_enter_stack(scratch, work, work->stack);
        return true;
    }

    const __u64 context = work->contexts + work->index * work->layout.context_size;
    if (!window_cover(scratch, &work->window, context, KT_PERL_CONTEXT_SUB + 8, work->contexts))
        return false;
    work->index--;

    const __u64 *words = window_at(&work->window, context);
    const __u8 flags = words[0], type = flags & KT_PERL_TYPE_MASK;
    const bool is_sub = type == KT_PERL_TYPE_SUB && !(flags & KT_PERL_SUB_IS_FAKE);
    if (!is_sub && (type != KT_PERL_TYPE_EVAL || flags & KT_PERL_EVAL_IS_BLOCK))
        return true;
    if (!perl_add_frame(scratch, work, is_sub ? KT_PERL_IN_SUB : KT_PERL_IN_EVAL,
                        is_sub ? words[KT_PERL_CONTEXT_SUB / 8] : 0))
        return false;
    if (!words[KT_PERL_CONTEXT_RETURN / 8] || (is_sub && flags & KT_PERL_SUB_IS_MULTICALL))
        perl_end_call(scratch, work);
    work->statement = words[KT_PERL_CONTEXT_CALLER / 8];
    return true;
}

/*
 * Only compiling puts a new statement in an old one's memory. Each thread has an interpreter that
 * counts for itself, and a later thread may get the same address for its own.
 */
static __always_inline __u64 perl_era(const struct scratch *scratch, const struct work *work)
{
    const __u64 offset = work->layout.interpreter_serial;
    const __u32 serial =
        offset ? *window_at(&work->window, work->interpreter + offset) >> offset % 8 * 8 : 0;

    return serial ? era_of(scratch, walk_mix(work->interpreter, bpf_get_current_pid_tgid()), serial)
                  : NO_ERA;
}

static __always_inline void runtime_list(struct scratch *scratch, struct work *work, __u64 bias)
{
    const struct kt_perl_layout *layout = &work->layout;
    const __u64 block = tls_block(scratch, &layout->tls, bias);
    const __u64 used = layout->interpreter_serial ?: KT_PERL_INTERPRETER_STACK;
    struct window *window = &work->window;

    /* Until the contexts need it, the window holds the start of the interpreter. */
    work->interpreter = block ? user_word(scratch, block + layout->interpreter_in_tls) : 0;
    if (!work->interpreter ||
        !window_fill(scratch, window, work->interpreter, work->interpreter + used + 8))
        return;
    function_forget_parts(&work->draft);
    work->era = perl_era(scratch, work);
    work->last_key = 0;
    work->call_is_over = false;
    work->statement = FIELD_WORD(window->words, KT_PERL_INTERPRETER_STATEMENT);
    perl_enter_stack(scratch, work, FIELD_WORD(window->words, KT_PERL_INTERPRETER_STACK));
    /* The interpreter is being made or destroyed. */
    if (!work->statement || !work->contexts)
        return;
    chain_follow(scratch, work, MAX_STEPS);
    if (work->index >= 0 || work->stack || !perl_add_frame(scratch, work, KT_PERL_IN_MAIN, 0))
        scratch->listing.cut_short = true;
    perl_end_call(scratch, work);
}
