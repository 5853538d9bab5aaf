#include "collect/runtime/code.h"

#include <string.h>

#include "base/util.h"

void kt_runtime_code_read(const struct kt_elf *elf, const struct kt_wanted_symbol *function,
                          struct kt_runtime_code *code)
{
    code->address = function->address;
    code->size = KT_MIN(function->size, sizeof(code->bytes));
    if (!function->found || elf->machine != EM_X86_64 ||
        !kt_elf_read_at(elf, code->address, code->bytes, code->size))
        code->size = 0;
}

uint64_t kt_runtime_code_target(const struct kt_runtime_code *code, size_t at)
{
    int32_t distance;

    memcpy(&distance, code->bytes + at, sizeof(distance));
    return code->address + at + sizeof(distance) + (uint64_t)(int64_t)distance;
}

/* `operands` is the ModRM byte. For some opcodes its middle bits choose the operation. */
static bool is_use(enum kt_field_use use, uint8_t opcode, uint8_t operands)
{
    switch (use) {
    case KT_LOADS_WORD:
    case KT_LOADS:
        return opcode == 0x8b;
    case KT_STORES:
        return opcode == 0x89 || opcode == 0xc7;
    case KT_INCREMENTS:
        return (opcode == 0xff || opcode == 0x83) && !(operands & 0x38);
    }
    return false;
}

uint16_t kt_runtime_code_next_field(const struct kt_runtime_code *code, enum kt_field_use use,
                                    size_t *at)
{
    while (*at + 1 < code->size) {
        const size_t start = (*at)++;
        const uint8_t operands = code->bytes[start + 1];
        const bool is_wide = start && (code->bytes[start - 1] & 0xf8) == 0x48;
        /* With r12 or rsp as the base, one more byte comes before the offset. */
        const size_t offset_at = start + ((operands & 7) == 4 ? 3 : 2);
        uint32_t offset;

        if (operands >> 6 != 2 || is_wide != (use == KT_LOADS_WORD) ||
            !is_use(use, code->bytes[start], operands) || offset_at + sizeof(offset) > code->size)
            continue;
        memcpy(&offset, code->bytes + offset_at, sizeof(offset));
        if (offset && offset <= UINT16_MAX)
            return (uint16_t)offset;
    }
    return 0;
}

bool kt_runtime_code_uses_field(const struct kt_runtime_code *code, enum kt_field_use use,
                                uint16_t offset)
{
    size_t at = 0;

    for (uint16_t found; (found = kt_runtime_code_next_field(code, use, &at));)
        if (found == offset)
            return true;
    return false;
}
