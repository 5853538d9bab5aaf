/*
 * Interpreters: each walker adds its frames to a sample, and knows nothing of native frames. The
 * native walk only notes the first one that it meets, since calls in BPF nest just eight deep.
 */
#ifndef KT_BPF_SAMPLE_RUNTIME_H
#define KT_BPF_SAMPLE_RUNTIME_H

#include "sample/python.h"

/* In place of an end: the native walk waits for runtime_walk, and can then go on. */
#define WALK_PAUSED KT_WALK_END_COUNT

/* True if the mapping holds the sample's first interpreter. */
static __always_inline bool runtime_note(struct scratch *scratch, const struct kt_mapping *mapping)
{
    if (!mapping->file.runtime.kind || scratch->runtime_state)
        return false;
    scratch->runtime = mapping->file.runtime;
    scratch->runtime_state = mapping->base + mapping->file.runtime.state_at;
    return true;
}

/* Fills scratch->guests from the interpreter that was noted. False if none is waiting. */
static __always_inline bool runtime_walk(struct scratch *scratch)
{
    const __u8 kind = scratch->runtime_state ? scratch->runtime.kind : 0;

    scratch->runtime.kind = 0;
    if (kind == KT_RUNTIME_PYTHON)
        python_walk(scratch, scratch->runtime.layout, scratch->runtime_state);
    return kind;
}

#endif
