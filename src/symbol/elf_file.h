/*
 * The layout of a little-endian ELF file, and bounds-checked reads from it. Nothing is mapped, so
 * a file that is cut short while in use gives failed reads, never SIGBUS.
 */
#ifndef KT_SYMBOL_ELF_FILE_H
#define KT_SYMBOL_ELF_FILE_H

#include <elf.h>
#include <stdint.h>
#include <time.h>

#include "base/error.h"
#include "base/vec.h"

/* The most that is read into memory at once. */
#define KT_ELF_MAX_LOAD (1ULL << 30)
#define KT_ELF_MAX_BUILD_ID 64

struct kt_elf_segment {
    uint64_t address, offset, size;
    uint32_t type, flags;
};

struct kt_elf_section {
    char name[24]; /* cut to fit, which no name that is looked for is */
    uint64_t address, offset, size;
    uint32_t type, flags, link, entry_size;
};

struct kt_elf {
    int fd; /* owned; meaningful only while `size` is not 0 */
    uint64_t size;
    struct timespec modified;
    bool overwritten;
    uint64_t entry;
    uint16_t machine, type;
    bool is_64_bit;
    KT_VEC(struct kt_elf_segment) segments;
    KT_VEC(struct kt_elf_section) sections;
    char build_id[2 * KT_ELF_MAX_BUILD_ID + 1]; /* hexadecimal, or "" */
};

/* Duplicates `fd`. On failure the file is left zeroed, which is harmless to close. */
int kt_elf_open(struct kt_elf *elf, int fd, struct kt_error *err);
void kt_elf_close(struct kt_elf *elf);

static inline bool kt_elf_is_open(const struct kt_elf *elf)
{
    return elf->size != 0;
}

/* Whether another program has been put into the file, as `cp` does. `touch` does not count. */
bool kt_elf_is_overwritten(struct kt_elf *elf);

/* Each gives the first match, or NULL. Sections with no bytes in the file never match. */
const struct kt_elf_section *kt_elf_section(const struct kt_elf *elf, const char *name);
const struct kt_elf_section *kt_elf_section_of_type(const struct kt_elf *elf, uint32_t type);
const struct kt_elf_segment *kt_elf_segment(const struct kt_elf *elf, uint32_t type);

/* The loadable segment that holds a link-time address or a file offset, or NULL. */
const struct kt_elf_segment *kt_elf_segment_at(const struct kt_elf *elf, uint64_t address);
const struct kt_elf_segment *kt_elf_segment_at_offset(const struct kt_elf *elf, uint64_t offset);

/* All of the bytes, or false. */
bool kt_elf_read(const struct kt_elf *elf, uint64_t offset, void *bytes, size_t size);
bool kt_elf_read_at(const struct kt_elf *elf, uint64_t address, void *bytes, size_t size);

/* Reads what there is of `size` bytes, zeroes the rest, and returns how many were read. */
size_t kt_elf_read_some(const struct kt_elf *elf, uint64_t offset, void *bytes, size_t size);

/* A string that is cut to fit `size`; "" if there is none. */
void kt_elf_read_string(const struct kt_elf *elf, uint64_t offset, char *text, size_t size);

/* A copy of the bytes for the caller to free, or NULL. */
void *kt_elf_load(const struct kt_elf *elf, uint64_t offset, uint64_t size);

/*
 * The same for a section, which is unpacked if zlib or zstd compressed it. A zero byte follows the
 * copy, so that a string in it always ends.
 */
void *kt_elf_load_section(const struct kt_elf *elf, const struct kt_elf_section *section,
                          size_t *size);

/* The size that kt_elf_load_section would give, as the file claims it. */
uint64_t kt_elf_unpacked_size(const struct kt_elf *elf, const struct kt_elf_section *section);

/* The link-time value of the pointer at `address`, which lld leaves to a relocation; or 0. */
uint64_t kt_elf_pointer_at(const struct kt_elf *elf, uint64_t address);

/* The value of the first dynamic entry with this tag, or 0. */
uint64_t kt_elf_dynamic(const struct kt_elf *elf, int64_t tag);

/* Steps through an array of records in the file, a block at a time. Set the first four fields. */
struct kt_elf_records {
    const struct kt_elf *elf;
    uint64_t offset, size;
    size_t record_size;
    size_t at, filled;
    uint64_t block[1536];
};

/*
 * The next record, valid until the next call. NULL at the end, where the file is cut, and for an
 * array over KT_ELF_MAX_LOAD, which in a sparse file could take hours to read.
 */
const void *kt_elf_next_record(struct kt_elf_records *records);

/* `text` has room for 2 * size + 1 bytes. */
void kt_format_build_id(const uint8_t *bytes, size_t size, char *text);

#endif
