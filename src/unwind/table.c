#include "unwind/table.h"

#include "base/util.h"
#include "symbol/go_table.h"
#include "unwind/infer.h"
#include "unwind/interpret.h"

static const struct kt_machine machines[] = {
    {EM_X86_64, .sp = 7, .fp = 6, .aux = 3, .ra = 16, .register_count = 16, .call_bytes = 8},
    {EM_AARCH64, .sp = 31, .fp = 29, .aux = KT_NO_COLUMN, .ra = 30, .register_count = 32},
};

static const struct kt_machine *machine_of(const struct kt_elf *elf)
{
    for (size_t i = 0; i < KT_COUNT_OF(machines); i++)
        if (elf->is_64_bit && machines[i].elf_machine == elf->machine)
            return &machines[i];
    return NULL;
}

/* Covers the space between two FDEs with the inferred spans from `*next` on. */
static void fill_gap(const struct kt_inference *inference, size_t *next, uint32_t from, uint32_t to)
{
    for (; *next < inference->spans.count && from < to; ++*next) {
        const struct kt_span *span = &inference->spans.items[*next];
        if (span->start >= to)
            break;
        if (span->end <= from)
            continue;
        if (span->start > from)
            kt_table_builder_add(inference->builder, from, KT_NO_RULE);
        kt_table_builder_add(inference->builder, KT_MAX(span->start, from), span->rule);
        from = span->end;
    }
    if (from < to)
        kt_table_builder_add(inference->builder, from, KT_NO_RULE);
}

static void add_rows(const struct kt_elf *elf, const struct kt_machine *machine, struct kt_cfi *cfi,
                     struct kt_table_builder *builder)
{
    struct kt_inference inference = {elf, machine, cfi, builder, {0}};
    size_t next_span = 0;
    uint32_t covered = 0;
    struct kt_fde fde;

    kt_infer_rules(&inference);
    KT_VEC_EACH (range, &cfi->ranges) {
        if (!kt_cfi_fde(cfi, range, &fde))
            continue;
        fill_gap(&inference, &next_span, covered, range->start);
        kt_interpret_fde(machine, &fde, range, builder);
        covered = range->end;
    }
    fill_gap(&inference, &next_span, covered, UINT32_MAX);
    kt_vec_free(&inference.spans);
}

int kt_unwind_table_compile(int fd, int debug_fd, struct kt_unwind_table *table,
                            struct kt_error *err)
{
    KT_CLEANUP(kt_elf_close) struct kt_elf elf = {0};
    KT_CLEANUP(kt_elf_close) struct kt_elf debug = {0};
    KT_CLEANUP(kt_cfi_free) struct kt_cfi cfi = {0};
    KT_CLEANUP(kt_table_builder_free) struct kt_table_builder builder = {0};

    *table = (struct kt_unwind_table){0};
    if (kt_elf_open(&elf, fd, err) || (debug_fd >= 0 && kt_elf_open(&debug, debug_fd, err)))
        return -1;
    const struct kt_machine *machine = machine_of(&elf);
    if (!machine)
        return 0;
    const struct kt_elf *described = kt_elf_section(&debug, ".debug_frame") ? &debug : &elf;
    /* Go's .debug_frame knows nothing of its stack switches. */
    if (kt_cfi_read(&cfi, &elf, false, err) ||
        (!kt_is_go_file(&elf) && kt_cfi_add_debug_frame(&cfi, &elf, described, err)))
        return -1;
    add_rows(&elf, machine, &cfi, &builder);
    kt_cfi_free(&cfi);
    return kt_table_builder_finish(&builder, table, err);
}

void kt_unwind_table_free(struct kt_unwind_table *table)
{
    free(table->words);
    *table = (struct kt_unwind_table){0};
}
