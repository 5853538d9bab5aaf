/* Where each version of CPython keeps its frames, and what the walker says about a code object. */
#ifndef KT_SHARED_PYTHON_FORMAT_H
#define KT_SHARED_PYTHON_FORMAT_H

#ifndef __bpf__
#include <linux/types.h>
#endif

#define KT_RUNTIME_PYTHON 1 /* a kt_runtime's kind */

/* Offsets in bytes on a 64-bit machine. tests/python/layout.c checks each against the headers. */
struct kt_python_layout {
    __u16 minor_version;
    __u16 runtime_interpreters;
    __u16 interpreter_next, interpreter_threads;
    __u16 thread_next, thread_id;
    __u16 thread_frame;    /* or the _PyCFrame that holds it */
    __u16 cframe_previous; /* 0 from 3.13, which has no _PyCFrame */
    __u16 frame_code, frame_previous, frame_instruction, frame_owner;
    __u16 frame_is_entry; /* 0 from 3.12, where a frame on the C stack marks each entry */
    __u16 code_first_line, code_file, code_name, code_lines, code_first_traceable;
    __u16 code_instructions;
    __u16 ascii_text, wide_text;
};

static const struct kt_python_layout kt_python_layouts[] = {
    {.minor_version = 11,
     .runtime_interpreters = 40,
     .interpreter_threads = 16,
     .thread_next = 8,
     .thread_id = 152,
     .frame_previous = 48,
     .frame_owner = 69,
     .code_first_line = 72,
     .code_file = 112,
     .code_name = 128,
     .code_lines = 136,
     .code_first_traceable = 168,
     .code_instructions = 184,
     .ascii_text = 48,
     .wide_text = 72,
     .frame_is_entry = 68,
     .thread_frame = 56,
     .cframe_previous = 16,
     .frame_code = 32,
     .frame_instruction = 56},
    {.minor_version = 12,
     .runtime_interpreters = 40,
     .interpreter_threads = 72,
     .thread_next = 8,
     .thread_id = 136,
     .frame_previous = 8,
     .frame_owner = 70,
     .code_first_line = 68,
     .code_file = 112,
     .code_name = 128,
     .code_lines = 136,
     .code_first_traceable = 176,
     .code_instructions = 192,
     .ascii_text = 40,
     .wide_text = 56,
     .thread_frame = 56,
     .cframe_previous = 8,
     .frame_instruction = 56},
    {.minor_version = 13,
     .runtime_interpreters = 632,
     .interpreter_next = 7264,
     .interpreter_threads = 7344,
     .thread_next = 8,
     .thread_id = 152,
     .frame_previous = 8,
     .frame_owner = 70,
     .code_first_line = 68,
     .code_file = 112,
     .code_name = 128,
     .code_lines = 136,
     .code_first_traceable = 184,
     .code_instructions = 200,
     .ascii_text = 40,
     .wide_text = 56,
     .thread_frame = 72,
     .frame_instruction = 56},
};

#define KT_PYTHON_LAYOUT_COUNT (sizeof(kt_python_layouts) / sizeof(kt_python_layouts[0]))

/* The same in all of them. */
#define KT_PYTHON_LENGTH_AT 16 /* of a string, of bytes, and of a code object */
#define KT_PYTHON_STRING_STATE_AT 32
#define KT_PYTHON_BYTES_AT 32
#define KT_PYTHON_CHARACTER_SIZE(state) ((state) >> 2 & 7)
#define KT_PYTHON_COMPACT 0x20
#define KT_PYTHON_ASCII 0x40
#define KT_PYTHON_OWNED_BY_GENERATOR 1
#define KT_PYTHON_OWNED_BY_C_STACK 3

/*
 * Below its tag, a frame is a code object's id and the number of an instruction. The id is a hash
 * of what the object says, never of where it is: a reused address cannot bring back an old name,
 * and the same function merges across processes.
 */
#define KT_PYTHON_INDEX_BITS 18
#define KT_PYTHON_NO_INDEX ((1U << KT_PYTHON_INDEX_BITS) - 1)
#define KT_PYTHON_ID_MASK ((1ULL << (62 - KT_PYTHON_INDEX_BITS)) - 1)

enum kt_python_part {
    KT_PYTHON_NAME,
    KT_PYTHON_FILE,
    KT_PYTHON_LINES,
    KT_PYTHON_PART_COUNT,
};

#define KT_PYTHON_MAX_TEXT 1024
#define KT_PYTHON_MAX_LINES 16384

/* Sent only as far as it is filled. */
struct kt_python_code {
    __u32 type;
    __u32 first_line;
    __u64 epoch;
    __u64 id;
    __u16 sizes[KT_PYTHON_PART_COUNT];
    __u8 character_sizes[KT_PYTHON_LINES];
    __u8 parts[2 * KT_PYTHON_MAX_TEXT + KT_PYTHON_MAX_LINES]; /* one after another */
};

#endif
