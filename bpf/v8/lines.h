/*
 * Turns a place in a script into a line. V8 lists a script's line ends only when it has needed
 * them itself, so they are counted here. The count before each block of the source is kept in a
 * note, and a long script is gone through over several samples.
 */
#ifndef KT_BPF_V8_LINES_H
#define KT_BPF_V8_LINES_H

#include "v8/strings.h"

#define LINE_BLOCK 4096
#define COUNT_BUDGET (256 << 10)
#define FURTHEST_BLOCK (~0ULL)
#define MAX_BLOCKS_BACK 1024
#define FEW_BLOCKS_BACK 32 /* in case it is only the note of the furthest that was pushed out */

/* Words of a Script. */
enum {
    SCRIPT_SOURCE = 1,
    SCRIPT_NAME = 2,
    SCRIPT_LINE_OFFSET = 3,
    SCRIPT_ID = 8,
};

/* Counts line feeds in at most a work->block of the source, a word at a time. -1 on failure. */
GLOBAL __s64 v8_count_feeds(struct scratch *scratch, struct work *work, __u64 offset, __u64 size)
{
    if (!scratch || !work)
        return -1;

    const bool wide = work->string.wide;
    const __u64 ones = wide ? 0x0001000100010001ULL : 0x0101010101010101ULL;
    const __u64 top_bit = wide ? 15 : 7, low_bits = ~(ones << top_bit), feeds = ones * '\n';
    __u64 counts = 0;

    work->block[(size - 1) / 8 % BLOCK_WORDS] = 0;
    if (!user_read_some(scratch, work->block, size, sizeof(work->block),
                        work->string.address + offset))
        return -1;
#pragma nounroll
    for (__u64 i = 0; i < BLOCK_WORDS && 8 * i < size; i++) {
        const __u64 other = work->block[i] ^ feeds;
        counts += ~(((other & low_bits) + low_bits) | other | low_bits) >> top_bit;
    }
    counts = (counts & 0x00ff00ff00ff00ffULL) + (counts >> 8 & 0x00ff00ff00ff00ffULL);
    return (__s64)(counts * 0x0001000100010001ULL >> 48);
}

/* Adds the line feeds in the first `size` bytes of the current block to its count. */
static __always_inline bool lines_count(struct scratch *scratch, struct work *work, __u64 size)
{
    __u64 sum = 0;

#pragma nounroll
    for (__u64 done = 0; done < LINE_BLOCK; done += sizeof(work->block)) {
        /* Joined to the loop's own test, this one hides its bound from Linux 6.1's verifier. */
        __u64 left = size - done;
        WALK_PIN(left);
        if ((__s64)left <= 0)
            break;

        const __s64 feeds = v8_count_feeds(scratch, work, work->lines.block * LINE_BLOCK + done,
                                           left < sizeof(work->block) ? left : sizeof(work->block));
        if (feeds < 0)
            return false;
        sum += feeds;
    }
    work->lines.count += sum;
    return true;
}

/* Notes hold the number of the line at their block's start, which is never 0. */
static long lines_step_back(__u32 index, struct context *context)
{
    struct work *work = context->work;

    work->lines.count =
        work->lines.block ? note_get(walk_mix(work->lines.key, work->lines.block)).first : 1;
    if (work->lines.count)
        return 1;
    work->lines.block--;
    work->count_budget -= 64;
    return work->count_budget <= 0 ? 1 : 0;
}

static long lines_step_on(__u32 index, struct context *context)
{
    struct work *work = context->work;

    if (work->lines.block >= work->lines.wanted || work->count_budget <= 0 ||
        !lines_count(context->scratch, work, LINE_BLOCK))
        return 1;
    work->count_budget -= LINE_BLOCK;
    work->lines.block++;
    remember(context->scratch, walk_mix(work->lines.key, work->lines.block), work->lines.count, 0);
    return 0;
}

/* The line of a place in work->script, or 0. */
GLOBAL __u64 v8_line(struct scratch *scratch, struct work *work, __u64 place)
{
    if (!scratch || !work || !v8_string_open(scratch, work, work->script[SCRIPT_SOURCE]) ||
        work->string.first || place > work->string.length)
        return 0;

    struct context context = {scratch, work};
    const __u64 offset = place << work->string.wide;
    work->lines.key =
        note_key(scratch, NOTE_V8_LINES, walk_mix(work->script_address, work->script[SCRIPT_ID]));
    work->lines.block = work->lines.wanted = offset / LINE_BLOCK;

    const struct note furthest = note_get(walk_mix(work->lines.key, FURTHEST_BLOCK));
    const bool was_counted = work->lines.wanted < furthest.first;
    bpf_loop(was_counted ? MAX_BLOCKS_BACK : FEW_BLOCKS_BACK, lines_step_back, &context, 0);
    /* If many notes have been pushed out, the count begins again. */
    const bool again = was_counted && !work->lines.count;
    if (again && work->count_budget <= 0) {
        work->is_provisional = true;
        return 0;
    }
    if (!work->lines.count) {
        work->lines.block = again ? 0 : furthest.first;
        work->lines.count = work->lines.block ? furthest.second : 1;
    }
    bpf_loop(COUNT_BUDGET / LINE_BLOCK, lines_step_on, &context, 0);
    if (again || work->lines.block > furthest.first)
        remember(scratch, walk_mix(work->lines.key, FURTHEST_BLOCK), work->lines.block,
                 work->lines.count);
    if (work->lines.block != work->lines.wanted ||
        !lines_count(scratch, work, offset % LINE_BLOCK)) {
        work->is_provisional = true;
        return 0;
    }

    const __s64 line = (__s64)work->lines.count + small_integer(work->script[SCRIPT_LINE_OFFSET]);
    return line > 0 ? line : 0;
}

#endif
