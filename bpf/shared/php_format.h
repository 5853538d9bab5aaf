/* Where PHP keeps its frames, and what its stage says about a function. */
#ifndef KT_SHARED_PHP_FORMAT_H
#define KT_SHARED_PHP_FORMAT_H

#include "runtime_format.h"

/* What differs between versions. tests/inputs/php/layout.c checks this file against the headers. */
struct kt_php_layout {
    __u64 current_frame; /* the link-time address of EG(current_execute_data) */
    __u64 request_time;  /* that of SG(global_request_time); 0 if it was not found */
    /* An address amid the evaluator, whose native frame the JIT's code runs in; 0 if it does not.
     */
    __u64 evaluator_body;
    __u16 function_instruction_count, function_instructions, function_file;
    __u16 function_first_line; /* its last line follows */
};

/* Offsets in zend_execute_data, zend_function, zend_class_entry, zend_op and zend_string. */
#define KT_PHP_FRAME_INSTRUCTION 0
#define KT_PHP_FRAME_FUNCTION 24
#define KT_PHP_FRAME_FLAGS 40
#define KT_PHP_FRAME_PREVIOUS 48
#define KT_PHP_FUNCTION_FLAGS 4
#define KT_PHP_FUNCTION_NAME 8
#define KT_PHP_FUNCTION_CLASS 16
#define KT_PHP_CLASS_NAME 8
#define KT_PHP_INSTRUCTION_LINE 24
#define KT_PHP_INSTRUCTION_SIZE 32
#define KT_PHP_STRING_HASH 8 /* 0 until it is needed */
#define KT_PHP_STRING_LENGTH 16
#define KT_PHP_STRING_TEXT 24

/* A function's first byte. */
#define KT_PHP_INTERNAL_FUNCTION 1
#define KT_PHP_USER_FUNCTION 2
#define KT_PHP_EVAL_CODE 4

#define KT_PHP_CALLED_FROM_C (1 << 17) /* among a frame's flags */
/* Among a function's: it is a closure, or stands in for a call of __call or the like. */
#define KT_PHP_FUNCTION_IS_TEMPORARY (1 << 22 | 1 << 18)

/* In a kt_function_record. A frame's position is its line, counted from the function's first. */
enum kt_php_part {
    KT_PHP_NAME,
    KT_PHP_CLASS,
    KT_PHP_FILE,
};

enum kt_php_number {
    KT_PHP_FIRST_LINE,
};

#endif
