/*
 * The DWARF sections that naming reads, unpacked in memory, and libdw opened over them. libdw never
 * sees the file itself. So it inflates nothing that is not needed, follows no link to another file,
 * and reads zstd sections and packages of split DWARF in versions that know neither.
 */
#ifndef KT_SYMBOL_DWARF_SECTIONS_H
#define KT_SYMBOL_DWARF_SECTIONS_H

#include <elfutils/libdw.h>

#include "base/util.h"
#include "symbol/elf_file.h"

enum kt_dwarf_section {
    KT_DWARF_INFO,
    KT_DWARF_ABBREV,
    KT_DWARF_STR,
    KT_DWARF_STR_OFFSETS,
    KT_DWARF_LINE_STR,
    KT_DWARF_LINE,
    KT_DWARF_ADDR,
    KT_DWARF_RANGES,
    KT_DWARF_RNGLISTS,
    KT_DWARF_CU_INDEX, /* of a package; libdw is not shown it */
    KT_DWARF_SECTION_COUNT,
};

struct kt_dwarf_sections {
    struct kt_bytes of[KT_DWARF_SECTION_COUNT];
};

/*
 * `suffix` is ".dwo" for split DWARF, or else "". What is loaded is taken off `*budget`, and the
 * load fails if that does not suffice. Free the sections after a failure too.
 */
bool kt_dwarf_sections_load(struct kt_dwarf_sections *sections, const struct kt_elf *elf,
                            const char *suffix, uint64_t *budget);
void kt_dwarf_sections_free(struct kt_dwarf_sections *sections);

/* A zeroed one is harmless to end. */
struct kt_dwarf_reader {
    void *headers;
    Elf *elf;
    Dwarf *dwarf;
};

/* Borrows the sections' bytes until the reader ends. End it after a failure too. */
bool kt_dwarf_reader_begin(struct kt_dwarf_reader *reader,
                           const struct kt_dwarf_sections *sections);
void kt_dwarf_reader_end(struct kt_dwarf_reader *reader);

#endif
