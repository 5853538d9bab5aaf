#include "symbol/cfi.h"

#include <dwarf.h>

#include "base/util.h"
#include "symbol/search.h"

/* Real ones are about 30 bytes. The limit bounds the work of FDEs that alternate between two. */
#define MAX_CIE_BYTES 512

struct entry {
    struct kt_cursor body; /* ends where the entry does */
    bool is_cie;
    uint64_t cie_at;
};

uint64_t kt_cfi_pointer(struct kt_cursor *cursor, uint8_t encoding, uint64_t base)
{
    static const uint8_t sizes[8] = {
        [DW_EH_PE_absptr] = 8, [DW_EH_PE_udata2] = 2, [DW_EH_PE_udata4] = 4, [DW_EH_PE_udata8] = 8};
    const bool is_signed = encoding & DW_EH_PE_signed;
    const size_t size = sizes[encoding & 7];
    const uint64_t place = base + cursor->at;
    uint64_t value = 0;

    if ((encoding & 7) == DW_EH_PE_uleb128)
        value = kt_cursor_leb128(cursor, is_signed);
    else if (!size)
        cursor->failed = true;
    else if (is_signed)
        value = (uint64_t)kt_cursor_signed(cursor, size);
    else
        value = kt_cursor_unsigned(cursor, size);

    switch (encoding & 0x70) {
    case DW_EH_PE_absptr:
        return value;
    case DW_EH_PE_pcrel:
        return value + place;
    case DW_EH_PE_datarel: /* only in .eh_frame_hdr, where it counts from that section */
        return value + base;
    default:
        cursor->failed = true;
        return 0;
    }
}

/* False if the entry runs past its section. A terminator reads as an empty CIE. */
static bool read_entry(const struct kt_cfi_section *section, size_t at, struct entry *entry)
{
    struct kt_cursor cursor = {section->bytes, section->size, at, false};
    uint64_t length = kt_cursor_unsigned(&cursor, 4);
    const bool is_64_bit = length == UINT32_MAX;

    if (is_64_bit)
        length = kt_cursor_unsigned(&cursor, 8);
    if (cursor.failed || length > kt_cursor_left(&cursor))
        return false;
    cursor.size = cursor.at + length;

    const size_t id_at = cursor.at;
    const uint64_t id = kt_cursor_unsigned(&cursor, is_64_bit && section->is_debug_frame ? 8 : 4);
    const uint64_t cie_id = !section->is_debug_frame ? 0 : is_64_bit ? UINT64_MAX : UINT32_MAX;
    *entry =
        (struct entry){cursor, !length || id == cie_id, section->is_debug_frame ? id : id_at - id};
    return true;
}

/* An encoding that names no size means that of an address, which kt_cfi_pointer takes for 8. */
static uint8_t sized(const struct kt_cfi_section *section, uint8_t encoding)
{
    return section->word_size == 4 && !(encoding & 7) ? encoding | DW_EH_PE_udata4 : encoding;
}

static bool read_augmentation(struct kt_cfi_section *section, struct kt_cursor *body,
                              const char *letters)
{
    struct kt_cie *cie = &section->cie;

    if (*letters != 'z')
        return !*letters;
    const uint64_t size = kt_cursor_leb128(body, false);
    struct kt_cursor data = {.bytes = kt_cursor_take(body, size), .size = size};
    if (!data.bytes)
        return false;
    cie->has_augmentation_data = true;
    while (*++letters) {
        if (*letters == 'R')
            cie->pointer_encoding = sized(section, kt_cursor_unsigned(&data, 1));
        else if (*letters == 'P')
            kt_cfi_pointer(&data, sized(section, kt_cursor_unsigned(&data, 1) & 0x0f), 0);
        else if (*letters == 'L')
            kt_cursor_take(&data, 1);
        else if (*letters == 'S')
            cie->signal_frame = true;
        else if (*letters != 'B' && *letters != 'G') /* arm64: the B key, tagged stacks */
            return false;
    }
    return !data.failed;
}

