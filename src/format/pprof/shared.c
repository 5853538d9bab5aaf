#include "format/pprof/shared.h"

#define ARENA_LIMIT ((size_t)2 << 30)
#define CHUNK_SIZE ((size_t)64 << 10)

void *kt_pprof_allocate(void *arena, size_t size)
{
    struct kt_pprof_arena *from = arena;

    from->exhausted |= size > ARENA_LIMIT - from->total;
    if (from->exhausted)
        return NULL;
    size = (size + 7) & ~(size_t)7;
    if (size > from->spare_size || !from->spare) {
        const size_t chunk_size = KT_MAX(size, CHUNK_SIZE);
        char *chunk = calloc(1, chunk_size);
        if (!chunk || !kt_vec_push(&from->chunks, chunk)) {
            free(chunk);
            from->exhausted = true;
            return NULL;
        }
        from->spare = chunk;
        from->spare_size = chunk_size;
    }
    from->total += size;
    from->spare += size;
    from->spare_size -= size;
    return from->spare - size;
}

void kt_pprof_arena_free(struct kt_pprof_arena *arena)
{
    KT_VEC_EACH (chunk, &arena->chunks)
        free(*chunk);
    kt_vec_free(&arena->chunks);
}
