/* Finds the blob that holds an address, and reads what an nmethod says about its code. */
#ifndef KT_BPF_HOTSPOT_BLOBS_H
#define KT_BPF_HOTSPOT_BLOBS_H

#include "hotspot/methods.h"

#define FREE_SEGMENT 0xff
#define MAX_SEGMENT_HOPS 128
#define MAX_SEARCH_STEPS 20

/* HotSpot's PcDesc, which gives the scope of the code that ends at an offset. */
struct pc_descriptor {
    __s32 pc_offset;
    __u32 scope, objects, flags;
};

#define BLOB_OFFSET(field) (work->layout.sizes[HS_BLOCK] + OFFSET(field))
#define BLOB_WORD(field) FIELD_WORD(work->header, BLOB_OFFSET(field))
#define BLOB_U32(field) FIELD_U32(work->header, BLOB_OFFSET(field))
#define BLOB_U16(field) FIELD_U16(work->header, BLOB_OFFSET(field))

/*
 * The start of the block that holds an address, or 0. A heap has a byte for each of its segments,
 * which says how many segments to go back towards the start.
 */
GLOBAL __u64 block_find(struct scratch *scratch, struct work *work, __u64 index, __u64 address)
{
    if (!scratch || !work || index >= MAX_CODE_HEAPS)
        return 0;

    const struct code_heap *heap = &work->vm.heaps[index];
    if (address - heap->start >= heap->size)
        return 0;

    __u64 segment = (address - heap->start) >> heap->segment_shift;
#pragma nounroll
    for (int i = 0; i < MAX_SEGMENT_HOPS; i++) {
        __u8 back;
        if (bpf_probe_read_user(&back, 1, user_pointer(scratch, heap->segment_map + segment, 1)) ||
            back == FREE_SEGMENT)
            return 0;
        if (!back)
            return heap->start + (segment << heap->segment_shift);
        segment -= back;
    }
    return 0;
}

/*
 * Reads the headers of a block and its blob. Returns a number that tells the blob from any other
 * that has been there, or 0 if there is none. A freed blob's header may stay, but not its mark.
 */
GLOBAL __u64 blob_read_header(struct scratch *scratch, struct work *work, __u64 block)
{
    if (!scratch || !work ||
        !user_read_some(scratch, work->header,
                        work->layout.sizes[HS_BLOCK] + work->layout.sizes[HS_NMETHOD],
                        sizeof(work->header), block) ||
        !FIELD_U8(work->header, OFFSET(HS_BLOCK_USED)))
        return 0;

    const bool is_nmethod = BLOB_U16(HS_BLOB_HEADER_SIZE) == work->layout.sizes[HS_NMETHOD];
    const __u64 which = is_nmethod ? BLOB_U32(HS_NMETHOD_COMPILE_ID) : BLOB_WORD(HS_BLOB_NAME);
    work->blob.is_nmethod = is_nmethod;
    return (__u32)(walk_mix(walk_mix(block, BLOB_U32(HS_BLOB_SIZE)), which) >> 32) | 1;
}

/* The address in a field that Java 25 turned into an offset from the blob's start. */
#define BLOB_ADDRESS(field)                                                                        \
    (has_compact_blobs(work) ? work->blob.start + (__s32)BLOB_U32(field) : BLOB_WORD(field))

/* Fills work->blob. Returns 0, or -1 if the block holds none. */
GLOBAL int blob_read(struct scratch *scratch, struct work *work, __u64 block)
{
    if (!scratch || !work)
        return -1;

    struct blob *blob = &work->blob;
    blob->identity = blob_read_header(scratch, work, block);
    if (!blob->identity)
        return -1;

    const __s32 frame_words = BLOB_U32(HS_BLOB_FRAME_WORDS);
    blob->block = block;
    blob->start = block + work->layout.sizes[HS_BLOCK];
    blob->end = blob->start + BLOB_U32(HS_BLOB_SIZE);
    blob->code = BLOB_ADDRESS(HS_BLOB_CODE);
    blob->frame_size = frame_words > 0 ? 8 * frame_words : 0;
    blob->frame_complete = blob->code + (__s16)BLOB_U16(HS_BLOB_FRAME_COMPLETE);

    __u64 tables = blob->start, metadata = blob->start;
    blob->scopes = BLOB_WORD(HS_NMETHOD_SCOPES);
    if (has_compact_blobs(work)) {
        tables = BLOB_WORD(HS_NMETHOD_IMMUTABLE_DATA);
        metadata = BLOB_WORD(HS_NMETHOD_MUTABLE_DATA);
        blob->scopes = tables + BLOB_U32(HS_NMETHOD_SCOPES);
    }
    blob->pcs = tables + BLOB_U32(HS_NMETHOD_PCS);
    blob->pcs_end = tables + BLOB_U32(HS_NMETHOD_PCS_END);
    blob->metadata = metadata + BLOB_U32(HS_NMETHOD_METADATA);
    return 0;
}

