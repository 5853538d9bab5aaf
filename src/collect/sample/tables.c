#include "collect/sample/tables.h"

#include <string.h>

#include "unwind/table.h"

#define MAX_NOTICES 8

/* The first gap that fits: returns the index of the block after it, or -1. */
static ssize_t find_room(const struct kt_tables *tables, uint32_t words, uint32_t *at)
{
    *at = 0;
    for (size_t i = 0; i < tables->blocks.count; i++) {
        const struct kt_table_block *block = &tables->blocks.items[i];
        if (block->at - *at >= words)
            return (ssize_t)i;
        *at = block->at + block->words;
    }
    return tables->plan->settings.pool_words - *at >= words ? (ssize_t)tables->blocks.count : -1;
}

static void evict_oldest(struct kt_tables *tables)
{
    struct kt_table_block *oldest = tables->blocks.items;
    uint64_t oldest_ns = UINT64_MAX;

    KT_VEC_EACH (block, &tables->blocks) {
        const uint64_t used_ns = kt_files_last_used(tables->files, block->file);
        if (used_ns < oldest_ns) {
            oldest = block;
            oldest_ns = used_ns;
        }
    }
    kt_files_publish(tables->files, oldest->file, KT_TABLE_WANTED, 0);
    tables->blocks.count--;
    memmove(oldest, oldest + 1,
            (size_t)(tables->blocks.items + tables->blocks.count - oldest) * sizeof(*oldest));
}

static bool place(struct kt_tables *tables, const struct kt_unwind_table *table,
                  struct kt_file_entry *file)
{
    /* Even, since a rule is copied in 64-bit words. */
    const uint32_t words = ((uint32_t)table->word_count + 1) & ~1U;
    ssize_t index;

    if (!kt_vec_reserve(&tables->blocks, tables->blocks.count + 1))
        return false;
    while ((index = find_room(tables, words, &file->table_at)) < 0)
        evict_oldest(tables);
    /* A program that began before an eviction may still be reading these words. */
    kt_gate_wait(&tables->program->gate);
    memcpy((uint32_t *)tables->program->pool.values + file->table_at, table->words,
           4 * table->word_count);

    struct kt_table_block *block = &tables->blocks.items[index];
    memmove(block + 1, block, (tables->blocks.count++ - (size_t)index) * sizeof(*block));
    *block = (struct kt_table_block){file->table_at, words, file->id};
    return true;
}

static enum kt_table_state load(struct kt_tables *tables, const struct kt_file_source *source,
                                struct kt_file_entry *file)
{
    const struct kt_notices *notices = &tables->plan->options.notices;
    KT_CLEANUP(kt_unwind_table_free) struct kt_unwind_table table = {0};
    struct kt_error err;

    if (source->fd < 0 || !source->path)
        return KT_TABLE_NONE;
    if (kt_unwind_table_compile(source->fd, -1, &table, &err) &&
        tables->notices_given++ < MAX_NOTICES)
        kt_notice(notices, "following frame pointers in '%s': %s", source->path, err.message);
    if (!table.words)
        return KT_TABLE_NONE;
    if (table.word_count <= tables->plan->settings.pool_words)
        return place(tables, &table, file) ? KT_TABLE_READY : KT_TABLE_TOO_LARGE;
    if (tables->notices_given++ < MAX_NOTICES)
        kt_notice(notices, "stacks end in '%s': its unwind table needs %zuK; raise --table-budget",
                  source->path, table.word_count / 256 + 1);
    return KT_TABLE_TOO_LARGE;
}

const uint32_t *kt_tables_require(void *context, struct kt_file_entry *file)
{
    struct kt_tables *tables = context;
    KT_CLEANUP(kt_file_source_free) struct kt_file_source source;

    kt_files_refresh(tables->files, file, &source);
    if (file->state == KT_TABLE_WANTED && !tables->hurried) {
        file->state = load(tables, &source, file);
        kt_files_publish(tables->files, file->id, file->state, file->table_at);
    }
    return tables->program->pool.values;
}

void kt_tables_free(struct kt_tables *tables)
{
    kt_vec_free(&tables->blocks);
}
