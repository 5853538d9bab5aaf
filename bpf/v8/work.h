/* The working memory of V8's stage, and how it reads values and bytes from V8's heap. */
#ifndef KT_BPF_V8_WORK_H
#define KT_BPF_V8_WORK_H

#include "runtime/functions.h"
#include "runtime/shortcuts.h"

#include "v8_format.h"

#define WINDOW 512
#define BLOCK_WORDS 128
#define PENDING_STRINGS 32
#define SITE_FRAMES 7
#define MAX_MAGLEV_DEPTH 16

enum {
    NOTE_V8_CODE = NOTE_RUNTIME_OWN,
    NOTE_V8_FUNCTION,
    NOTE_V8_PLACE,
    NOTE_V8_LINES,
    NOTE_V8_HEAP,
    NOTE_V8_STREAM_MAP,
};

/* Steps through bytes of the process, a window at a time. */
struct reader {
    __u64 at, end;
    __u64 window_start;
    __u8 window[WINDOW + 8];
};

/* A string's characters, or with `first` set the two strings that it joins. */
struct string {
    __u64 address, length, wide;
    __u64 first, second;
};

enum code_kind {
    CODE_OTHER,
    CODE_REGEXP,
    CODE_BASELINE,
    CODE_OPTIMISED,
};

/* A piece of code that V8 has compiled. */
struct code {
    __u64 start, size, kind;
    __u64 data; /* baseline code's bytecode, or optimised code's deoptimisation data */
    __u64 positions;
    __s64 exits; /* the offset of those by which optimised code deoptimises, which come last */
    bool is_maglev;
};

/* The functions that are running at a place in Maglev's code, outermost first. */
struct inlined {
    __u64 count;
    struct inlined_frame {
        __s32 offset;         /* in the bytecode, or -1 */
        __u16 info, bytecode; /* indexes in two arrays of the deoptimisation data */
    } frames[MAX_MAGLEV_DEPTH];
};

/* The words that every frame of a JavaScript function has below its frame pointer. */
struct slots {
    __u64 marker, closure;
    __u64 bytecode, offset; /* an optimised frame has anything in these two */
};

struct work {
    struct kt_v8_layout layout;
    __s64 search_budget, count_budget; /* the bytes that this sample may still go through */
    bool is_provisional;               /* a later sample may find out more about this site */
    bool is_in_code_page;              /* as v8_code_find last saw */
    __u64 plain_page;                  /* one that is known to hold no compiled code */
    __u64 era;
    bool has_era;   /* it has been looked for in this turn */
    __u64 shortcut; /* the key for the frames that were just added; 0 if they can have none */
    __u64 interrupted_info; /* of the interrupted frame, while its pc is in its own code; else 0 */
    bool is_entered;        /* `slots` and `address` are those of the next frame */
    struct slots slots;
    __u64 address; /* that the frame in `slots` is running at; 0 if that is not known */
    struct code code;
    __u64 info_address, function_key;
    __u64 script_address, script_map, deopt_address;
    bool has_script;
    __u64 info[8], script[9], deopt[16], object[8];
    __u64 site_key, site_depth, site[SITE_FRAMES];

    __u64 name;  /* of the function in `info`; 0 for none */
    __s64 start; /* its place in its script; -1 if that is unknown */
    struct string string;
    __u64 pending_count, pending[PENDING_STRINGS];
    __u64 hash, used, text_end;
    struct {
        __s64 wanted, offset, direction;
        __u64 position, bytecode_offset;
        __u64 frames_left, as_before, earlier_at;
        bool is_found;
    } search;
    struct {
        __u64 key, block, wanted, count;
    } lines;
    struct {
        __u64 code, operands[6];
    } operation;
    struct inlined inlined[2];
    __u64 stream, scan_end, stream_map;
    struct reader table, bytecodes;
    __u64 block[BLOCK_WORDS];
    struct kt_function_record record;
};

#define RUNTIME_NAME v8
#define RUNTIME_KIND KT_RUNTIME_V8
#define RUNTIME_STEPS
#include "runtime/stage.h"

