#include "symbol/elf_file.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cursor.h"
#include "base/util.h"

#define MAX_SEGMENTS 256
#define MAX_SECTIONS 4096
#define MAX_NOTE_BYTES 1024
#define MAX_DYNAMIC_ENTRIES 512

KT_DEFINE_CLEANUP(Elf, elf_end)

static Elf *begin(int fd)
{
    elf_version(EV_CURRENT);
    return elf_begin(fd, ELF_C_READ, NULL);
}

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
    KT_CLEANUP(elf_endp) Elf *handle = begin(elf->fd);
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

void *kt_elf_load_section(const struct kt_elf *elf, const struct kt_elf_section *section,
                          size_t *size)
{
    if (!(section->flags & SHF_COMPRESSED)) {
        *size = section->size;
        return kt_elf_load(elf, section->offset, section->size);
    }
    KT_CLEANUP(elf_endp) Elf *handle = begin(elf->fd);
    Elf_Scn *packed = elf_getscn(handle, (size_t)(section - elf->sections.items));
    GElf_Chdr header;
    if (!gelf_getchdr(packed, &header) || header.ch_size > KT_ELF_MAX_LOAD ||
        elf_compress(packed, 0, 0) < 0)
        return NULL;
    const Elf_Data *data = elf_getdata(packed, NULL);
    void *bytes = data && data->d_buf && data->d_size ? malloc(data->d_size) : NULL;
    if (!bytes)
        return NULL;
    *size = data->d_size;
    return memcpy(bytes, data->d_buf, data->d_size);
}

uint64_t kt_elf_dynamic(const struct kt_elf *elf, int64_t tag)
{
    const struct kt_elf_segment *segment = kt_elf_segment(elf, PT_DYNAMIC);
    Elf64_Dyn entries[MAX_DYNAMIC_ENTRIES];

    if (!segment || !elf->is_64_bit)
        return 0;
    const size_t size =
        kt_elf_read_some(elf, segment->offset, entries, KT_MIN(segment->size, sizeof(entries)));
    for (size_t i = 0; i < size / sizeof(*entries) && entries[i].d_tag != DT_NULL; i++)
        if (entries[i].d_tag == tag)
            return entries[i].d_un.d_val;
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
