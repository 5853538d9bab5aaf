/*
 * A cache for whatever is costly to find out about a process: two words under a hashed key. A note
 * may be pushed out by another at any time, so nothing is ever deleted. CPUs write without a lock;
 * a check word makes a half-written note read as a missing one.
 */
#ifndef KT_BPF_SAMPLE_NOTES_H
#define KT_BPF_SAMPLE_NOTES_H

#include "sample/scratch.h"

#define NOTE_COUNT 16384

struct note {
    __u64 first, second;
};

struct checked_note {
    __u64 check;
    struct note note;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, NOTE_COUNT);
    __type(key, __u32);
    __type(value, struct checked_note);
} notes SEC(".maps");

/* Keeps apart the notes of different users. A runtime numbers its own from NOTE_RUNTIME_OWN. */
enum note_topic {
    NOTE_LISTER,
    NOTE_STEPPER,
    NOTE_SURVEYS,
    NOTE_TABLE_HASH,
    NOTE_FUNCTION_BYTES,
    /* What a stepper tells of the usual frame of its made code: the start of the code that calls
     * such frames; then that code's size << 32 | how far the return address is from the sp. */
    NOTE_USUAL_FRAME,
    NOTE_RUNTIME_OWN,
};

/* The key of a note about `subject` in the sampled process. */
static __always_inline __u64 note_key(const struct scratch *scratch, __u64 topic, __u64 subject)
{
    return walk_mix(walk_mix(scratch->context.process, topic), subject);
}

static __always_inline volatile struct checked_note *note_slot(__u64 key)
{
    const __u32 slot = (key >> 20) % NOTE_COUNT;

    return bpf_map_lookup_elem(&notes, &slot);
}

/* A missing note reads as zeros. */
static __always_inline struct note note_get(__u64 key)
{
    const volatile struct checked_note *slot = note_slot(key);

    if (!slot)
        return (struct note){0};

    const struct note note = {slot->note.first, slot->note.second};
    return slot->check == walk_mix(walk_mix(key, note.first), note.second) ? note
                                                                           : (struct note){0};
}

static __always_inline void note_put(__u64 key, __u64 first, __u64 second)
{
    volatile struct checked_note *slot = note_slot(key);
    const __u64 check = walk_mix(walk_mix(key, first), second);

    /* Writing what is there already would take the cache line from other CPUs. */
    if (!slot || (slot->check == check && slot->note.first == first && slot->note.second == second))
        return;
    slot->note.first = first;
    slot->note.second = second;
    slot->check = check;
}

#endif
