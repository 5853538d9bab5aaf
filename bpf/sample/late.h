/*
 * Hands a walk that wants a table to user space. The process may be gone by the time the table is
 * compiled, so all that the walk can need goes with it: the rest of the stack, and the mapping of
 * every word there that points into code. The same scan finds a runtime that no walk has reached.
 */
#ifndef KT_BPF_SAMPLE_LATE_H
#define KT_BPF_SAMPLE_LATE_H

#include "sample/late_go.h"
#include "sample/shares.h"

#define LATE_MAX_PAGES 48        /* that are sent */
#define LATE_MAX_PAGES_TRIED 512 /* untouched ones are passed over */
#define RED_ZONE 128

/* Notes the mapping that a word points into, if it is code. */
GLOBAL int late_note_address(struct scratch *scratch, __u64 address)
{
    if (!scratch)
        return 0;
#pragma nounroll
    for (int i = 0; i < OTHER_RANGES; i++)
        if (address >= scratch->others[i].start && address < scratch->others[i].end)
            return 0;
#pragma nounroll
    for (__u32 i = 0; i < KT_MAX_LATE_MAPPINGS && i < scratch->late_count; i++)
        if (address >= scratch->late.mappings[i].start && address < scratch->late.mappings[i].end)
            return 0;
    if (region_find(scratch, address))
        return 0;
    if (!(scratch->region.flags & VM_EXEC)) {
        const __u32 other = scratch->next_other++ % OTHER_RANGES;
        scratch->others[other].start = scratch->region.start;
        scratch->others[other].end = scratch->region.end;
        return 0;
    }

    __u64 count = scratch->late_count;
    WALK_PIN(count);
    if (count < KT_MAX_LATE_MAPPINGS) {
        scratch->late.mappings[count].start = scratch->region.start;
        scratch->late.mappings[count].end = scratch->region.end;
        scratch->late_count = count + 1;
    }
    return 0;
}

/* Apart from the scan, because calls may nest only eight deep. */
static long late_describe_mapping(__u32 index, struct scratch **pointer)
{
    struct scratch *scratch = *pointer;
    __u64 at = index;

    WALK_PIN(at);
    if (at >= KT_MAX_LATE_MAPPINGS)
        return 1;

    struct kt_mapping *mapping = &scratch->late.mappings[at];
    barrier_var(mapping);
    if (region_find(scratch, mapping->start) || mapping_describe(scratch) != KT_WALK_GOING) {
        mapping->end = 0;
        return 0;
    }
    *mapping = scratch->found;
    scratch->unsettled |= mapping->file.id && !mapping->file.opened ? KT_AWAITS_FILE : 0;
    runtime_note(scratch, mapping);
    return 0;
}

static __always_inline void late_note_word(struct scratch *scratch, __u64 word)
{
    word &= scratch->walk.address_mask;
    if (word >= KT_STACK_PAGE && word < 1ULL << 57)
        late_note_address(scratch, word - 1);
}

static long late_scan_word(__u32 index, struct scratch **pointer)
{
    const __u64 word = (*pointer)->page.words[index % (KT_STACK_PAGE / 8)];

    late_note_word(*pointer, word);
    late_seek_goroutine(*pointer, index);
    if (walk_word_size(&(*pointer)->walk) == 4)
        late_note_word(*pointer, word >> 32);
    return 0;
}

static long late_scan_register(__u32 index, struct scratch **pointer)
{
    __u64 slot = index;

    WALK_PIN(slot);
    if (slot < KT_REGISTER_WORDS)
        late_note_word(*pointer, (*pointer)->walk.registers[slot]);
    return 0;
}

static __always_inline bool late_has_room(void)
{
    return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) <= settings.late_ring_bytes;
}

/* Scans the stack from page.address to the end of its page, and sends that part if asked to. */
static long late_next_page(__u32 index, struct scratch **pointer)
{
    struct scratch *scratch = *pointer;
    struct kt_late_page *page = &scratch->page;
    const __u64 size = KT_STACK_PAGE - (page->address & (KT_STACK_PAGE - 8));

    if (page->address >= scratch->stack_end || scratch->pages_scanned >= LATE_MAX_PAGES ||
        memory_is_missing(scratch))
        return 1;
    if (user_read_some(scratch, page->words, size, KT_STACK_PAGE, page->address)) {
        probed_late_page(&scratch, size);
        if (scratch->sends_pages &&
            !(late_has_room() && output(page, __builtin_offsetof(struct kt_late_page, words) + size,
                                        sizeof(*page), BPF_RB_NO_WAKEUP)))
            return 1;
        scratch->pages_scanned++;
        bpf_loop(size / 8, late_scan_word, &scratch, 0);
    }
    page->address += size;
    return 0;
}

