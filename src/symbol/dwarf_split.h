/*
 * Split DWARF (-gsplit-dwarf). The program keeps a skeleton of each unit, with its lines and
 * addresses. The unit's functions are in a .dwo file, or in one .dwp package for the whole program.
 */
#ifndef KT_SYMBOL_DWARF_SPLIT_H
#define KT_SYMBOL_DWARF_SPLIT_H

#include "symbol/dwarf.h"
#include "symbol/dwarf_sections.h"

/* What the split units of one program share. Set the first three fields, and zero the rest. */
struct kt_dwarf_splits {
    struct kt_dwarf_opener opener;
    const struct kt_dwarf_sections *program;
    uint64_t *budget; /* as for kt_dwarf_sections_load */
    struct kt_dwarf_sections package;
    bool package_tried;
};

struct kt_dwarf_split {
    struct kt_dwarf_sections owned; /* empty for a unit of the package */
    struct kt_dwarf_reader reader;
    Dwarf_Die entry;
};

/* The unit that `skeleton` stands for, or NULL. Its id is checked, so a stale file is not used. */
struct kt_dwarf_split *kt_dwarf_split_open(struct kt_dwarf_splits *splits, Dwarf_Die *skeleton);
void kt_dwarf_split_free(struct kt_dwarf_split *split);

/* Call it once every unit is freed. */
void kt_dwarf_splits_free(struct kt_dwarf_splits *splits);

#endif
