/* CPython's stage: finds the sampled thread's state in each interpreter, and lists its frames. */
#include "runtime/functions.h"
#include "runtime/shortcuts.h"
#include "runtime/window.h"

#include "python_format.h"

#define MAX_THREADS 4096
#define MAX_INTERPRETERS 64
/* Interpreters that have called each other on one thread. */
#define MAX_NESTED 4
/* Past the frames that are kept, the walk goes on to find where those belong among the native. */
#define MAX_STEPS 1536
/* pthread_self() is the thread pointer, or less than this below it. */
#define THREAD_ID_SLACK 4096
/* A frame that lies less than this below the one before is taken to be on the same stack. */
#define USUAL_FRAME_BYTES 1024
#define OBJECT_WORDS 32

enum {
    NOTE_THREAD_STATE = NOTE_RUNTIME_OWN,
    NOTE_FUNCTION,
};

/* A place in a chain of frames. */
struct cursor {
    __u64 frame, cframe;
};

struct work {
    struct kt_python_layout layout;
    __u64 interpreter, thread;
    struct cursor at;
    bool is_one_of_several; /* interpreters in the process */
    __u64 nested_count;
    struct {
        struct cursor innermost;
        __u64 anchor;
    } nested[MAX_NESTED];
    __u64 unanchored;       /* the first listed frame that has no anchor yet */
    __u64 code_address, id; /* of the code object in `code` */
    __u64 file, file_hash;  /* of the name of its file */
    __u64 last_frame;       /* the address of the one in `frame`; 0 at the start of a chain */
    __u64 frame[WINDOW_FRAME_WORDS];
    __u64 code[32];
    __u64 object[OBJECT_WORDS]; /* a thread state; or a string or bytes, from its length on */
    struct window window;
    struct function_draft draft;
};

#define RUNTIME_KIND KT_RUNTIME_PYTHON
#define RUNTIME_NAME python
#define RUNTIME_LISTS
#include "runtime/stage.h"

#include "runtime/chain.h"

/*
 * Moves work->at to this thread state's innermost frame, if it is the sampled thread's and has one.
 * Python records pthread_self(), which holds in any pid namespace and across fork. The state of a
 * thread that has yet to start has its creator's id, and no frame.
 */
GLOBAL int python_enter_thread(struct scratch *scratch, struct work *work, __u64 thread)
{
    if (!scratch || !work || !thread)
        return 0;

    const struct kt_python_layout *layout = &work->layout;
    if (!user_read_some(scratch, work->object, layout->thread_id + 8ULL, sizeof(work->object),
                        thread) ||
        scratch->thread_pointer - FIELD_WORD(work->object, layout->thread_id) >= THREAD_ID_SLACK)
        return 0;
    work->at.cframe = layout->thread_cframe ? FIELD_WORD(work->object, layout->thread_cframe) : 0;
    work->at.frame = layout->thread_frame
                         ? FIELD_WORD(work->object, layout->thread_frame)
                         : user_word(scratch, work->at.cframe + layout->cframe_frame);
    return work->at.frame != 0;
}

static long python_try_thread(__u32 index, struct context *context)
{
    struct work *work = context->work;

    if (!work->thread || python_enter_thread(context->scratch, work, work->thread))
        return 1;
    work->thread = user_word(context->scratch, work->thread + work->layout.thread_next);
    return 0;
}

/* Sets work->at for work->interpreter. Returns 0 if the sampled thread runs nothing in it. */
GLOBAL int python_find_thread(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work)
        return 0;

    struct context context = {scratch, work};
    const __u64 key =
        note_key(scratch, NOTE_THREAD_STATE, walk_mix(work->interpreter, scratch->thread_pointer));

    work->at.frame = 0;
    if (python_enter_thread(scratch, work, note_get(key).first))
        return 1;
    work->thread = user_word(scratch, work->interpreter + work->layout.interpreter_threads);
    bpf_loop(MAX_THREADS, python_try_thread, &context, 0);
    if (!work->at.frame)
        return 0;
    note_put(key, work->thread, 0);
    return 1;
}

/* Where the characters of a string are, and how large each is. */
struct text {
    __u64 offset;
    __u64 unit; /* 0 if they are not in the string itself */
};