static __always_inline __u64 late_stack_end(struct scratch *scratch)
{
    struct mm_struct *mm = (struct mm_struct *)scratch->mm;
    const __u64 sp = scratch->walk.sp, first_sp = BPF_CORE_READ(mm, start_stack);

    if (region_find(scratch, sp) || !scratch->region.vma)
        return 0;
    /* The main thread's arguments and environment lie above its first frame. */
    return first_sp >= sp && first_sp < scratch->region.end ? first_sp : scratch->region.end;
}

/* Lists, in scratch->late, the code that the registers and the rest of the stack point into. */
GLOBAL int late_survey(struct scratch *scratch, __u64 sends_pages)
{
    TIME_AS(hand_over);
    if (!scratch)
        return 0;

    struct scratch *pointer = scratch;
    __builtin_memset(scratch->others, 0, sizeof(scratch->others));
    scratch->late.mappings[0] = scratch->walk.mapping;
    scratch->late_count = scratch->walk.stack.end == KT_WALK_NEEDS_TABLE;
    scratch->page.address = (scratch->walk.sp - RED_ZONE) & ~7ULL;
    scratch->stack_end = late_stack_end(scratch);
    scratch->sends_pages = sends_pages;
    scratch->pages_scanned = 0;
    scratch->block_size = 0;
    probed_late_begin(scratch);
    late_note_word(scratch, scratch->walk.precise_pc + 1);
    bpf_loop(KT_REGISTER_WORDS, late_scan_register, &pointer, 0);
    scratch->walk.found = 0;
    late_consider_goroutine(scratch, scratch->walk.registers[WALK_SAMPLED_SLOT(GO_G_REGISTER)]);
    bpf_loop(LATE_MAX_PAGES_TRIED, late_next_page, &pointer, 0);
    if (late_aim_at_goroutine(scratch, false))
        bpf_loop(2, late_next_page, &pointer, 0);
    if (late_aim_at_goroutine(scratch, true))
        bpf_loop(LATE_MAX_PAGES, late_next_page, &pointer, 0);
    bpf_loop(scratch->late_count, late_describe_mapping, &pointer, 0);
    return 0;
}

/* Sends the stack. A runtime may list its frames before late_send sends the rest. */
static __always_inline void late_begin(struct scratch *scratch)
{
    if (!late_has_room() || !share_allows_late(scratch)) {
        walk_give_up(&scratch->walk, KT_WALK_LATE_BUDGET);
        return;
    }
    scratch->page.header = (struct kt_late_header){
        .type = KT_RECORD_LATE_PAGE,
        .slot = scratch->slot,
        .id = walk_mix(walk_mix(~0ULL, scratch->slot), ++scratch->late_serial),
    };
    /* A blocked task is walked again once its table is there, so its stack need not be sent. */
    late_survey(scratch, !scratch->foreign);
    scratch->unsettled |= KT_AWAITS_TABLE;
}

/* Returns 1 if user space will define the stack walk_header.id, and 0 if there was no room. */
GLOBAL int late_send(struct scratch *scratch)
{
    TIME_AS(hand_over);
    if (!scratch || memory_is_missing(scratch))
        return 0;

    const __u64 header_size = sizeof(struct kt_late_header);
    scratch->late.header = scratch->listing_header = scratch->walk_header = scratch->page.header;
    scratch->late.header.type = KT_RECORD_LATE_MAPPINGS;
    scratch->listing_header.type = KT_RECORD_LATE_LISTING;
    scratch->walk_header.type = KT_RECORD_LATE_WALK;

    const __u64 mappings_size = header_size + scratch->late_count * sizeof(struct kt_mapping);
    const __u64 listing_size = header_size + __builtin_offsetof(struct kt_listing, frames) +
                               scratch->listing.count * sizeof(struct kt_listed_frame);
    const __u64 walk_size = header_size + __builtin_offsetof(struct kt_walk, stack.frames) +
                            scratch->walk.stack.depth * 8;
    return send(&scratch->late, mappings_size, sizeof(scratch->late), false) &&
           (!scratch->listing.count || send(&scratch->listing_header, listing_size,
                                            header_size + sizeof(scratch->listing), false)) &&
           send(&scratch->walk_header, walk_size, header_size + sizeof(scratch->walk), true);
}

#endif
