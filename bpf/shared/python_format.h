/* Where one build of CPython keeps its frames, and what its stage says about a function. */
#ifndef KT_SHARED_PYTHON_FORMAT_H
#define KT_SHARED_PYTHON_FORMAT_H

#include "runtime_format.h"

/* Offsets in bytes on a 64-bit machine. tests/inputs/python/layout.c checks each against the
 * headers. */
struct kt_python_layout {
    /* The link-time address of the pointer to the newest interpreter. One to the oldest follows. */
    __u64 interpreters;
    __u16 minor_version;
    __u16 interpreter_next, interpreter_threads;
    __u16 thread_next, thread_id; /* of those that are read, the id comes last */
    __u16 thread_frame;           /* 0 in 3.11 and 3.12, where the C frame holds it */
    __u16 thread_cframe;          /* a struct in the evaluator's stack, from 3.10 to 3.12; else 0 */
    __u16 cframe_frame, cframe_previous;
    __u16 frame_size; /* as far as it is read */
    __u16 frame_code, frame_previous;
    __u16 frame_instruction; /* a pointer; before 3.11 a number */
    __u16 frame_owner;       /* from 3.11 */
    __u16 frame_is_entry;    /* only in 3.11; from 3.12 a frame on the C stack marks each entry */
    __u16 frame_copy;        /* where threads have copies of the instructions: which one runs */
    __u16 code_size;         /* as far as it is read; from 3.11 the instructions follow */
    __u16 code_first_line, code_file, code_name, code_lines;
    __u16 code_first_traceable; /* from 3.11 */
    __u16 code_copies;
    __u16 object_length; /* of a string, of bytes, and from 3.11 of a code object */
    __u16 bytes_contents;
    __u16 string_state;
    __u16 string_kind_bit; /* three bits of character size; then `compact`, then `ascii` */
    __u16 ascii_text, wide_text;
};

/* From 3.12, after code_first_line: a number that each new code object takes; 0 once they run out.
 */
#define KT_PYTHON_SERIAL_AFTER_LINE 24
#define KT_PYTHON_OWNED_BY_GENERATOR 1
#define KT_PYTHON_FIRST_C_OWNER 3 /* this and those after it own frames that run no Python */
#define KT_PYTHON_COPIES_AT 8     /* in a _PyCodeArray */

/* In a kt_function_record. A frame's position is the number of an instruction. */
enum kt_python_part {
    KT_PYTHON_NAME,
    KT_PYTHON_FILE,
    KT_PYTHON_LINES,
};

enum kt_python_number {
    KT_PYTHON_FIRST_LINE,
    KT_PYTHON_LINES_VERSION, /* the first minor version with this kind of line table */
};

#endif
