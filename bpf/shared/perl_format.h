/* Where a threaded Perl keeps its frames, and what its stage says about a sub. */
#ifndef KT_SHARED_PERL_FORMAT_H
#define KT_SHARED_PERL_FORMAT_H

#include "runtime_format.h"

/* What differs between builds. tests/inputs/perl/layout.c checks this file against the headers. */
struct kt_perl_layout {
    struct kt_tls_place tls;
    __u32 interpreter_in_tls; /* PL_current_context */
    __u16 interpreter_serial; /* PL_cop_seqmax, which compiling moves on; 0 if it was not found */
    __u16 context_size;
};

#define KT_PERL_INTERPRETER_STATEMENT 208
#define KT_PERL_INTERPRETER_STACK 224
#define KT_PERL_MAX_SERIAL_OFFSET 4000 /* so that one read takes it with those two */

/* Perl has a stack of contexts for each time that C calls it, in a list of PERL_SI. */
#define KT_PERL_STACK_CONTEXTS 8
#define KT_PERL_STACK_PREVIOUS 16
#define KT_PERL_STACK_TOP 32

/* A PERL_CONTEXT begins with a byte of type and flags. */
#define KT_PERL_CONTEXT_CALLER 16 /* the statement that entered it */
#define KT_PERL_CONTEXT_RETURN 48 /* the instruction to return to; none for a call from C */
#define KT_PERL_CONTEXT_SUB 72
#define KT_PERL_TYPE_MASK 15
#define KT_PERL_TYPE_SUB 9
#define KT_PERL_TYPE_EVAL 11
#define KT_PERL_SUB_IS_MULTICALL 0x10 /* as from List::Util's first, or sort */
#define KT_PERL_SUB_IS_FAKE 0x80      /* a pattern's code block, inside its own sub */
#define KT_PERL_EVAL_IS_BLOCK 0xc0    /* eval {...} or try {...} */

/* A statement is a COP. */
#define KT_PERL_STATEMENT_LINE 36
#define KT_PERL_STATEMENT_FILE 48
#define KT_PERL_STATEMENT_SERIAL 60 /* each statement that is compiled gets the next */

/* A value's head points to its body. These are in the bodies of a CV, a GV and a package's HV. */
#define KT_PERL_SUB_PACKAGE 32
#define KT_PERL_SUB_GLOB 56 /* or its name */
#define KT_PERL_SUB_FLAGS 92
#define KT_PERL_SUB_HAS_NAME 0x8000
#define KT_PERL_GLOB_NAME 32
#define KT_PERL_GLOB_PACKAGE 40
#define KT_PERL_PACKAGE_NAME 32 /* or an array of names */
#define KT_PERL_PACKAGE_NAME_COUNT 60

/* A name is a HEK. A byte of flags follows the NUL that ends its text. */
#define KT_PERL_NAME_LENGTH 4
#define KT_PERL_NAME_TEXT 8
#define KT_PERL_NAME_IS_UTF8 1

/* In a kt_function_record. A frame's position is its line, less the record's base. */
enum kt_perl_part {
    KT_PERL_NAME,
    KT_PERL_PACKAGE,
    KT_PERL_FILE,
};

enum kt_perl_number {
    KT_PERL_FRAME_TYPE,
    KT_PERL_LINE_BASE,
};

enum kt_perl_frame_type {
    KT_PERL_IN_SUB,
    KT_PERL_IN_EVAL, /* of a string, or of a file by require or do */
    KT_PERL_IN_MAIN,
};

#endif
