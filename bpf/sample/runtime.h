/* Interpreters: each walker adds its frames to a sample, and knows nothing of native frames. */
#ifndef KT_BPF_SAMPLE_RUNTIME_H
#define KT_BPF_SAMPLE_RUNTIME_H

#include "sample/state.h"

/*
 * Called at most once a sample, when the native walk first meets a file that holds an interpreter.
 * `state` is the address of that interpreter's global state. Fills scratch->guests.
 */
static __always_inline void runtime_walk(struct scratch *scratch, const struct kt_runtime *runtime,
                                         __u64 state)
{
}

#endif