/* Of the string in work->object. */
static __always_inline struct text python_text(const struct work *work)
{
    const struct kt_python_layout *layout = &work->layout;
    const __u32 state = FIELD_U32(work->object, layout->string_state - layout->object_length) >>
                        layout->string_kind_bit % 32;
    const __u64 unit = state & 7, compact = state & 8, ascii = state & 16;

    return (struct text){ascii ? layout->ascii_text : layout->wide_text,
                         compact && (unit == 1 || unit == 2 || unit == 4) ? unit : 0};
}

static __always_inline void python_add_string(struct scratch *scratch, struct work *work,
                                              __u64 part, __u64 address)
{
    user_read(scratch, work->object, 24, address + work->layout.object_length);

    const struct text text = python_text(work);
    if (text.unit)
        function_part(scratch, &work->draft, FUNCTION_PART(part, text.unit), address + text.offset,
                      work->object[0] * text.unit);
    else
        work->draft.unreadable = true;
}

/* The id of the code object in work->code. */
GLOBAL __u64 python_draft_function(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work)
        return KT_UNKNOWN_FUNCTION;

    const struct kt_python_layout *layout = &work->layout;
    const __u64 lines = FIELD_WORD(work->code, layout->code_lines);
    struct function_draft *draft = &work->draft;
    function_begin(draft);
    draft->record.numbers[KT_PYTHON_FIRST_LINE] = FIELD_U32(work->code, layout->code_first_line);
    draft->record.numbers[KT_PYTHON_LINES_VERSION] =
        layout->minor_version < 11 ? layout->minor_version : 11;
    python_add_string(scratch, work, KT_PYTHON_FILE, FIELD_WORD(work->code, layout->code_file));
    python_add_string(scratch, work, KT_PYTHON_NAME, FIELD_WORD(work->code, layout->code_name));
    function_part(scratch, draft, FUNCTION_PART(KT_PYTHON_LINES, KT_PART_TABLE),
                  lines + layout->bytes_contents,
                  user_word(scratch, lines + layout->object_length));
    return function_finish(scratch, draft, RUNTIME_KIND);
}

/*
 * Hashes a string, or else bytes, with its header, which as a rule takes one read. Of long bytes it
 * takes the place and the start, as function_part does. It is 0 for a long string, or on failure.
 */
GLOBAL __u64 python_hash_object(struct scratch *scratch, struct work *work, __u64 object,
                                __u64 is_string)
{
    if (!scratch || !work)
        return 0;

    const struct kt_python_layout *layout = &work->layout;
    const __u64 start = object + layout->object_length, room = sizeof(work->object);
    /* The next page may not be there, and a read that fails is slow. */
    const __u64 in_page = KT_STACK_PAGE - start % KT_STACK_PAGE, header = is_string ? 24 : 16;
    const __u64 read = in_page >= room ? room : in_page > header ? in_page : header;
    if (!user_read_some(scratch, work->object, read, room, start))
        return 0;

    const struct text text =
        is_string ? python_text(work) : (struct text){layout->bytes_contents, 1};
    const __u64 whole =
        (text.offset - layout->object_length + work->object[0] * text.unit + 7) & -8ULL;
    const __u64 size = whole < room ? whole : room;
    if (!text.unit || (is_string && whole > room) ||
        (size > read && !user_read_some(scratch, work->object, size, room, start)))
        return 0;

    __u64 hash = object;
#pragma nounroll
    for (__u64 i = 0; i < OBJECT_WORDS && 8 * i < size; i++)
        hash = walk_mix(hash, work->object[i]);
    return hash;
}

/* The id of the code object in work->code, after a look at its name, its file and its lines. */
static __always_inline __u64 python_check_function(struct scratch *scratch, struct work *work)
{
    const struct kt_python_layout *layout = &work->layout;

    if (FIELD_WORD(work->code, layout->code_file) != work->file) {
        work->file = FIELD_WORD(work->code, layout->code_file);
        work->file_hash = python_hash_object(scratch, work, work->file, true);
    }

    const __u64 name =
        python_hash_object(scratch, work, FIELD_WORD(work->code, layout->code_name), true);
    const __u64 lines =
        python_hash_object(scratch, work, FIELD_WORD(work->code, layout->code_lines), false);
    const __u64 key =
        note_key(scratch, NOTE_FUNCTION,
                 walk_mix(walk_mix(name, lines),
                          work->file_hash + FIELD_U32(work->code, layout->code_first_line)));
    const bool has_key = name && lines && work->file_hash;
    const __u64 known = has_key ? frame_recall(scratch, key) : 0;
    if (known)
        return KT_FRAME_FUNCTION(known);

    const __u64 id = python_draft_function(scratch, work);
    if (has_key)
        frame_remember(scratch, key, runtime_frame(id, 0));
    return id;
}

