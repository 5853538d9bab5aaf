/* Reads a thread-local variable of the runtime's file, for the sampled thread. */
#ifndef KT_BPF_RUNTIME_TLS_H
#define KT_BPF_RUNTIME_TLS_H

#include "sample/memory.h"

/* Above any real number of libraries with thread-local variables. */
#define TLS_MAX_MODULES 4096

/* The address of the thread's block of variables for that file; 0 if it has none yet. */
static __always_inline __u64 tls_block(struct scratch *scratch, const struct kt_tls_place *place,
                                       __u64 bias)
{
    if (place->model == KT_TLS_FIXED)
        return scratch->thread_pointer + place->offset;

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

#endif
