/*
 * Identifies and announces JavaScript functions. The collector moves objects and reuses their
 * memory, so a function is told by its script's id and its own number in that script.
 */
#ifndef KT_BPF_V8_NAMES_H
#define KT_BPF_V8_NAMES_H

#include "v8/lines.h"

#define DEBUG_INFO_SCRIPT 24
#define SCOPE_VARIABLE_COUNT 3 /* a word */
#define MAX_LISTED_VARIABLES 75

/* A ScopeInfo's flags say which of its optional words it has. */
enum {
    SCOPE_HAS_CLASS_VARIABLE = 1 << 10,
    SCOPE_HAS_NAME = 3 << 12,
    SCOPE_HAS_INFERRED_NAME = 1 << 14,
};

/* Reads work->script. A built-in function has none. False if the value cannot be read. */
static __always_inline bool script_read(struct scratch *scratch, struct work *work, __u64 address)
{
    if (address == work->script_address)
        return true;
    work->script_address = NOTHING_READ;
    if (!OBJECT_READ(scratch, work->script, address))
        return false;

    __u64 type = work->script[0] == work->script_map ? work->layout.type_script
                                                     : type_by_map(scratch, work->script[0]);
    if (type == work->layout.type_debug_info) {
        address = work->script[DEBUG_INFO_SCRIPT / 8];
        type = OBJECT_READ(scratch, work->script, address) ? type_of(scratch, address) : NO_TYPE;
    }
    work->has_script = type == work->layout.type_script;
    if (type == NO_TYPE)
        return false;
    if (work->has_script)
        work->script_map = work->script[0];
    work->script_address = address;
    return true;
}

/* Reads work->info and work->script, and sets work->function_key. Returns 0 on failure. */
GLOBAL int v8_function_read(struct scratch *scratch, struct work *work, __u64 info)
{
    if (!scratch || !work)
        return 0;
    if (info == work->info_address)
        return 1;

    const struct kt_v8_layout *layout = &work->layout;
    work->info_address = NOTHING_READ;
    if (!OBJECT_READ(scratch, work->info, info) ||
        !script_read(scratch, work, FIELD_WORD(work->info, layout->info_script)))
        return 0;

    __u64 key = walk_mix(scratch->context.process ^ scratch->context.epoch, info);
    key = walk_mix(walk_mix(key, work->script_address), FIELD_WORD(work->info, layout->info_name));
    work->function_key =
        walk_mix(key, work->script[SCRIPT_ID] | FIELD_U32(work->info, layout->info_literal));
    work->info_address = info;
    return 1;
}

static __always_inline bool is_text(struct scratch *scratch, __u64 value)
{
    return type_of(scratch, value) < FIRST_NONSTRING_TYPE && object_word(scratch, value, 8) >> 32;
}

/* Sets work->name and work->start. Returns 0 if they cannot be read. */
GLOBAL int v8_function_describe(struct scratch *scratch, struct work *work)
{
    if (!scratch || !work)
        return 0;

    const struct kt_v8_layout *layout = &work->layout;
    const __u64 scope = FIELD_WORD(work->info, layout->info_name);
    const __u64 *words = work->object;

    work->name = work->start = 0;
    /* A script's own code has no name, and a scope of another shape. */
    if (work->has_script && !FIELD_U32(work->info, layout->info_literal))
        return 1;
    /* Until a function has been compiled, its name stands in the place of its scope. */
    if (type_of(scratch, scope) != layout->type_scope) {
        work->name = scope;
        work->start = -1;
        return 1;
    }
    if (!user_read(scratch, work->object, 40, scope - HEAP_TAG))
        return 0;

    const __u32 flags = FIELD_U32(work->object, layout->scope_flags);
    const __u64 count = words[SCOPE_VARIABLE_COUNT] >> 32;
    __u64 at = layout->scope_variables + 8 * ((count < MAX_LISTED_VARIABLES ? count : 1) + count);
    work->start = small_integer(FIELD_WORD(work->object, layout->scope_start));
    if (flags & SCOPE_HAS_CLASS_VARIABLE)
        at += 8;
    if (flags & SCOPE_HAS_NAME) {
        work->name = object_word(scratch, scope, at);
        at += 16;
    }
    if (flags & SCOPE_HAS_INFERRED_NAME) {
        if (!is_text(scratch, work->name))
            work->name = object_word(scratch, scope, at);
        at += 8;
    }
    if (!layout->scope_start)
        work->start = small_integer(object_word(scratch, scope, at));
    return 1;
}

/*
 * Returns the id of the function with work->name in `file`, or KT_UNKNOWN_FUNCTION. The record is
 * put together here, since function_part takes only text that lies in one piece.
 */
GLOBAL __u64 v8_announce(struct scratch *scratch, struct work *work, __u64 file, __u64 origin,
                         __u64 line_base)
{
    if (!scratch || !work)
        return KT_UNKNOWN_FUNCTION;

    struct context context = {scratch, work};
    struct kt_function_record *record = &work->record;

    record->numbers[KT_V8_ORIGIN] = origin;
    record->numbers[KT_V8_LINE_BASE] = line_base;
    work->hash = walk_mix(walk_mix(settings.seed, origin), line_base);
    work->used = 0;
    if (!string_add_part(&context, KT_V8_NAME, work->name) ||
        !string_add_part(&context, KT_V8_FILE, file) || memory_is_missing(scratch))
        return KT_UNKNOWN_FUNCTION;

    const __u64 id = work->hash & KT_FUNCTION_ID_MASK;
    return function_is_known(scratch, id)
               ? id
               : function_send(scratch, record, RUNTIME_KIND, id, work->used);
}

/* The frame of the function in work->info, at a place in its script, or if that is -1 its start. */
static __always_inline __u64 function_frame(struct scratch *scratch, struct work *work, __s64 place)
{
    const __u64 place_key = walk_mix(walk_mix(work->function_key, NOTE_V8_PLACE), place);
    const __u64 known = note_get(place_key).first;

    if (known)
        return known;
    if (type_by_map(scratch, work->info[0]) != work->layout.type_info)
        return runtime_frame(KT_UNKNOWN_FUNCTION, 0);
    if (place < 0 && v8_function_describe(scratch, work))
        place = work->start;

    const __u64 line = work->has_script && place >= 0 ? v8_line(scratch, work, place) : 0;
    /* A bundle can have more lines than a frame's position can count. */
    const __u64 position = line % (1U << (KT_POSITION_BITS - 1));
    const __u64 key = walk_mix(walk_mix(work->function_key, NOTE_V8_FUNCTION), line - position);
    __u64 id = note_get(key).first;
    if (id == KT_UNKNOWN_FUNCTION && v8_function_describe(scratch, work)) {
        id = v8_announce(scratch, work, work->has_script ? work->script[SCRIPT_NAME] : 0,
                         work->has_script ? KT_V8_SCRIPT : KT_V8_BUILT_IN, line - position);
        remember(scratch, key, id, 0);
    }
    if (id != KT_UNKNOWN_FUNCTION && !work->is_provisional)
        remember(scratch, place_key, runtime_frame(id, position), 0);
    return runtime_frame(id, position);
}

#endif
