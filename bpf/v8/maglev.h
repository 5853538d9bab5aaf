/*
 * Source positions in the code of Maglev, V8's middle tier, which inlines but writes no table of
 * them. What it does record is a position for each exit by which it can deoptimise. A call has an
 * exit of its own. Any other instruction lies between two checks that jump to exits, and is given
 * only what those two have in common.
 */
#ifndef KT_BPF_V8_MAGLEV_H
#define KT_BPF_V8_MAGLEV_H

#include "v8/code.h"

#define STREAM_RELOCATIONS 16
#define SAFEPOINTS_START 16
#define EXIT_SIZE 4
#define CHECK_DISTANCE 256 /* how far from an instruction a check is sought */
#define NO_EXIT (-1)

/* Relocations are written backwards, so those of the exits come first, and numbers are reversed. */
struct exit_record {
    __u32 index;
    __u8 reason_and_marks[5];
    __u32 inlining;
    __u8 marks[2];
    __u32 place;
    __u8 last_marks[2];
} __attribute__((packed));

/* The source position of an exit of work->code, or 0. */
GLOBAL __u64 v8_exit_position(struct scratch *scratch, struct work *work, __s64 index)
{
    if (!scratch || !work || index < 0)
        return 0;

    const __u64 stream = work->code.start - work->layout.stream_start;
    const __u64 records = user_word(scratch, stream + STREAM_RELOCATIONS) - HEAP_TAG + ARRAY_START;
    const __u64 last = __builtin_bswap32(user_word(scratch, records));
    const struct exit_record *record = (const void *)work->object;
    if (!user_read(scratch, work->object, sizeof(*record),
                   records + (last - index) * sizeof(*record)) ||
        __builtin_bswap32(record->index) != index)
        return 0;
    return position_make(__builtin_bswap32(record->inlining) + 1,
                         __builtin_bswap32(record->place) + 1);
}

/* The widths of an entry's fields, in bytes, from the word that describes the table. */
#define HAS_EXITS(shape) ((shape)&1)
#define REGISTERS_WIDTH(shape) ((shape) >> 1 & 7)
#define OFFSET_WIDTH(shape) ((shape) >> 4 & 7)
#define EXIT_WIDTH(shape) ((shape) >> 7 & 7)
#define ENTRY_SIZE(shape) (2 * OFFSET_WIDTH(shape) + EXIT_WIDTH(shape) + 1 + REGISTERS_WIDTH(shape))

static __always_inline __u64 low_bytes(__u64 word, __u64 count)
{
    return word & ((1ULL << 8 * count) - 1);
}

/* An entry has a return address, its exit's index and address, a count, and a set of registers. */
static long safepoint_step(__u32 index, struct context *context)
{
    struct work *work = context->work;
    const __u64 shape = work->search.position, width = OFFSET_WIDTH(shape);
    __u64 bytes;

    if (!reader_peek(context->scratch, &work->table, &bytes))
        return 1;
    work->search_budget -= ENTRY_COST;
    work->table.at += ENTRY_SIZE(shape);
    if ((__s64)low_bytes(bytes, width) == work->search.wanted)
        work->search.offset = (__s64)low_bytes(bytes >> 8 * width, EXIT_WIDTH(shape)) - 1;
    return (__s64)low_bytes(bytes, width) >= work->search.wanted ? 1 : 0;
}

/* The exit of the call that returns to this offset, or NO_EXIT. */
static __always_inline __s64 exit_of_call(struct context *context, __s64 offset)
{
    struct work *work = context->work;
    const __u64 table = work->code.start + work->code.size;
    const __u64 header = user_word(context->scratch, table + work->layout.safepoints_count);

    work->search.position = header >> 32;
    work->search.wanted = offset;
    work->search.offset = NO_EXIT;
    reader_open(&work->table, table + SAFEPOINTS_START, (__u32)header * ENTRY_SIZE(header >> 32));
    if (HAS_EXITS(header >> 32))
        bpf_loop(MAX_ENTRIES, safepoint_step, context, 0);
    return work->search.offset;
}

/* Tries one place in work->block, which holds the code round search.wanted, for a check. */
static long check_step(__u32 index, struct context *context)
{
    struct work *work = context->work;
    const __s64 distance = work->search.direction * (index + (work->search.direction < 0));
    const __s64 at = work->search.wanted + distance;
    const __u64 bytes = *(const __u64 *)((const __u8 *)work->block +
                                         (__u64)(CHECK_DISTANCE + distance) % (2 * CHECK_DISTANCE));

#if KT_ARM64
    /* b.cond, cbz or cbnz */
    const bool is_jump =
        !(at & 3) && ((bytes & 0xff000010) == 0x54000000 || (bytes & 0x7e000000) == 0x34000000);
    const __s64 target = at + ((__s64)(bytes << 40) >> 45) * 4;
#else
    const bool is_jump = (bytes & 0xf0ff) == 0x800f;
    const __s64 target = at + 6 + (__s32)(bytes >> 16);
#endif
    const __u64 into_exits = target - work->code.exits;
    if (at < 0 || at >= work->code.exits)
        return 1;
    if (!is_jump || into_exits >= work->code.size - work->code.exits || into_exits % EXIT_SIZE)
        return 0;
    work->search.offset = (__s64)(into_exits / EXIT_SIZE);
    return 1;
}

/* The position of the nearest check from search.wanted on, or with a direction of -1 before it. */
static __always_inline __u64 check_position(struct context *context, __s64 direction)
{
    context->work->search.direction = direction;
    context->work->search.offset = NO_EXIT;
    bpf_loop(CHECK_DISTANCE, check_step, context, 0);
    return v8_exit_position(context->scratch, context->work, context->work->search.offset);
}

/* Moves the deeper of two positions to its caller's. A caller is inlined before its callees. */
static long common_step(__u32 index, struct context *context)
{
    struct work *work = context->work;
    const __s64 first = position_inlining(work->between[0]);
    const __s64 second = position_inlining(work->between[1]);
    __u64 *deeper = first > second ? &work->between[0] : &work->between[1];

    if (first == second)
        return 1;
    *deeper = object_word(context->scratch, inlining_of(work, *deeper), 0);
    return 0;
}

/* The source position at an offset in work->code, or 0. */
GLOBAL __u64 v8_maglev_position(struct scratch *scratch, struct work *work, __s64 offset)
{
    if (!scratch || !work || !search_may_go_on(work))
        return 0;

    struct context context = {scratch, work};
    const __s64 exit = exit_of_call(&context, offset + 1);
    if (exit != NO_EXIT)
        return v8_exit_position(scratch, work, exit);

    work->search.wanted = offset;
    work->search_budget -= 2 * CHECK_DISTANCE * ENTRY_COST;
    if (!user_read(scratch, work->block, 2 * CHECK_DISTANCE + 8,
                   work->code.start + offset - CHECK_DISTANCE))
        return 0;
    work->between[0] = check_position(&context, -1);
    work->between[1] = check_position(&context, 1);
    bpf_loop(2 * MAX_INLINING_DEPTH, common_step, &context, 0);
    if (work->between[0] == work->between[1])
        return work->between[0];
    return position_make(position_inlining(work->between[0]) + 1, 0);
}

#endif