static __always_inline bool blob_find(struct scratch *scratch, struct work *work, __u64 address)
{
    __u64 block = 0;

#pragma nounroll
    for (__u64 heap = 0; heap < MAX_CODE_HEAPS && !block; heap++)
        block = block_find(scratch, work, heap, address);
    return block && !blob_read(scratch, work, block) && address >= work->blob.code &&
           address < work->blob.end;
}

/* Halves the range of descriptors, keeping the first that is at or after `offset`. */
GLOBAL int blob_narrow_search(struct scratch *scratch, struct work *work, __u64 offset)
{
    if (!scratch || !work)
        return 0;

    struct blob *blob = &work->blob;
    const __u64 size = sizeof(struct pc_descriptor);
    const __u64 middle = blob->pcs + (blob->pcs_end - blob->pcs) / (2 * size) * size;
    const __u64 descriptor = user_word(scratch, middle);
    if ((__s32)descriptor < (__s64)offset) {
        blob->pcs = middle + size;
    } else {
        blob->pcs_end = middle;
        work->descriptor = descriptor;
    }
    return blob->pcs < blob->pcs_end;
}

/* The first descriptor at or after an offset in the code. Its scope is 0 if there is none. */
static __always_inline struct pc_descriptor blob_descriptor(struct scratch *scratch,
                                                            struct work *work, __u64 offset)
{
    int going = 1;

    work->descriptor = 0;
#pragma nounroll
    for (int i = 0; i < MAX_SEARCH_STEPS && going; i++)
        going = blob_narrow_search(scratch, work, offset);
    return going ? (struct pc_descriptor){0}
                 : (struct pc_descriptor){(__s32)work->descriptor, work->descriptor >> 32};
}

/* Unpacks the number at work->bytes[at]. Returns it, and above it the place of the next. */
GLOBAL __u64 unpack_number(struct work *work, __u64 at)
{
    __u32 number = 0;

    if (!work)
        return 0;
#pragma unroll
    for (int i = 0; i < KT_HOTSPOT_NUMBER_BYTES; i++) {
        const __u32 byte = work->bytes[at++ % sizeof(work->bytes)];
        number += (byte - kt_hotspot_byte_bias(work->layout.version)) << 6 * i;
        if (byte < KT_HOTSPOT_MORE_BYTES)
            break;
    }
    return at << 32 | number;
}

/*
 * Returns the Method of the scope site.rest, sets work->position, and moves on to the scope that it
 * was inlined into. A scope begins with that one, its method's index and its bytecode's, both
 * from 1.
 */
GLOBAL __u64 blob_leave_scope(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work)
        return 0;

    struct site *site = &work->site;
    const __u32 scope = site->rest;
    site->rest = 0;
    if (!user_read(scratch, work->bytes, 3 * KT_HOTSPOT_NUMBER_BYTES, work->blob.scopes + scope))
        return 0;

    const __u64 outer = unpack_number(work, 0), index = unpack_number(work, outer >> 32);
    const __u32 bytecode = unpack_number(work, index >> 32);
    /* Scopes are written from the outside in, which also rules out a circle. */
    if ((__u32)outer < scope)
        site->rest = outer;
    work->position = (__u16)(bytecode ? bytecode - 1 : 0) | (site->rest ? KT_HOTSPOT_INLINED : 0);
    return user_word(scratch, work->blob.metadata + 8ULL * (__u32)index - 8);
}

#endif
