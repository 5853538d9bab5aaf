#include "unwind/builder.h"

#include <string.h>

#include "base/util.h"

#define PAGE_MASK ((1U << KT_UNWIND_PAGE_BITS) - 1)
#define MAX_RULES (1U << KT_UNWIND_RULE_BITS)
#define WORDS_OF(type) (sizeof(type) / sizeof(uint32_t))

static uint32_t intern_rule(struct kt_table_builder *builder, const struct kt_unwind_rule *rule)
{
    uint32_t number = KT_NO_RULE;

    if (kt_intern_count(&builder->rules) <= MAX_RULES &&
        kt_intern_add(&builder->rules, rule, sizeof(*rule), &number) < 0)
        builder->out_of_memory = true;
    return number;
}

uint32_t kt_table_builder_rule(struct kt_table_builder *builder, const struct kt_unwind_rule *rule)
{
    if (!kt_intern_count(&builder->rules))
        intern_rule(builder, &(struct kt_unwind_rule){.cfa_kind = KT_CFA_NO_RULE});
    return intern_rule(builder, rule);
}

static void push_row(struct kt_table_builder *builder, uint32_t offset, uint32_t rule)
{
    while (builder->index.count <= (offset >> KT_UNWIND_PAGE_BITS) - builder->first_page &&
           !builder->out_of_memory)
        builder->out_of_memory = !kt_vec_push(&builder->index, (uint32_t)builder->rows.count);
    if (!kt_vec_push(&builder->rows, (offset & PAGE_MASK) << KT_UNWIND_RULE_BITS | rule))
        builder->out_of_memory = true;
}

void kt_table_builder_add(struct kt_table_builder *builder, uint32_t offset, uint32_t rule)
{
    if (rule == builder->last_rule)
        return;
    if (!builder->rows.count) {
        builder->first_page = offset >> KT_UNWIND_PAGE_BITS;
        if (offset & PAGE_MASK)
            push_row(builder, offset & ~PAGE_MASK, KT_NO_RULE);
    }
    push_row(builder, offset, rule);
    builder->last_rule = rule;

    const struct kt_unwind_rule *stored = kt_intern_bytes(&builder->rules, rule);
    builder->unsupported_rows += stored->cfa_kind == KT_CFA_UNSUPPORTED;
}

int kt_table_builder_finish(struct kt_table_builder *builder, struct kt_unwind_table *table,
                            struct kt_error *err)
{
    const size_t rule_count = kt_intern_count(&builder->rules), row_count = builder->rows.count;
    struct kt_unwind_header header = {builder->first_page, builder->index.count, 0, 0};

    if (builder->out_of_memory || !kt_vec_push(&builder->index, (uint32_t)row_count))
        return kt_fail_memory(err);
    if (rule_count > MAX_RULES)
        return kt_fail(err, "more than %u distinct unwind rules", MAX_RULES);
    if (!row_count)
        return 0;
    header.rows_at = WORDS_OF(header) + builder->index.count;
    header.rules_at = header.rows_at + row_count;

    /* The rows are most of the table, so it is built around them rather than beside them. */
    const size_t word_count = header.rules_at + rule_count * WORDS_OF(struct kt_unwind_rule);
    uint32_t *words = reallocarray(builder->rows.items, word_count, sizeof(*words));
    if (!words)
        return kt_fail_memory(err);
    builder->rows.items = NULL;
    memmove(words + header.rows_at, words, row_count * sizeof(*words));
    memcpy(words, &header, sizeof(header));
    memcpy(words + WORDS_OF(header), builder->index.items, builder->index.count * sizeof(*words));
    for (uint32_t i = 0; i < rule_count; i++)
        memcpy(words + header.rules_at + i * WORDS_OF(struct kt_unwind_rule),
               kt_intern_bytes(&builder->rules, i), sizeof(struct kt_unwind_rule));
    *table = (struct kt_unwind_table){words, word_count, row_count, builder->unsupported_rows};
    return 0;
}

void kt_table_builder_free(struct kt_table_builder *builder)
{
    kt_intern_free(&builder->rules);
    kt_vec_free(&builder->rows);
    kt_vec_free(&builder->index);
}
