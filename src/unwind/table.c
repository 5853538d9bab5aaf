#include "unwind/table.h"

#include "base/util.h"
#include "symbol/go_table.h"
#include "unwind/infer.h"
#include "unwind/interpret.h"

#define PROLOGUE_INSTRUCTIONS 3
/* A shorter function has no loop to spend time in. */
#define MIN_FALSE_FDE_BYTES 64

/* Covers the space between two FDEs with the inferred spans from `*next` on. */
static void fill_gap(const struct kt_code *code, size_t *next, uint32_t from, uint32_t to)
{
    for (; *next < code->spans.count && from < to; ++*next) {
        const struct kt_span *span = &code->spans.items[*next];
        if (span->start >= to)
            break;
        if (span->end <= from)
            continue;
        if (span->start > from)
            kt_table_builder_add(code->builder, from, KT_NO_RULE);
        kt_table_builder_add(code->builder, KT_MAX(span->start, from), span->rule);
        from = span->end;
    }
    if (from < to)
        kt_table_builder_add(code->builder, from, KT_NO_RULE);
}

static bool moves_stack(struct kt_code *code, const struct kt_cfi_range *range)
{
    /* 32-bit code is short of registers, and pushes one wherever it needs it. */
    const uint32_t most = code->machine->word_size == 4 ? 64 : PROLOGUE_INSTRUCTIONS;
    struct kt_instruction instruction;

    for (uint32_t at = range->start, count = 0;
         at < range->end && count < most && kt_code_decode(code, at, &instruction);
         at += instruction.length, count++)
        for (size_t i = 0; i < instruction.move_count; i++)
            if (instruction.moves[i].kind == KT_MOVE_ADD &&
                instruction.moves[i].subject == code->machine->sp)
                return true;
    return false;
}

/*
 * Hand-written FDEs are sometimes false. Many are empty although the function pushes, and some of
 * 32-bit glibc's lose count of the pushes. Inference does better there. An empty program is only
 * a few bytes of padding, which spares looking at most FDEs twice.
 */
static void drop_false_fdes(struct kt_code *code, struct kt_cfi *cfi)
{
    size_t kept = 0;
    struct kt_fde fde;

    KT_VEC_EACH (range, &cfi->ranges) {
        struct kt_fde_summary summary = {0};
        if (kt_cfi_fde(cfi, range, &fde) && range->end - range->start >= MIN_FALSE_FDE_BYTES &&
            (kt_cursor_left(&fde.program) < 8 || code->machine->word_size == 4))
            summary = kt_summarize_fde(code->machine, &fde, range);
        if (!summary.is_impossible && !(summary.never_moves && moves_stack(code, range)))
            cfi->ranges.items[kept++] = *range;
    }
    cfi->ranges.count = kept;
}

/* A program whose entry point is written in C has an FDE that looks for a caller there. */
static bool is_entry_point(const struct kt_elf *elf, const struct kt_fde *fde)
{
    return fde->address == elf->entry &&
           (elf->type == ET_EXEC ||
            (kt_elf_segment(elf, PT_INTERP) && !kt_elf_dynamic(elf, DT_SONAME)));
}

static void add_rows(const struct kt_code *code, struct kt_cfi *cfi)
{
    const struct kt_unwind_rule root = {.cfa_kind = KT_CFA_ROOT};
    size_t next_span = 0;
    uint32_t covered = 0;
    struct kt_fde fde;

    KT_VEC_EACH (range, &cfi->ranges) {
        if (!kt_cfi_fde(cfi, range, &fde))
            continue;
        fill_gap(code, &next_span, covered, range->start);
        if (is_entry_point(code->elf, &fde))
            kt_table_builder_add(code->builder, range->start,
                                 kt_table_builder_rule(code->builder, &root));
        else
            kt_interpret_fde(code->machine, &fde, range, code->builder);
        covered = range->end;
    }
    fill_gap(code, &next_span, covered, UINT32_MAX);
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
    const struct kt_machine *machine = kt_machine_of(elf.machine, elf.is_64_bit);
    if (!machine)
        return 0;
    const struct kt_elf *described = kt_elf_section(&debug, ".debug_frame") ? &debug : &elf;
    /* Go's .debug_frame knows nothing of its stack switches. */
    if (kt_cfi_read(&cfi, &elf, false, err) ||
        (!kt_is_go_file(&elf) && kt_cfi_add_debug_frame(&cfi, &elf, described, err)))
        return -1;

    KT_CLEANUP(kt_code_free) struct kt_code code;
    kt_code_init(&code, &elf, machine, &builder);
    drop_false_fdes(&code, &cfi);
    if (!kt_code_find_gaps(&code, &cfi))
        return kt_fail_memory(err);
    kt_infer_rules(&code, &debug);
    add_rows(&code, &cfi);
    kt_code_free(&code);
    kt_cfi_free(&cfi);
    return kt_table_builder_finish(&builder, table, err);
}

void kt_unwind_table_free(struct kt_unwind_table *table)
{
    free(table->words);
    *table = (struct kt_unwind_table){0};
}
