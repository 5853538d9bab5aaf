#include "symbol/elf_file.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <libdeflate.h>
#include <string.h>
#include <sys/stat.h>
#include <zstd.h>

#include "base/cursor.h"
#include "base/text.h"
#include "base/util.h"

#define MAX_SEGMENTS 256
#define MAX_SECTIONS 4096
#define MAX_NOTE_BYTES 1024
#define MAX_DYNAMIC_ENTRIES 512
#define COMPRESSED_BY_ZSTD 2 /* ELFCOMPRESS_ZSTD, which older headers lack */

KT_DEFINE_CLEANUP(Elf, elf_end)

static bool copy_segments(struct kt_elf *elf, Elf *handle)
{
    GElf_Phdr header;

    for (int i = 0; i < MAX_SEGMENTS && gelf_getphdr(handle, i, &header); i++) {
        const struct kt_elf_segment segment = {header.p_vaddr, header.p_offset, header.p_filesz,
                                               header.p_type, header.p_flags};
        if (!kt_vec_push(&elf->segments, segment))
            return false;
    }
    return true;
}

static bool copy_sections(struct kt_elf *elf, Elf *handle)
{
    size_t count, names_index;
    GElf_Shdr names, header;

    if (elf_getshdrnum(handle, &count) || elf_getshdrstrndx(handle, &names_index) ||
        !gelf_getshdr(elf_getscn(handle, names_index), &names))
        return true;
    count = KT_MIN(count, MAX_SECTIONS);
    if (!kt_vec_reserve(&elf->sections, count))
        return false;
    for (size_t i = 0; i < count && gelf_getshdr(elf_getscn(handle, i), &header); i++) {
        struct kt_elf_section *section = &elf->sections.items[elf->sections.count++];
        *section = (struct kt_elf_section){.address = header.sh_addr,
                                           .offset = header.sh_offset,
                                           .size = header.sh_size,
                                           .type = header.sh_type,
                                           .flags = header.sh_flags,
                                           .link = header.sh_link,
                                           .entry_size = header.sh_entsize};
        kt_elf_read_string(elf, names.sh_offset + header.sh_name, section->name,
                           sizeof(section->name));
    }
    return true;
}

void kt_format_build_id(const uint8_t *bytes, size_t size, char *text)
{
    for (size_t i = 0; i < size; i++) {
        *text++ = "0123456789abcdef"[bytes[i] >> 4];
        *text++ = "0123456789abcdef"[bytes[i] & 15];
    }
    *text = '\0';
}

static void find_build_id(struct kt_elf *elf, uint64_t offset, uint64_t size)
{
    uint8_t bytes[MAX_NOTE_BYTES];
    struct kt_cursor notes = {.bytes = bytes};

    notes.size = kt_elf_read_some(elf, offset, bytes, KT_MIN(size, sizeof(bytes)));
    while (kt_cursor_left(&notes)) {
        const uint64_t name_size = kt_cursor_unsigned(&notes, 4);
        const uint64_t id_size = kt_cursor_unsigned(&notes, 4);
        const uint64_t type = kt_cursor_unsigned(&notes, 4);
        const uint8_t *name = kt_cursor_take(&notes, (name_size + 3) & ~3ULL);
        const uint8_t *id = kt_cursor_take(&notes, (id_size + 3) & ~3ULL);
        if (name && id && type == NT_GNU_BUILD_ID && name_size == 4 && !memcmp(name, "GNU", 4) &&
            id_size <= KT_ELF_MAX_BUILD_ID)
            kt_format_build_id(id, id_size, elf->build_id);
    }
}

