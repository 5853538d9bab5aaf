/* Walks CPython's frames. The process may be anywhere, so every pointer in it is only a claim. */
#ifndef KT_BPF_SAMPLE_PYTHON_H
#define KT_BPF_SAMPLE_PYTHON_H

#include "python_format.h"
#include "sample/state.h"
#include "thread.h"

#define PYTHON_MAX_THREADS 4096
/* Past the frames that are kept, the walk goes on to find where those belong among the native. */
#define PYTHON_MAX_STEPS 1280
#define PYTHON_CACHED_THREADS 4096
#define PYTHON_FRAME_BYTES 72
#define PYTHON_OBJECT_BYTES 256
#define PYTHON_UNANCHORED (~0ULL - 1)
#define PYTHON_SMALLEST_PAGE 4096

struct python_part {
    __u64 address, size;
};

struct python_walk {
    struct kt_python_layout layout;
    __u64 thread_pointer;
    __u64 interpreter, thread, cframe, frame;
    __u64 code_address, hash; /* of the code object in `code` */
    __u64 unanchored;         /* the first frame that has no anchor yet */
    struct python_part parts[KT_PYTHON_PART_COUNT];
    __u64 frame_words[16];
    __u64 code[PYTHON_OBJECT_BYTES / 8];
    __u64 object[2 * PYTHON_OBJECT_BYTES / 8];
    struct kt_python_code record;
};

/* One for samples, and one for the switch program, which a sample can interrupt. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 2);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct python_walk));
} python_walks SEC(".maps");

/* Thread states, by a hash of the thread's id. Each is checked before it is believed. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, PYTHON_CACHED_THREADS);
    __type(key, __u32);
    __type(value, __u64);
} python_threads SEC(".maps");

struct python_context {
    struct scratch *scratch;
    struct python_walk *python;
};

/* Fields of a copied struct. The masks are for the verifier. */
#define PYTHON_WORD(words, offset) ((words)[(offset) / 8 % (sizeof(words) / 8)])
#define PYTHON_INT(words, offset) ((__u32)(PYTHON_WORD(words, offset) >> ((offset)&4) * 8))
#define PYTHON_BYTE(words, offset) ((__u8)(PYTHON_WORD(words, offset) >> ((offset)&7) * 8))

/* 0 if it cannot be read. */
static __always_inline __u64 python_read(__u64 address)
{
    __u64 word;

    bpf_probe_read_user(&word, sizeof(word), (void *)address);
    return word;
}

/*
 * Starts at this thread state's innermost frame, if it is the current thread's and has one. Python
 * records pthread_self(), which is the thread pointer or just below it, whatever the pid namespace
 * and across fork. The state of a thread that has yet to start has its creator's id, and no frame.
 */
__noinline int python_enter_thread(struct python_walk *python, __u64 thread)
{
    if (!python || !thread)
        return 0;

    const struct kt_python_layout *layout = &python->layout;
    if (python->thread_pointer - python_read(thread + layout->thread_id) >= PYTHON_SMALLEST_PAGE)
        return 0;
    python->frame = python->cframe = python_read(thread + layout->thread_frame);
    if (layout->cframe_previous)
        python->frame = python_read(python->cframe + layout->cframe_previous - 8);
    return python->frame != 0;
}

static long python_try_thread(__u32 index, struct python_context *context)
{
    struct python_walk *python = context->python;

    if (!python->thread) {
        if (!python->interpreter)
            return 1;
        python->thread = python_read(python->interpreter + python->layout.interpreter_threads);
        python->interpreter = python_read(python->interpreter + python->layout.interpreter_next);
    }
    if (python_enter_thread(python, python->thread))
        return 1;
    if (python->thread)
        python->thread = python_read(python->thread + python->layout.thread_next);
    return 0;
}

/* Copies the start of an object. What follows a small one may be unmapped, so pages go apart. */
static __always_inline bool python_copy(struct python_walk *python, __u64 address)
{
    __u64 head = PYTHON_SMALLEST_PAGE - address % PYTHON_SMALLEST_PAGE;

    WALK_PIN(head);
    if (head >= PYTHON_OBJECT_BYTES)
        return !bpf_probe_read_user(python->object, PYTHON_OBJECT_BYTES, (void *)address);
    if (bpf_probe_read_user(python->object, head, (void *)address))
        return false;
    bpf_probe_read_user((char *)python->object + head, PYTHON_OBJECT_BYTES,
                        (void *)(address + head));
    return true;
}

