/* Reads a thread-local variable of the runtime's file, for the sampled thread. */
#ifndef KT_BPF_RUNTIME_TLS_H
#define KT_BPF_RUNTIME_TLS_H

#include "sample/memory.h"
#include "sample/notes.h"

/* Above any real number of libraries with thread-local variables. */
#define TLS_MAX_MODULES 4096
/* No runtime numbers a topic of its own so high. */
#define NOTE_TLS_BLOCK (NOTE_RUNTIME_OWN + 64)

GLOBAL __u64 tls_find_block(struct scratch *scratch, const struct kt_tls_place *place, __u64 bias)
{
    if (!scratch || !place)
        return 0;

    const __u64 entry = user_word(scratch, bias + place->entry);
    if (place->model == KT_TLS_OFFSET_IN_ENTRY)
        return scratch->thread_pointer + entry + place->offset;
    if (!entry || entry > TLS_MAX_MODULES)
        return 0;

    /* The table of blocks. The thread's own header points to it. */
    const bool musl = place->model == KT_TLS_MUSL_MODULE;
    const __s64 table_at = !KT_ARM64 ? 8 : musl ? -8 : 0;
    const __u64 table = user_word(scratch, scratch->thread_pointer + table_at);
    const __u64 block = user_word(scratch, table + entry * (musl ? 8 : 16));
    return block == ~0ULL ? 0 : block;
}

/* The address of the thread's block of variables for that file; 0 if it has none yet. */
static __always_inline __u64 tls_block(struct scratch *scratch, const struct kt_tls_place *place,
                                       __u64 bias)
{
    if (place->model == KT_TLS_FIXED)
        return scratch->thread_pointer + place->offset;
    if (settings.off_cpu && scratch->foreign)
        return tls_find_block(scratch, place, bias);

    /* A block stays where it is until its thread ends, or its file is unloaded. */
    const __u64 thread = walk_mix(scratch->thread_pointer, bpf_get_current_pid_tgid());
    const __u64 key = note_key(scratch, NOTE_TLS_BLOCK, walk_mix(thread, bias));
    const struct note note = note_get(key);
    if (note.first && note.second == scratch->mappings_owner)
        return note.first;

    const __u64 block = tls_find_block(scratch, place, bias);
    note_put(key, block, scratch->mappings_owner);
    return block;
}

#endif
