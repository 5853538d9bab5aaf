/*
 * Finds the compiled code at an address, and the place in a script that an offset in it stands for.
 *
 * A function's current code need not be what a frame of it is running, as after deoptimisation or
 * on-stack replacement. So the code is found from the address alone, by searching back for the
 * header before its instructions.
 */
#ifndef KT_BPF_V8_CODE_H
#define KT_BPF_V8_CODE_H

#include "v8/work.h"

#define HEAP_PAGE (256ULL << 10)
#define CODE_ALIGNMENT 32
#define CODE_NOTE_SPAN 512 /* the bytes of code that share a note of where their header is */
#define CODE_KIND_MASK 15
#define CODE_KIND_REGEXP 3
#define SEARCH_BUDGET (1 << 20)
/* What decoding one entry of a table costs, against scanning one byte. */
#define ENTRY_COST 32
#define MAX_ENTRIES 16384
#define ENTRIES_AT_ONCE 4

/* Sets work->code if `stream` is a header with this map, and its code holds the address. */
GLOBAL int v8_code_open(struct scratch *scratch, struct work *work, __u64 stream, __u64 map,
                        __u64 address)
{
    if (!scratch || !work || !OBJECT_READ(scratch, work->object, stream) || work->object[0] != map)
        return 0;

    const struct kt_v8_layout *layout = &work->layout;
    if (layout->stream_code) {
        const __u64 code = FIELD_WORD(work->object, layout->stream_code);
        if (!OBJECT_READ(scratch, work->object, code) ||
            FIELD_WORD(work->object, layout->code_stream) != stream)
            return 0;
    }

    const __u64 kind = FIELD_U32(work->object, layout->code_flags) & CODE_KIND_MASK;
    work->code = (struct code){
        .start = stream - HEAP_TAG + layout->stream_start,
        .size = FIELD_U32(work->object, layout->code_size),
        .kind = kind > layout->kind_baseline    ? CODE_OPTIMISED
                : kind == layout->kind_baseline ? CODE_BASELINE
                : kind == CODE_KIND_REGEXP      ? CODE_REGEXP
                                                : CODE_OTHER,
        .data = FIELD_WORD(work->object, layout->code_data),
        .positions = FIELD_WORD(work->object, layout->code_positions),
        .is_maglev = kind == layout->kind_baseline + 1 && layout->has_maglev,
    };
    if (address - work->code.start < work->code.size)
        return 1;
    work->code.size = 0;
    return 0;
}

/* Tries work->stream as a header, and moves it back if it is none. */
static long code_scan_step(__u32 index, struct context *context)
{
    struct work *work = context->work;
    const __u64 at = work->stream, offset = at % sizeof(work->block);

    if (at < work->scan_end)
        return 1;
    if (!index || offset >= sizeof(work->block) - CODE_ALIGNMENT) {
        work->search_budget -= sizeof(work->block);
        if (work->search_budget <= 0 ||
            !user_read(context->scratch, work->block, sizeof(work->block), at - offset))
            return 1;
    }

    const __u64 word = work->block[offset / 8];
    if (is_object(word) && !(word >> 48)) {
        work->search_budget -= ENTRY_COST;
        if (type_by_map(context->scratch, word) == work->layout.type_stream)
            return 1;
    }
    work->stream -= CODE_ALIGNMENT;
    return 0;
}

/* The same for a whole block, when the word that a header begins with is known. */
static long code_scan_block(__u32 index, struct context *context)
{
    struct work *work = context->work;
    const __u64 at = work->stream, offset = at % sizeof(work->block);

    work->search_budget -= sizeof(work->block);
    if (at < work->scan_end || work->search_budget <= 0 ||
        !user_read(context->scratch, work->block, sizeof(work->block), at - offset))
        return 1;
#pragma nounroll
    for (__u64 back = 0; back < sizeof(work->block); back += CODE_ALIGNMENT) {
        __u64 next = offset - back;
        WALK_PIN(next);
        if (next >= sizeof(work->block))
            break;
        if (work->block[next / 8] == work->stream_map)
            return 1;
        work->stream -= CODE_ALIGNMENT;
    }
    return 0;
}

