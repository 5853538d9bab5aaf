/* What HotSpot's stage shares with user space: a libjvm's layout, and what its frames hold. */
#ifndef KT_SHARED_HOTSPOT_FORMAT_H
#define KT_SHARED_HOTSPOT_FORMAT_H

#include "runtime_format.h"

/* The fields of HotSpot's C++ classes that the stage reads. hotspot_detect.c has their names. */
enum kt_hotspot_field {
    HS_ARRAY_LENGTH,
    HS_ARRAY_DATA,
    HS_HEAP_MEMORY,
    HS_HEAP_SEGMENT_MAP,
    HS_HEAP_SEGMENT_SHIFT,
    HS_SPACE_LOW,
    HS_SPACE_HIGH,
    HS_BLOCK_USED,
    HS_QUEUE_BUFFER,
    HS_QUEUE_LIMIT,
    HS_QUEUE_END,
    HS_COLLECTIONS,
    HS_BLOB_NAME,
    HS_BLOB_SIZE,
    HS_BLOB_HEADER_SIZE,
    HS_BLOB_CODE,
    HS_BLOB_FRAME_COMPLETE,
    HS_BLOB_FRAME_WORDS,
    HS_NMETHOD_METHOD,
    HS_NMETHOD_COMPILE_ID,
    HS_NMETHOD_VERIFIED_ENTRY,
    HS_NMETHOD_DEOPT_HANDLER,
    HS_NMETHOD_DEOPT_HANDLE_HANDLER,
    HS_NMETHOD_ORIGINAL_PC,
    HS_NMETHOD_PCS,
    HS_NMETHOD_PCS_END,
    HS_NMETHOD_SCOPES,
    HS_NMETHOD_METADATA,
    HS_NMETHOD_IMMUTABLE_DATA,
    HS_NMETHOD_MUTABLE_DATA,
    HS_METHOD_CONSTANT_PART,
    HS_CONST_POOL,
    HS_CONST_WORDS,
    HS_CONST_FLAGS,
    HS_CONST_CODE_SIZE,
    HS_CONST_NAME,
    HS_POOL_CLASS,
    HS_POOL_LENGTH,
    HS_POOL_SOURCE_FILE,
    HS_CLASS_NAME,
    HS_SYMBOL_LENGTH,
    HS_SYMBOL_TEXT,
    HS_FIELD_COUNT,
};

/* HotSpot's static variables. Those from HS_STUB_LIST on are known only from a symbol table. */
enum kt_hotspot_variable {
    HS_CODE_HEAPS,
    HS_CODE_LOW,
    HS_CODE_HIGH,
    HS_INTERPRETER,
    HS_CALL_STUB_RETURN,
    HS_JAVA_HEAP,
    HS_VERSION,
    HS_STUB_LIST,
    HS_USES_SHENANDOAH,
    HS_SWEEPS,
    HS_RETURN_BARRIER, /* from here on they serve virtual threads */
    HS_ENTRY_RETURN,
    HS_NARROW_REFERENCES,
    HS_REFERENCE_BASE,
    HS_REFERENCE_SHIFT,
    HS_REFERENCE_BASE_AND_SHIFT,
    HS_USES_ZGC,
    HS_GENERATIONAL_ZGC,
    HS_CONTINUATION_TAIL,
    HS_CHUNK_PARENT,
    HS_CHUNK_SP,
    HS_CHUNK_PC,
    HS_CHUNK_BOTTOM,
    HS_CHUNK_STACK,
    HS_VARIABLE_COUNT,
};

enum kt_hotspot_type {
    HS_BLOCK,
    HS_NMETHOD,
    HS_CONST_METHOD,
    HS_POOL,
    HS_TYPE_COUNT,
};

/* Addresses are link-time ones, and 0 for what this libjvm lacks. */
struct kt_hotspot_layout {
    /* Where gHotSpotVMStructs has each field's offset, once the process has filled that in. */
    __u32 fields[HS_FIELD_COUNT];
    __u32 variables[HS_VARIABLE_COUNT];
    __u16 sizes[HS_TYPE_COUNT];
    __u16 version; /* 17, 21 or 25 */
};

/* The parts of a function's record. A stub has only a name. */
enum kt_hotspot_part {
    KT_HOTSPOT_CLASS,
    KT_HOTSPOT_NAME,
    KT_HOTSPOT_FILE,
    KT_HOTSPOT_LINES,
};

/* Its numbers. */
enum kt_hotspot_number {
    KT_HOTSPOT_BYTE_BIAS, /* see kt_hotspot_byte_bias */
    KT_HOTSPOT_MARKER,    /* not 0 for the frame that stands for those of a virtual thread's heap */
};

/* A frame's position is the index of a bytecode, and maybe the mark of an inlined method. */
#define KT_HOTSPOT_NO_BYTECODE 0xffffU
#define KT_HOTSPOT_INLINED 0x10000U

/*
 * HotSpot packs a number into up to five bytes, each worth 64 times the one before. A byte below
 * KT_HOTSPOT_MORE_BYTES is the last. From Java 20, each is stored plus one.
 */
#define KT_HOTSPOT_MORE_BYTES 192
#define KT_HOTSPOT_NUMBER_BYTES 5

WALK_INLINE __u32 kt_hotspot_byte_bias(__u32 version)
{
    return version >= 20;
}

/* In a line table, this byte is followed by two such numbers, and a zero byte is the end. */
#define KT_HOTSPOT_LONG_STEP 0xff

#endif