/* A value is a pointer with its lowest bit set, or a small integer in the upper half of a word. */
#define HEAP_TAG 1
#define WEAK_TAG 2
#define MAP_INSTANCE_TYPE 12
#define ARRAY_LENGTH 8
#define ARRAY_START 16
#define NO_TYPE 0xffff
#define NOTHING_READ (~0ULL) /* no value that V8 holds */

static __always_inline bool is_object(__u64 value)
{
    return (value & 7) == HEAP_TAG;
}

static __always_inline __s64 small_integer(__u64 value)
{
    return (__s64)value >> 32;
}

static __always_inline __u64 object_word(struct scratch *scratch, __u64 object, __u64 offset)
{
    return user_word(scratch, object - HEAP_TAG + offset);
}

static __always_inline __u64 array_item(struct scratch *scratch, __u64 array, __u64 index)
{
    return object_word(scratch, array, ARRAY_START + 8 * index);
}

#define OBJECT_READ(scratch, words, object)                                                        \
    (is_object(object) && user_read(scratch, words, sizeof(words), (object)-HEAP_TAG))

/*
 * The type of the object whose first word this is. That is its map, unless the collector has just
 * moved the object and left the new address there. The old copy's other words still hold.
 */
static __always_inline __u64 type_by_map(struct scratch *scratch, __u64 map)
{
    if (!is_object(map))
        map = user_word(scratch, map);

    const __u64 word = is_object(map) ? object_word(scratch, map, MAP_INSTANCE_TYPE & ~7) : 0;
    return word ? (__u16)(word >> 32) : NO_TYPE;
}

static __always_inline __u64 type_of(struct scratch *scratch, __u64 value)
{
    return is_object(value) ? type_by_map(scratch, object_word(scratch, value, 0)) : NO_TYPE;
}

/* Notes are not written from memory that has yet to be fetched. */
static __always_inline void remember(struct scratch *scratch, __u64 key, __u64 first, __u64 second)
{
    if (!memory_is_missing(scratch))
        note_put(key, first, second);
}

static __always_inline void reader_open(struct reader *reader, __u64 address, __u64 size)
{
    reader->at = address;
    reader->end = address + size;
    reader->window_start = address - WINDOW;
}

/* Opens an array of bytes whose first is `start` bytes into it. Anything else is empty. */
static __always_inline void reader_open_array(struct scratch *scratch, struct reader *reader,
                                              __u64 array, __u64 start)
{
    const __u64 length = is_object(array) ? object_word(scratch, array, ARRAY_LENGTH) : 0;

    reader_open(reader, array - HEAP_TAG + start, (__u32)length ? 0 : length >> 32);
}

/* Gets the next eight bytes, of which those past the end are anything. False if none is left. */
static __always_inline bool reader_peek(struct scratch *scratch, struct reader *reader,
                                        __u64 *bytes)
{
    if (reader->at >= reader->end)
        return false;
    if (reader->at - reader->window_start >= WINDOW) {
        const __u64 left = reader->end - reader->at, room = sizeof(reader->window);
        if (!user_read_some(scratch, reader->window, left < room ? left : room, room, reader->at))
            return false;
        reader->window_start = reader->at;
    }
    *bytes = *(const __u64 *)&reader->window[(reader->at - reader->window_start) % WINDOW];
    return true;
}

/* Takes a number of seven bits a byte, lowest first. It has no loop, to spare the verifier. */
static __always_inline bool reader_number(struct scratch *scratch, struct reader *reader,
                                          __u64 *number)
{
    const __u64 ones = 0x0101010101010101ULL;
    __u64 bytes;

    if (!reader_peek(scratch, reader, &bytes))
        return false;

    const __u64 last_bytes = ~bytes & ones << 7, kept = last_bytes ^ (last_bytes - 1);
    reader->at += (kept & ones) * ones >> 56;
    bytes &= kept;
    bytes = (bytes & 0x007f007f007f007fULL) | (bytes & 0x7f007f007f007f00ULL) >> 1;
    bytes = (bytes & 0x00003fff00003fffULL) | (bytes & 0x3fff00003fff0000ULL) >> 2;
    *number = (bytes & 0x000000000fffffffULL) | (bytes & 0x0fffffff00000000ULL) >> 4;
    return true;
}

#endif