/* libelf allocates for every header, and a sparse file can claim a billion at no cost. */
static bool has_extended_counts(const struct kt_elf *elf)
{
    union {
        Elf64_Ehdr wide;
        Elf32_Ehdr narrow;
    } header;

    kt_elf_read_some(elf, 0, &header, sizeof(header));
    if (header.wide.e_ident[EI_CLASS] == ELFCLASS64)
        return header.wide.e_phnum == PN_XNUM || (header.wide.e_shoff && !header.wide.e_shnum);
    return header.narrow.e_phnum == PN_XNUM || (header.narrow.e_shoff && !header.narrow.e_shnum);
}

static int read_layout(struct kt_elf *elf, struct kt_error *err)
{
    char magic[SELFMAG];
    GElf_Ehdr header;

    if (!kt_elf_read(elf, 0, magic, SELFMAG) || memcmp(magic, ELFMAG, SELFMAG) != 0)
        return kt_fail(err, "not an ELF file");
    if (has_extended_counts(elf))
        return kt_fail(err, "it claims more than 65,000 sections or segments");
    elf_version(EV_CURRENT);
    KT_CLEANUP(elf_endp) Elf *handle = elf_begin(elf->fd, ELF_C_READ, NULL);
    if (!handle || !gelf_getehdr(handle, &header))
        return kt_fail(err, "malformed ELF header: %s", elf_errmsg(-1));
    if (header.e_ident[EI_DATA] != ELFDATA2LSB)
        return kt_fail(err, "not a little-endian ELF file");
    elf->entry = header.e_entry;
    elf->machine = header.e_machine;
    elf->type = header.e_type;
    elf->is_64_bit = header.e_ident[EI_CLASS] == ELFCLASS64;
    if (!copy_segments(elf, handle) || !copy_sections(elf, handle))
        return kt_fail_memory(err);

    /* Sections first: a debug file keeps the program headers of the file that it came from. */
    KT_VEC_EACH (section, &elf->sections)
        if (section->type == SHT_NOTE && !elf->build_id[0])
            find_build_id(elf, section->offset, section->size);
    KT_VEC_EACH (segment, &elf->segments)
        if (segment->type == PT_NOTE && !elf->build_id[0])
            find_build_id(elf, segment->offset, segment->size);
    return 0;
}

int kt_elf_open(struct kt_elf *elf, int fd, struct kt_error *err)
{
    struct stat status;

    *elf = (struct kt_elf){0};
    if (fstat(fd, &status))
        return kt_fail_errno(err, errno, "cannot read the file");
    if (!S_ISREG(status.st_mode) || !status.st_size)
        return kt_fail(err, "not an ELF file");
    elf->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (elf->fd < 0)
        return kt_fail_errno(err, errno, "cannot keep the file open");
    elf->size = (uint64_t)status.st_size;
    elf->modified = status.st_mtim;
    if (read_layout(elf, err)) {
        kt_elf_close(elf);
        return -1;
    }
    return 0;
}

void kt_elf_close(struct kt_elf *elf)
{
    if (kt_elf_is_open(elf))
        close(elf->fd);
    kt_vec_free(&elf->segments);
    kt_vec_free(&elf->sections);
    *elf = (struct kt_elf){0};
}

bool kt_elf_is_overwritten(struct kt_elf *elf)
{
    KT_CLEANUP(kt_elf_close) struct kt_elf now = {0};
    struct kt_error ignored;
    struct stat status;

    if (elf->overwritten || fstat(elf->fd, &status))
        return true;
    if ((uint64_t)status.st_size == elf->size &&
        !memcmp(&status.st_mtim, &elf->modified, sizeof(status.st_mtim)))
        return false;
    elf->modified = status.st_mtim;
    elf->overwritten = kt_elf_open(&now, elf->fd, &ignored) || !*now.build_id ||
                       now.size != elf->size || strcmp(now.build_id, elf->build_id) != 0;
    return elf->overwritten;
}

const struct kt_elf_section *kt_elf_section(const struct kt_elf *elf, const char *name)
{
    KT_VEC_EACH (section, &elf->sections)
        if (section->type != SHT_NOBITS && section->size && !strcmp(section->name, name))
            return section;
    return NULL;
}