/* Searches back from an address for its header, and opens that. Returns 0 if it finds none. */
static __always_inline bool code_search(struct scratch *scratch, struct work *work, __u64 address)
{
    struct context context = {scratch, work};
    const __u64 start = (address & -CODE_ALIGNMENT) - work->layout.stream_start;
    /* In some builds each thread's heap has maps of its own. */
    const __u64 key = note_key(scratch, NOTE_V8_STREAM_MAP, scratch->thread_pointer);

    work->stream = start;
    work->stream_map = note_get(key).first;
    if (work->stream_map) {
        bpf_loop(HEAP_PAGE / sizeof(work->block), code_scan_block, &context, 0);
        if (v8_code_open(scratch, work, work->stream + HEAP_TAG, work->stream_map, address))
            return true;
    }
    work->stream = start;
    bpf_loop(HEAP_PAGE / CODE_ALIGNMENT, code_scan_step, &context, 0);
    work->stream_map = user_word(scratch, work->stream);
    if (type_by_map(scratch, work->stream_map) != work->layout.type_stream ||
        !v8_code_open(scratch, work, work->stream + HEAP_TAG, work->stream_map, address))
        return false;
    remember(scratch, key, work->stream_map, 0);
    return true;
}

static __always_inline __u64 code_key(const struct scratch *scratch, __u64 address)
{
    return note_key(scratch, NOTE_V8_CODE, address / CODE_NOTE_SPAN);
}

/* Sets work->code. Returns 0 if the address is in no code on V8's heap, or that cannot be found. */
GLOBAL int v8_code_find(struct scratch *scratch, struct work *work, __u64 address)
{
    if (!scratch || !work)
        return 0;

    const __u64 page = address & -HEAP_PAGE;

    work->is_in_code_page = false;
    if (page == work->plain_page || !page)
        return 0;
    if (address - work->code.start < work->code.size)
        return 1;

    const struct note note = note_get(code_key(scratch, address));
    if (note.first && v8_code_open(scratch, work, note.first, note.second & ~WEAK_TAG, address))
        return 1;

    /*
     * A page of the heap begins with its size or its flags, and both are small. This tells it from
     * the built-ins, of which V8 may put a copy anywhere.
     */
    const __u64 first_word = user_word(scratch, page);
    if (!first_word || first_word >> 32) {
        work->plain_page = page;
        return 0;
    }
    work->is_in_code_page = true;
    work->scan_end = page;
    if (!code_search(scratch, work, address))
        return 0;
    remember(scratch, code_key(scratch, address), work->stream + HEAP_TAG,
             work->stream_map | (work->code.kind == CODE_OPTIMISED ? WEAK_TAG : 0));
    return 1;
}

/* Whether optimised code was last found at this address. It reads nothing from the process. */
static __always_inline bool code_was_optimised(const struct scratch *scratch, __u64 address)
{
    return note_get(code_key(scratch, address)).second & WEAK_TAG;
}

static __always_inline __s64 unzigzag(__u64 number)
{
    return (__s64)(number >> 1 ^ -(number & 1));
}

/* An entry is a step in offset, whose sign marks a statement, and a step in position. */
static __always_inline long position_step(struct context *context)
{
    struct work *work = context->work;
    __u64 number;

    if (!reader_number(context->scratch, &work->table, &number))
        return 1;
    work->search_budget -= ENTRY_COST;
    work->search.offset += (__s64)(number >> 1);
    work->search.is_found = work->search.offset > work->search.wanted;
    if (work->search.is_found || !reader_number(context->scratch, &work->table, &number))
        return 1;
    work->search.position += unzigzag(number);
    return 0;
}

static long position_steps(__u32 index, struct context *context)
{
#pragma unroll
    for (int i = 0; i < ENTRIES_AT_ONCE; i++)
        if (position_step(context))
            return 1;
    return 0;
}