/* Finds the contents of a string or a line table, and mixes their size and start into the hash. */
__noinline int python_note_part(struct python_walk *python, __u64 part, __u64 address)
{
    if (!python || part >= KT_PYTHON_PART_COUNT)
        return 0;

    const bool copied = python_copy(python, address);
    const __u64 state = python->object[KT_PYTHON_STRING_STATE_AT / 8];
    __u64 size = copied ? python->object[KT_PYTHON_LENGTH_AT / 8] : 0, start = KT_PYTHON_BYTES_AT;

    if (part < KT_PYTHON_LINES) {
        python->record.character_sizes[part] = KT_PYTHON_CHARACTER_SIZE(state);
        size = state & KT_PYTHON_COMPACT ? size * KT_PYTHON_CHARACTER_SIZE(state) : 0;
        start = state & KT_PYTHON_ASCII ? python->layout.ascii_text : python->layout.wide_text;
    }
    python->parts[part] = (struct python_part){address + start, size};

    __u64 hash = walk_mix(python->hash, size);
#pragma nounroll
    for (__u64 at = 0; at < PYTHON_OBJECT_BYTES - 80 && at < size; at += 8) {
        const __u64 word = PYTHON_WORD(python->object, start + at);
        hash = walk_mix(hash, size - at < 8 ? word << (8 - (size - at)) * 8 : word);
    }
    python->hash = hash;
    return 0;
}

/* Appends a part to the record, and returns how much of that is then in use. */
static __always_inline __u64 python_add_part(struct python_walk *python, enum kt_python_part part,
                                             __u64 used, __u64 limit)
{
    __u64 size = python->parts[part].size;

    WALK_PIN(size);
    if (size > limit)
        size = limit;
    if (bpf_probe_read_user(python->record.parts + used, size, (void *)python->parts[part].address))
        size = 0;
    python->record.sizes[part] = size;
    return used + size;
}

/* Names go out while the process lives, since it may not outlast the drain. */
__noinline int python_announce(struct scratch *scratch, struct python_walk *python)
{
    if (!scratch || !python)
        return 0;

    struct kt_python_code *record = &python->record;
    __u64 used = python_add_part(python, KT_PYTHON_NAME, 0, KT_PYTHON_MAX_TEXT);

    used = python_add_part(python, KT_PYTHON_FILE, used, KT_PYTHON_MAX_TEXT);
    used = python_add_part(python, KT_PYTHON_LINES, used, KT_PYTHON_MAX_LINES);
    record->type = KT_RECORD_RUNTIME;
    record->first_line = PYTHON_INT(python->code, python->layout.code_first_line);
    record->epoch = scratch->context.epoch;
    record->id = python->hash & KT_PYTHON_ID_MASK;
    announce(scratch, python->hash, record, __builtin_offsetof(struct kt_python_code, parts) + used,
             sizeof(*record), false);
    return 0;
}

/* Reads a code object and sets its hash. False if it cannot be read. */
static __always_inline bool python_read_code(struct python_walk *python, __u64 address)
{
    const struct kt_python_layout *layout = &python->layout;

    if (bpf_probe_read_user(python->code, layout->code_instructions % sizeof(python->code),
                            (void *)address))
        return false;
    python->code_address = address;
    python->hash = walk_mix(python->code[KT_PYTHON_LENGTH_AT / 8],
                            (__u64)PYTHON_INT(python->code, layout->code_first_line) << 32);
    python_note_part(python, KT_PYTHON_NAME, PYTHON_WORD(python->code, layout->code_name));
    python_note_part(python, KT_PYTHON_FILE, PYTHON_WORD(python->code, layout->code_file));
    python_note_part(python, KT_PYTHON_LINES, PYTHON_WORD(python->code, layout->code_lines));
    return true;
}

