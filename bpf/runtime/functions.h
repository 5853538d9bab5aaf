/*
 * Turns what a process says about a function into an id, and announces it at first sight. Names go
 * out while the process lives, since it may not outlast the drain, and user space never has to read
 * its memory.
 *
 * Call function_begin, set record.numbers, call function_part for each part, then function_finish.
 * The last two each take two levels of calls.
 */
#ifndef KT_BPF_RUNTIME_FUNCTIONS_H
#define KT_BPF_RUNTIME_FUNCTIONS_H

#include "sample/announce.h"
#include "sample/memory.h"
#include "sample/notes.h"

#define MODEST_BYTES_A_SECOND 32768
#define PART_CHUNK_WORDS 32
#define PART_CHUNK (8ULL * PART_CHUNK_WORDS)

struct function_part {
    __u64 address, size;
    __u64 hash;
};

struct function_draft {
    struct function_part parts[KT_FUNCTION_PARTS];
    struct function_part reading; /* what is left of the part that is being hashed */
    /* What function_repeat_part was last given for each part, and the part that followed. */
    __u64 last_keys[KT_FUNCTION_PARTS];
    struct function_part last_parts[KT_FUNCTION_PARTS];
    bool unreadable; /* some text is, so the function has no name */
    __u64 chunk[PART_CHUNK_WORDS];
    struct kt_function_record record;
    __u8 slack[KT_MAX_TABLE_PART]; /* the verifier cannot tell that the last part fits */
};

static __always_inline void function_begin(struct function_draft *draft)
{
    __builtin_memset(draft->parts, 0, sizeof(draft->parts));
    __builtin_memset(draft->record.numbers, 0, sizeof(draft->record.numbers));
    draft->unreadable = false;
}

/* Call it at the start of a sample that uses function_repeat_part: memory may have been reused. */
static __always_inline void function_forget_parts(struct function_draft *draft)
{
    __builtin_memset(draft->last_keys, 0, sizeof(draft->last_keys));
}

/*
 * Most frames share their file, or their class, with the one before. If `key`, such as the address
 * of the file's name, is what it was for that one, this gives the draft the same part. If it
 * returns false, call function_part.
 */
static __always_inline bool function_repeat_part(struct function_draft *draft, unsigned index,
                                                 __u64 key)
{
    if (key == draft->last_keys[index] && key && draft->last_parts[index].hash) {
        draft->parts[index] = draft->last_parts[index];
        return true;
    }
    draft->last_keys[index] = key;
    draft->last_parts[index].hash = 0;
    return false;
}

/* Hashes the next chunk of draft->reading. Returns 0, or -1 if it cannot be read. */
GLOBAL int function_hash_chunk(struct scratch *scratch, struct function_draft *draft)
{
    if (!scratch || !draft)
        return -1;

    struct function_part *reading = &draft->reading;
    const __u64 size = reading->size < PART_CHUNK ? reading->size : PART_CHUNK;
    __u64 hash = reading->hash;

    draft->chunk[(size - 1) / 8 % PART_CHUNK_WORDS] = 0;
    if (!user_read_some(scratch, draft->chunk, size, PART_CHUNK, reading->address))
        return -1;
#pragma nounroll
    for (__u64 i = 0; i < PART_CHUNK_WORDS && 8 * i < size; i++)
        hash = walk_mix(hash, draft->chunk[i]);
    *reading = (struct function_part){reading->address + size, reading->size - size, hash};
    return 0;
}

/* Hashes the rest of draft->reading, and empties that if all of it could be read. */
static __always_inline void function_hash_rest(struct scratch *scratch,
                                               struct function_draft *draft, bool is_table)
{
    struct function_part *reading = &draft->reading;
    __u64 key = walk_mix(reading->hash, reading->address);

    /* A long table is read once a process: while its place, its start and the parts before it stay
     * the same, so does the rest. */
#pragma unroll
    for (int i = 0; i < KT_FUNCTION_PARTS; i++)
        key = walk_mix(key, draft->parts[i].hash);
    key = note_key(scratch, NOTE_TABLE_HASH, key);

    const __u64 known = is_table ? note_get(key).first : 0;
    if (known) {
        *reading = (struct function_part){.hash = known};
        return;
    }
#pragma nounroll
    for (__u64 i = 0; i < KT_MAX_TABLE_PART / PART_CHUNK && reading->size; i++)
        if (function_hash_chunk(scratch, draft))
            return;
    if (is_table)
        note_put(key, reading->hash, 0);
}

/* The first argument of function_part. */
#define FUNCTION_PART(index, form) ((index) << 8 | (form))

