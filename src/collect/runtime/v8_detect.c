/*
 * Finds the layout of a V8. Node exports constants named v8dbg_* for debuggers, and those that
 * depend on how it was built are taken from there. The set has holes, so the offsets of each
 * version stand here.
 */
#include <string.h>

#include "base/util.h"
#include "collect/runtime/code.h"
#include "v8_format.h"

/* No other code without unwind rules comes near the size of the built-ins, which is over 1 MiB. */
#define MIN_BUILT_INS_SIZE (512U << 10)
#define OPERAND_SCALES 3

enum symbol {
    MAJOR,
    MINOR,
    BYTECODE_SIZES,
    FIRST_HANDLER,
    COLLECTS,
    SETS_STATE,
    FIRST_CONSTANT,
    TAGGED_SIZE = FIRST_CONSTANT,
    TYPE_INFO,
    TYPE_SCRIPT,
    TYPE_SCOPE,
    TYPE_BYTECODE,
    TYPE_DEBUG_INFO,
    TYPE_CODE,
    KIND_BASELINE,
    FRAME_STUB,
    BYTECODE_START,
    FIRST_OPTIONAL_CONSTANT,
    TYPE_STREAM = FIRST_OPTIONAL_CONSTANT,
    CODE_START,
    STREAM_START,
    FRAME_REGEXP,
    SYMBOL_COUNT,
};

static const char *const symbol_names[SYMBOL_COUNT] = {
    [MAJOR] = "_ZN2v88internal7Version6major_E",
    [MINOR] = "_ZN2v88internal7Version6minor_E",
    [BYTECODE_SIZES] = "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE",
    [FIRST_HANDLER] = "Builtins_WideHandler",
    [COLLECTS] = "_ZN2v88internal4Heap11MarkCompactEv",
    [SETS_STATE] = "_ZN2v88internal4Heap10SetGCStateENS1_9HeapStateE",
    [TAGGED_SIZE] = "v8dbg_TaggedSize",
    [TYPE_INFO] = "v8dbg_type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE",
    [TYPE_SCRIPT] = "v8dbg_type_Script__SCRIPT_TYPE",
    [TYPE_SCOPE] = "v8dbg_type_ScopeInfo__SCOPE_INFO_TYPE",
    [TYPE_BYTECODE] = "v8dbg_type_BytecodeArray__BYTECODE_ARRAY_TYPE",
    [TYPE_DEBUG_INFO] = "v8dbg_type_DebugInfo__DEBUG_INFO_TYPE",
    [TYPE_CODE] = "v8dbg_type_Code__CODE_TYPE",
    [KIND_BASELINE] = "v8dbg_CodeKindBaseline",
    [FRAME_STUB] = "v8dbg_frametype_StubFrame",
    [BYTECODE_START] = "v8dbg_class_BytecodeArray__data__uintptr_t",
    [TYPE_STREAM] = "v8dbg_type_InstructionStream__INSTRUCTION_STREAM_TYPE",
    [CODE_START] = "v8dbg_class_Code__instruction_start__uintptr_t",
    [STREAM_START] = "v8dbg_class_InstructionStream__instruction_start__uintptr_t",
    [FRAME_REGEXP] = "v8dbg_frametype_IrregexpFrame",
};

#define BEFORE_NODE_24                                                                             \
    .info_name = 16, .info_script = 32, .info_literal = 52, .scope_flags = 12,                     \
    .scope_variables = 32, .deopt_literals = 2, .deopt_id = 5, .deopt_info = 6,                    \
    .deopt_inlinings = 7, .deopt_exits = 8

#define BEFORE_NODE_22                                                                             \
    .closure_info = 24, .bytecode_positions = 32, .code_data = 16, .code_positions = 24,           \
    .code_flags = 48, .page_heap = 16

#define FROM_NODE_22                                                                               \
    .closure_info = 32, .bytecode_positions = 24, .stream_code = 8, .code_data = 8,                \
    .code_positions = 16, .code_stream = 32, .page_metadata = 8

static const struct version {
    int32_t major, minor;
    struct kt_v8_layout layout;
} versions[] = {
    {10, 2, {BEFORE_NODE_24, BEFORE_NODE_22, .code_size = 40}},
    {11, 3, {BEFORE_NODE_24, BEFORE_NODE_22, .stream_code = 8, .code_stream = 32, .code_size = 56}},
    {12, 4, {BEFORE_NODE_24, FROM_NODE_22, .code_flags = 48, .code_size = 52, .page_heap = 24}},
    {13,
     6,
     {FROM_NODE_22, .code_flags = 52, .code_size = 56, .info_name = 24, .info_script = 40,
      .info_literal = 60, .scope_flags = 8, .scope_start = 32, .scope_variables = 48,
      .deopt_literals = 3, .deopt_id = 6, .deopt_info = 7, .deopt_wraps_info = true,
      .deopt_inlinings = 8, .deopt_exits = 9, .has_maglev = true, .page_heap = 64}},
};

/*
 * Heap::MarkCompact sets the heap's state, itself or by a call, and adds one to a count that lies a
 * few words after that. Node 24 has these symbols only if it is not stripped.
 */
static void find_collector(const struct kt_elf *elf, const struct kt_wanted_symbol *symbols,
                           struct kt_v8_layout *layout)
{
    struct kt_runtime_code collects, sets_state;
    size_t at = 0;

    kt_runtime_code_read(elf, &symbols[COLLECTS], &collects);
    kt_runtime_code_read(elf, &symbols[SETS_STATE], &sets_state);

    const uint16_t count = kt_runtime_code_next_field(&collects, KT_INCREMENTS, &at);
    at = 0;

