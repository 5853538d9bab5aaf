#include "unwind/infer.h"

#include "base/util.h"
#include "symbol/go_table.h"

#define MAX_ARRAY_ENTRIES 16
#define MAX_RELOCATIONS_SEARCHED 512
#define SCAN_BYTES 16384
/* A Go function this short may be a sigreturn trampoline. */
#define MAX_TRAMPOLINE_BYTES 32

#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define BYTES(literal) literal, sizeof(literal) - 1

static const struct trampoline {
    uint16_t machine;
    const char *code;
    size_t size;
} trampolines[] = {
    {EM_X86_64, BYTES("\x48\xc7\xc0\x0f\0\0\0\x0f\x05")}, /* mov $15, %rax; syscall */
    {EM_X86_64, BYTES("\xb8\x0f\0\0\0\x0f\x05")},         /* mov $15, %eax; syscall */
    {EM_AARCH64, BYTES("\x68\x11\x80\xd2\x01\0\0\xd4")},  /* mov x8, #139; svc #0 */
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

void kt_infer_span(struct kt_inference *inference, uint64_t start, uint64_t end,
                   const struct kt_unwind_rule *rule)
{
    if (start >= end || end > KT_MIN(inference->elf->size, UINT32_MAX))
        return;
    const struct kt_span span = {start, end, kt_table_builder_rule(inference->builder, rule)};
    if (!kt_vec_push(&inference->spans, span))
        inference->builder->out_of_memory = true;
}

bool kt_infer_has_fde(const struct kt_inference *inference, uint64_t offset)
{
    const struct kt_cfi_range *range = kt_cfi_range_before(inference->cfi, offset);

    return range && offset < range->end;
}

struct kt_unwind_rule kt_infer_entry_rule(const struct kt_machine *machine, int32_t pushed)
{
    return (struct kt_unwind_rule){.cfa_kind = KT_CFA_REGISTER,
                                   .cfa_register = machine->sp,
                                   .cfa_offset = machine->call_bytes + pushed,
                                   .saved_kind[KT_SAVED_RA] =
                                       machine->call_bytes ? KT_SAVED_AT_CFA : KT_SAVED_SAME,
                                   .saved_offset[KT_SAVED_RA] = -machine->call_bytes};
}

static bool code_offset(const struct kt_elf *elf, uint64_t address, uint64_t *offset)
{
    const struct kt_elf_segment *segment = kt_elf_segment_at(elf, address);

    if (!address || !segment || !(segment->flags & PF_X))
        return false;
    *offset = address - segment->address + segment->offset;
    return true;
}

/* glibc's loader ends its entry code by jumping to the program; others, with their first call. */
static size_t x86_entry_size(const uint8_t *code, size_t size)
{
    const uint8_t *jump = memmem(code, size, BYTES("\x41\xff\xe4"));

    if (jump && memmem(code, 8, BYTES("\x48\x89\xe7\xe8")))
        return (size_t)(jump - code) + 3;
    for (size_t at = 0; at < 48; at++) {
        if (code[at] == 0xe8)
            return at + 5;
        if (code[at] == 0xff && code[at + 1] == 0x15)
            return at + 6;
    }
    return 1;
}

/* Up to the first b, br or ret. */
static size_t arm64_entry_size(const uint32_t *code, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (code[i] >> 26 == 5 || (code[i] & 0xffbffc1f) == 0xd61f0000)
            return 4 * (i + 1);
    return 4;
}

static void infer_entry(struct kt_inference *inference)
{
    const struct kt_elf *elf = inference->elf;
    uint32_t code[48];
    uint64_t offset;

    /* Linkers give a library an entry point too, at whatever function comes first. */
    if (!kt_elf_segment(elf, PT_INTERP) && kt_elf_dynamic(elf, DT_NEEDED))
        return;
    if (!code_offset(elf, elf->entry, &offset) || kt_infer_has_fde(inference, offset))
        return;
    kt_elf_read_some(elf, offset, code, sizeof(code));
    const size_t size = elf->machine == EM_X86_64 ? x86_entry_size((uint8_t *)code, sizeof(code))
                                                  : arm64_entry_size(code, KT_COUNT_OF(code));
    kt_infer_span(inference, offset, offset + size,
                  &(struct kt_unwind_rule){.cfa_kind = KT_CFA_ROOT});
}

static void infer_plt(struct kt_inference *inference, const char *name)
{
    const struct kt_elf_section *section = kt_elf_section(inference->elf, name);
    const struct plt_shape *shape = plt_shapes;
    struct kt_unwind_rule rule = kt_infer_entry_rule(inference->machine, 0);
    uint8_t code[32];

    if (!section || kt_infer_has_fde(inference, section->offset))
        return;
    kt_elf_read_some(inference->elf, section->offset, code, sizeof(code));
    while (shape->machine != inference->elf->machine || memcmp(code, shape->code, shape->size) != 0)
        if (++shape == plt_shapes + KT_COUNT_OF(plt_shapes))
            return;
    if (shape->header_size)
        kt_infer_by_tracing(inference, section->offset, shape->entries_push ? 8 : 0);
    if (shape->entries_push) {
        const uint8_t *entry = code + shape->header_size;
        const size_t push_at = memcmp(entry, BYTES(ENDBR64)) ? 6 : 4;
        if (entry[push_at] != 0x68 || section->address % 16)
            return;
        rule.cfa_kind = KT_CFA_PLT;
        rule.cfa_extra = (int16_t)(push_at + 5);
    }
    kt_infer_span(inference, section->offset + shape->header_size, section->offset + section->size,
                  &rule);
}

static void infer_function(struct kt_inference *inference, uint64_t address)
{
    uint64_t offset;

    if (code_offset(inference->elf, address, &offset))
        kt_infer_by_tracing(inference, offset, 0);
}

/* lld leaves a pointer's value to its relocation. Those of the arrays are among the first. */
static uint64_t relocated_pointer(const struct kt_elf *elf, uint64_t address)
{
    const struct kt_elf_section *section = kt_elf_section(elf, ".rela.dyn");

    if (!section)
        return 0;
    struct kt_elf_records records = {
        elf, section->offset, KT_MIN(section->size, MAX_RELOCATIONS_SEARCHED * sizeof(Elf64_Rela)),
        .record_size = sizeof(Elf64_Rela)};
    for (const Elf64_Rela *relocation; (relocation = kt_elf_next_record(&records));)
        if (relocation->r_offset == address && !ELF64_R_SYM(relocation->r_info))
            return (uint64_t)relocation->r_addend;
    return 0;
}

static void infer_array(struct kt_inference *inference, uint32_t type)
{
    const struct kt_elf_section *section = kt_elf_section_of_type(inference->elf, type);
    uint64_t pointers[MAX_ARRAY_ENTRIES];

    if (!section)
        return;
    const size_t size = kt_elf_read_some(inference->elf, section->offset, pointers,
                                         KT_MIN(section->size, sizeof(pointers)));
    for (size_t i = 0; i < size / sizeof(*pointers); i++)
        infer_function(inference,
                       pointers[i] ? pointers[i]
                                   : relocated_pointer(inference->elf, section->address + 8 * i));
}

/* Short processes take many page faults in these, as the first code of each file to run. */
static void infer_start_up_code(struct kt_inference *inference)
{
    static const char *const names[] = {".init", ".fini"};

    for (size_t i = 0; i < KT_COUNT_OF(names); i++) {
        const struct kt_elf_section *section = kt_elf_section(inference->elf, names[i]);
        if (section)
            infer_function(inference, section->address);
    }
    infer_array(inference, SHT_INIT_ARRAY);
    infer_array(inference, SHT_FINI_ARRAY);
}

/* The rule begins a byte early, since a return address is looked up minus one. */
static bool find_trampolines(struct kt_inference *inference, uint64_t offset, size_t size)
{
    const size_t known = inference->spans.count;
    uint8_t code[SCAN_BYTES];

    size = kt_elf_read_some(inference->elf, offset, code, KT_MIN(size, sizeof(code)));
    for (const struct trampoline *t = trampolines; t < trampolines + KT_COUNT_OF(trampolines);
         t++) {
        if (t->machine != inference->elf->machine)
            continue;
        for (const uint8_t *at = code; (at = memmem(at, size - (at - code), t->code, t->size));
             at += t->size)
            kt_infer_span(inference, offset + (at - code) - 1, offset + (at - code) + t->size,
                          &(struct kt_unwind_rule){.cfa_kind = KT_CFA_SIGNAL});
    }
    return inference->spans.count > known;
}

static void scan_for_trampolines(struct kt_inference *inference, uint64_t start, uint64_t end)
{
    const size_t overlap = 16, shortest = 7;

    for (; start < end && end - start >= shortest; start += SCAN_BYTES - overlap)
        find_trampolines(inference, start, end - start);
}

/* Only a file that needs no library installs handlers itself: a libc, a static program, a vDSO. */
static void infer_trampolines(struct kt_inference *inference)
{
    const struct kt_elf *elf = inference->elf;
    const struct kt_elf_segment *code = NULL;

    KT_VEC_EACH (segment, &elf->segments)
        if (!code && segment->type == PT_LOAD && (segment->flags & PF_X))
            code = segment;
    if (!code || kt_elf_dynamic(elf, DT_NEEDED))
        return;

    uint64_t from = code->offset;
    const uint64_t end = KT_MIN(from + code->size, KT_MIN(elf->size, UINT32_MAX));
    KT_VEC_EACH (range, &inference->cfi->ranges) {
        scan_for_trampolines(inference, from, KT_MIN(range->start, end));
        from = KT_MAX(from, range->end);
    }
    scan_for_trampolines(inference, from, end);
}

static bool is_go_signal_handler(const struct kt_elf *elf, const struct kt_go_function *function)
{
    char name[32];

    kt_elf_read_string(elf, function->name_offset, name, sizeof(name));
    return strcasestr(name, "sigtramp");
}

/*
 * Go keeps frame pointers, but not in a leaf that needs no stack, nor before a prologue or after an
 * epilogue. Following them from there would skip the caller.
 */
static void infer_go_function(struct kt_inference *inference, struct kt_go_table *table,
                              const struct kt_go_function *function)
{
    const struct kt_unwind_rule frameless = kt_infer_entry_rule(inference->machine, 0);
    struct kt_go_series sizes = kt_go_series_start(table, function, function->frame_sizes);
    const uint64_t size = function->end - function->address;
    uint64_t offset;

    if (!code_offset(inference->elf, function->address, &offset) ||
        (size <= MAX_TRAMPOLINE_BYTES && find_trampolines(inference, offset, size)) ||
        !function->has_flags)
        return;
    if (function->flags & KT_GO_TOP_FRAME) {
        if (!is_go_signal_handler(inference->elf, function))
            kt_infer_span(inference, offset, offset + size,
                          &(struct kt_unwind_rule){.cfa_kind = KT_CFA_ROOT});
        return;
    }
    if (function->flags & KT_GO_WRITES_SP)
        return;
    while (kt_go_series_next(table, &sizes) && sizes.end - function->address <= size)
        if (!sizes.value)
            kt_infer_span(inference, offset + (sizes.start - function->address),
                          offset + (sizes.end - function->address), &frameless);
}

static void infer_go(struct kt_inference *inference, struct kt_go_table *table)
{
    struct kt_go_function function;

    for (uint64_t i = 0; kt_go_function_by_index(table, i, &function); i++)
        infer_go_function(inference, table, &function);
}

static int compare_spans(const void *left, const void *right)
{
    const struct kt_span *a = left, *b = right;

    return a->start != b->start ? KT_COMPARE(a->start, b->start) : KT_COMPARE(a->rule, b->rule);
}

void kt_infer_rules(struct kt_inference *inference)
{
    static const char *const plts[] = {".plt", ".plt.got", ".plt.sec", ".iplt"};
    KT_AUTO_FREE struct kt_go_table *go = kt_go_table_open(inference->elf);

    for (size_t i = 0; i < KT_COUNT_OF(plts); i++)
        infer_plt(inference, plts[i]);
    infer_start_up_code(inference);
    if (go) {
        infer_go(inference, go);
    } else {
        infer_entry(inference);
        infer_trampolines(inference);
    }
    if (inference->spans.count)
        qsort(inference->spans.items, inference->spans.count, sizeof(struct kt_span),
              compare_spans);
}
