/*
 * Turns a Method's address into a function's id.
 *
 * Unloading a class frees its methods for reuse. But a method that was running has to be found dead
 * by a later garbage collection first, so what is known about it holds while work->stamp does.
 * After that its fingerprint is taken again, which is much cheaper than hashing its texts.
 */
#ifndef KT_BPF_HOTSPOT_METHODS_H
#define KT_BPF_HOTSPOT_METHODS_H

#include "hotspot/work.h"

#define CACHED_METHODS 16384
#define HAS_LINE_TABLE 1
#define LINE_CHUNK 64

/* CPUs write without a lock. An entry's check is the sum of its key and its other words. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, CACHED_METHODS);
    __type(key, __u32);
    __type(value, struct method);
} hotspot_methods SEC(".maps");

static __always_inline __u64 method_check(const struct method *method, __u64 key)
{
    return key + method->id + method->code_size + method->code + method->stamp +
           ((__u64)method->fingerprint << 32);
}

static long lines_pass_byte(__u32 index, struct context *context)
{
    struct work *work = context->work;

    if (index % LINE_CHUNK == 0) {
        /* The table may end just before a page that cannot be read. */
        const __u64 address = work->lines.address + index;
        const __u64 in_page = KT_STACK_PAGE - address % KT_STACK_PAGE;
        if (!user_read(context->scratch, work->bytes, LINE_CHUNK, address))
            user_read_some(context->scratch, work->bytes, in_page, LINE_CHUNK, address);
    }

    const __u8 byte = work->bytes[index % LINE_CHUNK];
    if (!work->lines.numbers_left) {
        if (!byte)
            return 1;
        work->lines.numbers_left = byte == KT_HOTSPOT_LONG_STEP ? 2 : 0;
    } else if (byte < KT_HOTSPOT_MORE_BYTES ||
               ++work->lines.number_bytes == KT_HOTSPOT_NUMBER_BYTES) {
        work->lines.numbers_left--;
        work->lines.number_bytes = 0;
    }
    work->lines.size = index + 1;
    return 0;
}

/* Adds the line table, which follows the bytecodes. Only reading it tells where it ends. */
static __always_inline void method_add_lines(struct scratch *scratch, struct work *work)
{
    struct context context = {scratch, work};

    work->lines.address = work->method.code + work->method.code_size;
    work->lines.size = work->lines.numbers_left = work->lines.number_bytes = 0;
    bpf_loop(KT_MAX_TABLE_PART, lines_pass_byte, &context, 0);
    function_part(scratch, &work->draft, FUNCTION_PART(KT_HOTSPOT_LINES, KT_PART_TABLE),
                  work->lines.address, work->lines.size);
}

/* A Symbol begins with a count of references, 16 random bits, its length and two characters. */
static __always_inline __u64 symbol_fingerprint(struct scratch *scratch, __u64 symbol)
{
    return walk_mix(symbol, user_word(scratch, symbol) >> 16);
}

static __always_inline void method_add_symbol(struct scratch *scratch, struct work *work,
                                              enum kt_hotspot_part part, __u64 symbol)
{
    __u16 length;

    if (!user_read(scratch, &length, sizeof(length), symbol + OFFSET(HS_SYMBOL_LENGTH)))
        work->draft.unreadable = true;
    function_part(scratch, &work->draft, FUNCTION_PART(part, KT_PART_UTF8),
                  symbol + OFFSET(HS_SYMBOL_TEXT), length);
}

/* The Symbol at an index of the constant pool whose header is in work->pool; 0 for none. */
static __always_inline __u64 pool_symbol(struct scratch *scratch, const struct work *work,
                                         __u32 index)
{
    const __u64 pool = FIELD_WORD(work->constant_part, OFFSET(HS_CONST_POOL));

    if (!index || index >= FIELD_U32(work->pool, OFFSET(HS_POOL_LENGTH)))
        return 0;
    return user_word(scratch, pool + work->layout.sizes[HS_POOL] + 8ULL * index);
}