static bool select_cie(struct kt_cfi_section *section, uint64_t at)
{
    struct kt_cie *cie = &section->cie;
    struct entry entry;

    if (cie->valid && cie->at == at)
        return true;
    *cie = (struct kt_cie){.at = at, .pointer_encoding = sized(section, DW_EH_PE_absptr)};
    if (!read_entry(section, at, &entry) || !entry.is_cie ||
        kt_cursor_left(&entry.body) > MAX_CIE_BYTES)
        return false;

    struct kt_cursor *body = &entry.body;
    const uint64_t version = kt_cursor_unsigned(body, 1);
    const char *augmentation = kt_cursor_string(body);
    /* Version 4 adds the sizes of an address and of a segment selector. */
    if (version >= 4 && kt_cursor_unsigned(body, 2) != section->word_size)
        return false;
    cie->code_alignment = kt_cursor_leb128(body, false);
    cie->data_alignment = (int64_t)kt_cursor_leb128(body, true);
    cie->return_column = version == 1 ? kt_cursor_unsigned(body, 1) : kt_cursor_leb128(body, false);
    cie->valid = read_augmentation(section, body, augmentation) && !body->failed;
    cie->program = *body;
    return cie->valid;
}

static bool read_fde(struct kt_cfi_section *section, const struct entry *entry, struct kt_fde *fde)
{
    if (entry->is_cie || !select_cie(section, entry->cie_at))
        return false;
    *fde = (struct kt_fde){.section = section, .cie = &section->cie, .program = entry->body};
    fde->address = kt_cfi_pointer(&fde->program, fde->cie->pointer_encoding, section->address);
    fde->size = kt_cfi_pointer(&fde->program, fde->cie->pointer_encoding & 0x0f, 0);
    if (fde->cie->has_augmentation_data)
        kt_cursor_take(&fde->program, kt_cursor_leb128(&fde->program, false));
    return !fde->program.failed;
}

bool kt_cfi_fde(struct kt_cfi *cfi, const struct kt_cfi_range *range, struct kt_fde *fde)
{
    struct kt_cfi_section *section = &cfi->sections[range->section];
    struct entry entry;

    return read_entry(section, range->at, &entry) && read_fde(section, &entry, fde);
}

/* False for the FDE of a function that the linker discarded, which it leaves at address 0. */
static bool place_fde(const struct kt_elf *elf, const struct kt_fde *fde,
                      struct kt_cfi_range *range)
{
    const struct kt_elf_segment *segment = kt_elf_segment_at(elf, fde->address);

    if (!fde->address || !fde->size || !segment || !(segment->flags & PF_X))
        return false;
    const uint64_t within = fde->address - segment->address;
    const uint64_t start = segment->offset + within;
    const uint64_t size = KT_MIN(fde->size, segment->size - within);
    const uint64_t limit = KT_MIN(elf->size, UINT32_MAX);
    if (start >= limit || size > limit - start)
        return false;
    range->start = start;
    range->end = start + size;
    return true;
}

static int list_ranges(struct kt_cfi *cfi, const struct kt_elf *elf, unsigned index,
                       struct kt_error *err)
{
    struct kt_cfi_section *section = &cfi->sections[index];
    const char *name = section->is_debug_frame ? ".debug_frame" : ".eh_frame";
    struct entry entry;
    struct kt_fde fde;

    if (!section->bytes)
        return kt_fail(err, "cannot read %s: it is cut off, damaged, or larger than 1 GiB", name);
    for (size_t at = 0; section->size - at >= 4; at = entry.body.size) {
        struct kt_cfi_range range = {.at = at, .section = index};
        if (!read_entry(section, at, &entry))
            return kt_fail(err, "malformed %s: the entry at %#zx runs past its end", name, at);
        if (read_fde(section, &entry, &fde) && place_fde(elf, &fde, &range) &&
            !kt_vec_push(&cfi->ranges, range))
            return kt_fail_memory(err);
    }
    return 0;
}