static __always_inline bool search_may_go_on(struct work *work)
{
    work->is_provisional |= work->search_budget <= 0;
    return work->search_budget > 0;
}

static __always_inline bool search_begin(struct scratch *scratch, struct work *work, __u64 table,
                                         __s64 wanted)
{
    reader_open_array(scratch, &work->table, table, ARRAY_START);
    work->search.wanted = wanted;
    work->search.is_found = false;
    return search_may_go_on(work);
}

/*
 * Looks an offset up in a table of source positions. Returns 0 if it has none. The last entry of
 * optimised code is followed by slow paths from all over the function, so it counts only if
 * `last_holds`.
 */
GLOBAL __u64 v8_position(struct scratch *scratch, struct work *work, __u64 table, __s64 offset,
                         __u64 last_holds)
{
    if (!scratch || !work || !search_begin(scratch, work, table, offset))
        return 0;

    struct context context = {scratch, work};
    work->search.offset = -1;
    work->search.position = 0;
    bpf_loop(MAX_ENTRIES / ENTRIES_AT_ONCE, position_steps, &context, 0);
    return work->search.is_found || (last_holds && work->table.at == work->table.end)
               ? work->search.position
               : 0;
}

/* The parts of a source position. Each is -1 where there is none. */
static __always_inline __s64 position_place(__u64 position)
{
    return position & 1 ? -1 : (__s64)(position >> 1 & ((1U << 30) - 1)) - 1;
}

static __always_inline __s64 position_inlining(__u64 position)
{
    return (__s64)(__u16)(position >> 31) - 1;
}

/* The place in its script of an offset in this bytecode, or -1. */
static __always_inline __s64 bytecode_place(struct scratch *scratch, struct work *work,
                                            __u64 bytecode, __s64 offset)
{
    /* Until V8 has needed the table, an object that is no array stands in its place. */
    const __u64 table = object_word(scratch, bytecode, work->layout.bytecode_positions);

    return position_place(v8_position(scratch, work, table, offset, true));
}

enum {
    BYTECODE_WIDE,
    BYTECODE_EXTRA_WIDE,
};

/* The table has the size of the prologue, then that of the instructions for each bytecode. */
static long baseline_step(__u32 index, struct context *context)
{
    struct work *work = context->work;
    __u64 number;

    if (!reader_number(context->scratch, &work->table, &number))
        return 1;
    work->search_budget -= ENTRY_COST;
    work->search.offset += (__s64)number;
    work->search.is_found = work->search.offset > work->search.wanted;
    if (work->search.is_found || !index)
        return work->search.is_found ? 1 : 0;
    if (!reader_peek(context->scratch, &work->bytecodes, &number))
        return 1;

    const __u64 first = (__u8)number, prefixed = first <= BYTECODE_EXTRA_WIDE;
    const __u64 sizes = work->layout.bytecode_sizes[(__u8)(number >> 8 * prefixed)];
    const __u64 size = (sizes & 15) + (prefixed ? 1 + (sizes >> 4) * (1 + 2 * first) : 0);
    work->bytecodes.at += size;
    work->search.bytecode_offset += size;
    return sizes ? 0 : 1;
}

/* The offset of the bytecode that an address in work->code was compiled from, or -1. */
GLOBAL __s64 v8_baseline_offset(struct scratch *scratch, struct work *work, __u64 address)
{
    if (!scratch || !work ||
        !search_begin(scratch, work, work->code.positions, (__s64)(address - work->code.start)))
        return -1;

    struct context context = {scratch, work};
    reader_open_array(scratch, &work->bytecodes, work->slots.bytecode, work->layout.bytecode_start);
    work->search.offset = 0;
    work->search.bytecode_offset = 0;
    bpf_loop(MAX_ENTRIES, baseline_step, &context, 0);
    return work->search.is_found ? (__s64)work->search.bytecode_offset : -1;
}

#endif
