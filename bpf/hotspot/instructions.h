/*
 * Tells how large a frame is where HotSpot does not say: while it is being built or taken down, and
 * where a collector's barrier has saved registers below it. The code ahead of the pc is followed
 * for as long as it does nothing but move the stack pointer, and registers to and from the stack.
 */
#ifndef KT_BPF_HOTSPOT_INSTRUCTIONS_H
#define KT_BPF_HOTSPOT_INSTRUCTIONS_H

#include "hotspot/work.h"

#define MAX_RUN 64

enum run_end {
    RUN_GOING,
    RUN_OTHER,   /* an instruction of another kind */
    RUN_RETURNS, /* run.released is the distance to the caller's stack pointer */
    RUN_LINKS,   /* the caller's frame pointer is about to be saved, in a frame of full size */
};

#if KT_ARM64

#define LINK_REGISTER 30

static __always_inline enum run_end run_decode(struct run *run, __u64 code)
{
    const __u32 word = code;
    const __s64 immediate = (__s64)(word >> 10 & 0xfff) << (word >> 22 & 1) * 12;
    const __s64 pair_offset = ((__s32)(word << 10) >> 25) * 8LL;

    run->pc += 4;
    if (word == 0xd65f03c0 || (word & 0xffc07fff) == 0xa9807bfd) /* ret; stp fp, lr, [sp, n]! */
        return RUN_RETURNS;
    if ((word & 0xffc07fff) == 0xa9007bfd) /* stp fp, lr, [sp, n] */
        return RUN_LINKS;
    if ((word & 0xffc07fff) == 0xa9407bfd || word == 0xa8c17bfd) { /* ldp fp, lr */
        run->released += word == 0xa8c17bfd ? 16 : pair_offset + 16;
        run->linked = true;
        return RUN_RETURNS;
    }
    if ((word & 0xff8003ff) == 0x910003ff) /* add sp, sp, n */
        run->released += immediate;
    else if ((word & 0xff8003ff) == 0xd10003ff) /* sub sp, sp, n */
        run->released -= immediate;
    else if ((word & 0xfbc003e0) == 0xa8c003e0) /* ldp a, b, [sp], n */
        run->released += pair_offset << (word >> 26 & 1);
    else if ((word & 0xffc003e0) != 0xa94003e0 && /* ldp a, b, [sp, n] */
             (word & 0xff8003fe) != 0xd10003e8 && /* the probe of the stack: sub x9, sp, n */
             word != 0xf900013f &&                /* str xzr, [x9] */
             (word & 0xffc003ff) != 0xf9400388 && /* the poll on return: ldr x8, [x28, n] */
             word != 0xeb2863ff &&                /* cmp sp, x8 */
             (word & 0xff00001f) != 0x54000008 && /* b.hi */
             word != 0xd503201f)                  /* nop */
        return RUN_OTHER;
    return RUN_GOING;
}

#else

/* The length of a move to or from [rsp + n], or between two general registers; else 0. */
static __always_inline __u64 move_length(__u64 code)
{
    const __u8 first = code;
    const bool has_rex = (first & 0xf0) == 0x40;
    const __u64 prefix = first == 0x62 ? 4 : first == 0xc4 ? 3 : first == 0xc5 ? 2 : has_rex;
    const __u8 operation = code >> 8 * prefix, operands = code >> (8 * prefix + 8);
    const __u8 index = code >> (8 * prefix + 16), mode = operands >> 6;

    if (prefix < 2 ? (operation | 2) != 0x8b
                   : (operation & 0x7e) != 0x10 && (operation | 0x10) != 0x7f)
        return 0;
    if (mode == 3)
        return operation == 0x8b && (operands & 0x38) != 0x20 ? prefix + 2 : 0;
    return (operands & 7) == 4 && index == 0x24 ? prefix + 3 + mode * mode : 0;
}

