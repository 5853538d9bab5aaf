/* Reads V8's strings, which may be flat, outside the heap, part of another, or trees of pieces. */
#ifndef KT_BPF_V8_STRINGS_H
#define KT_BPF_V8_STRINGS_H

#include "v8/work.h"

/* The bits of a string's instance type. */
enum {
    STRING_SEQUENTIAL = 0,
    STRING_JOINED = 1,
    STRING_EXTERNAL = 2,
    STRING_SLICED = 3,
    STRING_THIN = 5,
    STRING_SHAPE = 7,
    STRING_ONE_BYTE = 8,
    STRING_UNCACHED = 16, /* only a virtual call can find an external string's characters */
    FIRST_NONSTRING_TYPE = 128,
};

#define STRING_START 16
#define MAX_STRING_HOPS 4

/* Sets work->string. Returns 0 if the value is no string that can be read. */
GLOBAL int v8_string_open(struct scratch *scratch, struct work *work, __u64 value)
{
    if (!scratch || !work)
        return 0;

    struct string *string = &work->string;
    __u64 *words = work->object;

    *string = (struct string){0};
#pragma nounroll
    for (int hop = 0; hop < MAX_STRING_HOPS && is_object(value); hop++) {
        /* A short string can end where its page does. */
        user_read(scratch, words, STRING_START, value - HEAP_TAG);

        const __u64 type = type_by_map(scratch, words[0]), shape = type & STRING_SHAPE;
        if (type >= FIRST_NONSTRING_TYPE)
            return 0;
        if (!hop)
            string->length = words[1] >> 32;
        string->wide = !(type & STRING_ONE_BYTE);
        if (shape == STRING_SEQUENTIAL) {
            string->address = value - HEAP_TAG + STRING_START + (string->address << string->wide);
            return 1;
        }
        words[2] = object_word(scratch, value, STRING_START);
        words[3] = object_word(scratch, value, STRING_START + 8);
        if (shape == STRING_EXTERNAL) {
            string->address = words[3] + (string->address << string->wide);
            return !(type & STRING_UNCACHED);
        }
        /* Flattening leaves all of the text in the first half. */
        if (shape == STRING_JOINED && object_word(scratch, words[3], 8) >> 32) {
            string->first = words[2];
            string->second = words[3];
            return 1;
        }
        if (shape == STRING_SLICED)
            string->address += small_integer(words[3]);
        value = words[2];
    }
    return 0;
}

static __always_inline void string_push(struct work *work, __u64 string)
{
    work->pending[work->pending_count++ % PENDING_STRINGS] = string;
}

/* Copies one character, or goes on to the next piece. */
static long string_copy_step(__u32 index, struct context *context)
{
    struct work *work = context->work;
    __u64 bytes;

    if (reader_peek(context->scratch, &work->table, &bytes)) {
        const __u16 character = work->string.wide ? (__u16)bytes : (__u8)bytes;
        *(__u16 *)&work->record.bytes[work->used & (KT_MAX_FUNCTION_BYTES - 2)] = character;
        work->hash = walk_mix(work->hash, character);
        work->table.at += 1 + work->string.wide;
        work->used += 2;
        return work->used >= work->text_end ? 1 : 0;
    }
    if (work->table.at < work->table.end || work->pending_count - 1 >= PENDING_STRINGS - 1 ||
        !v8_string_open(context->scratch, work,
                        work->pending[(work->pending_count - 1) % PENDING_STRINGS]))
        return 1;
    work->pending_count--;
    if (work->string.first) {
        string_push(work, work->string.second);
        string_push(work, work->string.first);
    } else {
        reader_open(&work->table, work->string.address, work->string.length << work->string.wide);
    }
    return 0;
}

/*
 * Appends a string to work->record as a part, and mixes it into work->hash. A long one is cut, and
 * a value that is no string makes an empty part. False if the text cannot be read.
 */
static __always_inline bool string_add_part(struct context *context, int part, __u64 value)
{
    struct work *work = context->work;
    const __u64 type = is_object(value) ? type_of(context->scratch, value) : FIRST_NONSTRING_TYPE;

    work->text_end = work->used + KT_MAX_TEXT_PART;
    work->pending_count = 0;
    reader_open(&work->table, 0, 0);
    if (type < FIRST_NONSTRING_TYPE)
        string_push(work, value);
    bpf_loop(KT_MAX_TEXT_PART, string_copy_step, context, 0);
    work->record.forms[part] = KT_PART_UTF16;
    work->record.sizes[part] = work->used + KT_MAX_TEXT_PART - work->text_end;
    work->hash = walk_mix(work->hash, ~0ULL);
    return type != NO_TYPE && (work->used >= work->text_end ||
                               (!work->pending_count && work->table.at >= work->table.end));
}

#endif
