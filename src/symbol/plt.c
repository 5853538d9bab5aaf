#include "symbol/plt.h"

#include <string.h>

#include "base/text.h"
#include "base/util.h"

#define ARM64_BTI_C 0xd503245f

/* Each finder moves `*within` back to the entry's start, and returns its slot's address or 0. */

static uint64_t find_x86_slot(const struct kt_elf *elf, const struct kt_elf_section *plt,
                              uint64_t *within)
{
    /* The jump comes first, or after some of: endbr64, mold's load of the index, a bnd prefix. */
    static const uint8_t jump_places[] = {0, 1, 4, 5, 6, 10};
    uint8_t code[16];
    int32_t displacement;

    /* Entries that never bind lazily can be half as long: a jump and a two-byte nop. */
    kt_elf_read_some(elf, plt->offset, code, sizeof(code));
    const size_t size = code[1] == 0x25 && code[6] == 0x66 && code[7] == 0x90 ? 8 : 16;
    *within -= *within % size;
    kt_elf_read_some(elf, plt->offset + *within, code, sizeof(code));
    for (size_t i = 0; i < KT_COUNT_OF(jump_places); i++) {
        const size_t at = jump_places[i];
        if (code[at] == 0xff && code[at + 1] == 0x25) {
            memcpy(&displacement, code + at + 2, sizeof(displacement));
            return plt->address + *within + at + 6 + (uint64_t)displacement;
        }
    }
    return 0;
}

/* An entry is `adrp x16, page; ldr x17, [x16, offset]` and up to four more instructions. */
static uint64_t find_arm64_slot(const struct kt_elf *elf, const struct kt_elf_section *plt,
                                uint64_t *within)
{
    uint32_t code[3]; /* the one before, adrp and ldr */

    *within &= ~3ULL;
    kt_elf_read_some(elf, plt->offset + *within, code, sizeof(*code));
    const uint64_t from = *within + (code[0] == ARM64_BTI_C ? 4 : 0);
    for (uint64_t back = 0; back <= KT_MIN(from, 20); back += 4) {
        const uint64_t at = from - back;
        kt_elf_read_some(elf, plt->offset + at - 4, code, sizeof(code));
        if ((code[1] & 0x9f00001f) != 0x90000010 || (code[2] & 0xffc003ff) != 0xf9400211)
            continue;
        const uint64_t pages = (code[1] >> 3 & 0x1ffffc) | (code[1] >> 29 & 3);
        *within = at - (at && code[0] == ARM64_BTI_C ? 4 : 0);
        return ((plt->address + at) & ~0xfffULL) + (((pages ^ 0x100000) - 0x100000) << 12) +
               8ULL * (code[2] >> 10 & 0xfff);
    }
    return 0;
}

static bool find_relocation(const struct kt_elf *elf, const char *section_name, uint64_t slot,
                            struct kt_plt_entry *entry)
{
    const struct kt_elf_section *section = kt_elf_section(elf, section_name);
    const uint32_t indirect = elf->machine == EM_X86_64 ? R_X86_64_IRELATIVE : R_AARCH64_IRELATIVE;

    if (!section)
        return false;
    /* Relative relocations come first. There may be megabytes of them, and none is a PLT's. */
    const uint64_t skipped = strcmp(section_name, ".rela.dyn") != 0
                                 ? 0
                                 : kt_elf_dynamic(elf, DT_RELACOUNT) * sizeof(Elf64_Rela);
    struct kt_elf_records records = {elf, section->offset + skipped,
                                     section->size - KT_MIN(skipped, section->size),
                                     .record_size = sizeof(Elf64_Rela)};
    for (const Elf64_Rela *relocation; (relocation = kt_elf_next_record(&records));) {
        if (relocation->r_offset != slot)
            continue;
        entry->symbol = ELF64_R_SYM(relocation->r_info);
        if (ELF64_R_TYPE(relocation->r_info) == indirect)
            entry->resolver = (uint64_t)relocation->r_addend;
        return true;
    }
    return false;
}

static const struct kt_elf_section *plt_at(const struct kt_elf *elf, uint64_t offset)
{
    KT_VEC_EACH (section, &elf->sections)
        if (offset - section->offset < section->size && (section->flags & SHF_EXECINSTR) &&
            (kt_starts_with(section->name, ".plt") || !strcmp(section->name, ".iplt")))
            return section;
    return NULL;
}

bool kt_plt_entry_at(const struct kt_elf *elf, uint64_t offset, struct kt_plt_entry *entry)
{
    const struct kt_elf_section *plt = plt_at(elf, offset);

    if (!plt || !elf->is_64_bit || (elf->machine != EM_X86_64 && elf->machine != EM_AARCH64))
        return false;
    uint64_t within = offset - plt->offset;
    const uint64_t slot = elf->machine == EM_X86_64 ? find_x86_slot(elf, plt, &within)
                                                    : find_arm64_slot(elf, plt, &within);
    *entry = (struct kt_plt_entry){.offset = plt->offset + within};
    if (!slot || (!find_relocation(elf, ".rela.plt", slot, entry) &&
                  !find_relocation(elf, ".rela.dyn", slot, entry)))
        entry->offset = plt->offset;
    return true;
}
