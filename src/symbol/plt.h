/* What a PLT entry calls, found from the GOT slot that it jumps through. */
#ifndef KT_SYMBOL_PLT_H
#define KT_SYMBOL_PLT_H

#include "symbol/elf_file.h"

struct kt_plt_entry {
    uint64_t offset;   /* where it starts in the file */
    uint32_t symbol;   /* in .dynsym, or 0 */
    uint64_t resolver; /* the address of an indirect function's, or 0 */
};

/* False outside a PLT. Its header, which serves every entry, has neither symbol nor resolver. */
bool kt_plt_entry_at(const struct kt_elf *elf, uint64_t offset, struct kt_plt_entry *entry);

#endif
