/*
 * A function's record holds whatever a tenant's memory did. Each runtime must name it, at any
 * position, without reading past it.
 */
#include "collect/runtime/operations.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void name_at(const struct kt_runtime_operations *operations,
                    const struct kt_runtime_function *function, uint32_t position)
{
    struct kt_runtime_naming naming = {.function = function, .position = position};

    operations->name(&naming);
    if ((naming.frame.function && strlen(naming.frame.function) > 2UL * KT_MAX_FUNCTION_BYTES) ||
        (naming.frame.source_file &&
         strlen(naming.frame.source_file) > 2UL * KT_MAX_FUNCTION_BYTES))
        abort();
}

/* The input is a position, the numbers, and then for each part its form, its size and its bytes. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct kt_function_record record;
    struct kt_cursor input = {.bytes = data, .size = KT_MIN(size, KT_MAX_FUNCTION_BYTES)};
    const uint32_t position = kt_cursor_unsigned(&input, 3) & KT_NO_POSITION;
    size_t used = 0;

    for (size_t i = 0; i < KT_FUNCTION_NUMBERS; i++)
        record.numbers[i] = kt_cursor_leb128(&input, false);
    for (size_t i = 0; i < KT_FUNCTION_PARTS; i++) {
        record.forms[i] = kt_cursor_unsigned(&input, 1) & 15;
        const uint64_t wanted = kt_cursor_leb128(&input, false);
        record.sizes[i] = KT_MIN(wanted, kt_cursor_left(&input));
        memcpy(record.bytes + used, kt_cursor_take(&input, record.sizes[i]), record.sizes[i]);
        used += record.sizes[i];
    }
    for (record.kind = KT_RUNTIME_NONE + 1; record.kind < KT_RUNTIME_COUNT; record.kind++) {
        struct kt_runtime_functions functions = {0};
        kt_runtime_functions_add(&functions, &record,
                                 offsetof(struct kt_function_record, bytes) + used);

        const struct kt_runtime_function *function =
            kt_runtime_functions_find(&functions, record.kind, record.id);
        if (!function)
            abort();
        name_at(kt_runtime_operations(record.kind), function, position);
        name_at(kt_runtime_operations(record.kind), function, KT_NO_POSITION);
        kt_runtime_functions_free(&functions);
    }
    return 0;
}
