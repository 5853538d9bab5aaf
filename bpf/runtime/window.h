/*
 * Reads an interpreter's own stack, whose outer frames lie at lower addresses, several frames at a
 * time. Each read of the process's memory costs far more than its bytes do.
 */
#ifndef KT_BPF_RUNTIME_WINDOW_H
#define KT_BPF_RUNTIME_WINDOW_H

#include "sample/memory.h"

#define WINDOW_WORDS 128

/* Set `size` to 0 at the start of each sample. */
struct window {
    __u64 start, size;
    __u64 words[WINDOW_WORDS];
};

/* Makes the window hold these aligned bytes, and what lies below them in their page. */
static __always_inline bool window_cover(struct scratch *scratch, struct window *window,
                                         __u64 address, __u64 size)
{
    if (address >= window->start && address + size <= window->start + window->size)
        return true;

    const __u64 in_page = address % KT_STACK_PAGE, room = sizeof(window->words) - size;
    window->start = address - (in_page < room ? in_page : room);
    window->size = address + size - window->start;
    if (!(address % 8) &&
        user_read_some(scratch, window->words, window->size, sizeof(window->words), window->start))
        return true;
    window->size = 0;
    return false;
}

static __always_inline __u64 window_word(const struct window *window, __u64 address)
{
    return window->words[(address - window->start) / 8 % WINDOW_WORDS];
}

#endif
