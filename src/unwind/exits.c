/*
 * A probe inside an instruction would break the program. So code is decoded only from the start of
 * an FDE to its end, and a function gives no exit unless all of it is instructions.
 */
#include "unwind/exits.h"

#include "base/util.h"
#include "symbol/plt.h"
#include "unwind/code.h"
#include "unwind/machine.h"

/* Bounds on the work for one file, far above what an allocator needs. */
#define MAX_FUNCTIONS 256
#define MAX_FUNCTION_BYTES (64 * 1024)
/* The prefix that x86 compilers give the jump of a switch, which stays in its function. */
#define X86_NOTRACK 0x3e

struct search {
    struct kt_exits *exits;
    const struct kt_cfi *cfi;
    struct kt_code code;
};

/* Where a jump leads in the end. A library calls its own exported functions through its PLT. */
static uint64_t past_plt(const struct kt_elf *elf, uint64_t offset)
{
    const struct kt_elf_section *symbols = kt_elf_section_of_type(elf, SHT_DYNSYM);
    struct kt_plt_entry entry;
    Elf64_Sym symbol;

    if (!kt_plt_entry_at(elf, offset, &entry))
        return offset;
    return symbols &&
                   kt_elf_read(elf, symbols->offset + entry.symbol * sizeof(symbol), &symbol,
                               sizeof(symbol)) &&
                   symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC &&
                   kt_code_offset(elf, symbol.st_value, &offset)
               ? offset
               : 0;
}

static bool is_all_instructions(struct kt_code *code, const struct kt_cfi_range *range)
{
    struct kt_instruction instruction;
    uint64_t at = range->start;

    while (at < range->end && kt_code_decode(code, (uint32_t)at, &instruction))
        at += instruction.length;
    return at == range->end;
}

/* Has the function that holds `offset` gone through. Returns as kt_exits_add does. */
static int reach(struct search *search, uint64_t offset)
{
    const struct kt_cfi_range *range = kt_cfi_range_before(search->cfi, offset);

    if (!range || offset >= range->end || range->end - range->start > MAX_FUNCTION_BYTES)
        return 0;
    KT_VEC_EACH (start, &search->exits->functions)
        if (*start == range->start)
            return 1;
    if (search->exits->functions.count == MAX_FUNCTIONS ||
        !is_all_instructions(&search->code, range))
        return 0;
    return kt_vec_push(&search->exits->functions, range->start) ? 1 : -1;
}

static bool is_switch(const struct kt_elf *elf, uint32_t at)
{
    uint8_t first;

    return elf->machine == EM_X86_64 && kt_elf_read(elf, at, &first, 1) && first == X86_NOTRACK;
}

/* False when memory runs out. */
static bool go_through(struct search *search, const struct kt_cfi_range *range)
{
    const struct kt_elf *elf = search->code.elf;
    struct kt_instruction instruction;

    for (uint32_t at = range->start;
         at < range->end && kt_code_decode(&search->code, at, &instruction);
         at += instruction.length) {
        const uint64_t target = (uint64_t)((int64_t)at + instruction.target);
        const bool is_return = instruction.flow == KT_FLOW_RETURN;
        int stays = !is_return;
        if (instruction.flow == KT_FLOW_JUMP || instruction.flow == KT_FLOW_BRANCH)
            stays = reach(search, past_plt(elf, target));
        else if (instruction.flow == KT_FLOW_JUMP_INDIRECT)
            stays = is_switch(elf, at);
        if (stays < 0 ||
            (!stays && !kt_vec_push(&search->exits->found, ((struct kt_exit){at, is_return}))))
            return false;
    }
    return true;
}

int kt_exits_add(struct kt_exits *exits, const struct kt_elf *elf, const struct kt_cfi *cfi,
                 uint64_t entry)
{
    const struct kt_machine *machine = kt_machine_of(elf->machine, elf->is_64_bit);
    struct search search = {.exits = exits, .cfi = cfi};
    struct kt_table_builder unused = {0};
    size_t next = exits->functions.count;

    if (!machine || !elf->is_64_bit)
        return 0;
    kt_code_init(&search.code, elf, machine, &unused);

    const int status = reach(&search, entry);
    for (; next < exits->functions.count; next++)
        if (!go_through(&search, kt_cfi_range_before(cfi, exits->functions.items[next])))
            return -1;
    return status;
}

void kt_exits_free(struct kt_exits *exits)
{
    kt_vec_free(&exits->found);
    kt_vec_free(&exits->functions);
}
