/*
 * Finds a rule in a table of unwind_format.h, in BPF and in libktally alike. The includer defines
 * TABLE_WORD(words, index), which reads a word and may check its bounds.
 */
#ifndef KT_SHARED_UNWIND_SEARCH_H
#define KT_SHARED_UNWIND_SEARCH_H

#include "unwind_format.h"

/* The includer may also define this, to start fetching a word that the search is likely to need. */
#ifndef TABLE_WARM
#define TABLE_WARM(index) (void)0
#endif

#define KT_UNWIND_RULE_WORDS (sizeof(struct kt_unwind_rule) / 4)
#define UNWIND_HEADER(field)                                                                       \
    TABLE_WORD(words, table + __builtin_offsetof(struct kt_unwind_header, field) / 4)

/* Where in `words` the rule for a file offset is, given where its table is; 0 if there is none. */
static inline __attribute__((always_inline)) __u32 unwind_search(const __u32 *words, __u32 table,
                                                                 __u32 offset)
{
    const __u32 page = (offset >> KT_UNWIND_PAGE_BITS) - UNWIND_HEADER(first_page);
    const __u32 rule_mask = (1U << KT_UNWIND_RULE_BITS) - 1;
    const __u32 last_fit = offset << KT_UNWIND_RULE_BITS | rule_mask;

    if (page >= UNWIND_HEADER(page_count))
        return 0;

    const __u32 index = table + sizeof(struct kt_unwind_header) / 4 + page;
    const __u32 rules = table + UNWIND_HEADER(rules_at);
    const __u32 first = TABLE_WORD(words, index);
    /* The row before the page's first holds until that one starts. */
    __u32 row = table + UNWIND_HEADER(rows_at) + first - 1;
    __u32 count = TABLE_WORD(words, index + 1) - first + 1;

    TABLE_WARM(rules);
    TABLE_WARM(row + count / 4);
    TABLE_WARM(row + count / 4 * 3);
    /* No branch depends on a row, which suits both the branch predictor and the verifier. */
    for (int step = 0; step <= KT_UNWIND_PAGE_BITS && count > 1; step++) {
        const __u32 half = count / 2;
        __s64 beyond = (__s64)last_fit - TABLE_WORD(words, row + half);
        __asm__ volatile("" : "+r"(beyond));
        row += half & ~(beyond >> 63);
        count -= half;
    }
    return rules + (TABLE_WORD(words, row) & rule_mask) * KT_UNWIND_RULE_WORDS;
}

#endif
