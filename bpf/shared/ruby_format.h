/* Where a 64-bit CRuby keeps its frames, and what its stage says about a method. */
#ifndef KT_SHARED_RUBY_FORMAT_H
#define KT_SHARED_RUBY_FORMAT_H

#include "runtime_format.h"

/* How a class keeps its name, and a singleton class the object that it belongs to. */
enum kt_ruby_class_form {
    KT_RUBY_IN_TABLE,  /* as hidden instance variables, in a hash table */
    KT_RUBY_BY_SHAPE,  /* as the same, in an array that the class's shape describes */
    KT_RUBY_IN_FIELDS, /* at class_name and class_attached */
};

/* What differs between builds. Addresses are link-time ones. */
struct kt_ruby_layout {
    struct kt_tls_place tls;
    __u64 symbol_pages; /* ruby_global_symbols.ids */
    __u64 zjit_entry;   /* a variable that is set while ZJIT is on; 0 if there is no ZJIT */
    __u64 code_start, code_size;
    __u64 vm; /* ruby_current_vm_ptr; 0 unless the collector's fields were found too */
    __u16 vm_heap, heap_flags, heap_collections;
    __u32 context_in_tls; /* ruby_current_ec */
    __u16 frame_size;
    __u16 body_lines; /* insns_info */
    __u16 singleton_flag;
    __u16 class_name, class_attached;
    __u8 class_form;
    bool short_strings; /* an embedded string has its length in its flags */
    bool tagged_line;   /* a body's first line is a Ruby integer */
};

/* A thread, or a fiber, has an execution context. Its frames grow down from its stack's end. */
#define KT_RUBY_CONTEXT_STACK 0
#define KT_RUBY_CONTEXT_STACK_WORDS 8
#define KT_RUBY_CONTEXT_FRAME 16
#define KT_RUBY_CONTEXT_THREAD 48
#define KT_RUBY_THREAD_VM 32

/* Among the flags of the heap, rb_objspace_t: the collector is marking, or moving objects. */
#define KT_RUBY_HEAP_IS_CHANGING 1

#define KT_RUBY_FRAME_PC 0
#define KT_RUBY_FRAME_SEQUENCE 16 /* its bytecode, an rb_iseq_t */
#define KT_RUBY_FRAME_SCOPE 32    /* ep */

/* A scope points to its flags. Before them is the scope round it, and before that its method. */
#define KT_RUBY_SCOPE_IS_OUTERMOST 0x2
#define KT_RUBY_SCOPE_ENDS_CALL 0x20  /* C called the evaluator to run this frame */
#define KT_RUBY_SCOPE_IS_DEFINED 0x40 /* a block that define_method made a method of */
#define KT_RUBY_SCOPE_TYPE 0x7fff0001
#define KT_RUBY_SCOPE_METHOD 0x11110001
#define KT_RUBY_SCOPE_BLOCK 0x22220001
#define KT_RUBY_SCOPE_CLASS 0x33330001
#define KT_RUBY_SCOPE_TOP 0x44440001
#define KT_RUBY_SCOPE_C_METHOD 0x55550001
#define KT_RUBY_SCOPE_C_BLOCK 0x66660001
#define KT_RUBY_SCOPE_EVAL 0x77770001
#define KT_RUBY_SCOPE_RESCUE 0x78880001
#define KT_RUBY_SCOPE_DUMMY 0x79990001

/* Every object begins with its flags. The VM's own objects have a second type in them. */
#define KT_RUBY_TYPE 0x1f
#define KT_RUBY_CLASS 2
#define KT_RUBY_MODULE 3
#define KT_RUBY_STRING 5
#define KT_RUBY_ARRAY 7
#define KT_RUBY_INTERNAL_TYPE 0xf01f
#define KT_RUBY_MATCH_HOLDER 0x201a /* takes the method's place once $~ or $_ is set */
#define KT_RUBY_METHOD_ENTRY 0x601a
#define KT_RUBY_SEQUENCE 0x701a

#define KT_RUBY_LENGTH 16 /* of a string or an array */
#define KT_RUBY_STRING_TEXT 24
#define KT_RUBY_STRING_IS_APART 0x2000
#define KT_RUBY_SHORT_STRING_TEXT 16
#define KT_RUBY_SHORT_STRING_SHIFT 14
#define KT_RUBY_ARRAY_IS_EMBEDDED 0x2000
#define KT_RUBY_ARRAY_EMBEDDED 16
#define KT_RUBY_ARRAY_EMBEDDED_SHIFT 15
#define KT_RUBY_ARRAY_ITEMS 32

#define KT_RUBY_HOLDER_METHOD 8
#define KT_RUBY_ENTRY_DEFINITION 16
#define KT_RUBY_ENTRY_OWNER 32
#define KT_RUBY_DEFINITION_TYPE 15 /* in its first word; 0 for one that `def` made */
#define KT_RUBY_DEFINITION_SEQUENCE 8
#define KT_RUBY_DEFINITION_NAME 32
#define KT_RUBY_DEFINITION_SERIAL 40

#define KT_RUBY_SEQUENCE_BODY 16
#define KT_RUBY_BODY_WORDS 4
#define KT_RUBY_BODY_CODE 8
#define KT_RUBY_BODY_PATH 64 /* a string, or an array that begins with one */
#define KT_RUBY_BODY_LABEL 80
#define KT_RUBY_BODY_FIRST_LINE 88
#define KT_RUBY_LINES_COUNT 16
#define KT_RUBY_LINES_INDEX 24
#define KT_RUBY_LINE_SIZE 12

/* For KT_RUBY_IN_TABLE. An entry is a hash, a name and a value. */
#define KT_RUBY_CLASS_EXTENSION 24
#define KT_RUBY_EXTENSION_TABLE 8
#define KT_RUBY_TABLE_END 40
#define KT_RUBY_TABLE_ENTRIES 48

/* For KT_RUBY_BY_SHAPE. The top half of a class's flags is the index of its shape. */
#define KT_RUBY_CLASS_VALUES 32
#define KT_RUBY_VM_SHAPES 376
#define KT_RUBY_SHAPE_SIZE 32
#define KT_RUBY_SHAPE_NAME 8
#define KT_RUBY_SHAPE_COUNT 16
#define KT_RUBY_SHAPE_PARENT 28

/* In a kt_function_record. A frame's position is its line, less the record's base. */
enum kt_ruby_part {
    KT_RUBY_LABEL,
    KT_RUBY_OWNER,
    KT_RUBY_PATH,
};

enum kt_ruby_number {
    KT_RUBY_IS_SINGLETON,
    KT_RUBY_LINE_BASE,
    KT_RUBY_IS_PLAIN, /* the label is a method's name, with nothing like "block in" before it */
};

#endif
