#include "unwind/machine.h"

#include <elf.h>

#include "base/util.h"

static const struct kt_machine machines[] = {
    {EM_X86_64, .word_size = 8, .call_bytes = 8, .sp = 7, .fp = 6, .ra = 16, .register_count = 16,
     .preserved = 0xf048 /* rbx, rbp, r12 to r15 */},
    {EM_386, .word_size = 4, .call_bytes = 4, .sp = 7, .fp = 6, .ra = 16, .register_count = 8,
     .preserved = 0x78 /* ebx, esi, edi, ebp */},
    {EM_AARCH64, .word_size = 8, .sp = 31, .fp = 29, .ra = 30, .register_count = 32,
     .preserved = 0x3ff80000 /* x19 to x29 */},
};

const struct kt_machine *kt_machine_of(uint16_t elf_machine, bool is_64_bit)
{
    for (size_t i = 0; i < KT_COUNT_OF(machines); i++)
        if (machines[i].elf_machine == elf_machine && (machines[i].word_size == 8) == is_64_bit)
            return &machines[i];
    return NULL;
}
