/*
 * Finds the instructions by which a call of a function can end, also in the functions that it jumps
 * on to. Probes there see its result, and unlike a return probe they leave the stack as it is.
 */
#ifndef KT_UNWIND_EXITS_H
#define KT_UNWIND_EXITS_H

#include "symbol/cfi.h"

struct kt_exit {
    uint32_t offset; /* in the file */
    bool is_return;  /* or else a jump to code that is not known */
};

struct kt_exits {
    KT_VEC(struct kt_exit) found;
    KT_VEC(uint32_t) functions; /* the starts of those that have been gone through */
};

/*
 * Adds those of the function at file offset `entry` that are not there yet. Returns 1, or 0 if no
 * FDE tells that function's extent, or -1 when memory runs out.
 */
int kt_exits_add(struct kt_exits *exits, const struct kt_elf *elf, const struct kt_cfi *cfi,
                 uint64_t entry);
void kt_exits_free(struct kt_exits *exits);

#endif
