/* What the walker learns by reading the process's instructions as it goes. */
#ifndef KT_SHARED_WALK_CODE_H
#define KT_SHARED_WALK_CODE_H

#include "walk_registers.h"

/* Whether these 8 bytes of code end with a call. */
WALK_INLINE bool walk_ends_in_call(__u64 code)
{
    if (KT_ARM64) /* bl, or blr with or without authentication */
        return code >> 58 == 0x25 || (code >> 32 & 0xfefff000) == 0xd63f0000;

    /* A direct call is e8 and 4 bytes. Others are ff, a byte that selects a call, and up to 5. */
    bool found = (code >> 24 & 0xff) == 0xe8;
    for (int length = 2; length <= 7; length++)
        found |= length != 5 && (code >> 8 * (8 - length) & 0x38ff) == 0x10ff;
    return found;
}

/* Whether `pc` may be a return address. Code that is not in memory has the benefit of the doubt. */
WALK_APART int walk_follows_call(WALKER *walker, __u64 pc)
{
    __u64 code;

    return walker && (!walk_peek(walker, pc - 8, &code) || walk_ends_in_call(code));
}

/*
 * A 32-bit process has a vDSO of its own kind, which ktally cannot map, so there is no table for
 * it. Its functions keep frame pointers, except for the stub that makes every system call. That
 * pushes ecx, edx and ebp, and pops them again. Returns how many are on the stack, or -1 outside
 * the stub.
 */
WALK_APART int walk_pushed_by_system_call_stub(WALKER *walker)
{
    __u64 code;

    if (!walker || !walk_peek(walker, walker->walk.pc, &code))
        return -1;

    const __u32 next = code, three = next & 0xffffff;
    if (next == 0xc3595a5d || three == 0x0fe589 || three == 0xcd340f || three == 0xcd050f ||
        three == 0x5d80cd)
        return 3;
    if (three == 0xc3595a || next == 0x0fe58955)
        return 2;
    if ((__u16)next == 0xc359 || three == 0x895552)
        return 1;
    return (__u8)next == 0xc3 || three == 0x555251 ? 0 : -1;
}

#endif