const struct kt_elf_section *kt_elf_section_of_type(const struct kt_elf *elf, uint32_t type)
{
    KT_VEC_EACH (section, &elf->sections)
        if (section->type == type && section->size)
            return section;
    return NULL;
}

const struct kt_elf_segment *kt_elf_segment(const struct kt_elf *elf, uint32_t type)
{
    KT_VEC_EACH (segment, &elf->segments)
        if (segment->type == type)
            return segment;
    return NULL;
}

const struct kt_elf_segment *kt_elf_segment_at(const struct kt_elf *elf, uint64_t address)
{
    KT_VEC_EACH (segment, &elf->segments)
        if (segment->type == PT_LOAD && address - segment->address < segment->size)
            return segment;
    return NULL;
}

const struct kt_elf_segment *kt_elf_segment_at_offset(const struct kt_elf *elf, uint64_t offset)
{
    KT_VEC_EACH (segment, &elf->segments)
        if (segment->type == PT_LOAD && offset - segment->offset < segment->size)
            return segment;
    return NULL;
}

size_t kt_elf_read_some(const struct kt_elf *elf, uint64_t offset, void *bytes, size_t size)
{
    size_t done = 0;

    while (done < size && offset < elf->size && done < elf->size - offset) {
        const ssize_t got = TEMP_FAILURE_RETRY(
            pread(elf->fd, (char *)bytes + done, size - done, (off_t)(offset + done)));
        if (got <= 0)
            break;
        done += (size_t)got;
    }
    memset((char *)bytes + done, 0, size - done);
    return done;
}

bool kt_elf_read(const struct kt_elf *elf, uint64_t offset, void *bytes, size_t size)
{
    return kt_elf_read_some(elf, offset, bytes, size) == size;
}

bool kt_elf_read_at(const struct kt_elf *elf, uint64_t address, void *bytes, size_t size)
{
    const struct kt_elf_segment *segment = kt_elf_segment_at(elf, address);

    return segment && kt_elf_read(elf, address - segment->address + segment->offset, bytes, size);
}

void kt_elf_read_string(const struct kt_elf *elf, uint64_t offset, char *text, size_t size)
{
    const size_t usual = KT_MIN(size - 1, 256);

    kt_elf_read_some(elf, offset, text, usual);
    if (!memchr(text, '\0', usual))
        kt_elf_read_some(elf, offset + usual, text + usual, size - 1 - usual);
    text[size - 1] = '\0';
}

void *kt_elf_load(const struct kt_elf *elf, uint64_t offset, uint64_t size)
{
    if (!size || size > KT_ELF_MAX_LOAD || offset > elf->size || size > elf->size - offset)
        return NULL;
    KT_AUTO_FREE void *bytes = malloc(size);
    return bytes && kt_elf_read(elf, offset, bytes, size) ? KT_TAKE(bytes) : NULL;
}

/* How a section is stored. */
struct packing {
    uint32_t method; /* 0 for none */
    uint32_t header_size;
    uint64_t size;
};

static struct packing packing_of(const struct kt_elf *elf, const struct kt_elf_section *section)
{
    union {
        Elf64_Chdr wide;
        Elf32_Chdr narrow;
        uint32_t words[3];
    } header;
    const bool old_style = kt_starts_with(section->name, ".zdebug_");

    if (!old_style && !(section->flags & SHF_COMPRESSED))
        return (struct packing){.size = section->size};
    kt_elf_read_some(elf, section->offset, &header, sizeof(header));
    /* The older way to compress is "ZLIB", then a big-endian size. */
    if (old_style)
        return (struct packing){ELFCOMPRESS_ZLIB, sizeof(header.words),
                                (uint64_t)be32toh(header.words[1]) << 32 |
                                    be32toh(header.words[2])};
    if (elf->is_64_bit)
        return (struct packing){header.wide.ch_type, sizeof(header.wide), header.wide.ch_size};
    return (struct packing){header.narrow.ch_type, sizeof(header.narrow), header.narrow.ch_size};
}

