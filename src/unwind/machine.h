/*
 * The machines whose tables can be compiled. Registers go by their DWARF numbers, and 32-bit x86
 * borrows those of x86-64, since a sample holds its registers in the same places.
 */
#ifndef KT_UNWIND_MACHINE_H
#define KT_UNWIND_MACHINE_H

#include <stdbool.h>
#include <stdint.h>

#define KT_MAX_REGISTERS 32

struct kt_machine {
    uint16_t elf_machine;
    uint8_t word_size;
    uint8_t call_bytes; /* what a call pushes: nothing where there is a link register */
    uint8_t sp, fp, ra;
    uint8_t result;         /* the register that a function returns its value in */
    uint8_t register_count; /* the general ones, which a sample holds */
    uint32_t preserved;     /* a bit for each register that a function must give back, but the sp */
};

/* NULL for any other. */
const struct kt_machine *kt_machine_of(uint16_t elf_machine, bool is_64_bit);

static inline bool kt_machine_is_arm64(const struct kt_machine *machine)
{
    return !machine->call_bytes;
}

#endif
