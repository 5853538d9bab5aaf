/* The sources of rules run from the surest to the least sure, and the first rule for a byte stays.
 */
#include "unwind/infer.h"

#include "base/util.h"
#include "symbol/symtab.h"
#include "unwind/rule.h"
#include "unwind/trace.h"

#define MAX_ARRAY_ENTRIES 16
#define MAX_ENTRY_INSTRUCTIONS 64
/* A shorter gap between two functions is only their padding. */
#define MIN_GAP_BYTES 16

#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define BYTES(literal) literal, sizeof(literal) - 1

static const struct kt_unwind_rule root = {.cfa_kind = KT_CFA_ROOT};

/* Code that is returned to although it made no call. Its address was put on the stack by hand. */
static const struct trampoline {
    const char *code;
    size_t size;
    uint16_t machine;
    uint8_t start; /* of the trampoline, within `code` */
    uint8_t cfa_kind;
} trampolines[] = {
    {BYTES("\x48\xc7\xc0\x0f\0\0\0\x0f\x05"), EM_X86_64, 0, KT_CFA_SIGNAL}, /* rt_sigreturn */
    {BYTES("\xb8\x0f\0\0\0\x0f\x05"), EM_X86_64, 0, KT_CFA_SIGNAL},
    {BYTES("\x68\x11\x80\xd2\x01\0\0\xd4"), EM_AARCH64, 0, KT_CFA_SIGNAL},
    /* Boost.Context ends a fiber with exit(0), which follows the jump that started it. */
    {BYTES("\x55\xff\xe3\x48\x31\xff\xe8"), EM_X86_64, 3, KT_CFA_ROOT},
    {BYTES("\x55\xff\xe3" ENDBR64 "\x48\x31\xff\xe8"), EM_X86_64, 3, KT_CFA_ROOT},
    {BYTES("\xc0\x03\x5f\xd6\0\0\x80\xd2"), EM_AARCH64, 4, KT_CFA_ROOT},
};

/* A PLT is known by how it begins. */
static const struct plt_shape {
    const char *code;
    size_t size;
    uint16_t machine;
    uint8_t header_size;
    bool entries_push; /* their number, before they jump to the header */
} plt_shapes[] = {
    {BYTES("\xff\x35"), EM_X86_64, 16, true},
    {BYTES(ENDBR64 "\x41\x53"), EM_X86_64, 32, false}, /* mold */
    {BYTES("\xff\x25"), EM_X86_64, 0, false},
    {BYTES("\xf2\xff\x25"), EM_X86_64, 0, false},
    {BYTES(ENDBR64 "\xff\x25"), EM_X86_64, 0, false},
    {BYTES(ENDBR64 "\xf2\xff\x25"), EM_X86_64, 0, false},
    {BYTES("\xf0\x7b\xbf\xa9"), EM_AARCH64, 32, false},                 /* stp x16, x30 */
    {BYTES("\x5f\x24\x03\xd5\xf0\x7b\xbf\xa9"), EM_AARCH64, 32, false}, /* after bti c */
    {BYTES(""), EM_AARCH64, 0, false},
};

/*
 * A loader's entry code makes calls and then jumps to the program. A program's ends with its first
 * call, which never returns, and which the function that it calls may follow.
 */
static uint32_t end_of_entry(struct kt_code *code, uint32_t start)
{
    struct kt_instruction instruction;
    uint32_t at = start, first_call_end = 0, callee = UINT32_MAX;

    for (int i = 0; i < MAX_ENTRY_INSTRUCTIONS && at < callee && kt_code_in_gap(code, at) &&
                    kt_code_decode(code, at, &instruction);
         i++) {
        if (instruction.flow == KT_FLOW_CALL && instruction.target > 0)
            callee = KT_MIN(callee, at + (uint32_t)instruction.target);
        at += instruction.length;
        if (instruction.flow == KT_FLOW_JUMP_INDIRECT)
            return at;
        if (kt_flow_ends(instruction.flow))
            break;
        if (kt_flow_is_call(instruction.flow) && !first_call_end)
            first_call_end = at;
    }
    return first_call_end ? first_call_end : at;
}