uint64_t kt_elf_unpacked_size(const struct kt_elf *elf, const struct kt_elf_section *section)
{
    return packing_of(elf, section).size;
}

static bool unpack(const struct kt_elf *elf, const struct kt_elf_section *section,
                   const struct packing *packing, void *bytes)
{
    const uint64_t size = section->size - packing->header_size;
    KT_AUTO_FREE void *packed = kt_elf_load(elf, section->offset + packing->header_size, size);

    if (!packed)
        return false;
    if (packing->method == COMPRESSED_BY_ZSTD)
        return ZSTD_decompress(bytes, packing->size, packed, size) == packing->size;

    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    const bool inflated =
        inflater && packing->method == ELFCOMPRESS_ZLIB &&
        !libdeflate_zlib_decompress(inflater, packed, size, bytes, packing->size, NULL);
    libdeflate_free_decompressor(inflater);
    return inflated;
}

void *kt_elf_load_section(const struct kt_elf *elf, const struct kt_elf_section *section,
                          size_t *size)
{
    const struct packing packing = packing_of(elf, section);

    if (!packing.size || packing.size > KT_ELF_MAX_LOAD || section->size > elf->size)
        return NULL;
    KT_AUTO_FREE char *bytes = malloc(packing.size + 1);
    if (!bytes || !(packing.header_size ? unpack(elf, section, &packing, bytes)
                                        : kt_elf_read(elf, section->offset, bytes, packing.size)))
        return NULL;
    bytes[packing.size] = '\0';
    *size = packing.size;
    return KT_TAKE(bytes);
}

static size_t word_size(const struct kt_elf *elf)
{
    return elf->is_64_bit ? 8 : 4;
}

uint64_t kt_elf_pointer_at(const struct kt_elf *elf, uint64_t address)
{
    const struct kt_elf_section *section = kt_elf_section(elf, ".rela.dyn");
    uint64_t value = 0;

    if (!kt_elf_read_at(elf, address, &value, word_size(elf)) || value || !section)
        return value;
    struct kt_elf_records records = {elf, section->offset, section->size,
                                     .record_size = sizeof(Elf64_Rela)};
    for (const Elf64_Rela *relocation; (relocation = kt_elf_next_record(&records));)
        if (relocation->r_offset == address && !ELF64_R_SYM(relocation->r_info))
            return (uint64_t)relocation->r_addend;
    return 0;
}

uint64_t kt_elf_dynamic(const struct kt_elf *elf, int64_t tag)
{
    const struct kt_elf_segment *segment = kt_elf_segment(elf, PT_DYNAMIC);
    uint8_t bytes[MAX_DYNAMIC_ENTRIES * sizeof(Elf64_Dyn)];
    struct kt_cursor entries = {.bytes = bytes};

    if (segment)
        entries.size =
            kt_elf_read_some(elf, segment->offset, bytes, KT_MIN(segment->size, sizeof(bytes)));
    for (int64_t found; (found = kt_cursor_signed(&entries, word_size(elf))) != DT_NULL;) {
        const uint64_t value = kt_cursor_unsigned(&entries, word_size(elf));
        if (found == tag)
            return value;
    }
    return 0;
}

const void *kt_elf_next_record(struct kt_elf_records *records)
{
    if (records->at == records->filled) {
        const size_t count = KT_MIN(records->size, sizeof(records->block)) / records->record_size;
        const size_t size = count * records->record_size;
        if (!count || records->size > KT_ELF_MAX_LOAD ||
            !kt_elf_read(records->elf, records->offset, records->block, size))
            return NULL;
        records->offset += size;
        records->size -= size;
        records->filled = size;
        records->at = 0;
    }
    records->at += records->record_size;
    return (const char *)records->block + records->at - records->record_size;
}
