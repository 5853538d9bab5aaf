/* Where V8 keeps what its stage reads, and what that stage says about a function. */
#ifndef KT_SHARED_V8_FORMAT_H
#define KT_SHARED_V8_FORMAT_H

#include "runtime_format.h"

#define KT_V8_BYTECODES 256
#define KT_V8_HEAP_SPAN 56 /* heap_collections is less than this after heap_state */

/*
 * Members that begin `type_` are instance types, those that begin `deopt_` are indexes in a Code's
 * deoptimisation data, and most others are offsets in bytes. V8's SharedFunctionInfo, which all
 * closures of a function share, is called `info`, and its InstructionStream `stream`.
 */
struct kt_v8_layout {
    __u32 named_end; /* in the file: built-ins before this have symbols, and are worth a frame */
    __u16 type_info, type_script, type_scope, type_bytecode, type_stream;
    __u16 type_debug_info; /* it can stand in an info's place for the script */
    /* In a Heap: whether it is being collected, and how often all of it has been; or both 0. */
    __u16 heap_state, heap_collections;
    __u8 page_metadata; /* in a page's header; 0 if that header itself points to the Heap */
    __u8 page_heap;
    __u8 frame_stub, frame_regexp; /* types of frame; 0 if such a frame has none */
    __u8 kind_baseline;            /* higher kinds of Code are optimised */
    __u8 closure_info;
    __u8 info_name, info_script, info_literal;
    __u8 scope_flags, scope_variables;
    __u8 scope_start; /* 0 if it follows the names */
    __u8 bytecode_positions, bytecode_start;
    __u8 stream_start;
    __u8 stream_code; /* 0 if a Code holds its own instructions, and so is its own stream */
    __u8 code_data, code_positions, code_stream, code_flags, code_size;
    __u8 deopt_literals, deopt_id, deopt_info, deopt_inlinings, deopt_exits;
    __u8 deopt_wraps_info;
    __u8 has_maglev; /* in the formats that v8/maglev.h reads */
    /* Of each bytecode: its size in the low half, and what a Wide prefix adds in the high half. */
    __u8 bytecode_sizes[KT_V8_BYTECODES];
};

/* A function's parts. Both are UTF-16. */
enum {
    KT_V8_NAME,
    KT_V8_FILE,
};

/* Its numbers. A frame's position is its line less KT_V8_LINE_BASE. */
enum {
    KT_V8_ORIGIN,
    KT_V8_LINE_BASE,
};

enum kt_v8_origin {
    KT_V8_SCRIPT,
    KT_V8_BUILT_IN,
    KT_V8_REGEXP,
};

#endif
