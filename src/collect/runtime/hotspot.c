/* Names HotSpot's frames as Java's own stack traces do, and reads its line tables. */
#include <string.h>

#include "collect/runtime/operations.h"
#include "hotspot_format.h"

#include "hotspot.skel.h"

#define LAMBDA "$$Lambda"

/* The sign is in the lowest bit. */
static uint32_t read_step(struct kt_cursor *table, uint32_t bias)
{
    uint32_t value = 0, byte = KT_HOTSPOT_MORE_BYTES;

    for (unsigned i = 0; i < KT_HOTSPOT_NUMBER_BYTES && byte >= KT_HOTSPOT_MORE_BYTES; i++) {
        byte = kt_cursor_unsigned(table, 1);
        value += (byte - bias) << 6 * i;
    }
    return value >> 1 ^ -(value & 1);
}

/* Each entry steps to a bytecode and the line that begins there. They need not be in order. */
static uint32_t line_of(const struct kt_runtime_function *function, uint32_t bytecode)
{
    struct kt_cursor table = kt_function_table(function, KT_HOTSPOT_LINES);
    const uint32_t bias = function->numbers[KT_HOTSPOT_BYTE_BIAS];
    uint32_t start = 0, line = 0, best_start = 0, best_line = 0;

    if (bytecode == KT_HOTSPOT_NO_BYTECODE || table.size == KT_MAX_TABLE_PART)
        return 0;
    while (kt_cursor_left(&table)) {
        const uint32_t byte = kt_cursor_unsigned(&table, 1);
        start += byte == KT_HOTSPOT_LONG_STEP ? read_step(&table, bias) : byte >> 3;
        line += byte == KT_HOTSPOT_LONG_STEP ? read_step(&table, bias) : byte & 7;
        if (start == bytecode)
            return line;
        if (start < bytecode && start >= best_start) {
            best_start = start;
            best_line = line;
        }
    }
    return best_line;
}

/*
 * The length of a class's name without what differs from run to run: the address that ends a hidden
 * class's, and the serial number that Java 17 gives a lambda's.
 */
static size_t lasting_length(const char *name)
{
    const char *address = strstr(name, "+0x");

    if (!address)
        return strlen(name);

    const char *lambda = memmem(name, (size_t)(address - name), LAMBDA, strlen(LAMBDA));
    return (size_t)((lambda ? lambda + strlen(LAMBDA) : address) - name);
}

/* The JVM writes a character above U+FFFF as two surrogates of three bytes each. */
static void join_surrogates(char *text)
{
    const uint8_t *from = (const uint8_t *)text;

    while (*from) {
        if (from[0] != 0xed || from[1] >> 4 != 0xa || !from[2] || from[3] != 0xed ||
            from[4] >> 4 != 0xb || !from[5]) {
            *text++ = (char)*from++;
            continue;
        }

        const uint32_t character = 0x10000U + ((from[1] & 15U) << 16 | (from[2] & 63U) << 10 |
                                               (from[4] & 15U) << 6 | (from[5] & 63U));
        *text++ = (char)(0xf0 | character >> 18);
        for (int shift = 12; shift >= 0; shift -= 6)
            *text++ = (char)(0x80 | (character >> shift & 63));
        from += 6;
    }
    *text = '\0';
}

static void name(struct kt_runtime_naming *naming)
{
    const struct kt_runtime_function *function = naming->function;
    const char *class = kt_function_text(function, KT_HOTSPOT_CLASS);
    const char *method = kt_function_text(function, KT_HOTSPOT_NAME);
    const char *file = kt_function_text(function, KT_HOTSPOT_FILE);

    if (function->numbers[KT_HOTSPOT_MARKER]) {
        naming->frame =
            (struct kt_frame){.function = "[frames on the Java heap]", .kind = KT_FRAME_MARKER};
        return;
    }
    if (!*class) {
        naming->frame = (struct kt_frame){.function = method, .kind = KT_FRAME_JAVA};
        return;
    }
    snprintf(naming->text, sizeof(naming->text), "%.*s.%s", (int)lasting_length(class), class,
             method);
    for (char *slash = naming->text; (slash = strchr(slash, '/'));)
        *slash = '.';
    join_surrogates(naming->text);
    naming->frame = (struct kt_frame){
        .function = naming->text,
        .source_file = *file ? file : NULL,
        .line = line_of(function, naming->position & KT_HOTSPOT_NO_BYTECODE),
        .kind = KT_FRAME_JAVA,
        .inlined = naming->position & KT_HOTSPOT_INLINED,
    };
}

const struct kt_runtime_operations kt_hotspot_operations = {
    .program = "java",
    .library = "server/libjvm.so",
    .unknown = "[unknown Java method]",
    .object = hotspot_bpf__elf_bytes,
    .name = name,
};
