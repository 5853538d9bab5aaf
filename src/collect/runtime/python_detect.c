/*
 * Finds the layout of a CPython. From 3.13 the file lists its own offsets, in _Py_DebugOffsets at
 * the start of _PyRuntime. Those of older versions are fixed, and stand here.
 */
#include <string.h>

#include "base/util.h"
#include "collect/runtime/detect.h"
#include "python_format.h"

#define OLDEST_MINOR 9
#define NEWEST_MINOR 14
#define FIRST_SELF_DESCRIBED_MINOR 13

enum symbol {
    RUNTIME,
    VERSION,
    NEW_IN_3_10,
    NEW_IN_3_9,
    TRACES_REFERENCES,
    EVALUATOR,
    COLD_EVALUATOR,
    SYMBOL_COUNT,
};

#define PLAIN_OBJECTS                                                                              \
    .object_length = 16, .bytes_contents = 32, .string_state = 32, .string_kind_bit = 2

#define BEFORE_3_11                                                                                \
    PLAIN_OBJECTS, .interpreters = 32, .interpreter_threads = 8, .thread_next = 8,                 \
                   .thread_id = 176, .thread_frame = 24, .frame_previous = 24, .frame_code = 32,   \
                   .code_size = 128, .code_first_line = 40, .code_file = 104, .code_name = 112,    \
                   .code_lines = 120, .ascii_text = 48, .wide_text = 72

/* From 3.9. Here `interpreters` counts from the start of _PyRuntime. */
static const struct kt_python_layout fixed_layouts[] = {
    {BEFORE_3_11, .frame_instruction = 104, .frame_size = 108},
    {BEFORE_3_11, .frame_instruction = 96, .frame_size = 100, .thread_cframe = 48,
     .cframe_previous = 8},
    {PLAIN_OBJECTS,
     .interpreters = 40,
     .interpreter_threads = 16,
     .thread_next = 8,
     .thread_id = 152,
     .thread_cframe = 56,
     .cframe_frame = 8,
     .cframe_previous = 16,
     .frame_size = 72,
     .frame_code = 32,
     .frame_previous = 48,
     .frame_instruction = 56,
     .frame_owner = 69,
     .frame_is_entry = 68,
     .code_size = 184,
     .code_first_line = 72,
     .code_file = 112,
     .code_name = 128,
     .code_lines = 136,
     .code_first_traceable = 168,
     .ascii_text = 48,
     .wide_text = 72},
    {PLAIN_OBJECTS, .interpreters = 40, .interpreter_threads = 72, .thread_next = 8,
     .thread_id = 136, .thread_cframe = 56, .cframe_previous = 8, .frame_size = 72,
     .frame_previous = 8, .frame_instruction = 56, .frame_owner = 70, .code_size = 192,
     .code_first_line = 68, .code_file = 112, .code_name = 128, .code_lines = 136,
     .code_first_traceable = 176, .ascii_text = 40, .wide_text = 56},
};

/* _Py_DebugOffsets is a row of words in groups. Where each group that is needed starts: */
static const struct debug_groups {
    uint8_t thread, frame, code, bytes, string;
} debug_groups[] = {
    {19, 28, 34, 64, 67}, /* 3.13 */
    {22, 31, 39, 74, 77}, /* 3.14 */
};

static bool read_own_layout(const struct kt_elf *elf, uint64_t runtime, unsigned minor,
                            struct kt_python_layout *layout)
{
    const struct debug_groups *groups = &debug_groups[minor - FIRST_SELF_DESCRIBED_MINOR];
    uint64_t words[81];

    if (!kt_elf_read_at(elf, runtime, words, sizeof(words)) || memcmp(words, "xdebugpy", 8) != 0)
        return false;