/* Adds the frame in `frame_words` to the sample. Returns 0 if it makes no sense. */
__noinline int python_add_frame(struct scratch *scratch, struct python_walk *python)
{
    if (!scratch || !python)
        return 0;

    const struct kt_python_layout *layout = &python->layout;
    const __u64 code = PYTHON_WORD(python->frame_words, layout->frame_code);
    const __u64 instruction = PYTHON_WORD(python->frame_words, layout->frame_instruction);
    const __s64 index = (__s64)(instruction - code - layout->code_instructions) >> 1;
    __u64 count = scratch->guests.count;

    WALK_PIN(count);
    if (count >= KT_MAX_GUEST_FRAMES) {
        scratch->guests.cut_short = true;
        return 1;
    }
    if (!code || (code != python->code_address && !python_read_code(python, code)) || index < -1 ||
        index > (__s64)python->code[KT_PYTHON_LENGTH_AT / 8])
        return 0;
    /* Python's own tracebacks also leave out a frame that has not begun, and its trampolines. */
    if (index < PYTHON_INT(python->code, layout->code_first_traceable) &&
        PYTHON_BYTE(python->frame_words, layout->frame_owner) != KT_PYTHON_OWNED_BY_GENERATOR)
        return 1;
    if (!was_announced(scratch, python->hash))
        python_announce(scratch, python);
    scratch->guests.frames[count].anchor = PYTHON_UNANCHORED;
    scratch->guests.frames[count].frame =
        (__u64)KT_TAG_GUEST << 62 | (python->hash & KT_PYTHON_ID_MASK) << KT_PYTHON_INDEX_BITS |
        ((__u64)index < KT_PYTHON_NO_INDEX ? index : KT_PYTHON_NO_INDEX);
    scratch->guests.count = count + 1;
    return 1;
}

struct python_anchoring {
    struct kt_guests *guests;
    __u64 first, anchor;
};

static long python_anchor_frame(__u32 index, struct python_anchoring *anchoring)
{
    anchoring->guests->frames[(anchoring->first + index) % KT_MAX_GUEST_FRAMES].anchor =
        anchoring->anchor;
    return 0;
}

/* One call of the C evaluator runs many frames, and keeps something of its own at `anchor`. */
__noinline int python_anchor(struct scratch *scratch, struct python_walk *python, __u64 anchor)
{
    if (!scratch || !python)
        return 0;

    struct python_anchoring anchoring = {&scratch->guests, python->unanchored, anchor};
    bpf_loop(scratch->guests.count - python->unanchored, python_anchor_frame, &anchoring, 0);
    python->unanchored = scratch->guests.count;
    return 0;
}

/* Returns 1 when the walk is over. */
__noinline int python_step(struct scratch *scratch, struct python_walk *python)
{
    if (!scratch || !python ||
        bpf_probe_read_user(python->frame_words, PYTHON_FRAME_BYTES, (void *)python->frame))
        return 1;

    const struct kt_python_layout *layout = &python->layout;
    if (PYTHON_BYTE(python->frame_words, layout->frame_owner) == KT_PYTHON_OWNED_BY_C_STACK) {
        python_anchor(scratch, python, python->frame);
    } else if (!python_add_frame(scratch, python)) {
        return 1;
    } else if (layout->frame_is_entry && PYTHON_BYTE(python->frame_words, layout->frame_is_entry)) {
        python_anchor(scratch, python, python->cframe);
        python->cframe = python_read(python->cframe + layout->cframe_previous);
    }
    python->frame = PYTHON_WORD(python->frame_words, layout->frame_previous);
    return !python->frame ||
           (scratch->guests.cut_short && python->unanchored == KT_MAX_GUEST_FRAMES);
}

static long python_next_frame(__u32 index, struct python_context *context)
{
    return python_step(context->scratch, context->python) != 0;
}

/* `runtime` is the address of _PyRuntime. */
__noinline int python_walk(struct scratch *scratch, __u64 layout, __u64 runtime)
{
    TIME_AS(interpreter);
    if (!scratch || layout >= KT_PYTHON_LAYOUT_COUNT)
        return 0;

    struct task_struct *task = bpf_get_current_task_btf();
    const __u32 which = scratch->slot >= settings.cpu_count;
    const __u32 slot = walk_mix(scratch->context.process, task->pid) % PYTHON_CACHED_THREADS;
    struct python_walk *python = bpf_map_lookup_elem(&python_walks, &which);
    __u64 *cached = bpf_map_lookup_elem(&python_threads, &slot);
    struct python_context context = {scratch, python};

    if (!python || !cached)
        return 0;
    python->layout = kt_python_layouts[layout];
    python->thread_pointer = thread_pointer_of(task);
    python->frame = python->thread = python->code_address = python->unanchored = 0;
    if (!python_enter_thread(python, *cached)) {
        python->interpreter = python_read(runtime + python->layout.runtime_interpreters);
        bpf_loop(PYTHON_MAX_THREADS, python_try_thread, &context, 0);
        if (!python->frame)
            return 0;
        *cached = python->thread;
    }
    bpf_loop(PYTHON_MAX_STEPS, python_next_frame, &context, 0);
    if (python->frame)
        scratch->guests.cut_short = true;
    return 0;
}

#endif
