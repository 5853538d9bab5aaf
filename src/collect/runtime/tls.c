/* Finds how a file's code reaches its thread-local variables, from its type and its relocations. */
#include <string.h>

#include "base/util.h"
#include "collect/runtime/detect.h"
#include "symbol/symtab.h"

#define ARM64_THREAD_HEADER 16

/* A program's own block lies next to the thread pointer: below it on x86-64, above it on arm64. */
static struct kt_tls_place place_in_program(const struct kt_elf *elf)
{
    Elf64_Ehdr file;
    Elf64_Phdr segment;

    for (size_t i = 0; kt_elf_read(elf, 0, &file, sizeof(file)) && i < file.e_phnum; i++) {
        if (!kt_elf_read(elf, file.e_phoff + i * sizeof(segment), &segment, sizeof(segment)) ||
            segment.p_type != PT_TLS)
            continue;

        const uint64_t slack = KT_MAX(segment.p_align, 1) - 1;
        const uint64_t offset = KT_ARM64 ? (ARM64_THREAD_HEADER + slack) & ~slack
                                         : -((segment.p_memsz + slack) & ~slack);
        return (struct kt_tls_place){.model = KT_TLS_FIXED, .offset = (int32_t)offset};
    }
    return (struct kt_tls_place){0};
}

/* Where a relocation's symbol is in this file's block; false if it is another file's. */
static bool own_offset(const struct kt_elf *elf, const Elf64_Rela *relocation, int64_t *offset)
{
    const uint64_t index = ELF64_R_SYM(relocation->r_info);
    struct kt_symbol_source symbols;
    Elf64_Sym symbol = {0};

    if (index &&
        (!kt_symbol_source_find(elf, SHT_DYNSYM, &symbols) ||
         !kt_elf_read(elf, symbols.offset + index * sizeof(symbol), &symbol, sizeof(symbol)) ||
         symbol.st_shndx == SHN_UNDEF))
        return false;
    *offset = (int64_t)(symbol.st_value + (uint64_t)relocation->r_addend);
    return true;
}

/* Only glibc gives its symbols versions. */
static struct kt_tls_place place_in_library(const struct kt_elf *elf)
{
    const bool glibc = kt_elf_section(elf, ".gnu.version_r");

    KT_VEC_EACH (section, &elf->sections) {
        struct kt_elf_records records = {elf, section->offset, section->size,
                                         .record_size = sizeof(Elf64_Rela)};
        for (const Elf64_Rela *each;
             section->type == SHT_RELA && (each = kt_elf_next_record(&records));) {
            const uint64_t type = ELF64_R_TYPE(each->r_info);
            const bool module = type == (KT_ARM64 ? R_AARCH64_TLS_DTPMOD : R_X86_64_DTPMOD64);
            const bool fixed = type == (KT_ARM64 ? R_AARCH64_TLS_TPREL : R_X86_64_TPOFF64);
            /* A descriptor's second word is an offset too, in a library that was loaded at start.
             */
            const bool descriptor = type == (KT_ARM64 ? R_AARCH64_TLSDESC : R_X86_64_TLSDESC);
            int64_t offset;
            if ((!module && !fixed && !descriptor) || !own_offset(elf, each, &offset))
                continue;
            if (module)
                return (struct kt_tls_place){.entry = each->r_offset,
                                             .model =
                                                 glibc ? KT_TLS_GLIBC_MODULE : KT_TLS_MUSL_MODULE};
            return (struct kt_tls_place){.entry = each->r_offset + (descriptor ? 8 : 0),
                                         .offset = (int32_t)-offset,
                                         .model = KT_TLS_OFFSET_IN_ENTRY};
        }
    }
    return (struct kt_tls_place){0};
}

struct kt_tls_place kt_runtime_find_tls(const struct kt_elf *elf)
{
    return elf->type == ET_EXEC || kt_elf_segment(elf, PT_INTERP) ? place_in_program(elf)
                                                                  : place_in_library(elf);
}