    const uint64_t *interpreter = &words[6], *thread = &words[groups->thread];
    const uint64_t *frame = &words[groups->frame], *code = &words[groups->code];
    const uint64_t *string = &words[groups->string];
    const bool free_threaded = words[2], copies = free_threaded && minor >= 14;
    *layout = (struct kt_python_layout){
        .interpreters = words[5],
        .interpreter_next = interpreter[2],
        .interpreter_threads = interpreter[3],
        .thread_next = thread[2],
        .thread_frame = thread[4],
        .thread_id = thread[5],
        .frame_previous = frame[1],
        .frame_code = frame[2],
        .frame_instruction = frame[3],
        .frame_size = frame[4], /* where its variables begin */
        .frame_owner = frame[5],
        .frame_copy = copies ? frame[7] : 0,
        .code_file = code[1],
        .code_name = code[3],
        .code_lines = code[4],
        .code_first_line = code[5],
        .code_size = code[9],
        .code_copies = copies ? code[10] : 0,
        /* It is not listed. Only co_extra, and the copies, lie between it and the instructions. */
        .code_first_traceable = code[9] - (copies ? 24 : 16),
        .bytes_contents = words[groups->bytes + 2],
        .string_state = string[1],
        .string_kind_bit = copies ? 8 : 2,
        .object_length = string[2],
        .ascii_text = string[3],
        .wide_text = string[3] + 16,
    };
    return true;
}

/* As major << 8 | minor; 0 for one before 3.9. Py_Version came with 3.11. */
static unsigned find_version(const struct kt_elf *elf, const struct kt_wanted_symbol *symbols)
{
    uint32_t version;

    if (symbols[VERSION].found &&
        kt_elf_read_at(elf, symbols[VERSION].address, &version, sizeof(version)))
        return version >> 16;
    return symbols[NEW_IN_3_10].found ? 3 << 8 | 10 : symbols[NEW_IN_3_9].found ? 3 << 8 | 9 : 0;
}

static bool find_layout(const struct kt_elf *elf, const struct kt_wanted_symbol *symbols,
                        unsigned version, struct kt_python_layout *layout)
{
    const unsigned minor = version & 255;

    if (!elf->is_64_bit || version >> 8 != 3 || minor < OLDEST_MINOR || minor > NEWEST_MINOR ||
        !symbols[RUNTIME].found)
        return false;
    if (minor >= FIRST_SELF_DESCRIBED_MINOR) {
        if (!read_own_layout(elf, symbols[RUNTIME].address, minor, layout))
            return false;
    } else if (symbols[TRACES_REFERENCES].found) {
        return false;
    } else {
        *layout = fixed_layouts[minor - OLDEST_MINOR];
    }
    layout->minor_version = (uint16_t)minor;
    layout->interpreters += symbols[RUNTIME].address;
    return true;
}

void kt_python_detect(const struct kt_elf *elf, struct kt_runtime_finding *finding)
{
    struct kt_wanted_symbol symbols[SYMBOL_COUNT] = {
        [RUNTIME] = {.name = "_PyRuntime"},
        [VERSION] = {.name = "Py_Version"},
        [NEW_IN_3_10] = {.name = "Py_NewRef"},
        [NEW_IN_3_9] = {.name = "PyFrame_GetCode"},
        [TRACES_REFERENCES] = {.name = "_Py_ForgetReference"},
        [EVALUATOR] = {.name = "_PyEval_EvalFrameDefault"},
        [COLD_EVALUATOR] = {.name = "_PyEval_EvalFrameDefault.cold"},
    };
    struct kt_python_layout layout;
    char name[32] = "a Python older than 3.9";

    kt_runtime_find_symbols(elf, symbols, SYMBOL_COUNT);

    const unsigned version = find_version(elf, symbols);
    if (!find_layout(elf, symbols, version, &layout)) {
        if (version)
            snprintf(name, sizeof(name), "Python %u.%u", version >> 8, version & 255);
        kt_runtime_refuse(
            finding, "it is %s, and Python frames need a standard 64-bit build of 3.%u to 3.%u",
            name, OLDEST_MINOR, NEWEST_MINOR);
        return;
    }
    finding->runtime = (struct kt_runtime){KT_RUNTIME_PYTHON, KT_RUNTIME_LISTS};
    finding->layout.evaluator[0] = kt_runtime_code_range(elf, &symbols[EVALUATOR]);
    finding->layout.evaluator[1] = kt_runtime_code_range(elf, &symbols[COLD_EVALUATOR]);
    memcpy(finding->layout.own, &layout, sizeof(layout));
}