/* Brings work->method up to date. Its id stays if its fingerprint does. Returns 0, or -1. */
GLOBAL int method_read(struct scratch *scratch, struct work *work, __u64 address)
{
    if (!scratch || !work)
        return -1;

    struct method *method = &work->method;
    const __u64 part = user_word(scratch, address + OFFSET(HS_METHOD_CONSTANT_PART));
    if (!user_read_some(scratch, work->constant_part, work->layout.sizes[HS_CONST_METHOD],
                        sizeof(work->constant_part), part) ||
        !user_read_some(scratch, work->pool, work->layout.sizes[HS_POOL], sizeof(work->pool),
                        FIELD_WORD(work->constant_part, OFFSET(HS_CONST_POOL))))
        return -1;

    const __u64 name =
        pool_symbol(scratch, work, FIELD_U16(work->constant_part, OFFSET(HS_CONST_NAME)));
    const __u64 class_name =
        user_word(scratch, FIELD_WORD(work->pool, OFFSET(HS_POOL_CLASS)) + OFFSET(HS_CLASS_NAME));
    if (!name || !class_name)
        return -1;
    method->code = part + work->layout.sizes[HS_CONST_METHOD];
    method->code_size = FIELD_U16(work->constant_part, OFFSET(HS_CONST_CODE_SIZE));
    method->stamp = work->stamp;

    __u64 hash = walk_mix(method->code, method->code_size);
    hash = walk_mix(hash, FIELD_U32(work->constant_part, OFFSET(HS_CONST_WORDS)));
    hash = walk_mix(hash, symbol_fingerprint(scratch, name));
    hash = walk_mix(hash, symbol_fingerprint(scratch, class_name));
    if (method->id && method->fingerprint == (__u32)hash)
        return 0;
    method->fingerprint = hash;

    function_begin(&work->draft);
    work->draft.record.numbers[KT_HOTSPOT_BYTE_BIAS] = kt_hotspot_byte_bias(work->layout.version);
    method_add_symbol(scratch, work, KT_HOTSPOT_CLASS, class_name);
    method_add_symbol(scratch, work, KT_HOTSPOT_NAME, name);

    const __u64 file =
        pool_symbol(scratch, work, FIELD_U16(work->pool, OFFSET(HS_POOL_SOURCE_FILE)));
    if (file)
        method_add_symbol(scratch, work, KT_HOTSPOT_FILE, file);
    if (FIELD_U8(work->constant_part, OFFSET(HS_CONST_FLAGS)) & HAS_LINE_TABLE)
        method_add_lines(scratch, work);
    method->id = function_finish(scratch, &work->draft, RUNTIME_KIND);
    return 0;
}

static __always_inline struct method *method_slot(__u64 key)
{
    const __u32 slot = (key >> 32) % CACHED_METHODS;

    return bpf_map_lookup_elem(&hotspot_methods, &slot);
}

static __always_inline bool method_load(struct work *work, const struct method *slot, __u64 key)
{
    work->method = *slot;
    barrier();
    return work->method.check == method_check(&work->method, key);
}

/* Sets work->method, whose id may be unknown. False if there is no method at the address. */
static __always_inline bool method_find(struct scratch *scratch, struct work *work, __u64 address)
{
    struct method *method = &work->method;
    const __u64 key = walk_mix(work->salt, address);
    struct method *cached = method_slot(key);

    if (!cached)
        return false;
    if (!method_load(work, cached, key))
        method->id = KT_UNKNOWN_FUNCTION;
    else if (method->stamp == work->stamp)
        return true;
    if (method_read(scratch, work, address)) {
        method->id = KT_UNKNOWN_FUNCTION;
        return false;
    }
    method->check = method_check(method, key);
    if (method->id && !memory_is_missing(scratch))
        *cached = *method;
    return true;
}

#endif
