/*
 * What is running in the code of Maglev, V8's middle tier, which inlines but writes no table of
 * positions. It does describe, for each exit by which it can deoptimise, the interpreter's frames
 * that would take its place; V8 calls that a translation. A call has an exit of its own. Any other
 * instruction lies between two checks that jump to exits, and gets only what those have in common.
 *
 * The formats are those of V8 13.6, the first that Node keeps Maglev on in.
 */
#ifndef KT_BPF_V8_MAGLEV_H
#define KT_BPF_V8_MAGLEV_H

#include "v8/code.h"

#define SAFEPOINTS_COUNT 4
#define SAFEPOINTS_START 16
#define EXIT_SIZE 4
#define CHECK_DISTANCE 256 /* how far from an instruction a check is sought */
#define PLACES_AT_ONCE 4
#define NO_EXIT (-1)

/* Indexes in the deoptimisation data. */
enum {
    DEOPT_TRANSLATIONS = 0,
    DEOPT_BYTECODES = 2,
    DEOPT_FIRST_TRANSLATION = 13,
    DEOPT_WORDS_PER_EXIT = 3,
};

/* A translation is a row of operations. A byte past the last is a short form of that one. */
enum {
    OPERATION_LAST_INTERPRETED_FRAME = 1,
    OPERATION_LAST_JAVASCRIPT_FRAME = 3,
    OPERATION_BEGIN = 14,
    OPERATION_BEGIN_WITH_FEEDBACK = 15,
    OPERATION_AS_BEFORE = 44, /* so many operations are the same as in an earlier translation */
    MAX_OPERANDS = 6,
};

/* A hexadecimal digit for each operation, from the right. */
static __always_inline __u64 operand_count(__u64 operation)
{
    const __u64 digits = operation < 16   ? 0x3300133343123346ULL
                         : operation < 32 ? 0x1111111111110111ULL
                                          : 0x0001211111011111ULL;

    return digits >> 4 * (operation % 16) & 15;
}

/* Reads an operation into work->operation, from the translation or else the earlier one. */
GLOBAL int v8_operation_read(struct scratch *scratch, struct work *work, struct reader *reader)
{
    __u64 bytes;

    if (!scratch || !work || !reader || !reader_peek(scratch, reader, &bytes))
        return 0;

    const __u64 code = (__u8)bytes, count = code > OPERATION_AS_BEFORE ? 0 : operand_count(code);
    reader->at++;
    work->search_budget -= ENTRY_COST;
    work->operation.code = code < OPERATION_AS_BEFORE ? code : OPERATION_AS_BEFORE;
    work->operation.operands[0] = code - OPERATION_AS_BEFORE - 1;
#pragma nounroll
    for (__u64 i = 0; i < MAX_OPERANDS && i < count; i++)
        if (!reader_number(scratch, reader, &work->operation.operands[i]))
            return 0;
    return 1;
}

/* The two translations are read in step. A signed operand has its sign in the lowest bit. */
static long translation_step(__u32 index, struct context *context)
{
    struct work *work = context->work;
    struct inlined *inlined = &work->inlined[work->search.direction > 0];
    const __u64 *operands = work->operation.operands;

    if (!work->search.as_before) {
        if (!v8_operation_read(context->scratch, work, &work->table))
            return 1;
        if (work->operation.code == OPERATION_AS_BEFORE)
            work->search.as_before = operands[0];
    }
    if (work->search.as_before) {
        work->search.as_before--;
        if (!v8_operation_read(context->scratch, work, &work->bytecodes))
            return 1;
    }
    if (work->operation.code <= OPERATION_LAST_INTERPRETED_FRAME)
        inlined->frames[inlined->count++ % MAX_MAGLEV_DEPTH] = (struct inlined_frame){
            operands[0] & 1 ? -1 : (__s32)(operands[0] >> 1), operands[1] >> 1, operands[2] >> 1};
    if (work->operation.code <= OPERATION_LAST_JAVASCRIPT_FRAME && !--work->search.frames_left)
        return 1;
    if (work->search.earlier_at == work->bytecodes.at)
        v8_operation_read(context->scratch, work, &work->bytecodes);
    work->search.earlier_at = work->bytecodes.at;
    return 0;
}