static void infer_entry(struct kt_code *code)
{
    const struct kt_elf *elf = code->elf;
    struct kt_instruction last;
    uint64_t offset;

    /* Linkers give a library an entry point too, at whatever function comes first. */
    if ((!kt_elf_segment(elf, PT_INTERP) && kt_elf_dynamic(elf, DT_NEEDED)) ||
        !kt_code_offset(elf, elf->entry, &offset) || !kt_code_lacks_rule(code, offset))
        return;
    const uint32_t end = end_of_entry(code, offset);
    kt_code_add_rule(code, offset, end, &root);
    for (uint32_t at = offset; at < end && kt_code_decode(code, at, &last); at += last.length)
        if (last.flow == KT_FLOW_CALL)
            kt_code_add_function(code, at + (uint32_t)last.target);
}

static void infer_plt(struct kt_code *code, const char *name)
{
    const struct kt_elf_section *section = kt_elf_section(code->elf, name);
    const struct plt_shape *shape = plt_shapes;
    struct kt_unwind_rule rule = kt_rule_at_entry(code->machine, 0);
    uint8_t bytes[32];

    if (!section || !kt_code_lacks_rule(code, section->offset))
        return;
    kt_elf_read_some(code->elf, section->offset, bytes, sizeof(bytes));
    while (shape->machine != code->elf->machine || memcmp(bytes, shape->code, shape->size) != 0)
        if (++shape == plt_shapes + KT_COUNT_OF(plt_shapes))
            return;
    if (shape->entries_push) {
        const uint8_t *entry = bytes + shape->header_size;
        const size_t push_at = memcmp(entry, BYTES(ENDBR64)) ? 6 : 4;
        if (entry[push_at] != 0x68 || section->address % 16)
            return;
        rule.cfa_kind = KT_CFA_PLT;
        rule.cfa_extra = (int16_t)(push_at + 5);
    }
    kt_code_add_rule(code, section->offset + shape->header_size, section->offset + section->size,
                     &rule);
    if (shape->header_size)
        kt_trace(code, section->offset,
                 &(struct kt_trace_options){.pushed = 8 * shape->entries_push});
}

/* The rule begins a byte early, since a return address is looked up minus one. */
static void find_trampoline(struct kt_code *code, const struct kt_gap *gap,
                            const struct trampoline *trampoline)
{
    for (uint32_t at = gap->start; at + trampoline->size <= gap->end;) {
        const size_t wanted = KT_MIN(gap->end - at, KT_CODE_WINDOW);
        const struct kt_cursor view = kt_code_bytes(code, at, wanted);
        const size_t size = KT_MIN(kt_cursor_left(&view), wanted);
        if (size < trampoline->size || !kt_code_spend(code, size / 256))
            return;
        const uint8_t *bytes = view.bytes + view.at;
        const uint8_t *found = memmem(bytes, size, trampoline->code, trampoline->size);
        at += found ? (size_t)(found - bytes) : size - trampoline->size;
        /* On arm64, a function that begins by clearing x0 differs only by the call that follows. */
        if (found &&
            (trampoline->start != 4 || (found + 12 <= bytes + size && found[11] >> 2 == 0x25)))
            kt_code_add_rule(code, at + trampoline->start - 1, at + trampoline->size,
                             &(struct kt_unwind_rule){.cfa_kind = trampoline->cfa_kind});
        at++;
    }
}

/* Only a file that needs no library can have a trampoline as its gap's only content. */
static void infer_trampolines(struct kt_code *code)
{
    const uint32_t shortest = kt_elf_dynamic(code->elf, DT_NEEDED) ? MIN_GAP_BYTES : 0;

    KT_VEC_EACH (gap, &code->gaps)
        for (size_t i = 0; i < KT_COUNT_OF(trampolines) && gap->end - gap->start >= shortest; i++)
            if (trampolines[i].machine == code->elf->machine)
                find_trampoline(code, gap, &trampolines[i]);
}