/* Reads a code object, and sets its id. Returns 0 if it cannot be read. */
GLOBAL int python_read_code(struct scratch *scratch, struct work *work, __u64 address)
{
    if (!scratch || !work)
        return 0;

    const struct kt_python_layout *layout = &work->layout;
    if (!user_read_some(scratch, work->code, layout->code_size, sizeof(work->code), address))
        return 0;
    work->code_address = address;

    /* A new interpreter numbers its code afresh, but the one before it has unmapped its stack. */
    const __u32 serial =
        layout->minor_version < 12
            ? 0
            : FIELD_U32(work->code, layout->code_first_line + KT_PYTHON_SERIAL_AFTER_LINE);
    const __u64 era = serial && !work->is_one_of_several
                          ? era_of(scratch, scratch->mappings_owner, serial)
                          : NO_ERA;
    const __u64 key = shortcut_key(scratch, address, FIELD_WORD(work->code, layout->code_file));
    work->id = era == NO_ERA ? KT_UNKNOWN_FUNCTION : KT_FRAME_FUNCTION(shortcut_get(era, key));
    if (work->id == KT_UNKNOWN_FUNCTION) {
        work->id = python_check_function(scratch, work);
        shortcut_put(era, key, runtime_frame(work->id, 0));
    }
    return 1;
}

/* The number of the instruction that the frame in work->frame is at; -1 before its first. */
static __always_inline __s64 python_position(struct scratch *scratch, struct work *work)
{
    const struct kt_python_layout *layout = &work->layout;

    if (layout->minor_version < 11) {
        const __s32 last = FIELD_U32(work->frame, layout->frame_instruction);
        return layout->minor_version == 9 ? last >> 1 : last;
    }

    const __u64 copy = layout->frame_copy ? FIELD_U32(work->frame, layout->frame_copy) : 0;
    const __u64 first = copy ? user_word(scratch, FIELD_WORD(work->code, layout->code_copies) +
                                                      KT_PYTHON_COPIES_AT + 8 * copy)
                             : work->code_address + layout->code_size;
    return (__s64)(FIELD_WORD(work->frame, layout->frame_instruction) - first) >> 1;
}

/* Lists the frame in work->frame. Returns 0 if it makes no sense. */
static __always_inline int python_add_frame(struct scratch *scratch, struct work *work)
{
    const struct kt_python_layout *layout = &work->layout;
    /* From 3.14 the low bits of a reference are flags. */
    const __u64 code = FIELD_WORD(work->frame, layout->frame_code) & ~3ULL;

    if (scratch->listing.cut_short)
        return 1;
    if (!code || (code != work->code_address && !python_read_code(scratch, work, code)))
        return 0;

    const __s64 position = python_position(scratch, work);
    if (layout->minor_version >= 11) {
        if (position < -1 || position > (__s64)FIELD_WORD(work->code, layout->object_length))
            return 0;
        /* Python's own tracebacks also leave out a frame that has not begun, and its trampolines.
         */
        if (position < FIELD_U32(work->code, layout->code_first_traceable) &&
            FIELD_U8(work->frame, layout->frame_owner) != KT_PYTHON_OWNED_BY_GENERATOR)
            return 1;
    }
    listing_add(scratch, runtime_frame(work->id, position < 0 ? 0 : position), 0);
    return 1;
}

/*
 * Fills work->frame. From 3.11 most frames lie one after another, but those of generators, and
 * those on the C stack, are not worth moving the window for.
 */
static __always_inline bool python_read_frame(struct scratch *scratch, struct work *work)
{
    const __u64 at = work->at.frame, size = work->layout.frame_size, last = work->last_frame;
    const bool is_stacked = work->layout.frame_owner && (!last || last - at < USUAL_FRAME_BYTES);

    work->last_frame = at;
    if (!window_holds(&work->window, at, size) &&
        !(is_stacked && window_fill_down(scratch, &work->window, at, size, 0)))
        return user_read_some(scratch, work->frame, size, sizeof(work->frame), at);
    __builtin_memcpy(work->frame, window_at(&work->window, at), sizeof(work->frame));
    return true;
}

