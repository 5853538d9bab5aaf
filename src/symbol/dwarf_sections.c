#include "symbol/dwarf_sections.h"

#include <stddef.h>
#include <string.h>

#include "base/text.h"

#define NAME_BYTES 24
#define SHOWN_COUNT KT_DWARF_CU_INDEX

static const char names[KT_DWARF_SECTION_COUNT][NAME_BYTES] = {
    [KT_DWARF_INFO] = ".debug_info",         [KT_DWARF_ABBREV] = ".debug_abbrev",
    [KT_DWARF_STR] = ".debug_str",           [KT_DWARF_STR_OFFSETS] = ".debug_str_offsets",
    [KT_DWARF_LINE_STR] = ".debug_line_str", [KT_DWARF_LINE] = ".debug_line",
    [KT_DWARF_ADDR] = ".debug_addr",         [KT_DWARF_RANGES] = ".debug_ranges",
    [KT_DWARF_RNGLISTS] = ".debug_rnglists", [KT_DWARF_CU_INDEX] = ".debug_cu_index",
};

/* An ELF file whose sections have names, but no bytes yet. */
struct headers {
    Elf64_Ehdr file;
    Elf64_Shdr none, name_table, sections[SHOWN_COUNT];
    char names[SHOWN_COUNT + 1][NAME_BYTES];
};

/* The last of that name: gcc gives each type unit a section of its own, before the real unit's. */
static const struct kt_elf_section *find(const struct kt_elf *elf, const char *name,
                                         const char *suffix)
{
    const struct kt_elf_section *found = NULL;

    KT_VEC_EACH (section, &elf->sections) {
        const char *rest = section->name + (kt_starts_with(section->name, ".z") ? 2 : 1);
        if (section->type != SHT_NOBITS && *section->name && kt_starts_with(rest, name + 1) &&
            !strcmp(rest + strlen(name + 1), suffix))
            found = section;
    }
    return found;
}

bool kt_dwarf_sections_load(struct kt_dwarf_sections *sections, const struct kt_elf *elf,
                            const char *suffix, uint64_t *budget)
{
    *sections = (struct kt_dwarf_sections){0};
    for (size_t i = 0; i < KT_DWARF_SECTION_COUNT; i++) {
        const struct kt_elf_section *section =
            find(elf, names[i], i == KT_DWARF_CU_INDEX ? "" : suffix);
        if (!section || !section->size)
            continue;
        const uint64_t size = kt_elf_unpacked_size(elf, section);
        if (size > *budget)
            return false;
        *budget -= size;
        sections->of[i].data = kt_elf_load_section(elf, section, &sections->of[i].size);
        if (!sections->of[i].data)
            return false;
    }
    return true;
}

void kt_dwarf_sections_free(struct kt_dwarf_sections *sections)
{
    for (size_t i = 0; i < KT_DWARF_SECTION_COUNT; i++)
        free(sections->of[i].data);
    *sections = (struct kt_dwarf_sections){0};
}

static void write_headers(struct headers *headers)
{
    *headers = (struct headers){.file = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
                                                     ELFDATA2LSB, EV_CURRENT},
                                         .e_type = ET_DYN,
                                         .e_version = EV_CURRENT,
                                         .e_shoff = offsetof(struct headers, none),
                                         .e_ehsize = sizeof(Elf64_Ehdr),
                                         .e_shentsize = sizeof(Elf64_Shdr),
                                         .e_shnum = 2 + SHOWN_COUNT,
                                         .e_shstrndx = 1},
                                .name_table = {.sh_type = SHT_STRTAB,
                                               .sh_offset = offsetof(struct headers, names),
                                               .sh_size = sizeof(headers->names)}};
    for (size_t i = 0; i < SHOWN_COUNT; i++) {
        memcpy(headers->names[i + 1], names[i], NAME_BYTES);
        headers->sections[i] =
            (Elf64_Shdr){.sh_name = (i + 1) * NAME_BYTES, .sh_type = SHT_PROGBITS, .sh_size = 1};
    }
}

bool kt_dwarf_reader_begin(struct kt_dwarf_reader *reader, const struct kt_dwarf_sections *sections)
{
    *reader = (struct kt_dwarf_reader){.headers = malloc(sizeof(struct headers))};
    if (!reader->headers)
        return false;
    write_headers(reader->headers);
    elf_version(EV_CURRENT);
    reader->elf = elf_memory(reader->headers, sizeof(struct headers));
    for (size_t i = 0; i < SHOWN_COUNT; i++) {
        /* Older versions of libdw ask libelf for the converted data, and newer ones for the raw. */
        Elf_Scn *section = elf_getscn(reader->elf, 2 + i);
        Elf_Data *data = elf_getdata(section, NULL), *raw = elf_rawdata(section, NULL);
        if (!data || !raw)
            return false;
        data->d_buf = raw->d_buf = sections->of[i].data;
        data->d_size = raw->d_size = sections->of[i].size;
    }
    reader->dwarf = dwarf_begin_elf(reader->elf, DWARF_C_READ, NULL);
    return reader->dwarf;
}

void kt_dwarf_reader_end(struct kt_dwarf_reader *reader)
{
    dwarf_end(reader->dwarf);
    elf_end(reader->elf);
    free(reader->headers);
    *reader = (struct kt_dwarf_reader){0};
}
