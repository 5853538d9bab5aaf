/* Any file compiles to a table whose rows are in order and whose rules exist, or to none. */
#include "as_file.h"
#include "unwind/table.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void check(const struct kt_unwind_table *table)
{
    const struct kt_unwind_header *header = (const void *)table->words;
    const uint32_t *index = (const void *)(header + 1), *rows = table->words + header->rows_at;
    const struct kt_unwind_rule *rules = (const void *)(table->words + header->rules_at);

    for (uint32_t page = 0; page < header->page_count; page++) {
        for (uint32_t row = index[page]; row < index[page + 1]; row++) {
            if (rules[rows[row] & ((1U << KT_UNWIND_RULE_BITS) - 1)].cfa_kind >
                    KT_CFA_UNSUPPORTED ||
                (row > index[page] &&
                 rows[row] >> KT_UNWIND_RULE_BITS <= rows[row - 1] >> KT_UNWIND_RULE_BITS))
                abort();
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    KT_AUTO_CLOSE int fd = as_file(bytes, size);
    struct kt_unwind_table table;
    struct kt_error err;

    if (!kt_unwind_table_compile(fd, -1, &table, &err) && table.words)
        check(&table);
    kt_unwind_table_free(&table);
    return 0;
}
