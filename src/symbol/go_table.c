#include "symbol/go_table.h"

#include <string.h>

#include "base/cursor.h"
#include "base/util.h"

#define MAGIC_1_16 0xfffffffaU
#define MAGIC_1_18 0xfffffff0U
#define MAGIC_1_20 0xfffffff1U
#define TEXT_IN_HEADER 24
#define TEXT_IN_MODULE 176
#define WINDOW_BYTES 1024
#define MAX_FUNCTIONS (16U << 20)

/* The parts of the table, in the order of the header's offsets. */
enum part {
    NAMES,
    UNITS,
    FILES,
    SERIES,
    FUNCTIONS,
    PART_COUNT
};

/* What follows the entry address in a function's record. */
struct record {
    uint32_t name, argument_bytes, defer_return, frame_sizes, file_numbers, line_numbers;
    uint32_t extra_series_count, unit;
    uint8_t tail[8]; /* from 1.20 the first line; then the function's kind and its flags */
};

struct window {
    uint64_t offset;
    size_t size;
    uint8_t bytes[WINDOW_BYTES];
};

struct kt_go_table {
    const struct kt_elf *elf;
    uint32_t magic;
    uint8_t instruction_unit;
    size_t field_size; /* of an entry address, and of a record's offset */
    uint64_t function_count, text;
    uint64_t parts[PART_COUNT];
    struct window index, records, series;
};

static struct kt_cursor view(const struct kt_elf *elf, struct window *window, uint64_t offset,
                             size_t wanted)
{
    if (offset < window->offset || offset - window->offset > window->size ||
        window->size - (offset - window->offset) < wanted) {
        window->offset = offset;
        window->size = kt_elf_read_some(elf, offset, window->bytes, sizeof(window->bytes));
    }
    return (struct kt_cursor){window->bytes, window->size, offset - window->offset, false};
}

static bool is_header(uint64_t word)
{
    const uint32_t magic = (uint32_t)word, shape = word >> 32;

    /* Two zero bytes, the size of the smallest instruction, and the size of a pointer. */
    return (magic == MAGIC_1_16 || magic == MAGIC_1_18 || magic == MAGIC_1_20) &&
           (shape == 0x08010000 || shape == 0x08040000);
}

