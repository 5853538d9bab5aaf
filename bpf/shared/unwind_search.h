/*
 * Finds a rule in a table of unwind_format.h, in BPF and in libktally alike. The includer may
 * define TABLE_WINDOW(words, index), which is NULL, or points to a word and the
 * KT_UNWIND_WINDOW_WORDS - 1 after it.
 */
#ifndef KT_SHARED_UNWIND_SEARCH_H
#define KT_SHARED_UNWIND_SEARCH_H

#include "unwind_format.h"

#ifndef TABLE_WINDOW
#define TABLE_WINDOW(words, index) ((words) + (index))
#endif

#define KT_UNWIND_RULE_WORDS (sizeof(struct kt_unwind_rule) / 4)

/* Where in `words` the rule for a file offset is, given where its table is; 0 if there is none. */
static inline __attribute__((always_inline)) __u32 unwind_search(const __u32 *words, __u32 table,
                                                                 __u32 offset)
{
    const struct kt_unwind_header *header = (const void *)TABLE_WINDOW(words, table);
    if (!header)
        return 0;

    const __u32 page = (offset >> KT_UNWIND_PAGE_BITS) - header->first_page;
    if (page >= header->page_count)
        return 0;

    const __u32 *index = TABLE_WINDOW(words, table + sizeof(*header) / 4 + page);
    if (!index)
        return 0;

    /* The row before the page's first holds until that one starts. */
    const __u32 *rows = TABLE_WINDOW(words, table + header->rows_at + index[0] - 1);
    if (!rows)
        return 0;

    const __u32 rule_mask = (1U << KT_UNWIND_RULE_BITS) - 1, row_mask = KT_UNWIND_WINDOW_WORDS - 1;
    const __u32 last_fit = offset << KT_UNWIND_RULE_BITS | rule_mask;
    __u32 row = 0, count = index[1] - index[0] + 1;
    /* No branch depends on a row, which suits both the branch predictor and the verifier. */
    for (int step = 0; step <= KT_UNWIND_PAGE_BITS && count > 1; step++) {
        const __u32 half = count / 2;
        __s64 beyond = (__s64)last_fit - rows[(row + half) & row_mask];
        __asm__ volatile("" : "+r"(beyond), "+r"(step));
        row += half & ~(beyond >> 63);
        count -= half;
    }
    return table + header->rules_at + (rows[row & row_mask] & rule_mask) * KT_UNWIND_RULE_WORDS;
}

#endif