static __always_inline enum run_end run_decode(struct run *run, __u64 code)
{
    const __u8 first = code;
    const __u32 three = code & 0xffffff;
    const __u8 register_operation = first == 0x41 ? code >> 8 : first;

    /* ret; the poll before it, cmp rsp, [r15 + n]; and its branch, ja; or pop rbp. */
    if (first == 0xc3 || three == 0xa73b49 || three == 0x673b49 ||
        (code & 0xff00000000ffff) == 0xc300000000870f || first == 0x5d) {
        run->linked = first == 0x5d;
        run->released += run->linked ? 16 : 8;
        return RUN_RETURNS;
    }
    if ((code & 0xff3fffff) == 0x242c8948 && run->linked) /* mov [rsp + n], rbp */
        return RUN_LINKS;
    if ((register_operation & 0xf0) == 0x50) { /* push, pop */
        run->released += register_operation & 8 ? 8 : -8;
        run->pc += first == 0x41 ? 2 : 1;
    } else if ((three | 0x200) == 0xc48348 || (three | 0x200) == 0xec8348) { /* add, sub rsp */
        const bool is_short = three & 0x200;
        const __s64 amount = is_short ? (__s8)(code >> 24) : (__s32)(code >> 24);
        run->released += three >> 16 == 0xc4 ? amount : -amount;
        run->pc += is_short ? 4 : 7;
    } else if (three == 0x77f8c5) { /* vzeroupper */
        run->pc += 3;
    } else if (first == 0xeb) { /* jmp */
        run->pc += 2 + (__s8)(code >> 8);
    } else {
        const __u64 length = move_length(code);
        run->pc += length;
        return length ? RUN_GOING : RUN_OTHER;
    }
    return RUN_GOING;
}

#endif

GLOBAL int run_step(struct scratch *scratch, struct work *work)
{
    return scratch && work ? run_decode(&work->run, user_word(scratch, work->run.pc)) : RUN_OTHER;
}

/* Sets the size of work->site's frame. Returns 1 if the method's own code is not running, else 0.
 */
GLOBAL int run_measure(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work)
        return 0;

    struct run *run = &work->run;
    struct site *site = &work->site;
    const bool is_early = scratch->walk.pc < work->blob.frame_complete;
    int end = RUN_GOING;

    /* On x86-64, `linked` first says that a store of rbp would be the prologue's. */
    *run = (struct run){.pc = scratch->walk.pc, .linked = !KT_ARM64 && is_early};
#pragma nounroll
    for (int i = 0; i < MAX_RUN && end == RUN_GOING; i++)
        end = run_step(scratch, work);
    if (end == RUN_RETURNS) {
        site->size = run->released;
        site->linked = run->linked;
        return is_early || site->size < work->blob.frame_size;
    }
    site->size = work->blob.frame_size + (is_early || run->released > 0 ? run->released : 0);
    site->linked = end != RUN_LINKS && site->size > 8;
    return is_early;
}

/* Where the call that returns to `pc` went, if the instructions say; else 0. */
GLOBAL __u64 call_target(struct scratch *scratch, __u64 pc)
{
    __u64 code[2];

    if (!scratch || !user_read(scratch, code, sizeof(code), pc - sizeof(code)))
        return 0;
#if KT_ARM64
    const __u32 last = code[1] >> 32;
    if (last >> 26 == 0x25) /* bl */
        return pc - 4 + ((__s32)(last << 6) >> 4);
    if ((last & 0xfffffc1f) == 0xd63f0000 && (code[0] & 0xffe00000) == 0xd2800000) /* movz, blr */
        return (code[0] >> 5 & 0xffff) | (code[0] >> 37 & 0xffff) << 16 |
               (code[1] >> 5 & 0xffff) << 32;
#else
    if (code[1] >> 40 == 0xd2ff41 && (__u16)(code[0] >> 24) == 0xba49) /* mov r10, n; call r10 */
        return code[0] >> 40 | code[1] << 24;
    if ((__u8)(code[1] >> 24) == 0xe8) /* call */
        return pc + (__s32)(code[1] >> 32);
#endif
    return 0;
}

#endif