static __always_inline bool python_is_on_c_stack(const struct work *work)
{
    return work->layout.frame_owner &&
           FIELD_U8(work->frame, work->layout.frame_owner) >= KT_PYTHON_FIRST_C_OWNER;
}

/* One call of the C evaluator has run the frames that have no anchor yet. */
static __always_inline void python_anchor(struct scratch *scratch, struct work *work, __u64 anchor)
{
    listing_anchor(scratch, work->unanchored, anchor);
    work->unanchored = scratch->listing.count;
}

static __always_inline bool chain_step(struct scratch *scratch, struct work *work)
{
    if (!python_read_frame(scratch, work))
        return false;

    const struct kt_python_layout *layout = &work->layout;
    const __u64 previous = FIELD_WORD(work->frame, layout->frame_previous);
    if (python_is_on_c_stack(work)) {
        python_anchor(scratch, work, work->at.frame);
    } else if (!python_add_frame(scratch, work)) {
        return false;
    } else if (layout->minor_version == 9) {
        /* It keeps nothing on the C stack, but calls the evaluator for every frame. */
        python_anchor(scratch, work, scratch->listing.calls++);
    } else if (layout->minor_version == 10 ||
               (layout->frame_is_entry && FIELD_U8(work->frame, layout->frame_is_entry))) {
        python_anchor(scratch, work, work->at.cframe);
        if (previous)
            work->at.cframe = user_word(scratch, work->at.cframe + layout->cframe_previous);
    }
    work->at.frame = previous;
    return previous && !(scratch->listing.cut_short && work->unanchored == KT_MAX_LISTED_FRAMES);
}

static long python_seek_c_stack(__u32 index, struct context *context)
{
    struct work *work = context->work;

    if (!python_read_frame(context->scratch, work) || python_is_on_c_stack(work))
        return 1;
    work->at.frame = FIELD_WORD(work->frame, work->layout.frame_previous);
    return 0;
}

/* Adds work->interpreter to work->nested, if the sampled thread runs something in it. */
GLOBAL int python_note_nested(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work || !python_find_thread(scratch, work))
        return 0;

    struct context context = {scratch, work};
    const struct cursor innermost = work->at;
    if (!innermost.cframe && work->layout.frame_owner)
        bpf_loop(MAX_STEPS, python_seek_c_stack, &context, 0);

    const __u64 index = work->nested_count++ % MAX_NESTED;
    work->nested[index].innermost = innermost;
    /* 3.9 gives no sign, but a newer interpreter, which comes first, is seldom the caller. */
    work->nested[index].anchor = innermost.cframe           ? innermost.cframe
                                 : work->layout.frame_owner ? work->at.frame
                                                            : index;
    return 0;
}

static long python_next_interpreter(__u32 index, struct context *context)
{
    struct work *work = context->work;

    python_note_nested(context->scratch, work);
    work->interpreter =
        user_word(context->scratch, work->interpreter + work->layout.interpreter_next);
    return !work->interpreter || work->nested_count >= MAX_NESTED ? 1 : 0;
}

/* Moves work->at to the chain that is innermost on the C stack, of those that are left. */
GLOBAL int python_enter_nested(struct work *work)
{
    __u64 best = 0;

    if (!work)
        return 0;
#pragma unroll
    for (__u64 i = 1; i < MAX_NESTED; i++)
        if (i < work->nested_count && work->nested[i].anchor < work->nested[best].anchor)
            best = i;
    work->at = work->nested[best].innermost;
    work->nested[best].anchor = ~0ULL;
    return 0;
}

static __always_inline void runtime_list(struct scratch *scratch, struct work *work, __u64 bias)
{
    struct context context = {scratch, work};

    work->code_address = work->file = work->unanchored = work->nested_count = 0;
    work->file_hash = work->window.size = 0;
    user_read(scratch, work->object, 16, bias + work->layout.interpreters);
    work->interpreter = work->object[0];
    if (!work->interpreter)
        return;

    const bool several = work->interpreter != work->object[1];
    work->is_one_of_several = several;
    if (several)
        bpf_loop(MAX_INTERPRETERS, python_next_interpreter, &context, 0);
    else
        work->nested_count = python_find_thread(scratch, work);
#pragma nounroll
    for (__u64 i = 0; i < MAX_NESTED && i < work->nested_count; i++) {
        if (several)
            python_enter_nested(work);
        work->last_frame = 0;
        chain_follow(scratch, work, MAX_STEPS);
        if (work->at.frame)
            scratch->listing.cut_short = true;
    }
}
