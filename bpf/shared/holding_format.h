/* Sampled memory that has not been given back yet. sample/holdings.h tells how it is followed. */
#ifndef KT_SHARED_HOLDING_FORMAT_H
#define KT_SHARED_HOLDING_FORMAT_H

#include "row_format.h"

/* The values of a row of memory. Each amount is in bytes, and follows its count of samples. */
enum kt_memory_value {
    KT_MEMORY_GAINED = 1,
    KT_MEMORY_HELD = 3,
    KT_MEMORY_HELD_AT_EXIT = 5,
    KT_MEMORY_VALUE_COUNT,
};

enum kt_holding_kind {
    KT_HOLDING_HEAP,  /* known by its process and address */
    KT_HOLDING_PAGE,  /* known by its struct page */
    KT_HOLDING_MOVED, /* a page that the kernel has moved since, known by `mapping` and `index` */
};

struct kt_holding {
    struct kt_row_key key; /* a context of 0 if its stack was lost */
    __u64 bytes;           /* that the sample stands for */
    __u64 tenant;
    __u64 leader, start_time; /* the process that gained it: an address, and what tells it apart */
    __u64 mapping, index;     /* as in struct folio; 0 until they have been seen */
    __u32 place;              /* of the page, in the block that it was allocated with */
    __u8 kind;                /* enum kt_holding_kind */
    __u8 huge;
};

/*
 * What a probe in an allocator is at, which is its cookie. They take effect in this order, so that
 * no block that is seen to come can go unseen.
 */
enum kt_heap_probe {
    KT_HEAP_FREE,           /* (old) */
    KT_HEAP_RETURN,         /* the return probe of any of the C functions */
    KT_HEAP_NEW_RETURN,     /* an instruction by which `new` may return */
    KT_HEAP_NEW_JUMP,       /* one by which it may go on to code that has no probes */
    KT_HEAP_REALLOC,        /* (old, size) */
    KT_HEAP_MALLOC,         /* (size) */
    KT_HEAP_CALLOC,         /* (count, size) */
    KT_HEAP_MEMALIGN,       /* (alignment, size) */
    KT_HEAP_POSIX_MEMALIGN, /* (result, alignment, size) */
    KT_HEAP_NEW,            /* (size), with no return probe */
    KT_HEAP_PROBE_COUNT,
};

/* Who is sure to get the probes of a process that they were opened on. */
enum kt_heap_following {
    KT_HEAP_DESCENDANTS,
    KT_HEAP_CHILDREN, /* until they start a thread or a process themselves */
    KT_HEAP_ALONE,
};

#endif
