/*
 * A file's call frame information, from .eh_frame and .debug_frame: which code each frame
 * description entry (FDE) covers, and where its program is.
 */
#ifndef KT_SYMBOL_CFI_H
#define KT_SYMBOL_CFI_H

#include "base/cursor.h"
#include "symbol/elf_file.h"

/* A common information entry. */
struct kt_cie {
    size_t at; /* in its section */
    struct kt_cursor program;
    uint64_t code_alignment;
    int64_t data_alignment;
    uint64_t return_column;
    uint8_t pointer_encoding;
    bool has_augmentation_data;
    bool signal_frame;
    bool valid;
};

struct kt_cfi_section {
    uint8_t *bytes;
    size_t size;
    uint64_t address;
    uint8_t word_size;
    bool is_debug_frame;
    struct kt_cie cie; /* the one last used, which the next FDE nearly always shares */
};

/* Code is addressed by file offset; what lies past 4 GiB is left out. */
struct kt_cfi_range {
    uint32_t start, end;
    uint32_t at : 31; /* where the FDE is in its section */
    uint32_t section : 1;
};

struct kt_cfi {
    struct kt_cfi_section sections[2];
    KT_VEC(struct kt_cfi_range) ranges; /* sorted, and none overlaps another */
};

/* Borrows from the kt_cfi, until the next FDE is asked for. */
struct kt_fde {
    const struct kt_cfi_section *section;
    const struct kt_cie *cie;
    uint64_t address, size;
    struct kt_cursor program; /* over the whole section, so that `at` gives an address */
};

/* Free it after a failure too. Where both sections describe a function, .eh_frame wins. */
int kt_cfi_read(struct kt_cfi *cfi, const struct kt_elf *elf, bool with_debug_frame,
                struct kt_error *err);

/* Adds the .debug_frame of `described`, which is `elf` or its debug file, to what was read without.
 */
int kt_cfi_add_debug_frame(struct kt_cfi *cfi, const struct kt_elf *elf,
                           const struct kt_elf *described, struct kt_error *err);
void kt_cfi_free(struct kt_cfi *cfi);

/* Frees all but the ranges. */
void kt_cfi_drop_programs(struct kt_cfi *cfi);

/* The last range that starts at or before `offset`, or NULL. */
const struct kt_cfi_range *kt_cfi_range_before(const struct kt_cfi *cfi, uint64_t offset);

bool kt_cfi_fde(struct kt_cfi *cfi, const struct kt_cfi_range *range, struct kt_fde *fde);

/* Reads a DW_EH_PE pointer. `base` is the address of the cursor's first byte. */
uint64_t kt_cfi_pointer(struct kt_cursor *cursor, uint8_t encoding, uint64_t base);

#endif