    const uint16_t state =
        kt_runtime_code_next_field(sets_state.size ? &sets_state : &collects, KT_STORES, &at);
    if (state && count > state && count - state < KT_V8_HEAP_SPAN) {
        layout->heap_state = state;
        layout->heap_collections = count;
    }
}

/* V8 has a row of sizes for each scale of operands: single, double and quadruple. */
static void read_bytecode_sizes(const struct kt_elf *elf, const struct kt_wanted_symbol *symbol,
                                struct kt_v8_layout *layout)
{
    uint8_t sizes[OPERAND_SCALES * KT_V8_BYTECODES];
    const size_t count = symbol->size / OPERAND_SCALES;

    if (!symbol->found || symbol->size > sizeof(sizes) ||
        !kt_elf_read_at(elf, symbol->address, sizes, symbol->size))
        return;
    for (size_t i = 0; i < count; i++)
        layout->bytecode_sizes[i] =
            (uint8_t)(sizes[i] | (uint8_t)(sizes[count + i] - sizes[i]) << 4);
}

/*
 * The built-ins have no symbols in a stripped file. They have no unwind rules either, so they are
 * the widest gap in the index of those. Linkers write it as pairs of offsets from its own start:
 * a function's, and that of its rules, which give the function's size at their 12th byte.
 */
static struct kt_range find_built_ins(const struct kt_elf *elf)
{
    const struct kt_elf_segment *index = kt_elf_segment(elf, PT_GNU_EH_FRAME);
    struct kt_wanted_symbol widest = {0};
    int32_t last[2] = {INT32_MAX};
    const size_t header_size = 12;

    if (!index || index->size < header_size)
        return (struct kt_range){0};

    struct kt_elf_records pairs = {elf, index->offset + header_size, index->size - header_size,
                                   .record_size = sizeof(last)};
    for (const int32_t *pair; (pair = kt_elf_next_record(&pairs));
         memcpy(last, pair, sizeof(last))) {
        const int64_t distance = (int64_t)pair[0] - last[0];
        uint32_t size;
        if (distance < MIN_BUILT_INS_SIZE ||
            !kt_elf_read_at(elf, index->address + (uint64_t)last[1] + 12, &size, sizeof(size)) ||
            distance - size < (int64_t)KT_MAX(widest.size, MIN_BUILT_INS_SIZE))
            continue;
        widest = (struct kt_wanted_symbol){.found = true,
                                           .address = index->address + (uint64_t)last[0] + size,
                                           .size = (uint64_t)(distance - size)};
    }
    return kt_runtime_code_range(elf, &widest);
}

static bool find_layout(const struct kt_wanted_symbol *symbols, const int32_t *values,
                        struct kt_v8_layout *layout)
{
    const struct version *version = NULL;

    for (size_t i = 0; i < KT_COUNT_OF(versions); i++)
        if (versions[i].major == values[MAJOR] && versions[i].minor == values[MINOR])
            version = &versions[i];
    for (size_t i = FIRST_CONSTANT; i < FIRST_OPTIONAL_CONSTANT; i++)
        if (!symbols[i].found)
            return false;
    if (!version || values[TAGGED_SIZE] != 8)
        return false;
    *layout = version->layout;
    layout->type_info = (uint16_t)values[TYPE_INFO];
    layout->type_script = (uint16_t)values[TYPE_SCRIPT];
    layout->type_scope = (uint16_t)values[TYPE_SCOPE];
    layout->type_bytecode = (uint16_t)values[TYPE_BYTECODE];
    layout->type_debug_info = (uint16_t)values[TYPE_DEBUG_INFO];
    layout->type_stream = (uint16_t)values[layout->stream_code ? TYPE_STREAM : TYPE_CODE];
    layout->stream_start = (uint8_t)values[layout->stream_code ? STREAM_START : CODE_START];
    layout->kind_baseline = (uint8_t)values[KIND_BASELINE];
    layout->bytecode_start = (uint8_t)values[BYTECODE_START];
    layout->frame_stub = (uint8_t)values[FRAME_STUB];
    layout->frame_regexp = (uint8_t)values[FRAME_REGEXP];
    return layout->type_stream && layout->stream_start;
}

void kt_v8_detect(const struct kt_elf *elf, struct kt_runtime_finding *finding)
{
    struct kt_wanted_symbol symbols[SYMBOL_COUNT];
    int32_t values[SYMBOL_COUNT] = {0};
    struct kt_v8_layout layout;

    for (size_t i = 0; i < SYMBOL_COUNT; i++)
        symbols[i] = (struct kt_wanted_symbol){.name = symbol_names[i]};
    kt_runtime_find_symbols(elf, symbols, SYMBOL_COUNT);
    /* A constant that is 0 has no bytes in the file. */
    for (size_t i = 0; i < SYMBOL_COUNT; i++)
        if (symbols[i].found)
            kt_elf_read_at(elf, symbols[i].address, &values[i], sizeof(values[i]));

    const struct kt_range built_ins = find_built_ins(elf);
    if (!elf->is_64_bit || !built_ins.size || !find_layout(symbols, values, &layout)) {
        kt_runtime_refuse(finding,
                          "it has V8 %d.%d, and JavaScript frames need a standard 64-bit build of "
                          "Node 18, 20, 22 or 24; run others with --perf-basic-prof",
                          values[MAJOR], values[MINOR]);
        return;
    }
    read_bytecode_sizes(elf, &symbols[BYTECODE_SIZES], &layout);
    find_collector(elf, symbols, &layout);
    layout.named_end = kt_runtime_code_range(elf, &symbols[FIRST_HANDLER]).start;
    finding->runtime = (struct kt_runtime){KT_RUNTIME_V8, KT_RUNTIME_STEPS};
    finding->layout.stepped = built_ins;
    memcpy(finding->layout.own, &layout, sizeof(layout));
}
