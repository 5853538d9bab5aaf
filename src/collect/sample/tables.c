/* Checks tables, and finds room for them in the pool. */
#include "collect/sample/tables.h"

#include <string.h>

#define HEADER_WORDS (sizeof(struct kt_unwind_header) / 4)
#define RULE_WORDS (sizeof(struct kt_unwind_rule) / 4)

bool kt_table_is_sound(const uint32_t *words, size_t count)
{
    struct kt_unwind_header header;

    if (count < HEADER_WORDS)
        return false;
    memcpy(&header, words, sizeof(header));
    if (header.rows_at != HEADER_WORDS + (uint64_t)header.page_count + 1 ||
        header.rules_at <= header.rows_at || header.rules_at > count)
        return false;

    const uint32_t *index = words + HEADER_WORDS, *rows = words + header.rows_at;
    const size_t row_count = header.rules_at - header.rows_at;
    const size_t rule_count = (count - header.rules_at) / RULE_WORDS;
    /* The first row must start its page, or a search would take the word before it for a row. */
    bool sound = header.page_count && !index[0] && index[1] && !(rows[0] >> KT_UNWIND_RULE_BITS) &&
                 index[header.page_count] == row_count;
    for (size_t page = 0; page < header.page_count; page++)
        sound &= index[page] <= index[page + 1];
    for (size_t row = 0; row < row_count; row++)
        sound &= (rows[row] & ((1U << KT_UNWIND_RULE_BITS) - 1)) < rule_count;
    return sound;
}

bool kt_tables_place(struct kt_tables *tables, const uint32_t *words, size_t count, uint32_t *at)
{
    const uint32_t size = (uint32_t)count;
    struct kt_error ignored;
    uint32_t start = 0;
    size_t index = 0;

    for (; index < tables->blocks.count && tables->blocks.items[index].at - start < size; index++)
        start = tables->blocks.items[index].at + tables->blocks.items[index].words;
    if (tables->pool_words - start < size ||
        !kt_vec_reserve(&tables->blocks, tables->blocks.count + 1) ||
        kt_pool_reserve(&tables->program->pool, start + size, &ignored))
        return false;
    /* A program that began before an eviction may still be reading these words. */
    kt_gate_wait(&tables->program->gate);
    kt_pool_write(&tables->program->pool, start, words, size);

    struct kt_table_block *block = &tables->blocks.items[index];
    memmove(block + 1, block, (tables->blocks.count++ - index) * sizeof(*block));
    *block = (struct kt_table_block){start, size};
    *at = start;
    return true;
}

void kt_tables_release(struct kt_tables *tables, uint32_t at)
{
    for (size_t i = 0; i < tables->blocks.count; i++) {
        struct kt_table_block *block = &tables->blocks.items[i];
        if (block->at == at) {
            memmove(block, block + 1, (--tables->blocks.count - i) * sizeof(*block));
            return;
        }
    }
}

void kt_tables_free(struct kt_tables *tables)
{
    kt_vec_free(&tables->blocks);
}
