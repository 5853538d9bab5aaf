/*
 * Finds the layout of a CRuby. Offsets come from its version. A stripped build has no symbols for
 * the variables and the evaluator that are needed, so those are found in the x86-64 code of small
 * exported functions that use them.
 */
#include <string.h>

#include "base/util.h"
#include "collect/runtime/code.h"
#include "ruby_format.h"

#define SYMBOLS_TABLE 8 /* in ruby_global_symbols, after the last serial number */
#define SYMBOLS_PAGES 16
#define CALL 0xe8
#define JUMP 0xe9

static const struct {
    uint32_t major, minor;
    struct kt_ruby_layout layout;
} versions[] = {
    {3,
     1,
     {.frame_size = 64,
      .body_lines = 120,
      .singleton_flag = 0x1000,
      .class_form = KT_RUBY_IN_TABLE,
      .short_strings = true,
      .tagged_line = true}},
    {3,
     2,
     {.frame_size = 64,
      .body_lines = 112,
      .singleton_flag = 0x1000,
      .class_form = KT_RUBY_BY_SHAPE}},
    {3,
     3,
     {.frame_size = 56,
      .body_lines = 112,
      .singleton_flag = 0x1000,
      .class_form = KT_RUBY_IN_FIELDS,
      .class_name = 152,
      .class_attached = 128}},
    {3,
     4,
     {.frame_size = 56,
      .body_lines = 112,
      .singleton_flag = 0x2000,
      .class_form = KT_RUBY_IN_FIELDS,
      .class_name = 152,
      .class_attached = 128}},
    {4,
     0,
     {.frame_size = 56,
      .body_lines = 112,
      .singleton_flag = 0x2000,
      .class_form = KT_RUBY_IN_FIELDS,
      .class_name = 152,
      .class_attached = 136}},
};

enum symbol {
    VERSION,
    CONTEXT,
    USES_CONTEXT,
    SYMBOLS,
    USES_SYMBOLS,
    EVALUATOR,
    USES_EVALUATOR,
    ZJIT_ENTRY,
    VM,
    USES_COLLECTIONS,
    USES_HEAP_FLAGS,
    SYMBOL_COUNT,
};

/* rb_thread_current gives __tls_get_addr a pair of words, of which the second is the offset. */
static void find_context(const struct kt_elf *elf, struct kt_wanted_symbol *symbols)
{
    static const uint8_t load_argument[] = {0x66, 0x48, 0x8d, 0x3d};
    struct kt_wanted_symbol *context = &symbols[CONTEXT];
    struct kt_runtime_code code;

    kt_runtime_code_read(elf, &symbols[USES_CONTEXT], &code);
    for (size_t i = 0; i + 8 <= code.size && !context->found; i++)
        context->found = !memcmp(code.bytes + i, load_argument, sizeof(load_argument)) &&
                         kt_elf_read_at(elf, kt_runtime_code_target(&code, i + 4) + 8,
                                        &context->address, sizeof(context->address));
}

/* rb_sym_all_symbols loads the table. In the file, only the serial number before that is set. */
static void find_symbols(const struct kt_elf *elf, struct kt_wanted_symbol *symbols)
{
    struct kt_wanted_symbol *found = &symbols[SYMBOLS];
    struct kt_runtime_code code;
    uint64_t words[3];

    kt_runtime_code_read(elf, &symbols[USES_SYMBOLS], &code);
    for (size_t i = 0; i + 7 <= code.size && !found->found; i++) {
        if ((code.bytes[i] & 0xfb) != 0x48 || code.bytes[i + 1] != 0x8b ||
            (code.bytes[i + 2] & 0xc7) != 5)
            continue;
        found->address = kt_runtime_code_target(&code, i + 3) - SYMBOLS_TABLE;
        found->found = kt_elf_read_at(elf, found->address, words, sizeof(words)) &&
                       words[0] > 128 && words[0] < 1024 && !words[1] && !words[2];
    }
}

/*
 * rb_gc_count loads the heap from the VM, and the count from that. rb_during_gc loads the first
 * byte of the heap's flags, and shifts it by five. A build whose collector is a plug-in does
 * neither.
 */
static void find_collector(const struct kt_elf *elf, const struct kt_wanted_symbol *symbols,
                           struct kt_ruby_layout *layout)
{
    struct kt_runtime_code code;
    size_t at = 0;

    kt_runtime_code_read(elf, &symbols[USES_COLLECTIONS], &code);
    layout->vm_heap = kt_runtime_code_next_field(&code, KT_LOADS_WORD, &at);
    layout->heap_collections = kt_runtime_code_next_field(&code, KT_LOADS_WORD, &at);
    if (!layout->heap_collections || kt_runtime_code_next_field(&code, KT_LOADS_WORD, &at))
        return;
    kt_runtime_code_read(elf, &symbols[USES_HEAP_FLAGS], &code);
    for (const uint8_t *next = code.bytes; next + 7 <= code.bytes + code.size; next++) {
        if (next[0] == 0x0f && next[1] == 0xb6 && next[2] >> 6 == 1 && (next[4] & 0xfe) == 0xc0 &&
            next[6] == 5 && kt_runtime_code_uses_field(&code, KT_LOADS_WORD, layout->vm_heap)) {
            layout->heap_flags = next[3];
            layout->vm = symbols[VM].address;
        }
    }
}

/* The sorted table in .eh_frame_hdr, which says where each function begins. */
struct starts {
    uint64_t base;
    size_t count;
    const struct start {
        int32_t function, rules;
    } * items;
};

