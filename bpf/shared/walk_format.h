/* The state of a stack walk, which can start in the kernel and end in user space. */
#ifndef KT_SHARED_WALK_FORMAT_H
#define KT_SHARED_WALK_FORMAT_H

#ifndef __bpf__
#include <linux/types.h>
#include <stdbool.h>
#endif

#include "unwind_format.h"

#if defined(__TARGET_ARCH_arm64) || defined(__aarch64__)
#define KT_ARM64 1
#define KT_REGISTER_WORDS 34 /* x0 to x30, sp, pc, pstate */
#else
#define KT_ARM64 0
#define KT_REGISTER_WORDS 21 /* struct pt_regs */
#endif

#define WALK_INLINE static inline __attribute__((always_inline))

/* Keeps the compiler from checking one copy of an index and using another. */
#define WALK_PIN(variable) __asm__ volatile("" : "+r"(variable))

#define KT_MAX_FRAMES 768
#define KT_MAX_LISTED_FRAMES 512
#define KT_VDSO_FILE 1 /* its id, and its identity */

/* A frame is 64 bits, of which the top two say what the rest is. */
enum kt_frame_tag {
    KT_TAG_ADDRESS, /* code in no file, as a JIT writes it */
    KT_TAG_FILE,    /* a file's id << 32 | an offset in it */
    KT_TAG_RUNTIME, /* a function of an interpreter or a JIT: see runtime_format.h */
    KT_TAG_KERNEL,  /* the whole frame is the address */
};

#define KT_FRAME_TAG(frame) ((frame) >> 62)
#define KT_FILE_FRAME(file, offset)                                                                \
    ((__u64)KT_TAG_FILE << 62 | (__u64)(file) << 32 | (__u32)(offset))
#define KT_FRAME_FILE(frame) ((__u32)((frame) >> 32) & 0x3fffffff)

enum kt_table_state {
    KT_TABLE_WANTED, /* a walk that needs it is handed to user space */
    KT_TABLE_READY,
    KT_TABLE_NONE,       /* no rules are to be had: follow frame pointers */
    KT_TABLE_TOO_LARGE,  /* for the budget */
    KT_TABLE_NOT_A_FILE, /* a JIT's memfd or the like: its frames are addresses */
};

/* The runtime that a file holds, if any. */
struct kt_runtime {
    __u8 kind;  /* enum kt_runtime_kind */
    __u8 roles; /* a set of enum kt_runtime_role */
};

/* What the kernel side knows about a file. BPF adds it, and user space keeps it up. */
struct kt_file_entry {
    __u32 id;       /* never used twice; 0 for memory with no file */
    __u32 table_at; /* in words, from the start of the pool */
    struct kt_runtime runtime;
    __u8 state;
    __u8 opened; /* until it is, each process that maps the file says where */
    __u8 round;  /* a new value has them say so again */
};

struct kt_mapping {
    __u64 start, end;
    __u64 base; /* the address that offset 0 of the file would have */
    struct kt_file_entry file;
};

enum kt_walk_end {
    KT_WALK_GOING,
    KT_WALK_ROOT,
    KT_WALK_NEEDS_TABLE, /* can be resumed */
    KT_WALK_TOO_DEEP,
    KT_WALK_NO_FRAME_POINTER,
    KT_WALK_UNREADABLE,
    KT_WALK_BAD_ADDRESS,
    KT_WALK_UNSUPPORTED,
    KT_WALK_TABLE_BUDGET,
    KT_WALK_LATE_BUDGET,
    KT_WALK_FILE_LIMIT,
    KT_WALK_END_COUNT,
};

struct kt_range {
    __u32 start, size;
};

struct kt_listed_frame {
    __u64 frame;
    __u32 anchor; /* says where it belongs, as weave.h describes; of an address, the low half */
};

/* A compiler often moves the rarely run parts of a function elsewhere. */
#define KT_EVALUATOR_PARTS 2

/* The frames that a runtime keeps apart from the C stack. */
struct kt_listing {
    __u16 count;
    __u16 calls;          /* of the evaluator, if the frames are placed by order; else 0 */
    __u8 cut_short;       /* the runtime had more */
    __u64 evaluator_file; /* the frame at offset 0 of the evaluator's file */
    struct kt_range evaluator[KT_EVALUATOR_PARTS];
    struct kt_range evaluator_loop;
    struct kt_listed_frame frames[KT_MAX_LISTED_FRAMES]; /* innermost first */
};