/* Makes `size` bytes of the process's memory a part. Past the limit of its form, it is cut. */
GLOBAL int function_part(struct scratch *scratch, struct function_draft *draft, __u64 which,
                         __u64 address, __u64 size)
{
    if (!scratch || !draft)
        return 0;

    const __u8 form = which;
    const __u64 limit = form == KT_PART_TABLE ? KT_MAX_TABLE_PART : KT_MAX_TEXT_PART;
    struct function_part *reading = &draft->reading;
    const __u64 kept = size < limit ? size : limit;

    *reading = (struct function_part){address, kept, walk_mix(settings.seed + form, size)};
    if (kept && !function_hash_chunk(scratch, draft) && reading->size)
        function_hash_rest(scratch, draft, form == KT_PART_TABLE);

    __u64 index = which >> 8;
    WALK_PIN(index);
    if (index >= KT_FUNCTION_PARTS)
        return 0;
    draft->record.forms[index] = form;
    if (!reading->size)
        draft->parts[index] = draft->last_parts[index] =
            (struct function_part){address, kept, reading->hash};
    else if (form != KT_PART_TABLE)
        draft->unreadable = true;
    return 0;
}

/* Appends a part to the record. Returns how many of its bytes are then in use. */
GLOBAL __u64 function_copy_part(struct scratch *scratch, struct function_draft *draft, __u64 index,
                                __u64 used)
{
    if (!scratch || !draft || index >= KT_FUNCTION_PARTS || used > KT_MAX_FUNCTION_BYTES)
        return used;

    const struct function_part *part = &draft->parts[index];
    const __u64 left = KT_MAX_FUNCTION_BYTES - used, size = part->size < left ? part->size : left;
    draft->record.sizes[index] = size;
    if (size && !user_read_some(scratch, draft->record.bytes + used, size, KT_MAX_TABLE_PART,
                                part->address))
        draft->unreadable = true;
    return used + size;
}

/* Each tenant announces for itself, since user space may have refused another's record. */
static __always_inline __u64 function_announcement(const struct scratch *scratch, __u64 id)
{
    return walk_mix(scratch->context.tenant, id);
}

/*
 * Whether user space still knows a function. A runtime that keeps an id in a note asks this before
 * it uses the id again, and drafts the function anew if not.
 */
static __always_inline bool function_is_known(const struct scratch *scratch, __u64 id)
{
    return id != KT_UNKNOWN_FUNCTION && was_announced(scratch, function_announcement(scratch, id));
}

/* Once the ring is filling up, what is left of it goes to the tenants that have sent little. */
static __always_inline bool function_has_room(const struct scratch *scratch, __u64 size)
{
    if (!settings.by_tenant)
        return true;

    const __u64 key =
        walk_mix(walk_mix(scratch->context.tenant, NOTE_FUNCTION_BYTES), bpf_ktime_get_ns() >> 30);
    const __u64 sent = note_get(key).first + size;
    note_put(key, sent, 0);
    return sent <= MODEST_BYTES_A_SECOND ||
           bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) < settings.late_ring_bytes / 2;
}

/* Sends a record whose parts take `used` bytes. Returns its id, or KT_UNKNOWN_FUNCTION. */
static __always_inline __u64 function_send(struct scratch *scratch,
                                           struct kt_function_record *record, __u64 kind, __u64 id,
                                           __u64 used)
{
    const __u64 size = __builtin_offsetof(struct kt_function_record, bytes) + used;

    record->type = KT_RECORD_RUNTIME;
    record->kind = kind;
    record->epoch = scratch->context.epoch;
    record->id = id;
    record->tenant = scratch->context.tenant;
    return function_has_room(scratch, size) && announce(scratch, function_announcement(scratch, id),
                                                        record, size, sizeof(*record), false)
               ? id
               : KT_UNKNOWN_FUNCTION;
}

/* Returns the function's id, or KT_UNKNOWN_FUNCTION. */
GLOBAL __u64 function_finish(struct scratch *scratch, struct function_draft *draft, __u64 kind)
{
    if (!scratch || !draft || draft->unreadable || memory_is_missing(scratch))
        return KT_UNKNOWN_FUNCTION;

    struct kt_function_record *record = &draft->record;
    __u64 hash = kind, used = 0;
#pragma unroll
    for (int i = 0; i < KT_FUNCTION_NUMBERS; i++)
        hash = walk_mix(hash, record->numbers[i]);
#pragma unroll
    for (int i = 0; i < KT_FUNCTION_PARTS; i++)
        hash = walk_mix(hash, draft->parts[i].hash);

    const __u64 id = hash & KT_FUNCTION_ID_MASK;
    if (function_is_known(scratch, id))
        return id;
#pragma nounroll
    for (__u64 i = 0; i < KT_FUNCTION_PARTS; i++)
        used = function_copy_part(scratch, draft, i, used);
    return draft->unreadable ? KT_UNKNOWN_FUNCTION : function_send(scratch, record, kind, id, used);
}

/*
 * Notes a finished frame, to spare later samples the drafting. The key, from note_key, must change
 * whenever the frame's name or line could, as when its memory is reused.
 */
static __always_inline void frame_remember(const struct scratch *scratch, __u64 key, __u64 frame)
{
    if (KT_FRAME_FUNCTION(frame) != KT_UNKNOWN_FUNCTION && !memory_is_missing(scratch))
        note_put(key, frame, scratch->context.epoch);
}

/* 0 if there is none, or if user space may have forgotten its function since. */
static __always_inline __u64 frame_recall(const struct scratch *scratch, __u64 key)
{
    const struct note note = note_get(key);

    return note.second == scratch->context.epoch ? note.first : 0;
}

#endif
