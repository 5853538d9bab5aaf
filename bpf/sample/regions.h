/*
 * Finds what is mapped at an address, by walking the maple tree with probe reads: bpf_find_vma
 * works only once an interrupt. The walk takes no lock, so its result is checked, and the loader
 * tries it on its own addresses before it trusts the layout below.
 */
#ifndef KT_BPF_SAMPLE_REGIONS_H
#define KT_BPF_SAMPLE_REGIONS_H

#include "sample/state.h"

#define MAPLE_MAX_HEIGHT 10
#define MAPLE_LEAF 1
#define MAPLE_WITH_GAPS 3

/*
 * Moves region.vma from a node to its child that covers `address`, and narrows the region. A node
 * is a parent pointer, 9 or 15 pivots (each the last address of a slot), and the slots.
 */
GLOBAL int region_descend(struct scratch *scratch, __u64 address)
{
    if (!scratch)
        return -1;

    struct region *region = &scratch->region;
    const __u64 type = region->vma >> 3 & 15;
    const __u64 pivots = type == MAPLE_WITH_GAPS ? 9 : 15;
    __u64 slot;

    if (bpf_probe_read_kernel(scratch->node, sizeof(scratch->node),
                              (void *)(region->vma & ~255ULL)))
        return -1;
    for (slot = 0; slot < pivots; slot++) {
        const __u64 last = scratch->node[1 + slot];
        if (slot && !last)
            break;
        if (address <= last) {
            region->end = last + 1;
            break;
        }
        region->start = last + 1;
    }
    region->vma = scratch->node[(1 + pivots + slot) & 31];
    return type == MAPLE_LEAF;
}

#define VMA_FIELD(scratch, field)                                                                  \
    ((scratch)->node[bpf_core_field_offset(struct vm_area_struct, field) / 8 % 32])

/* Sets scratch->region. Returns 0, or -1 if the tree was changing. */
GLOBAL int region_find(struct scratch *scratch, __u64 address)
{
    if (!scratch)
        return -1;

    struct region *region = &scratch->region;
    struct mm_struct *mm = (struct mm_struct *)scratch->mm;
    int reached = 0;

    *region = (struct region){.end = ~0ULL, .vma = (__u64)BPF_CORE_READ(mm, mm_mt.ma_root)};
#pragma nounroll
    for (int level = 0; level < MAPLE_MAX_HEIGHT && !reached; level++)
        reached = region_descend(scratch, address);
    if (reached != 1)
        return -1;

    if (!region->vma)
        return 0;

    /* One read costs less than six. The fields lie within the size of a node. */
    const __u32 size = bpf_core_type_size(struct vm_area_struct);
    if (bpf_probe_read_kernel(scratch->node,
                              size < sizeof(scratch->node) ? size : sizeof(scratch->node),
                              (void *)region->vma))
        return -1;
    region->start = VMA_FIELD(scratch, vm_start);
    region->end = VMA_FIELD(scratch, vm_end);
    region->flags = VMA_FIELD(scratch, vm_flags);
    region->file = VMA_FIELD(scratch, vm_file);
    region->offset = VMA_FIELD(scratch, vm_pgoff) << page_shift;
    return VMA_FIELD(scratch, vm_mm) == scratch->mm && address >= region->start &&
                   address < region->end
               ? 0
               : -1;
}

/* Sets scratch->region, and says whether it is a private mapping of an ordinary file. */
static __always_inline bool region_find_file(struct scratch *scratch, __u64 address)
{
    return !region_find(scratch, address) && scratch->region.file &&
           !(scratch->region.flags & (VM_SHARED | VM_HUGETLB));
}

/*
 * A program can copy its code into anonymous memory at the same address, to have it on huge pages.
 * The rest of the file is still mapped around it. If the range of scratch->found is such a copy,
 * this sets scratch->region to a neighbour that has the file at the same base.
 */
static __always_inline bool region_find_home_of_moved_code(struct scratch *scratch)
{
    const struct region *region = &scratch->region;
    const struct kt_mapping *copy = &scratch->found;

    if (!region_find_file(scratch, copy->end))
        return false;

    const __u64 file = region->file, base = region->start - region->offset;
    if (region->flags & VM_EXEC)
        return base <= copy->start;
    return region_find_file(scratch, copy->start - 1) && region->file == file &&
           (region->flags & VM_EXEC || region->start - region->offset == base);
}

/*
 * A number that changes whenever code may have been unmapped, since code that has run cannot go
 * without a flush of the TLB. A growing heap leaves it alone. Only x86-64 has one; elsewhere this
 * is `otherwise`.
 */
static __always_inline __u64 regions_flushes(struct mm_struct *mm, __u64 otherwise)
{
    return bpf_core_field_exists(mm->context.tlb_gen) ? mm->context.tlb_gen.counter : otherwise;
}

/* Another such number. It changes with any mapping, but not as pages are copied or given back. */
static __always_inline __u64 regions_version(struct mm_struct *mm)
{
    struct mm_struct___seqcount *newer = (void *)mm;

    if (bpf_core_field_exists(newer->mm_lock_seq.sequence))
        return newer->mm_lock_seq.sequence;
    if (bpf_core_field_exists(mm->mm_lock_seq))
        return mm->mm_lock_seq;
    if (bpf_core_field_exists(mm->context.tlb_gen))
        return mm->context.tlb_gen.counter;
    return bpf_ktime_get_ns();
}

#endif