/* An external linker folds the table of a position-independent program into .data.rel.ro. */
static bool find_header(const struct kt_elf *elf, uint64_t *offset)
{
    static const char *const homes[] = {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"};

    for (size_t i = 0; i < KT_COUNT_OF(homes); i++) {
        const struct kt_elf_section *section = kt_elf_section(elf, homes[i]);
        if (!section)
            continue;
        struct kt_elf_records words = {elf, section->offset, section->size, .record_size = 8};
        *offset = section->offset;
        for (const uint64_t *word; (word = kt_elf_next_record(&words)); *offset += 8)
            if (is_header(*word))
                return true;
    }
    return false;
}

bool kt_is_go_file(const struct kt_elf *elf)
{
    return kt_elf_section(elf, ".go.buildinfo") || kt_elf_section(elf, ".gopclntab");
}

/*
 * The address that entry addresses count from, or 0. It is not that of .text where the C linker put
 * other code first. The header has it up to Go 1.25; since then only the module's description does,
 * which begins with a pointer to the header.
 */
static uint64_t find_text(const struct kt_elf *elf, uint64_t header_offset)
{
    const struct kt_elf_segment *home = kt_elf_segment_at_offset(elf, header_offset);
    const struct kt_elf_section *module = kt_elf_section(elf, ".go.module");

    if (!home)
        return 0;
    const uint64_t header = header_offset - home->offset + home->address;
    if (module && kt_elf_pointer_at(elf, module->address) == header)
        return kt_elf_pointer_at(elf, module->address + TEXT_IN_MODULE);
    return kt_elf_pointer_at(elf, header + TEXT_IN_HEADER);
}

struct kt_go_table *kt_go_table_open(const struct kt_elf *elf)
{
    uint64_t offset, header[9];

    if (!kt_is_go_file(elf) || !find_header(elf, &offset) ||
        !kt_elf_read(elf, offset, header, sizeof(header)) ||
        header[1] > KT_MIN(elf->size / 8, MAX_FUNCTIONS))
        return NULL;
    const bool relative = (uint32_t)header[0] != MAGIC_1_16;
    const uint64_t text = relative ? find_text(elf, offset) : 0;
    struct kt_go_table *table = text || !relative ? calloc(1, sizeof(*table)) : NULL;
    if (!table)
        return NULL;
    table->elf = elf;
    table->magic = (uint32_t)header[0];
    table->instruction_unit = (uint8_t)(header[0] >> 48);
    table->field_size = relative ? 4 : 8;
    table->function_count = header[1];
    table->text = text;
    for (size_t i = 0; i < PART_COUNT; i++)
        table->parts[i] = offset + header[3 + relative + i];
    return table;
}

/* The index holds an entry address and a record's offset for each function, then the last end. */
static struct kt_cursor view_index(struct kt_go_table *table, uint64_t index)
{
    return view(table->elf, &table->index, table->parts[FUNCTIONS] + 2 * index * table->field_size,
                3 * table->field_size);
}

bool kt_go_function_by_index(struct kt_go_table *table, uint64_t index,
                             struct kt_go_function *function)
{
    struct record record;

    if (index >= table->function_count)
        return false;
    struct kt_cursor entry = view_index(table, index);
    const uint64_t address = table->text + kt_cursor_unsigned(&entry, table->field_size);
    const uint64_t record_at = kt_cursor_unsigned(&entry, table->field_size) + table->field_size;
    const uint64_t end = table->text + kt_cursor_unsigned(&entry, table->field_size);
    struct kt_cursor cursor =
        view(table->elf, &table->records, table->parts[FUNCTIONS] + record_at, sizeof(record));
    const uint8_t *bytes = kt_cursor_take(&cursor, sizeof(record));
    if (entry.failed || !bytes || end < address)
        return false;
    memcpy(&record, bytes, sizeof(record));
    *function = (struct kt_go_function){.address = address,
                                        .end = end,
                                        .name_offset = table->parts[NAMES] + record.name,
                                        .frame_sizes = record.frame_sizes,
                                        .file_numbers = record.file_numbers,
                                        .line_numbers = record.line_numbers,
                                        .unit = record.unit,
                                        .flags = record.tail[table->magic == MAGIC_1_20 ? 5 : 1],
                                        .has_flags = table->magic != MAGIC_1_16};
    if (table->magic == MAGIC_1_20)
        memcpy(&function->start_line, record.tail, sizeof(function->start_line));
    return true;
}

bool kt_go_function_at(struct kt_go_table *table, uint64_t address, struct kt_go_function *function)
{
    uint64_t low = 0;

    for (uint64_t high = table->function_count; low < high;) {
        const uint64_t middle = low + (high - low) / 2;
        struct kt_cursor entry = view_index(table, middle);
        if (table->text + kt_cursor_unsigned(&entry, table->field_size) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && kt_go_function_by_index(table, low - 1, function) && address < function->end;
}

struct kt_go_series kt_go_series_start(const struct kt_go_table *table,
                                       const struct kt_go_function *function, uint32_t series)
{
    return (struct kt_go_series){function->address, function->address, -1,
                                 series ? table->parts[SERIES] + series : UINT64_MAX};
}

/* Each step is a zigzag change of value and a length of code. No change ends the series. */
bool kt_go_series_next(struct kt_go_table *table, struct kt_go_series *series)
{
    struct kt_cursor cursor = view(table->elf, &table->series, series->offset, 10);
    const size_t from = cursor.at;
    const uint32_t change = kt_cursor_leb128(&cursor, false);
    const uint32_t length = kt_cursor_leb128(&cursor, false);

    if (cursor.failed || !length || (!change && series->start != series->end))
        return false;
    series->value = (int32_t)((uint32_t)series->value + (-(change & 1) ^ (change >> 1)));
    series->start = series->end;
    series->end += (uint64_t)length * table->instruction_unit;
    series->offset += cursor.at - from;
    return true;
}

static int32_t value_at(struct kt_go_table *table, const struct kt_go_function *function,
                        uint32_t which, uint64_t address)
{
    struct kt_go_series series = kt_go_series_start(table, function, which);

    while (kt_go_series_next(table, &series))
        if (address < series.end)
            return series.value;
    return -1;
}

uint32_t kt_go_source(struct kt_go_table *table, const struct kt_go_function *function,
                      uint64_t address, uint64_t *file_name_offset)
{
    const int32_t file = value_at(table, function, function->file_numbers, address);
    const int32_t line = value_at(table, function, function->line_numbers, address);
    uint32_t name;

    if (file < 0 || line < 0 ||
        !kt_elf_read(table->elf, table->parts[UNITS] + 4 * ((uint64_t)function->unit + file), &name,
                     sizeof(name)) ||
        name == UINT32_MAX)
        return 0;
    *file_name_offset = table->parts[FILES] + name;
    return (uint32_t)line;
}
