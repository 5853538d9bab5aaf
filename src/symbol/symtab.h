/* An ELF symbol table, sorted by address. It takes 16 bytes a symbol: names stay in the file. */
#ifndef KT_SYMBOL_SYMTAB_H
#define KT_SYMBOL_SYMTAB_H

#include "symbol/elf_file.h"
#include "symbol/name.h"

enum kt_symbol_kind {
    KT_SYMBOLS_CODE,
    KT_SYMBOLS_DATA,
};

/* Where a table's symbols and their names are. It borrows `elf`. */
struct kt_symbol_source {
    const struct kt_elf *elf;
    uint64_t offset, size;
    uint64_t strings;
    bool complete; /* it lists local symbols too */
};

struct kt_symtab_entry {
    uint64_t address : 62;
    uint64_t local : 1;
    uint64_t unsized : 1; /* a label in assembly; `size` then reaches the end of its section */
    uint32_t size;
    uint32_t name;
};

struct kt_symtab {
    struct kt_symbol_source source;
    KT_VEC(struct kt_symtab_entry) entries;
};

/* `type` is SHT_SYMTAB or SHT_DYNSYM, which needs no section headers. False if there is none. */
bool kt_symbol_source_find(const struct kt_elf *elf, uint32_t type,
                           struct kt_symbol_source *source);

/* Steps through a table's symbols, which are widened if the file is a 32-bit one. */
struct kt_elf_records kt_symbol_records(const struct kt_symbol_source *source);
bool kt_symbol_next(struct kt_elf_records *records, Elf64_Sym *symbol);

/* The name of symbol number `index`, or "". */
void kt_symbol_source_name(const struct kt_symbol_source *source, uint64_t index,
                           char name[KT_MAX_NAME]);

/* Calls `visit` for each symbol that the file defines. Names are cut to 63 bytes. */
void kt_symbol_source_each(const struct kt_symbol_source *source,
                           void (*visit)(const char *name, uint64_t address, void *context),
                           void *context);

/* False when memory runs out, which leaves the table empty. */
bool kt_symtab_load(struct kt_symtab *table, const struct kt_symbol_source *source,
                    enum kt_symbol_kind kind);
void kt_symtab_free(struct kt_symtab *table);

/* The last symbol that starts at or before `address`, or NULL. It reads no name. */
const struct kt_symtab_entry *kt_symtab_before(const struct kt_symtab *table, uint64_t address);

/* The symbol that holds `address`, and the best of its names; or NULL. */
const struct kt_symtab_entry *kt_symtab_find(const struct kt_symtab *table, uint64_t address,
                                             char name[KT_MAX_NAME]);

#endif
