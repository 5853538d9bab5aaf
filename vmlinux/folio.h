/* The kernel's types for pages, and for what a page belongs to. */
#ifndef KT_VMLINUX_FOLIO_H
#define KT_VMLINUX_FOLIO_H

#include "vmlinux.h"

#define GFP_MOVABLE 0x8     /* the memory of programs and files has it; the kernel's own does not */
#define PF_MEMALLOC 0x800   /* the task is reclaiming memory */
#define MAPPING_ANONYMOUS 1 /* in folio.mapping */
#define SIGNAL_GROUP_EXIT 0x4

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct page {
    atomic_t _refcount;
};

struct xa_node {
    unsigned char shift;
    void *slots[64];
};

struct xarray {
    void *xa_head;
};

struct address_space {
    struct xarray i_pages;
};

struct folio {
    struct address_space *mapping;
    unsigned long index;
};

struct signal_struct___exit {
    unsigned int flags;
    void *oom_mm; /* set once the kernel has chosen to kill the process for its memory */
};

#pragma clang attribute pop

#endif