/* Fills work->inlined[1], or with a search.direction of -1 the other, for an exit or NO_EXIT. */
GLOBAL int v8_translation_read(struct scratch *scratch, struct work *work, __s64 exit)
{
    if (!scratch || !work)
        return 0;

    struct context context = {scratch, work};
    struct inlined *inlined = &work->inlined[work->search.direction > 0];
    const __u64 *operands = work->operation.operands;

    inlined->count = 0;
    if (exit < 0)
        return 0;
    reader_open_array(scratch, &work->table, work->deopt[ARRAY_START / 8 + DEOPT_TRANSLATIONS],
                      ARRAY_START);
    work->table.at += array_item(scratch, work->code.data,
                                 DEOPT_FIRST_TRANSLATION + DEOPT_WORDS_PER_EXIT * exit) >>
                      32;

    const __u64 start = work->table.at;
    if (!v8_operation_read(scratch, work, &work->table) ||
        (work->operation.code != OPERATION_BEGIN &&
         work->operation.code != OPERATION_BEGIN_WITH_FEEDBACK))
        return 0;
    /* Its operands are how far back the earlier one begins, and counts of frames. */
    reader_open(&work->bytecodes, start - operands[0], operands[0]);
    work->search.frames_left = operands[2] >> 1;
    work->search.as_before = 0;
    v8_operation_read(scratch, work, &work->bytecodes);
    work->search.earlier_at = work->bytecodes.at;
    bpf_loop(MAX_ENTRIES, translation_step, &context, 0);
    if (work->search.frames_left || inlined->count > MAX_MAGLEV_DEPTH)
        inlined->count = 0;
    return 0;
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
    const __u64 header = user_word(context->scratch, table + SAFEPOINTS_COUNT);

    work->search.position = header >> 32;
    work->search.wanted = offset;
    work->search.offset = NO_EXIT;
    reader_open(&work->table, table + SAFEPOINTS_START, (__u32)header * ENTRY_SIZE(header >> 32));
    if (HAS_EXITS(header >> 32))
        bpf_loop(MAX_ENTRIES, safepoint_step, context, 0);
    return work->search.offset;
}

/* Tries one place in work->block, which holds the code round search.wanted, for a check. */
static __always_inline long check_step(struct work *work, __s64 index)
{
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

static long check_steps(__u32 index, struct context *context)
{
#pragma unroll
    for (int i = 0; i < PLACES_AT_ONCE; i++)
        if (check_step(context->work, PLACES_AT_ONCE * (__s64)index + i))
            return 1;
    return 0;
}

/* Reads the translation of the nearest check from an offset on, or with -1 before it. */
static __always_inline void check_read(struct context *context, __s64 direction)
{
    context->work->search.direction = direction;
    context->work->search.offset = NO_EXIT;
    bpf_loop(CHECK_DISTANCE / PLACES_AT_ONCE, check_steps, context, 0);
    v8_translation_read(context->scratch, context->work, context->work->search.offset);
}

/* Cuts work->inlined[0] down to what it shares with the other. */
GLOBAL int v8_keep_common_frames(struct work *work)
{
    if (!work)
        return 0;

    struct inlined *kept = &work->inlined[0];
    const struct inlined *other = &work->inlined[1];
    __u64 count = 0;
#pragma nounroll
    while (count < MAX_MAGLEV_DEPTH && count < kept->count && count < other->count &&
           kept->frames[count].info == other->frames[count].info) {
        if (kept->frames[count].offset != other->frames[count].offset) {
            kept->frames[count++].offset = -1;
            break;
        }
        count++;
    }
    kept->count = count;
    return 0;
}

/* Fills work->inlined[0] for an offset in work->code. It is left empty if nothing is known. */
GLOBAL int v8_maglev_find(struct scratch *scratch, struct work *work, __s64 offset)
{
    if (!scratch || !work)
        return 0;

    struct context context = {scratch, work};
    work->inlined[0].count = 0;
    work->search.direction = -1;
    if (!search_may_go_on(work))
        return 0;

    /* A frame that is to be deoptimised returns to the exit itself. */
    const __s64 exit =
        offset + 1 >= work->code.exits ? NO_EXIT : exit_of_call(&context, offset + 1);
    if (exit != NO_EXIT)
        return v8_translation_read(scratch, work, exit);

    work->search.wanted = offset;
    work->search_budget -= 2 * CHECK_DISTANCE * ENTRY_COST;
    if (!user_read(scratch, work->block, 2 * CHECK_DISTANCE + 8,
                   work->code.start + offset - CHECK_DISTANCE))
        return 0;
    check_read(&context, -1);
    check_read(&context, 1);
    return v8_keep_common_frames(work);
}

#endif
