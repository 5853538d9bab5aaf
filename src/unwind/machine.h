/* The DWARF register numbers that the table compiler needs, by ELF machine. */
#ifndef KT_UNWIND_MACHINE_H
#define KT_UNWIND_MACHINE_H

#include <stdint.h>

#define KT_NO_COLUMN UINT64_MAX

struct kt_machine {
    uint16_t elf_machine;
    uint64_t sp, fp, aux, ra;
    uint64_t register_count; /* the general ones, which a sample holds */
    int32_t call_bytes;      /* what a call pushes: nothing where there is a link register */
};

#endif
