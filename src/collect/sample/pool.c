/* Reserves addresses for the whole pool at once, and maps each new chunk into its place. */
#include "collect/sample/pool.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/util.h"
#include "sample_format.h"

#define CHUNK_BYTES (4ULL * KT_CHUNK_WORDS)

static uint32_t chunks_for(uint32_t words)
{
    return (words + KT_CHUNK_WORDS - 1) / KT_CHUNK_WORDS;
}

static size_t span_of(const struct bpf_map *directory)
{
    return bpf_map__max_entries(directory) * CHUNK_BYTES;
}

void kt_pool_size(struct bpf_map *directory, uint32_t most_words)
{
    bpf_map__set_max_entries(directory, chunks_for(most_words));
}

int kt_pool_open(struct kt_pool *pool, const struct bpf_map *directory, struct kt_error *err)
{
    void *words = mmap(NULL, span_of(directory), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (words == MAP_FAILED)
        return kt_fail_errno(err, errno, "cannot reserve addresses for unwind tables");
    pool->directory = directory;
    pool->words = words;
    return 0;
}

static void keep_chunks(struct kt_pool *pool, size_t count)
{
    while (pool->chunks.count > count)
        close(pool->chunks.items[--pool->chunks.count]);
    pool->bytes = count * CHUNK_BYTES;
}

void kt_pool_close(struct kt_pool *pool)
{
    if (pool->words)
        munmap(KT_TAKE(pool->words), span_of(pool->directory));
    keep_chunks(pool, 0);
    kt_vec_free(&pool->chunks);
}

static bool add_chunk(struct kt_pool *pool)
{
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
    uint32_t *place = pool->words + pool->chunks.count * KT_CHUNK_WORDS;
    const int fd =
        bpf_map_create(BPF_MAP_TYPE_ARRAY, "chunk", sizeof(uint32_t), CHUNK_BYTES, 1, &options);

    if (fd < 0)
        return false;
    pool->chunks.items[pool->chunks.count++] = fd;
    return mmap(place, CHUNK_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) !=
           MAP_FAILED;
}

int kt_pool_reserve(struct kt_pool *pool, uint32_t words, struct kt_error *err)
{
    const uint32_t had = (uint32_t)pool->chunks.count, wanted = chunks_for(words);

    if (wanted <= had)
        return 0;

    uint32_t count = wanted - had;
    KT_AUTO_FREE uint32_t *numbers = calloc(count, sizeof(*numbers));
    if (!numbers || !kt_vec_reserve(&pool->chunks, wanted))
        return kt_fail_memory(err);

    bool added = true;
    for (uint32_t i = 0; added && i < count; i++) {
        numbers[i] = had + i;
        added = add_chunk(pool);
    }
    /* One call, since the kernel waits for a grace period after each. */
    added = added && !bpf_map_update_batch(bpf_map__fd(pool->directory), numbers,
                                           pool->chunks.items + had, &count, NULL);

    const int failure = errno;
    keep_chunks(pool, added ? wanted : had);
    return added ? 0 : kt_bpf_fail(err, failure, "make room for unwind tables");
}