static void add_function_at(struct kt_code *code, uint64_t address)
{
    uint64_t offset;

    if (kt_code_offset(code->elf, address, &offset))
        kt_code_add_function(code, offset);
}

/* Short processes take many page faults in these, as the first code of each file to run. */
static void add_start_up_functions(struct kt_code *code)
{
    static const char *const names[] = {".init", ".fini"};
    const uint64_t word = code->machine->word_size;

    for (size_t i = 0; i < KT_COUNT_OF(names); i++) {
        const struct kt_elf_section *stub = kt_elf_section(code->elf, names[i]);
        const struct kt_elf_section *array =
            kt_elf_section_of_type(code->elf, i ? SHT_FINI_ARRAY : SHT_INIT_ARRAY);
        if (stub)
            add_function_at(code, stub->address);
        for (uint64_t n = 0; array && n < KT_MIN(array->size / word, MAX_ARRAY_ENTRIES); n++)
            add_function_at(code, kt_elf_pointer_at(code->elf, array->address + n * word));
    }
}

/* gcc gives a function's cold part a symbol too, although it is jumped to with the frame in place.
 */
static void add_named_functions(struct kt_code *code, const struct kt_elf *elf, uint32_t type)
{
    struct kt_symbol_source source;
    char name[256];
    uint64_t offset;

    if (!kt_symbol_source_find(elf, type, &source))
        return;
    struct kt_elf_records symbols = kt_symbol_records(&source);
    for (Elf64_Sym symbol; kt_symbol_next(&symbols, &symbol);) {
        if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
            !kt_code_offset(code->elf, symbol.st_value, &offset) ||
            !kt_code_lacks_rule(code, offset) || !kt_code_spend(code, 4))
            continue;
        kt_elf_read_string(elf, source.strings + symbol.st_name, name, sizeof(name));
        if (!strstr(name, ".cold"))
            kt_code_add_function(code, offset);
    }
}

static void trace_functions(struct kt_code *code)
{
    while (code->calls.count && kt_code_spend(code, 1)) {
        const uint32_t offset = code->calls.items[--code->calls.count];
        if (kt_code_lacks_rule(code, offset))
            kt_trace(code, offset, &(struct kt_trace_options){0});
    }
}

/* What is left may be a function that is called through a pointer, or from code that has an FDE. */
static void guess_functions(struct kt_code *code, const struct kt_gap *gap)
{
    const uint32_t unit = kt_machine_is_arm64(code->machine) ? 4 : 1;

    for (uint32_t at = (gap->start + unit - 1) & -unit; at < gap->end && kt_code_spend(code, 0);) {
        at = kt_code_next_without_rule(code, kt_code_skip_padding(code, at), gap->end);
        if (at >= gap->end || kt_code_skip_padding(code, at) != at)
            continue;
        const uint32_t end = kt_trace(code, at, &(struct kt_trace_options){.is_guess = true});
        trace_functions(code);
        at = end > at ? end : (at + MIN_GAP_BYTES) & -MIN_GAP_BYTES;
    }
}

static int compare_spans(const void *left, const void *right)
{
    return KT_COMPARE(((const struct kt_span *)left)->start,
                      ((const struct kt_span *)right)->start);
}

void kt_infer_rules(struct kt_code *code, const struct kt_elf *debug)
{
    static const char *const plts[] = {".plt", ".plt.got", ".plt.sec", ".iplt"};

    for (size_t i = 0; i < KT_COUNT_OF(plts); i++)
        infer_plt(code, plts[i]);
    infer_trampolines(code);
    infer_entry(code);
    kt_infer_go(code);
    add_start_up_functions(code);
    add_named_functions(code, debug, SHT_SYMTAB);
    add_named_functions(code, code->elf, SHT_SYMTAB);
    add_named_functions(code, code->elf, SHT_DYNSYM);
    trace_functions(code);
    KT_VEC_EACH (gap, &code->gaps)
        if (gap->end - gap->start >= MIN_GAP_BYTES)
            guess_functions(code, gap);
    if (code->spans.count)
        qsort(code->spans.items, code->spans.count, sizeof(struct kt_span), compare_spans);
}
