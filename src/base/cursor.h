/*
 * The one bounds-checked reader of little-endian binary input. A read past the end yields zero
 * and sets `failed`, which stays set, so check it once after a group of reads.
 */
#ifndef KT_BASE_CURSOR_H
#define KT_BASE_CURSOR_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct kt_cursor {
    const uint8_t *bytes; /* borrowed */
    size_t size;
    size_t at;
    bool failed;
};

static inline size_t kt_cursor_left(const struct kt_cursor *cursor)
{
    return cursor->at < cursor->size ? cursor->size - cursor->at : 0;
}

/* Steps over `size` bytes and returns them, or NULL. */
static inline const uint8_t *kt_cursor_take(struct kt_cursor *cursor, uint64_t size)
{
    if (cursor->at > cursor->size || size > cursor->size - cursor->at) {
        cursor->failed = true;
        cursor->at = cursor->size;
        return NULL;
    }
    cursor->at += size;
    return cursor->bytes + (cursor->at - size);
}

/* An unsigned number of 1 to 8 bytes. */
static inline uint64_t kt_cursor_unsigned(struct kt_cursor *cursor, size_t size)
{
    const uint8_t *bytes = kt_cursor_take(cursor, size);
    uint64_t value = 0;

    if (bytes)
        memcpy(&value, bytes, size);
    return value;
}

static inline int64_t kt_cursor_signed(struct kt_cursor *cursor, size_t size)
{
    const uint64_t sign = 1ULL << (8 * size - 1);

    return (int64_t)((kt_cursor_unsigned(cursor, size) ^ sign) - sign);
}

static inline uint64_t kt_cursor_leb128(struct kt_cursor *cursor, bool is_signed)
{
    uint64_t value = 0;

    for (unsigned shift = 0; shift < 70; shift += 7) {
        const uint64_t byte = kt_cursor_unsigned(cursor, 1);
        value |= (byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return is_signed && (byte & 0x40) && shift < 57 ? value | ~0ULL << (shift + 7) : value;
    }
    cursor->failed = true;
    return 0;
}

/* A NUL-terminated string inside the input, or "". */
static inline const char *kt_cursor_string(struct kt_cursor *cursor)
{
    const size_t left = kt_cursor_left(cursor);
    const size_t length = left ? strnlen((const char *)cursor->bytes + cursor->at, left) : 0;
    const uint8_t *text = kt_cursor_take(cursor, length + 1);

    return text ? (const char *)text : "";
}

#endif
