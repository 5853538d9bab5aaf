/*
 * What every runtime's BPF stage shares with user space: where a runtime keeps things in one file,
 * the frames that it adds to a stack, and the record that says what a frame's function is.
 */
#ifndef KT_SHARED_RUNTIME_FORMAT_H
#define KT_SHARED_RUNTIME_FORMAT_H

#include "walk_format.h"

/* A kind is also the place of the runtime's stage in the tables of stages. */
enum kt_runtime_kind {
    KT_RUNTIME_NONE, /* its place holds the native stage */
    KT_RUNTIME_PYTHON,
    KT_RUNTIME_HOTSPOT,
    KT_RUNTIME_V8,
    KT_RUNTIME_PHP,
    KT_RUNTIME_PERL,
    KT_RUNTIME_RUBY,
    KT_RUNTIME_COUNT,
};

/* What a runtime's stage can be asked to do. */
enum kt_runtime_role {
    /* After the native walk, list the frames that the runtime keeps apart from the C stack. */
    KT_RUNTIME_LISTS = 1,
    /* Take the walk through code that the runtime made, whose frames are on the C stack. */
    KT_RUNTIME_STEPS = 2,
};

/* How a file's code finds a thread's block of its thread-local variables. */
enum kt_tls_model {
    KT_TLS_NONE,
    KT_TLS_FIXED,           /* at `offset` from the thread pointer */
    KT_TLS_OFFSET_IN_ENTRY, /* the same, plus what `entry` holds */
    KT_TLS_GLIBC_MODULE,    /* in the thread's table of blocks, at the index that `entry` holds */
    KT_TLS_MUSL_MODULE,
};

struct kt_tls_place {
    __u64 entry; /* the link-time address of a word that the dynamic linker fills in */
    __s32 offset;
    __u32 model;
};

#define KT_RUNTIME_SEGMENTS 3
#define KT_RUNTIME_OWN_WORDS 96

/* One for each file that holds a runtime. Ranges are offsets in the file. */
struct kt_runtime_layout {
    struct {
        struct kt_range offsets;
        __u64 shift;                 /* link-time address less offset */
    } segments[KT_RUNTIME_SEGMENTS]; /* of code */
    struct kt_range stepped;         /* code in the file that the stage steps through */
    struct kt_range evaluator[KT_EVALUATOR_PARTS]; /* for frames that are placed by order */
    struct kt_range evaluator_loop;  /* a part of it that is a function, and gets no frame */
    __u64 own[KT_RUNTIME_OWN_WORDS]; /* the runtime's own struct */
};

/*
 * Below its tag, a frame holds its runtime's kind, its function's id and a position in that
 * function. The id is a hash of what the function's record says, never of where the function is:
 * reused memory cannot bring back an old name, and one function merges across processes.
 */
#define KT_POSITION_BITS 18
#define KT_FUNCTION_ID_BITS 40
#define KT_NO_POSITION ((1U << KT_POSITION_BITS) - 1)
#define KT_UNKNOWN_FUNCTION 0
#define KT_FUNCTION_ID_MASK ((1ULL << KT_FUNCTION_ID_BITS) - 1)

WALK_INLINE __u64 kt_runtime_frame(__u64 kind, __u64 id, __u64 position)
{
    return (__u64)KT_TAG_RUNTIME << 62 | (kind << KT_FUNCTION_ID_BITS | id) << KT_POSITION_BITS |
           (position < KT_NO_POSITION ? position : KT_NO_POSITION);
}

#define KT_FRAME_RUNTIME(frame) ((frame) >> (KT_FUNCTION_ID_BITS + KT_POSITION_BITS) & 15)
#define KT_FRAME_FUNCTION(frame) ((frame) >> KT_POSITION_BITS & KT_FUNCTION_ID_MASK)
#define KT_FRAME_POSITION(frame) ((__u32)(frame)&KT_NO_POSITION)

/* User space turns the parts that are text into UTF-8, and keeps a table as it is. */
enum kt_part_form {
    KT_PART_UTF8,
    KT_PART_LATIN1 = 1, /* for these three, the value is the size of a unit */
    KT_PART_UTF16 = 2,
    KT_PART_UTF32 = 4,
    KT_PART_TABLE = 8,
};

#define KT_FUNCTION_PARTS 6
#define KT_FUNCTION_NUMBERS 4
#define KT_MAX_TEXT_PART 4096
#define KT_MAX_TABLE_PART 16384
#define KT_MAX_FUNCTION_BYTES 32768

/* What the numbers and the parts mean is the runtime's business. It is sent as far as it is full.
 */
struct kt_function_record {
    __u32 type;
    __u32 kind;
    __u64 epoch;
    __u64 id;
    __u64 tenant;
    __u32 numbers[KT_FUNCTION_NUMBERS];
    __u16 sizes[KT_FUNCTION_PARTS];
    __u8 forms[KT_FUNCTION_PARTS];
    __u8 bytes[KT_MAX_FUNCTION_BYTES]; /* the parts, one after another */
};

#endif
