/* Inlined functions, files and lines, through libdw. */
#ifndef KT_SYMBOL_DWARF_H
#define KT_SYMBOL_DWARF_H

#include "symbol/elf_file.h"
#include "symbol/module.h"

struct kt_dwarf;

/* How the files of split DWARF are reached. They are asked for when a lookup first needs them. */
struct kt_dwarf_opener {
    /*
     * A descriptor for the caller to close, or -1. A relative path counts from the program's
     * folder, and NULL stands for the package, PROGRAM.dwp. The profiled program chose the path.
     */
    int (*open)(void *context, const char *path);
    void *context;
};

/* `shared` (see kt_debug_file_find_shared) may be zeroed. NULL if the DWARF is unusable. */
struct kt_dwarf *kt_dwarf_open(const struct kt_elf *elf, const struct kt_elf *shared);
void kt_dwarf_free(struct kt_dwarf *dwarf);

/* Without this, a split unit gives lines but no inlined functions. */
void kt_dwarf_follow_splits(struct kt_dwarf *dwarf, struct kt_dwarf_opener opener);

/*
 * Fills `symbols` with the function at `address` and then what it inlined, each with the line that
 * it has reached, and returns how many. Names are still mangled, and the first may be NULL. The
 * strings belong to `dwarf`.
 */
size_t kt_dwarf_describe(struct kt_dwarf *dwarf, uint64_t address,
                         struct kt_symbol symbols[KT_MAX_INLINE_DEPTH]);

#endif
