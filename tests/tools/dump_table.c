/*
 * dump_table [-s | -d DEBUG_FILE] FILE prints a file's unwind table, a row a line; with -s, only
 * its size and what compiling cost.
 */
#include <fcntl.h>
#include <string.h>

#include "base/util.h"
#include "unwind/table.h"

static void print_rule(const struct kt_unwind_rule *rule)
{
    static const char *const cfa_kinds[] = {"none",      "root",    "register",   "deref",
                                            "indexed",   "plt",     "signal",     "go_c_call",
                                            "go_system", "go_grow", "unsupported"};
    static const char *const saved_kinds[] = {"same", "cfa", "fp", "sp", "register", "unknown"};

    printf(" %s", cfa_kinds[rule->cfa_kind]);
    if (rule->cfa_kind < KT_CFA_REGISTER || rule->cfa_kind == KT_CFA_SIGNAL ||
        rule->cfa_kind == KT_CFA_UNSUPPORTED)
        return;
    printf(" r%u%+d %d", rule->cfa_register, rule->cfa_offset, rule->cfa_extra);
    for (size_t i = 0; i < KT_SAVED_COUNT; i++)
        printf(" %s%+d", saved_kinds[rule->saved_kind[i]], rule->saved_offset[i]);
    printf(" %08x%s", rule->kept, rule->inferred ? " inferred" : "");
}

static void print_rows(const uint32_t *words)
{
    const struct kt_unwind_header *header = (const void *)words;
    const uint32_t *index = (const void *)(header + 1), *rows = words + header->rows_at;
    const struct kt_unwind_rule *rules = (const void *)(words + header->rules_at);

    for (uint32_t page = 0; page < header->page_count; page++) {
        for (uint32_t row = index[page]; row < index[page + 1]; row++) {
            printf("%08x", (header->first_page + page) << KT_UNWIND_PAGE_BITS |
                               rows[row] >> KT_UNWIND_RULE_BITS);
            print_rule(&rules[rows[row] & ((1U << KT_UNWIND_RULE_BITS) - 1)]);
            putchar('\n');
        }
    }
}

int main(int argc, char **argv)
{
    const bool summary = argc == 3 && !strcmp(argv[1], "-s");
    const uint64_t start = kt_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    KT_AUTO_CLOSE int fd = open(argv[argc - 1], O_RDONLY);
    KT_AUTO_CLOSE int debug_fd = argc == 4 ? open(argv[2], O_RDONLY) : -1;
    struct kt_unwind_table table;
    struct kt_error err;

    if (kt_unwind_table_compile(fd, debug_fd, &table, &err)) {
        fprintf(stderr, "%s: %s\n", argv[argc - 1], err.message);
        return 1;
    }
    if (summary)
        printf("{\"rows\": %zu, \"bytes\": %zu, \"unsupported\": %zu, \"seconds\": %.4f}\n",
               table.row_count, 4 * table.word_count, table.unsupported_rows,
               (double)(kt_clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start) / KT_NS_PER_SECOND);
    else if (table.words)
        print_rows(table.words);
    kt_unwind_table_free(&table);
    return 0;
}
