/* Names CPython's frames, reading the three kinds of line table that its versions have. */
#include "collect/runtime/operations.h"
#include "python_format.h"

#include "python.skel.h"

/* From 3.11 an entry begins with a byte 1KKKKLLL: its kind, and its length less one. */
#define ENTRY_START 0x80
#define KIND_FIRST_SHORT_STEP 10
#define KIND_NO_COLUMNS 13
#define KIND_LONG 14

#define INSTRUCTION_BYTES 2
#define NO_LINE_IN_3_10 (-128)

/* Pairs of steps, in bytes and in lines. A line holds from where its pair leads. */
static uint32_t line_in_3_9(struct kt_cursor table, uint32_t line, uint32_t position)
{
    const bool cut = table.size == KT_MAX_TABLE_PART;

    for (uint64_t offset = 0; kt_cursor_left(&table) >= 2;) {
        offset += kt_cursor_unsigned(&table, 1);
        if (offset > (uint64_t)position * INSTRUCTION_BYTES)
            return line;
        line += (uint32_t)kt_cursor_signed(&table, 1);
    }
    return cut ? 0 : line;
}

/* The same pairs, but a line holds up to where its pair leads. */
static uint32_t line_in_3_10(struct kt_cursor table, uint32_t line, uint32_t position)
{
    for (uint64_t offset = 0; kt_cursor_left(&table) >= 2;) {
        offset += kt_cursor_unsigned(&table, 1);

        const int64_t step = kt_cursor_signed(&table, 1);
        line += step == NO_LINE_IN_3_10 ? 0 : (uint32_t)step;
        if (offset > (uint64_t)position * INSTRUCTION_BYTES)
            return line;
    }
    return 0;
}

/* Six bits a byte, lowest first, with the sign in the lowest of all. */
static uint32_t read_line_step(struct kt_cursor *table)
{
    uint32_t value = 0, byte = 0x40;

    for (unsigned shift = 0; shift < 32 && (byte & 0x40); shift += 6) {
        byte = kt_cursor_unsigned(table, 1);
        value |= (byte & 0x3f) << shift;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

static uint32_t line_from_3_11(struct kt_cursor table, uint32_t line, uint32_t position)
{
    for (uint32_t covered = 0; kt_cursor_left(&table);) {
        const uint32_t byte = kt_cursor_unsigned(&table, 1), kind = byte >> 3 & 15;
        if (!(byte & ENTRY_START))
            continue;
        if (kind == KIND_NO_COLUMNS || kind == KIND_LONG)
            line += read_line_step(&table);
        else if (kind >= KIND_FIRST_SHORT_STEP && kind < KIND_NO_COLUMNS)
            line += kind - KIND_FIRST_SHORT_STEP;
        covered += (byte & 7) + 1;
        if (position < covered)
            return table.failed ? 0 : line;
    }
    return 0;
}

/* An instruction that the compiler gave no line counts under the one before. 0 past the table. */
static uint32_t line_of(const struct kt_runtime_function *function, uint32_t position)
{
    const struct kt_cursor table = kt_function_table(function, KT_PYTHON_LINES);
    const uint32_t first = function->numbers[KT_PYTHON_FIRST_LINE];

    if (position == KT_NO_POSITION)
        return 0;
    switch (function->numbers[KT_PYTHON_LINES_VERSION]) {
    case 9:
        return line_in_3_9(table, first, position);
    case 10:
        return line_in_3_10(table, first, position);
    default:
        return line_from_3_11(table, first, position);
    }
}

static void name(struct kt_runtime_naming *naming)
{
    naming->frame = (struct kt_frame){
        .function = kt_function_text(naming->function, KT_PYTHON_NAME),
        .source_file = kt_function_text(naming->function, KT_PYTHON_FILE),
        .line = line_of(naming->function, naming->position),
        .kind = KT_FRAME_PYTHON,
    };
}

const struct kt_runtime_operations kt_python_operations = {
    .program = "python",
    .library = "libpython3*.so.*",
    .unknown = "[unknown Python function]",
    .object = python_bpf__elf_bytes,
    .name = name,
};