static int compare_starts(const void *first, const void *second)
{
    const struct start *a = first, *b = second;

    return (a->function > b->function) - (a->function < b->function);
}

/* The largest function that `caller` reaches with this opcode. */
static struct kt_wanted_symbol largest_callee(const struct kt_elf *elf, const struct starts *starts,
                                              const struct kt_wanted_symbol *caller, uint8_t opcode)
{
    struct kt_wanted_symbol largest = {0};
    struct kt_runtime_code code;

    kt_runtime_code_read(elf, caller, &code);
    for (size_t i = 0; i + 5 <= code.size && starts->count; i++) {
        const struct start wanted = {
            .function = (int32_t)(kt_runtime_code_target(&code, i + 1) - starts->base)};
        const struct start *start =
            code.bytes[i] == opcode
                ? bsearch(&wanted, starts->items, starts->count - 1, sizeof(wanted), compare_starts)
                : NULL;
        const uint32_t size = start ? (uint32_t)start[1].function - (uint32_t)start->function : 0;
        if (size > largest.size)
            largest = (struct kt_wanted_symbol){
                .found = true, .address = kt_runtime_code_target(&code, i + 1), .size = size};
    }
    return largest;
}

/* rb_iseq_eval ends by jumping to the evaluator, whose largest callee is the loop over bytecode. */
static void find_evaluator(const struct kt_elf *elf, struct kt_wanted_symbol *symbols,
                           struct kt_runtime_layout *layout)
{
    static const uint8_t usual_form[] = {1, 0x1b, 0x03, 0x3b};
    enum {
        HEADER_SIZE = 12
    };
    const struct kt_elf_segment *segment = kt_elf_segment(elf, PT_GNU_EH_FRAME);
    KT_AUTO_FREE uint8_t *table = segment && segment->size > HEADER_SIZE
                                      ? kt_elf_load(elf, segment->offset, segment->size)
                                      : NULL;
    struct starts starts = {0};

    if (table && !memcmp(table, usual_form, sizeof(usual_form)))
        starts =
            (struct starts){segment->address, (segment->size - HEADER_SIZE) / sizeof(struct start),
                            (const void *)(table + HEADER_SIZE)};
    if (!symbols[EVALUATOR].found)
        symbols[EVALUATOR] = largest_callee(elf, &starts, &symbols[USES_EVALUATOR], JUMP);

    const struct kt_wanted_symbol loop = largest_callee(elf, &starts, &symbols[EVALUATOR], CALL);
    layout->evaluator[0] = kt_runtime_code_range(elf, &symbols[EVALUATOR]);
    layout->evaluator_loop = kt_runtime_code_range(elf, &loop);
}

void kt_ruby_detect(const struct kt_elf *elf, struct kt_runtime_finding *finding)
{
    struct kt_wanted_symbol symbols[SYMBOL_COUNT] = {
        [VERSION] = {.name = "ruby_api_version"},
        [CONTEXT] = {.name = "ruby_current_ec"},
        [USES_CONTEXT] = {.name = "rb_thread_current"},
        [SYMBOLS] = {.name = "ruby_global_symbols"},
        [USES_SYMBOLS] = {.name = "rb_sym_all_symbols"},
        [EVALUATOR] = {.name = "rb_vm_exec"},
        [USES_EVALUATOR] = {.name = "rb_iseq_eval"},
        [ZJIT_ENTRY] = {.name = "rb_zjit_entry"},
        [VM] = {.name = "ruby_current_vm_ptr"},
        [USES_COLLECTIONS] = {.name = "rb_gc_count"},
        [USES_HEAP_FLAGS] = {.name = "rb_during_gc"},
    };
    struct kt_ruby_layout layout = {0};
    uint32_t version[2] = {0};

    kt_runtime_find_symbols(elf, symbols, SYMBOL_COUNT);
    kt_elf_read_at(elf, symbols[VERSION].address, version, sizeof(version));
    for (size_t i = 0; i < KT_COUNT_OF(versions); i++)
        if (versions[i].major == version[0] && versions[i].minor == version[1])
            layout = versions[i].layout;
    if (!layout.frame_size || elf->machine != EM_X86_64 || !elf->is_64_bit) {
        kt_runtime_refuse(finding, "it is Ruby %u.%u, and Ruby frames need 3.1 to 4.0 on x86-64",
                          version[0], version[1]);
        return;
    }
    find_context(elf, symbols);
    find_symbols(elf, symbols);
    find_evaluator(elf, symbols, &finding->layout);
    find_collector(elf, symbols, &layout);
    layout.tls = kt_runtime_find_tls(elf);

    const struct kt_elf_segment *code = kt_elf_segment_at(elf, symbols[USES_CONTEXT].address);
    if (!symbols[CONTEXT].found || !symbols[SYMBOLS].found || !layout.tls.model || !code) {
        kt_runtime_refuse(
            finding,
            "it is a build of Ruby %u.%u whose frames can be found only if it is not stripped",
            version[0], version[1]);
        return;
    }
    layout.context_in_tls = (uint32_t)symbols[CONTEXT].address;
    layout.symbol_pages = symbols[SYMBOLS].address + SYMBOLS_PAGES;
    layout.zjit_entry = symbols[ZJIT_ENTRY].address;
    layout.code_start = code->address;
    layout.code_size = code->size;
    finding->runtime = (struct kt_runtime){KT_RUNTIME_RUBY, KT_RUNTIME_LISTS | KT_RUNTIME_STEPS};
    memcpy(finding->layout.own, &layout, sizeof(layout));
}
