/* Inlined functions, files and lines, through libdw. */
#ifndef KT_SYMBOL_DWARF_H
#define KT_SYMBOL_DWARF_H

#include "symbol/elf_file.h"
#include "symbol/module.h"

struct kt_dwarf;

/* Borrows both files; `shared` (see kt_debug_file_find_shared) may be zeroed. NULL if unusable. */
struct kt_dwarf *kt_dwarf_open(const struct kt_elf *elf, const struct kt_elf *shared);
void kt_dwarf_free(struct kt_dwarf *dwarf);

/*
 * Fills `symbols` with the function at `address` and then what it inlined, each with the line that
 * it has reached, and returns how many. Names are still mangled, and the first may be NULL. The
 * strings belong to `dwarf`.
 */
size_t kt_dwarf_describe(struct kt_dwarf *dwarf, uint64_t address,
                         struct kt_symbol symbols[KT_MAX_INLINE_DEPTH]);

#endif
