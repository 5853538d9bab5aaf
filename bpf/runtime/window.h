/*
 * Reads an interpreter's own stack several frames at a time. Each read of the process's memory
 * costs far more than its bytes do.
 */
#ifndef KT_BPF_RUNTIME_WINDOW_H
#define KT_BPF_RUNTIME_WINDOW_H

#include "sample/memory.h"

#define WINDOW_BYTES 4096ULL
#define WINDOW_FRAME_WORDS 16

/* Set `size` to 0 at the start of each sample. */
struct window {
    __u64 start, size;
    __u64 words[WINDOW_BYTES / 8 + WINDOW_FRAME_WORDS]; /* the extra ones are for the verifier */
};

static __always_inline bool window_holds(const struct window *window, __u64 address, __u64 size)
{
    return address >= window->start && address + size <= window->start + window->size;
}

/* Copies the bytes from `start` to `end`. False if they cannot be read, or are too many. */
static __always_inline bool window_fill(struct scratch *scratch, struct window *window, __u64 start,
                                        __u64 end)
{
    window->start = start;
    window->size = end - start;
    if (!(start % 8) && user_read_some(scratch, window->words, end - start, WINDOW_BYTES, start))
        return true;
    window->size = 0;
    return false;
}

/*
 * For a stack whose outer frames lie at lower addresses. This copies a frame and what lies below it
 * in its page, but nothing below `floor`. It returns 0 on failure.
 */
GLOBAL int window_fill_down(struct scratch *scratch, struct window *window, __u64 address,
                            __u64 size, __u64 floor)
{
    if (!scratch || !window)
        return 0;

    const __u64 end = address + size, lowest = (end - WINDOW_BYTES + 7) & -8ULL;
    __u64 start = address & -KT_STACK_PAGE;
    start = start > floor ? start : floor;
    return start <= address && window_fill(scratch, window, start > lowest ? start : lowest, end);
}

static __always_inline bool window_cover(struct scratch *scratch, struct window *window,
                                         __u64 address, __u64 size, __u64 floor)
{
    return window_holds(window, address, size) ||
           window_fill_down(scratch, window, address, size, floor);
}

/* The copy of a frame that the window holds. Its first WINDOW_FRAME_WORDS words may be read. */
static __always_inline const __u64 *window_at(const struct window *window, __u64 address)
{
    return &window->words[(address - window->start) % WINDOW_BYTES / 8];
}

#endif