/* With no section headers, .eh_frame ends with the last FDE that .eh_frame_hdr lists. */
static bool locate_by_header(const struct kt_elf *elf, struct kt_elf_section *found)
{
    const struct kt_elf_segment *header = kt_elf_segment(elf, PT_GNU_EH_FRAME);
    KT_AUTO_FREE uint8_t *bytes = header ? kt_elf_load(elf, header->offset, header->size) : NULL;

    if (!bytes || header->size < 4 || bytes[0] != 1)
        return false;
    struct kt_cursor cursor = {bytes, header->size, 4, false};
    const uint64_t start = kt_cfi_pointer(&cursor, bytes[1], header->address);
    uint64_t last = start;
    for (uint64_t n = kt_cfi_pointer(&cursor, bytes[2], header->address); n && !cursor.failed;
         n--) {
        kt_cfi_pointer(&cursor, bytes[3], header->address);
        const uint64_t fde = kt_cfi_pointer(&cursor, bytes[3], header->address);
        last = KT_MAX(last, fde);
    }

    const struct kt_elf_segment *segment = kt_elf_segment_at(elf, start);
    uint32_t length;
    if (cursor.failed || !segment || !kt_elf_read_at(elf, last, &length, sizeof(length)))
        return false;
    *found = (struct kt_elf_section){.address = start,
                                     .offset = start - segment->address + segment->offset,
                                     .size = last - start + sizeof(length) + length};
    return true;
}

static int compare_ranges(const void *left, const void *right)
{
    const struct kt_cfi_range *a = left, *b = right;

    if (a->start != b->start)
        return KT_COMPARE(a->start, b->start);
    return a->section != b->section ? a->section - b->section : a->at - b->at;
}

static void sort_ranges(struct kt_cfi *cfi)
{
    struct kt_cfi_range *ranges = cfi->ranges.items;
    size_t kept = 1;

    if (!cfi->ranges.count)
        return;
    qsort(ranges, cfi->ranges.count, sizeof(*ranges), compare_ranges);
    for (size_t i = 1; i < cfi->ranges.count; i++) {
        if (ranges[i].start == ranges[kept - 1].start)
            continue;
        ranges[kept - 1].end = KT_MIN(ranges[kept - 1].end, ranges[i].start);
        ranges[kept++] = ranges[i];
    }
    cfi->ranges.count = kept;
}

int kt_cfi_add_debug_frame(struct kt_cfi *cfi, const struct kt_elf *elf,
                           const struct kt_elf *described, struct kt_error *err)
{
    const struct kt_elf_section *debug_frame = kt_elf_section(described, ".debug_frame");

    if (!debug_frame)
        return 0;
    cfi->sections[1].bytes = kt_elf_load_section(described, debug_frame, &cfi->sections[1].size);
    if (list_ranges(cfi, elf, 1, err))
        return -1;
    sort_ranges(cfi);
    return 0;
}

int kt_cfi_read(struct kt_cfi *cfi, const struct kt_elf *elf, bool with_debug_frame,
                struct kt_error *err)
{
    const struct kt_elf_section *eh_frame = kt_elf_section(elf, ".eh_frame");
    struct kt_elf_section located;

    *cfi = (struct kt_cfi){.sections[1].is_debug_frame = true};
    cfi->sections[0].word_size = cfi->sections[1].word_size = elf->is_64_bit ? 8 : 4;
    if (!eh_frame && kt_elf_segment(elf, PT_GNU_EH_FRAME)) {
        if (!locate_by_header(elf, &located))
            return kt_fail(err, "cannot find .eh_frame: .eh_frame_hdr is cut off or malformed");
        eh_frame = &located;
    }
    if (eh_frame) {
        cfi->sections[0].address = eh_frame->address;
        cfi->sections[0].bytes = kt_elf_load_section(elf, eh_frame, &cfi->sections[0].size);
        if (list_ranges(cfi, elf, 0, err))
            return -1;
    }
    sort_ranges(cfi);
    return with_debug_frame ? kt_cfi_add_debug_frame(cfi, elf, elf, err) : 0;
}

void kt_cfi_drop_programs(struct kt_cfi *cfi)
{
    for (size_t i = 0; i < KT_COUNT_OF(cfi->sections); i++) {
        free(cfi->sections[i].bytes);
        cfi->sections[i] = (struct kt_cfi_section){0};
    }
}

void kt_cfi_free(struct kt_cfi *cfi)
{
    kt_cfi_drop_programs(cfi);
    kt_vec_free(&cfi->ranges);
}

const struct kt_cfi_range *kt_cfi_range_before(const struct kt_cfi *cfi, uint64_t offset)
{
    const size_t count = KT_COUNT_UP_TO(&cfi->ranges, start, offset);

    return count ? &cfi->ranges.items[count - 1] : NULL;
}
