/* Reserves addresses for the whole pool at once, and maps each new chunk into its place. */
#include "collect/sample/pool.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/util.h"
#include "sample_format.h"

#define OWN_BYTES (4ULL * KT_CHUNK_WORDS)

static uint32_t chunks_for(uint32_t words)
{
    return (words + KT_CHUNK_WORDS - 1) / KT_CHUNK_WORDS;
}

static size_t span_of(const struct bpf_map *directory)
{
    return bpf_map__max_entries(directory) * OWN_BYTES;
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
    while (pool->chunks.count > count) {
        const struct kt_chunk *chunk = &pool->chunks.items[--pool->chunks.count];
        if (chunk->words != MAP_FAILED)
            munmap(chunk->words, KT_CHUNK_BYTES);
        close(chunk->fd);
    }
    pool->bytes = count * KT_CHUNK_BYTES;
}

void kt_pool_close(struct kt_pool *pool)
{
    if (pool->words)
        munmap((void *)KT_TAKE(pool->words), span_of(pool->directory));
    keep_chunks(pool, 0);
    kt_vec_free(&pool->chunks);
}

static bool add_chunk(struct kt_pool *pool)
{
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
    void *place = (void *)(pool->words + pool->chunks.count * KT_CHUNK_WORDS);
    const int fd =
        bpf_map_create(BPF_MAP_TYPE_ARRAY, "chunk", sizeof(uint32_t), KT_CHUNK_BYTES, 1, &options);

    if (fd < 0)
        return false;

    uint32_t *words = mmap(NULL, KT_CHUNK_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    pool->chunks.items[pool->chunks.count++] = (struct kt_chunk){fd, words};
    return words != MAP_FAILED &&
           mmap(place, OWN_BYTES, PROT_READ, MAP_SHARED | MAP_FIXED, fd, 0) != MAP_FAILED;
}

int kt_pool_reserve(struct kt_pool *pool, uint32_t words, struct kt_error *err)
{
    const uint32_t had = (uint32_t)pool->chunks.count, wanted = chunks_for(words);

    if (wanted <= had)
        return 0;

    uint32_t count = wanted - had;
    KT_AUTO_FREE uint32_t *numbers = calloc(count, sizeof(*numbers));
    KT_AUTO_FREE int *fds = calloc(count, sizeof(*fds));
    if (!numbers || !fds || !kt_vec_reserve(&pool->chunks, wanted))
        return kt_fail_memory(err);

    bool added = true;
    for (uint32_t i = 0; added && i < count; i++) {
        numbers[i] = had + i;
        added = add_chunk(pool);
        fds[i] = added ? pool->chunks.items[had + i].fd : -1;
    }
    /* One call, since the kernel waits for a grace period after each. */
    added =
        added && !bpf_map_update_batch(bpf_map__fd(pool->directory), numbers, fds, &count, NULL);

    const int failure = errno;
    keep_chunks(pool, added ? wanted : had);
    return added ? 0 : kt_bpf_fail(err, failure, "make room for unwind tables");
}

void kt_pool_write(const struct kt_pool *pool, uint32_t at, const uint32_t *words, uint32_t count)
{
    for (size_t i = 0; i < pool->chunks.count; i++) {
        const size_t first = i * KT_CHUNK_WORDS;
        const size_t from = KT_MAX(first, at), to = KT_MIN(first + KT_CHUNK_BYTES / 4, at + count);
        if (from < to)
            memcpy(pool->chunks.items[i].words + (from - first), words + (from - at),
                   4 * (to - from));
    }
}
