/*
 * The working memory of HotSpot's stage, and the terms that its files share.
 *
 * All code that HotSpot makes lies in its code cache, as blobs. A blob is the interpreter, a
 * compiled method (an nmethod), or stubs: the helpers and the glue between those two and C++.
 */
#ifndef KT_BPF_HOTSPOT_WORK_H
#define KT_BPF_HOTSPOT_WORK_H

#include "runtime/functions.h"

#include "hotspot_format.h"

#define MAX_CODE_HEAPS 4
#define RECENT_VMS 8
#define SITE_FRAMES 4

struct code_heap {
    __u64 start, size;
    __u64 segment_map, segment_shift;
};

/* What stays the same in a process, once its JVM has started. */
struct vm {
    __u64 process;
    __u64 code_start, code_size;
    __u64 interpreter_start, interpreter_size;
    __u64 call_stub_return; /* where Java returns to when C++ has called it */
    __u64 collections;      /* the address of the count of garbage collections, or 0 */
    struct code_heap heaps[MAX_CODE_HEAPS];
    __u16 offsets[HS_FIELD_COUNT];
};

/* A Java method. */
struct method {
    __u64 check;
    __u64 id : KT_FUNCTION_ID_BITS, code_size : 16;
    __u64 code; /* its bytecodes */
    __u32 stamp, fingerprint;
};

enum site_kind {
    SITE_CALL,         /* a compiled method, at a call that HotSpot describes */
    SITE_COMPILED,     /* anywhere else in one */
    SITE_NATIVE,       /* the wrapper that calls a native method */
    SITE_DEOPTIMISED,  /* the frame holds the true pc, `size` bytes up */
    SITE_STUB,         /* `rest` is the size of its blob */
    SITE_PASSING_STUB, /* one that makes no frame, and jumps on */
    SITE_FRAMED_STUB,  /* its caller is found by the frame pointer */
    SITE_RETURN_BARRIER,
};

/* All that the walk needs to know about one address in the code cache. It fills a cache line. */
struct site {
    __u64 check;
    __u32 stamp, identity; /* when it was last known to be right, and of which blob */
    __u32 into_block;      /* how far the address is from the start of its blob's block */
    __u32 rest;            /* the scope that follows `frames`, or 0 */
    __u32 size;            /* from the stack pointer to the caller's */
    __u8 kind;
    __u8 linked; /* the frame holds the caller's frame pointer, and on arm64 the return address */
    __u8 count;
    __u64 frames[SITE_FRAMES]; /* innermost first */
};

/* A blob, with the fields that differ between versions turned into addresses. */
struct blob {
    __u64 block, start, end;
    __u64 code, frame_complete;
    __u64 pcs, pcs_end, scopes, metadata;
    __u32 frame_size, identity;
    bool is_nmethod;
};

/* How instructions.h follows the code ahead of a pc. */
struct run {
    __u64 pc;
    __s64 released; /* bytes of stack so far */
    bool linked;
};

/* How one process keeps the frames of its virtual threads on the heap: see chunks.h. */
struct chunk_layout {
    __u64 process;
    __u64 entry_pc; /* where a virtual thread's outermost frame returns to */
    __u64 base;     /* of narrow references */
    __u8 shift;
    bool is_narrow, is_coloured;
    __u16 tail;                          /* the offset of a continuation's innermost chunk */
    __u16 parent, sp, pc, bottom, stack; /* offsets in a chunk */
};

/* The chunk that the walk is in. */
struct chunk {
    __u64 end;  /* of its frames; 0 while the walk is on the stack */
    __u64 next; /* the address of its reference to the next */
    __u64 entry_fp, marker;
    __u16 depth; /* of the walk before the first chunk */
};

struct work {
    struct kt_hotspot_layout layout;
    __u64 bias;
    __u64 salt;  /* of cache keys: the process, and the epoch in which functions were announced */
    __u32 stamp; /* changes when a garbage collection or a sweep begins, or else at each turn */
    struct vm vm;
    struct site site;
    struct method method;
    bool is_unsure; /* a function of `site` has no id, so the site must not be remembered */
    bool has_rest;  /* the walk has yet to add the frames that `site`'s were inlined into */

    bool is_ahead; /* the walk is only borrowed, to list frames */
    struct chunk chunk;

    struct chunk_layout chunk_layout;
    struct {
        __u64 pc, sp, fp, link;
        __u32 anchor; /* of the frame that was last listed */
        __u16 depth;
        __u8 interrupted, by_frame_pointer, doubt, end;
    } borrowed;
    struct site inner;
    struct blob blob;
    __u64 descriptor, position, stub_name;
    struct run run;
    __u64 header[64]; /* of the blob's block, and of the blob */
    __u64 constant_part[8], pool[16];
    struct {
        __u64 address, size; /* `size` bytes have been passed */
        __u32 numbers_left, number_bytes;
    } lines;
    __u8 bytes[256];
    struct vm recent[RECENT_VMS];
    struct function_draft draft;
};

#define RUNTIME_KIND KT_RUNTIME_HOTSPOT
#define RUNTIME_NAME hotspot
#define RUNTIME_LISTS
#define RUNTIME_STEPS
#include "runtime/stage.h"

#define OFFSET(field) (work->vm.offsets[field])

/* 0 if this libjvm has no such variable. */
static __always_inline __u64 variable_word(struct scratch *scratch, const struct work *work,
                                           enum kt_hotspot_variable variable)
{
    const __u64 address = work->layout.variables[variable];

    return address ? user_word(scratch, work->bias + address) : 0;
}

static __always_inline bool is_in_code_cache(const struct work *work, __u64 pc)
{
    return pc - work->vm.code_start < work->vm.code_size;
}

static __always_inline bool is_in_interpreter(const struct work *work, __u64 pc)
{
    return pc - work->vm.interpreter_start < work->vm.interpreter_size;
}

/* Java 25 keeps offsets where older versions keep addresses, and its tables outside the blob. */
static __always_inline bool has_compact_blobs(const struct work *work)
{
    return work->layout.version >= 25;
}

/* One of walk.registers. They are known only in the frame that the sample interrupted. */
static __always_inline __u64 sampled_register(const struct scratch *scratch, __u32 slot)
{
    const struct kt_walk *walk = &scratch->walk;

    return walk->interrupted && !walk->signal_context ? walk->registers[slot] : 0;
}

static __always_inline __u64 stack_word(struct scratch *scratch, __u64 address)
{
    __u64 word = 0;

    stack_read(scratch, address, &word);
    return word;
}

static __always_inline int move_to(struct scratch *scratch, __u64 pc, __u64 sp, __u64 fp)
{
    walk_arrive(&scratch->walk, pc, sp, fp);
    return KT_WALK_GOING;
}

#endif
