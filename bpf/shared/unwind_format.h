/*
 * An unwind table, as the compiler writes it and the walker reads it. A table is an array of
 * 32-bit words that can be placed anywhere:
 *
 *   header | page index | rows | rules
 *
 * Code is addressed by file offset, in pages of 4 KiB. The index has page_count + 1 entries: page
 * p's rows are index[p] up to index[p + 1]. A row is `offset in its page << 20 | rule number`, and
 * holds until the next row, even one in a later page. The first row starts its page.
 *
 * The includer provides the __u8 to __s32 types.
 */
#ifndef KT_SHARED_UNWIND_FORMAT_H
#define KT_SHARED_UNWIND_FORMAT_H

#define KT_UNWIND_PAGE_BITS 12
#define KT_UNWIND_RULE_BITS 20
#define KT_UNWIND_WINDOW_WORDS (2U << KT_UNWIND_PAGE_BITS) /* more than a page has rows */

struct kt_unwind_header {
    __u32 first_page;
    __u32 page_count;
    __u32 rows_at; /* in words, from the header's start */
    __u32 rules_at;
};

/* How to find the canonical frame address (CFA): the stack pointer before the call. */
enum kt_cfa_kind {
    KT_CFA_NO_RULE,  /* follow the frame pointer */
    KT_CFA_ROOT,     /* the outermost frame */
    KT_CFA_REGISTER, /* register + cfa_offset */
    KT_CFA_DEREF,    /* memory[register + cfa_offset] + cfa_extra */
    KT_CFA_INDEXED,  /* memory[stack pointer + cfa_offset + 8 * register] + cfa_extra */
    KT_CFA_PLT,      /* register + cfa_offset, and a word more if (pc & 15) >= cfa_extra */
    KT_CFA_SIGNAL,   /* a sigreturn trampoline: the kernel's signal frame is at the stack pointer */
    /* Go's runtime has left a goroutine's stack for the thread's own. See walk_go.h. */
    KT_CFA_GO_C_CALL,
    KT_CFA_GO_SYSTEM,
    KT_CFA_GO_GROW,
    KT_CFA_UNSUPPORTED, /* an expression that none of these can stand for */
};

/* Where the caller's value of a register is. */
enum kt_saved_kind {
    KT_SAVED_SAME,        /* still in the register; for an arm64 return address, in x30 */
    KT_SAVED_AT_CFA,      /* memory[CFA + offset] */
    KT_SAVED_AT_FP,       /* memory[frame pointer + offset] */
    KT_SAVED_AT_SP,       /* memory[stack pointer + offset] */
    KT_SAVED_IN_REGISTER, /* the offset is a register's number */
    KT_SAVED_UNKNOWN,
};

/* The registers that are followed from frame to frame, beside the stack pointer. */
enum kt_saved_register {
    KT_SAVED_RA,
    KT_SAVED_FP, /* rbp, x29 */
    KT_SAVED_COUNT,
};

/*
 * The other registers matter only to the rare caller that keeps its CFA in one. A rule's `kept` has
 * 4 bits for each of seven that functions must preserve: 0 if it is untouched, or else how many
 * words below the CFA it is saved. The last 4 bits stand for all the rest.
 */
#define KT_KEPT_UNKNOWN 15
#define KT_KEPT_OTHERS_SHIFT 28

static inline __attribute__((always_inline)) __u32 kt_kept_shift(__u64 number, int is_arm64)
{
    if (is_arm64) /* x19 to x24, and x28 */
        return number >= 19 && number <= 24 ? 4 * (number - 19)
               : number == 28               ? 24
                                            : KT_KEPT_OTHERS_SHIFT;
    /* rbx, rsi and rdi (which 32-bit code preserves), and r12 to r15 */
    return number >= 3 && number <= 5     ? 4 * (number - 3)
           : number >= 12 && number <= 15 ? 4 * (number - 9)
                                          : KT_KEPT_OTHERS_SHIFT;
}

/* Registers go by their 64-bit DWARF numbers. Fields that a kind does not use are 0. */
struct kt_unwind_rule {
    __s32 cfa_offset;
    __s32 saved_offset[KT_SAVED_COUNT];
    __u32 kept;
    __s16 cfa_extra;
    __u8 cfa_kind;
    __u8 cfa_register;
    __u8 saved_kind[KT_SAVED_COUNT];
    __u8 inferred; /* from the instructions, so the walker checks where it leads */
    __u8 plain;    /* 0 in a table; the kernel side notes here that a copy suits its short cut */
};

#endif
