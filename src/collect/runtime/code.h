/*
 * Looks into the x86-64 code of a runtime's small functions, for what no symbol tells: where a
 * variable is, or a field's offset in this build. The code is searched, not decoded, so a caller
 * believes only what agrees with something else.
 */
#ifndef KT_COLLECT_RUNTIME_CODE_H
#define KT_COLLECT_RUNTIME_CODE_H

#include "collect/runtime/detect.h"

/* The start of a function. */
struct kt_runtime_code {
    uint64_t address;
    size_t size;
    uint8_t bytes[8192];
};

/* It is left empty if the function was not found, or is for another processor. */
void kt_runtime_code_read(const struct kt_elf *elf, const struct kt_wanted_symbol *function,
                          struct kt_runtime_code *code);

/* What an instruction refers to, if its last four bytes are at `at` and count from its end. */
uint64_t kt_runtime_code_target(const struct kt_runtime_code *code, size_t at);

/* What an instruction does to a field of 32 bits, or for KT_LOADS_WORD of 64. */
enum kt_field_use {
    KT_LOADS_WORD,
    KT_LOADS,
    KT_STORES,
    KT_INCREMENTS,
};

/*
 * The offset of the next field that is used so, from `*at` on, which it moves past that; 0 if there
 * is none. It finds only offsets of 128 or more.
 */
uint16_t kt_runtime_code_next_field(const struct kt_runtime_code *code, enum kt_field_use use,
                                    size_t *at);

bool kt_runtime_code_uses_field(const struct kt_runtime_code *code, enum kt_field_use use,
                                uint16_t offset);

#endif
