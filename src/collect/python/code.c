#include "collect/python/code.h"

#include "base/cursor.h"
#include "base/util.h"
#include "python_format.h"

/* An entry of a line table begins with a byte 1KKKKLLL: its kind, and its length less one. */
#define ENTRY_START 0x80
#define KIND_FIRST_SHORT_STEP 10
#define KIND_NO_COLUMNS 13
#define KIND_LONG 14

struct code {
    uint64_t epoch;
    uint32_t first_line;
    uint16_t file_at, lines_at, lines_size;
    char bytes[]; /* the name, the file and the line table */
};

void kt_python_codes_free(struct kt_python_codes *codes)
{
    kt_map_free(&codes->by_id, free);
}

static char *put_utf8(char *text, uint32_t character)
{
    /* Python holds a byte of a file name that it could not decode as a lone surrogate. */
    if (character >= 0xdc80 && character <= 0xdcff) {
        *text++ = (char)character;
        return text;
    }
    if (!character || character > 0x10ffff)
        character = '?';

    const int extra = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    *text++ = (char)((extra ? 0xff80 >> extra : 0) | character >> 6 * extra);
    for (int left = extra; left--;)
        *text++ = (char)(0x80 | (character >> 6 * left & 0x3f));
    return text;
}

/* Writes at most two bytes for each that it takes, and a NUL; returns the place after that. */
static char *put_string(char *text, struct kt_cursor *parts, size_t size, size_t character_size)
{
    struct kt_cursor string = {.bytes = kt_cursor_take(parts, size), .size = size};

    if (string.bytes && character_size && character_size <= sizeof(uint32_t))
        while (kt_cursor_left(&string) >= character_size)
            text = put_utf8(text, kt_cursor_unsigned(&string, character_size));
    *text = '\0';
    return text + 1;
}

static struct code *make_code(const struct kt_python_code *record, struct kt_cursor parts)
{
    char texts[2 * (2 * KT_PYTHON_MAX_TEXT + 1)];
    char *file = put_string(texts, &parts, record->sizes[KT_PYTHON_NAME],
                            record->character_sizes[KT_PYTHON_NAME]);
    const char *end = put_string(file, &parts, record->sizes[KT_PYTHON_FILE],
                                 record->character_sizes[KT_PYTHON_FILE]);
    const size_t texts_size = (size_t)(end - texts), lines_size = kt_cursor_left(&parts);
    struct code *code = malloc(sizeof(*code) + texts_size + lines_size);

    if (!code)
        return NULL;
    *code = (struct code){record->epoch, record->first_line, file - texts, texts_size, lines_size};
    memcpy(code->bytes, texts, texts_size);
    memcpy(code->bytes + texts_size, parts.bytes + parts.at, lines_size);
    return code;
}

void kt_python_codes_add(struct kt_python_codes *codes, const void *record, size_t size)
{
    const size_t header_size = offsetof(struct kt_python_code, parts);
    const struct kt_python_code *sent = record;

    if (size < header_size || size > sizeof(*sent) ||
        KT_MAX(sent->sizes[KT_PYTHON_NAME], sent->sizes[KT_PYTHON_FILE]) > KT_PYTHON_MAX_TEXT)
        return;
    struct code *code = kt_map_get(&codes->by_id, sent->id);
    if (code) {
        code->epoch = KT_MAX(code->epoch, sent->epoch);
        return;
    }
    code = make_code(sent, (struct kt_cursor){.bytes = sent->parts, .size = size - header_size});
    if (code && !kt_map_put(&codes->by_id, sent->id, code))
        free(code);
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

/* An instruction that the compiler gave no line counts under the one before. 0 past the table. */
static uint32_t line_of(const struct code *code, uint32_t index)
{
    struct kt_cursor table = {.bytes = (const uint8_t *)code->bytes + code->lines_at,
                              .size = code->lines_size};
    uint32_t line = code->first_line, covered = 0;

    while (index != KT_PYTHON_NO_INDEX && kt_cursor_left(&table)) {
        const uint32_t byte = kt_cursor_unsigned(&table, 1), kind = byte >> 3 & 15;
        if (!(byte & ENTRY_START))
            continue;
        if (kind == KIND_NO_COLUMNS || kind == KIND_LONG)
            line += read_line_step(&table);
        else if (kind >= KIND_FIRST_SHORT_STEP && kind < KIND_NO_COLUMNS)
            line += kind - KIND_FIRST_SHORT_STEP;
        covered += (byte & 7) + 1;
        if (index < covered)
            return table.failed ? 0 : line;
    }
    return 0;
}

static struct code *code_of(const struct kt_python_codes *codes, uint64_t frame)
{
    return kt_map_get(&codes->by_id, frame >> KT_PYTHON_INDEX_BITS & KT_PYTHON_ID_MASK);
}

void kt_python_codes_keep(struct kt_python_codes *codes, uint64_t frame, uint64_t epoch)
{
    struct code *code = code_of(codes, frame);

    if (code)
        code->epoch = KT_MAX(code->epoch, epoch);
}

struct kt_frame kt_python_codes_describe(const struct kt_python_codes *codes, uint64_t frame)
{
    const struct code *code = code_of(codes, frame);

    if (!code || !*code->bytes)
        return (struct kt_frame){.function = "[unknown Python function]", .kind = KT_FRAME_MARKER};
    return (struct kt_frame){.function = code->bytes,
                             .source_file = code->bytes + code->file_at,
                             .line = line_of(code, frame & KT_PYTHON_NO_INDEX),
                             .kind = KT_FRAME_PYTHON};
}

static bool drop_if_older(uint64_t id, void *value, void *epoch)
{
    const struct code *code = value;

    (void)id;
    if (code->epoch >= *(const uint64_t *)epoch)
        return false;
    free(value);
    return true;
}

void kt_python_codes_sweep(struct kt_python_codes *codes, uint64_t epoch)
{
    kt_map_sweep(&codes->by_id, drop_if_older, &epoch);
}
