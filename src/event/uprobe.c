#include "event/uprobe.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <string.h>

#include "base/util.h"

/* In a table of versions: programs that are linked today do not get this symbol. */
#define HIDDEN_VERSION 0x8000

KT_DEFINE_CLEANUP(Elf, elf_end)

static Elf_Data *find_versions(Elf *elf)
{
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_GNU_versym)
            return elf_getdata(section, NULL);
    return NULL;
}

static void search(Elf *elf, Elf_Scn *table, const GElf_Shdr *header, const char *const *names,
                   size_t count, uint64_t *offsets)
{
    Elf_Data *symbols = elf_getdata(table, NULL);
    Elf_Data *versions = header->sh_type == SHT_DYNSYM ? find_versions(elf) : NULL;
    GElf_Sym symbol;
    GElf_Versym version;
    GElf_Shdr code;

    for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++) {
        const char *name = elf_strptr(elf, header->sh_link, symbol.st_name);
        if (!name || GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
            (versions && gelf_getversym(versions, i, &version) && version & HIDDEN_VERSION))
            continue;
        for (size_t each = 0; each < count; each++)
            if (!offsets[each] && !strcmp(name, names[each]) &&
                gelf_getshdr(elf_getscn(elf, symbol.st_shndx), &code))
                offsets[each] = symbol.st_value - code.sh_addr + code.sh_offset;
    }
}

int kt_uprobe_find(const char *path, const char *const *names, size_t count, uint64_t *offsets,
                   struct kt_error *err)
{
    KT_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    GElf_Shdr header;

    if (fd < 0)
        return kt_fail_errno(err, errno, "cannot open '%s'", path);
    elf_version(EV_CURRENT);

    KT_CLEANUP(elf_endp) Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    if (elf_kind(elf) != ELF_K_ELF)
        return kt_fail(err, "'%s' is neither a program nor a library", path);
    memset(offsets, 0, count * sizeof(*offsets));
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) &&
            (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM))
            search(elf, section, &header, names, count, offsets);
    return 0;
}
