/* Keeps announced functions. Their bytes come from tenants' memory, and may be anything. */
#include "collect/runtime/functions.h"

#include "base/util.h"

#define HEADER_SIZE offsetof(struct kt_function_record, bytes)

void kt_runtime_functions_free(struct kt_runtime_functions *functions)
{
    kt_map_free(&functions->by_key, free);
    kt_shares_free(&functions->bytes);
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

static uint32_t next_character(struct kt_cursor *text, size_t unit)
{
    const uint32_t first = kt_cursor_unsigned(text, unit);
    struct kt_cursor ahead = *text;
    const uint32_t second = kt_cursor_unsigned(&ahead, unit);

    if (unit != KT_PART_UTF16 || first >> 10 != 0xd800 >> 10 || second >> 10 != 0xdc00 >> 10)
        return first;
    *text = ahead;
    return 0x10000 + ((first & 0x3ff) << 10 | (second & 0x3ff));
}

/* Writes at most two bytes for each that it takes, and a NUL. Returns the place after that. */
static char *put_part(char *out, struct kt_cursor part, enum kt_part_form form)
{
    if (form == KT_PART_LATIN1 || form == KT_PART_UTF16 || form == KT_PART_UTF32)
        while (kt_cursor_left(&part) >= form)
            out = put_utf8(out, next_character(&part, form));
    else
        out = mempcpy(out, part.bytes, part.size);
    *out = '\0';
    return out + 1;
}

static size_t size_of(const struct kt_runtime_function *function)
{
    return sizeof(*function) + function->starts[KT_FUNCTION_PARTS];
}

static struct kt_runtime_function *make_function(const struct kt_function_record *record,
                                                 size_t size)
{
    struct kt_cursor parts = {.bytes = record->bytes, .size = size};
    KT_AUTO_FREE struct kt_runtime_function *roomy =
        malloc(sizeof(*roomy) + 2 * size + KT_FUNCTION_PARTS);

    if (!roomy)
        return NULL;
    *roomy = (struct kt_runtime_function){.epoch = record->epoch, .tenant = record->tenant};
    memcpy(roomy->numbers, record->numbers, sizeof(roomy->numbers));
    for (size_t i = 0; i < KT_FUNCTION_PARTS; i++) {
        const struct kt_cursor part = {.bytes = kt_cursor_take(&parts, record->sizes[i]),
                                       .size = record->sizes[i]};
        if (!part.bytes)
            return NULL;
        roomy->starts[i + 1] =
            (uint32_t)(put_part(roomy->bytes + roomy->starts[i], part, record->forms[i]) -
                       roomy->bytes);
    }

    struct kt_runtime_function *function = malloc(size_of(roomy));
    return function ? memcpy(function, roomy, size_of(roomy)) : NULL;
}

static uint64_t key_of(unsigned kind, uint64_t id)
{
    return (uint64_t)kind << KT_FUNCTION_ID_BITS | id;
}

struct kt_runtime_function *kt_runtime_functions_find(const struct kt_runtime_functions *functions,
                                                      unsigned kind, uint64_t id)
{
    return kt_map_get(&functions->by_key, key_of(kind, id));
}

void kt_runtime_functions_add(struct kt_runtime_functions *functions, const void *record,
                              size_t size)
{
    const struct kt_function_record *sent = record;

    if (size < HEADER_SIZE || size > sizeof(*sent))
        return;

    struct kt_runtime_function *function =
        kt_runtime_functions_find(functions, sent->kind, sent->id);
    if (function) {
        function->epoch = KT_MAX(function->epoch, sent->epoch);
        return;
    }
    if (functions->limit && !kt_shares_allow(&functions->bytes, sent->tenant, functions->limit))
        return;
    function = make_function(sent, size - HEADER_SIZE);
    if (function && kt_map_put(&functions->by_key, key_of(sent->kind, sent->id), function))
        kt_shares_add(&functions->bytes, function->tenant, size_of(function));
    else
        free(function);
}

struct sweeping {
    struct kt_runtime_functions *functions;
    uint64_t epoch;
};

static bool drop_if_older(uint64_t key, void *value, void *context)
{
    const struct sweeping *sweeping = context;
    struct kt_runtime_function *function = value;

    (void)key;
    if (function->epoch >= sweeping->epoch) {
        kt_shares_add(&sweeping->functions->bytes, function->tenant, size_of(function));
        return false;
    }
    free(function);
    return true;
}

void kt_runtime_functions_sweep(struct kt_runtime_functions *functions, uint64_t epoch)
{
    kt_shares_free(&functions->bytes);
    kt_map_sweep(&functions->by_key, drop_if_older, &(struct sweeping){functions, epoch});
}