/* The progress of weaving a listing into a stack. */
struct kt_weave {
    __u32 native, listed; /* the next frame of each */
    __u32 depth;
    __s32 call;      /* the number of the evaluator's next call */
    __s32 last_call; /* that of its outermost, in a whole stack; else -1 */
    __u8 replaced;   /* listed frames stand for the next native one */
    __u64 frames[KT_MAX_FRAMES];
};

/*
 * It doubles as the record that announces a stack. That holds only the innermost frames, back to
 * callers that were announced before or to the root. It announces the stacks of the callers too, up
 * to KT_STACK_BRANCHES stacks in all.
 */
struct kt_stack {
    __u32 type;
    __u16 depth;
    __u8 end;
    __u8 skip; /* 1 if the innermost frame is no part of the stack with this id */
    __u64 id;
    __u64 frames[KT_MAX_FRAMES]; /* innermost first */
};

#define KT_STACK_BRANCHES 12

WALK_INLINE __u64 walk_mix(__u64 hash, __u64 value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
    return (hash ^ hash >> 29) + 1;
}

/* The id of a stack with no frames. Each frame, from the outermost in, is then mixed into it. */
WALK_INLINE __u64 kt_stack_root(__u8 end)
{
    return walk_mix(walk_mix(0, end), 0);
}

/* Undoes walk_mix: the id of the stack without its innermost frame. */
WALK_INLINE __u64 kt_stack_retract(__u64 id, __u64 frame)
{
    id--;
    return (id ^ id >> 29 ^ id >> 58) * 0xf1de83e19937733dULL ^ frame;
}

/* How far the step to a frame can be trusted. */
enum kt_doubt {
    KT_DOUBT_NONE,
    KT_DOUBT_INFERRED, /* its rule was inferred, and nothing speaks against it */
    KT_DOUBT_NO_CALL, /* its rule was inferred, and no call comes before the address that it gave */
};

/* Where a frame saved its caller's other registers. */
struct kt_kept {
    __u32 cfa;    /* the low half */
    __u32 places; /* as in a rule's `kept` */
};

#define KT_KEPT_FRAMES 16

struct kt_walk {
    __u64 registers[KT_REGISTER_WORDS]; /* of the innermost frame */
    __u64 pc, sp, fp;
    __u64
        link; /* arm64: the link register, in the rare frame that needs it uninterrupted; else 0 */
    __u64 found; /* the result of a function that is compiled apart, which returns only a status */
    __u64 signal_context; /* where the interrupted registers are; 0 for `registers` */
    __u64 address_mask;   /* takes off an authentication code, or the top of a 32-bit word */
    struct kt_mapping mapping;
    __u64 precise_pc;      /* the leaf, where that is not the interrupted instruction; else 0 */
    __u8 interrupted;      /* the pc is exact, not a return address, and all registers are known */
    __u8 by_frame_pointer; /* this frame was found through one */
    __u8 doubt;
    __u8 word_size;
    __u16 interrupted_depth;             /* where the last interrupted frame is in the stack */
    struct kt_kept kept[KT_KEPT_FRAMES]; /* of the latest frames, in a ring by depth */
    __u32 sps[KT_MAX_FRAMES];            /* the low half of each frame's stack pointer */
    struct kt_stack stack;
};

/* Adds a frame at walk.sp. False if the stack is full. */
WALK_INLINE bool walk_push(struct kt_walk *walk, __u64 frame)
{
    __u64 depth = walk->stack.depth;

    WALK_PIN(depth);
    if (depth >= KT_MAX_FRAMES)
        return false;
    walk->stack.frames[depth] = frame;
    walk->sps[depth] = walk->sp;
    walk->stack.depth = depth + 1;
    return true;
}

WALK_INLINE void walk_arrive(struct kt_walk *walk, __u64 pc, __u64 sp, __u64 fp)
{
    walk->pc = pc & walk->address_mask;
    walk->sp = sp;
    walk->fp = fp;
    walk->link = 0;
    walk->interrupted = false;
    walk->by_frame_pointer = false;
    walk->doubt = KT_DOUBT_NONE;
}

#endif
