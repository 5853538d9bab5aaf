/* Says what a data address belongs to: the heap, a stack, a file or a file's variables. */
#ifndef KT_BPF_SAMPLE_DATA_H
#define KT_BPF_SAMPLE_DATA_H

#include "sample/files.h"
#include "sample/regions.h"

#define IMAGE_MAX_REGIONS 12

/* Moves scratch->region to the one before it. True if that is a gap, or more of `file`. */
static __always_inline bool data_image_goes_on(struct scratch *scratch, __u64 file)
{
    return scratch->region.start && !region_find(scratch, scratch->region.start - 1) &&
           (!scratch->region.vma || scratch->region.file == file);
}

/* Sets context.data from scratch->region, which maps a file at or just below `address`. */
GLOBAL int data_place_in_file(struct scratch *scratch, __u64 address)
{
    if (!scratch || file_find(scratch))
        return -1;

    const __u64 file = scratch->region.file;
    __u64 image = scratch->region.start - scratch->region.offset;

    /* A shared mapping holds no variables, and each of its addresses would be a row. */
    if (scratch->region.flags & VM_SHARED)
        image = address;
#pragma nounroll
    for (int i = 0; i < IMAGE_MAX_REGIONS && image != address && data_image_goes_on(scratch, file);
         i++)
        if (scratch->region.vma)
            image = scratch->region.start - scratch->region.offset;
    scratch->context.data =
        KT_FILE_FRAME(scratch->found.file.id, address - image < 1ULL << 32 ? address - image : 0);
    return 0;
}

/* Sets context.data, and returns its kind. */
GLOBAL int data_classify(struct scratch *scratch, __u64 address, __u64 sp)
{
    if (KT_FRAME_TAG(address) == KT_TAG_KERNEL)
        return KT_DATA_KERNEL;
    if (!scratch || !scratch->mm)
        return KT_DATA_NONE;

    struct mm_struct *mm = (struct mm_struct *)scratch->mm;
    const struct region *region = &scratch->region;
    const __u64 first_sp = BPF_CORE_READ(mm, start_stack);

    if (address >= BPF_CORE_READ(mm, start_brk) && address < BPF_CORE_READ(mm, brk))
        return KT_DATA_HEAP;
    if (region_find(scratch, address))
        return KT_DATA_UNMAPPED;
    /* The fault that grows the main stack comes while its address is still in the gap below. */
    if (!region->vma)
        return address + KT_STACK_PAGE >= sp && address < first_sp ? KT_DATA_STACK
                                                                   : KT_DATA_UNMAPPED;
    if (region->file)
        return data_place_in_file(scratch, address) ? KT_DATA_NONE : KT_DATA_FILE;
    if ((sp >= region->start && sp < region->end) ||
        (first_sp >= region->start && first_sp < region->end))
        return KT_DATA_STACK;
    if (!region_find(scratch, region->start - 1) && region->file && region->offset &&
        !(region->flags & VM_SHARED) && !data_place_in_file(scratch, address))
        return KT_DATA_AFTER_FILE;
    return KT_DATA_ANONYMOUS;
}

#endif
