/*
 * A filter in front of the map of holdings. Every page that the machine allocates or frees asks
 * whether it has a holding, and for nearly all the answer is no, after one load.
 *
 * Each number has a counter of four bits, which it shares with the numbers a multiple of MARK_COUNT
 * away. The map holds at most half as many pages as there are counters, chosen at random, so
 * sixteen do not meet in one. Neighbouring pages have their counters in one cache line.
 */
#ifndef KT_BPF_SAMPLE_PAGE_MARKS_H
#define KT_BPF_SAMPLE_PAGE_MARKS_H

#include "sample/holdings.h"

#define MARK_BITS 4
#define MARK_MASK ((1 << MARK_BITS) - 1)
#define MARKS_A_WORD (64 / MARK_BITS)
#define MARK_COUNT (512 * 1024)

struct mark_words {
    __u64 words[MARK_COUNT / MARKS_A_WORD];
};

/* The verifier turns the lookup of its only entry into an addition. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct mark_words);
} page_marks SEC(".maps");

static __always_inline __u64 mark_shift(__u64 number)
{
    return number % MARKS_A_WORD * MARK_BITS;
}

/* Only --memory has the map, and Linux 6.1 verifies even a global function that is never called. */
static __always_inline __u64 *mark_word(__u64 number)
{
    const __u32 zero = 0;
    struct mark_words *marks =
        settings.page_period ? bpf_map_lookup_elem(&page_marks, &zero) : NULL;

    return marks ? &marks->words[number % MARK_COUNT / MARKS_A_WORD] : NULL;
}

/* The number's own counter in the lowest bits, and above it those that follow in its word. */
static __always_inline __u64 marks_from(__u64 number)
{
    const __u64 *word = mark_word(number);

    return word ? *word >> mark_shift(number) : 0;
}

/* False if the page certainly has no holding. */
static __always_inline bool is_marked(__u64 number)
{
    return marks_from(number) & MARK_MASK;
}

/* Inside a loop these are global, or Linux 6.12's verifier would follow every value of `number`. */
GLOBAL __u64 marks_in_loop(__u64 number)
{
    return marks_from(number);
}

GLOBAL int mark_add(__u64 number, __s64 change)
{
    __u64 *word = mark_word(number);

    if (word)
        __sync_fetch_and_add(word, (__u64)change << mark_shift(number));
    return 0;
}

/* Call it once the holding is in the map. */
static __always_inline void page_mark(__u64 number)
{
    mark_add(number, 1);
}

/* Removes a page's holding. False if it had none, or another CPU was first. */
static __always_inline bool page_forget(__u64 number)
{
    if (bpf_map_delete_elem(&holdings, &number))
        return false;
    mark_add(number, -1);
    return true;
}

/* Consecutive numbers, such as a huge page's, of which those before `next` have been looked at. */
struct page_range {
    __u64 next, end;
};

/* One step of a loop over a range: gives the holding at `next` if there is one, and moves on. */
static __always_inline const struct kt_holding *range_step(struct page_range *range, __u64 *number)
{
    *number = range->next;

    const __u64 marks = marks_in_loop(*number);
    range->next = (marks ? *number : *number | (MARKS_A_WORD - 1)) + 1;
    return marks & MARK_MASK ? bpf_map_lookup_elem(&holdings, number) : NULL;
}

#endif
