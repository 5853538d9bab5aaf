#include "unwind/interpret.h"

#include <dwarf.h>

#include "base/util.h"
#include "unwind/rule.h"

#define MAX_REMEMBERED 32
#define SAVED_UNDEFINED (KT_SAVED_UNKNOWN + 1)

struct cfa {
    uint8_t kind;
    uint64_t column;
    int64_t offset, extra;
};

struct state {
    struct cfa plain;            /* keeps its register and offset while an expression is in force */
    struct cfa expression;       /* in force unless its kind is KT_CFA_NO_RULE */
    struct kt_unwind_rule saves; /* only what it says about saved registers */
    bool is_root;
    bool restores_sp; /* as longjmp does */
};

struct run {
    const struct kt_machine *machine;
    const struct kt_fde *fde;
    const struct kt_cfi_range *range;
    struct kt_table_builder *builder; /* NULL to make the summary instead */
    struct kt_fde_summary summary;
    struct kt_cursor program;
    uint64_t done; /* bytes of the function that have their rows */
    struct state now, initial;
    struct state *remembered;
    size_t remembered_count;
};

static const struct kt_unwind_rule unsupported = {.cfa_kind = KT_CFA_UNSUPPORTED};

/* The number by which a rule knows a DWARF column. */
static uint64_t register_of(const struct run *run, uint64_t column)
{
    static const uint8_t of_i386[] = {0, 2, 1, 3, 7, 6, 4, 5, 16};

    if (run->machine->elf_machine != EM_386)
        return column;
    return column < KT_COUNT_OF(of_i386) ? of_i386[column] : UINT64_MAX;
}

static struct kt_unwind_rule reduce(const struct run *run)
{
    const struct state *state = &run->now;
    const struct cfa *cfa = state->expression.kind ? &state->expression : &state->plain;
    const uint64_t return_register = register_of(run, run->fde->cie->return_column);
    const uint64_t cfa_register = register_of(run, cfa->column);
    struct kt_unwind_rule rule = state->saves;

    if (state->is_root)
        return (struct kt_unwind_rule){.cfa_kind = KT_CFA_ROOT};
    if (cfa->kind == KT_CFA_NO_RULE || cfa->kind == KT_CFA_UNSUPPORTED ||
        cfa_register >= run->machine->register_count || cfa->offset != (int32_t)cfa->offset ||
        cfa->extra != (int16_t)cfa->extra || state->restores_sp ||
        rule.saved_kind[KT_SAVED_RA] == KT_SAVED_UNKNOWN)
        return unsupported;
    rule.cfa_kind = cfa->kind;
    rule.cfa_register = cfa_register;
    rule.cfa_offset = (int32_t)cfa->offset;
    rule.cfa_extra = (int16_t)cfa->extra;
    if (rule.saved_kind[KT_SAVED_RA] != KT_SAVED_SAME)
        return rule;
    if (return_register >= run->machine->register_count)
        return unsupported;
    if (return_register != run->machine->ra) {
        rule.saved_kind[KT_SAVED_RA] = KT_SAVED_IN_REGISTER;
        rule.saved_offset[KT_SAVED_RA] = (int32_t)return_register;
    }
    return rule;
}

static void summarize(struct run *run, const struct kt_unwind_rule *rule)
{
    const struct kt_unwind_rule at_entry = kt_rule_at_entry(run->machine, 0);

    run->summary.never_moves &= !memcmp(rule, &at_entry, sizeof(at_entry));
    run->summary.is_impossible |= rule->cfa_kind == KT_CFA_REGISTER &&
                                  rule->cfa_register == run->machine->sp &&
                                  rule->saved_kind[KT_SAVED_RA] == KT_SAVED_AT_CFA &&
                                  rule->cfa_offset < run->machine->call_bytes;
}

static void emit(struct run *run, const struct kt_unwind_rule *rule, uint64_t bytes)
{
    const uint64_t left = run->range->end - run->range->start - run->done;

    if (!bytes || !left)
        return;
    if (run->builder)
        kt_table_builder_add(run->builder, run->range->start + run->done,
                             kt_table_builder_rule(run->builder, rule));
    else
        summarize(run, rule);
    run->done += KT_MIN(bytes, left);
}

static void advance(struct run *run, uint64_t bytes)
{
    const struct kt_unwind_rule rule = reduce(run);

    emit(run, &rule, bytes);
}

static void save(struct run *run, uint64_t column, uint8_t kind, int64_t offset)
{
    const struct kt_machine *machine = run->machine;
    const uint64_t number = register_of(run, column);
    const struct kt_saved saved = offset == (int32_t)offset && kind < KT_SAVED_UNKNOWN
                                      ? (struct kt_saved){kind, (int32_t)offset}
                                      : (struct kt_saved){KT_SAVED_UNKNOWN, 0};

    if (column == run->fde->cie->return_column) {
        run->now.is_root = kind == SAVED_UNDEFINED;
        kt_rule_save(&run->now.saves, machine, machine->ra, saved);
    } else if (number == machine->sp) {
        run->now.restores_sp = kind != KT_SAVED_SAME && kind != SAVED_UNDEFINED;
    } else if (number < machine->register_count && number != machine->ra) {
        kt_rule_save(&run->now.saves, machine, number, saved);
    }
}

/* A CIE says where the return address is, and leaves the other registers untouched. */
static void restore(struct run *run, uint64_t column)
{
    const struct kt_unwind_rule *initial = &run->initial.saves;

    if (column != run->fde->cie->return_column)
        save(run, column, KT_SAVED_SAME, 0);
    else
        save(run, column, run->initial.is_root ? SAVED_UNDEFINED : initial->saved_kind[KT_SAVED_RA],
             initial->saved_offset[KT_SAVED_RA]);
}

static int64_t read_factored(struct run *run, bool is_signed)
{
    return (int64_t)(kt_cursor_leb128(&run->program, is_signed) *
                     (uint64_t)run->fde->cie->data_alignment);
}

static struct kt_cursor read_block(struct run *run)
{
    const uint64_t size = kt_cursor_leb128(&run->program, false);
    const uint8_t *bytes = kt_cursor_take(&run->program, size);

    return (struct kt_cursor){.bytes = bytes, .size = bytes ? size : 0};
}

static bool accept_operation(struct kt_cursor *expression, uint8_t operation)
{
    if (!kt_cursor_left(expression) || expression->bytes[expression->at] != operation)
        return false;
    expression->at++;
    return true;
}

/* Every expression that is understood begins with a register plus an offset. */
static bool read_base(struct kt_cursor *expression, uint64_t *column, int64_t *offset)
{
    *column = kt_cursor_unsigned(expression, 1) - DW_OP_breg0;
    *offset = (int64_t)kt_cursor_leb128(expression, true);
    return *column < 32 && !expression->failed;
}

/* What linkers write for a PLT: add a word if (pc & 15) >= threshold. */
static bool read_plt_tail(const struct run *run, struct kt_cursor *expression, int64_t *threshold)
{
    const bool wide = run->machine->word_size == 8;
    const uint8_t before[] = {wide ? DW_OP_breg16 : DW_OP_breg8, 0, DW_OP_lit15, DW_OP_and};
    const uint8_t after[] = {DW_OP_ge, wide ? DW_OP_lit3 : DW_OP_lit2, DW_OP_shl, DW_OP_plus};
    const uint8_t *tail = kt_cursor_take(expression, sizeof(before) + 1 + sizeof(after));

    if (!tail || memcmp(tail, before, sizeof(before)) != 0 ||
        memcmp(tail + sizeof(before) + 1, after, sizeof(after)) != 0)
        return false;
    *threshold = tail[sizeof(before)] - DW_OP_lit0;
    return *threshold >= 0 && *threshold < 16;
}

/* OpenSSL keeps the old sp above an array, whose length is in a register: add 8 * that register. */
static bool accept_index(const struct run *run, struct kt_cursor *expression, struct cfa *cfa)
{
    struct kt_cursor ahead = *expression;
    uint64_t column;
    int64_t offset;

    if (register_of(run, cfa->column) != run->machine->sp || !read_base(&ahead, &column, &offset) ||
        offset || !accept_operation(&ahead, DW_OP_lit8) || !accept_operation(&ahead, DW_OP_mul) ||
        !accept_operation(&ahead, DW_OP_plus) || !kt_cursor_left(&ahead) ||
        ahead.bytes[ahead.at] != DW_OP_deref)
        return false;
    cfa->column = column;
    *expression = ahead;
    return true;
}

static struct cfa read_cfa_expression(const struct run *run, struct kt_cursor expression)
{
    struct cfa cfa = {.kind = KT_CFA_REGISTER};
    bool known = read_base(&expression, &cfa.column, &cfa.offset);
    const bool indexed = known && accept_index(run, &expression, &cfa);

    if (accept_operation(&expression, DW_OP_deref)) {
        cfa.kind = indexed ? KT_CFA_INDEXED : KT_CFA_DEREF;
        if (accept_operation(&expression, DW_OP_plus_uconst))
            cfa.extra = (int64_t)kt_cursor_leb128(&expression, false);
    } else if (known && kt_cursor_left(&expression)) {
        cfa.kind = KT_CFA_PLT;
        known = read_plt_tail(run, &expression, &cfa.extra);
    }
    if (!known || expression.failed || kt_cursor_left(&expression))
        cfa.kind = KT_CFA_UNSUPPORTED;
    return cfa;
}

static void save_by_expression(struct run *run, uint64_t column)
{
    struct kt_cursor expression = read_block(run);
    uint8_t kind = KT_SAVED_UNKNOWN;
    uint64_t base;
    int64_t offset;

    if (read_base(&expression, &base, &offset) && !kt_cursor_left(&expression)) {
        if (register_of(run, base) == run->machine->fp)
            kind = KT_SAVED_AT_FP;
        else if (register_of(run, base) == run->machine->sp)
            kind = KT_SAVED_AT_SP;
    }
    save(run, column, kind, offset);
}

static void save_in_register(struct run *run, uint64_t column)
{
    const uint64_t holder = kt_cursor_leb128(&run->program, false);

    if (holder == column)
        save(run, column, KT_SAVED_SAME, 0);
    else if (register_of(run, holder) < run->machine->register_count)
        save(run, column, KT_SAVED_IN_REGISTER, (int64_t)register_of(run, holder));
    else
        save(run, column, KT_SAVED_UNKNOWN, 0);
}

/* The instructions whose first operand is the register that they describe. */
static bool step_register(struct run *run, uint8_t opcode)
{
    const uint64_t column = kt_cursor_leb128(&run->program, false);

    switch (opcode) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        save(run, column, KT_SAVED_AT_CFA, read_factored(run, opcode == DW_CFA_offset_extended_sf));
        return true;
    case DW_CFA_GNU_negative_offset_extended:
        save(run, column, KT_SAVED_AT_CFA, (int64_t)(0 - (uint64_t)read_factored(run, false)));
        return true;
    case DW_CFA_restore_extended:
        restore(run, column);
        return true;
    case DW_CFA_undefined:
        save(run, column, SAVED_UNDEFINED, 0);
        return true;
    case DW_CFA_same_value:
        save(run, column, KT_SAVED_SAME, 0);
        return true;
    case DW_CFA_register:
        save_in_register(run, column);
        return true;
    case DW_CFA_expression:
        save_by_expression(run, column);
        return true;
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf: {
        const bool is_cfa = !read_factored(run, opcode == DW_CFA_val_offset_sf);
        save(run, column,
             is_cfa && register_of(run, column) == run->machine->sp ? KT_SAVED_SAME
                                                                    : KT_SAVED_UNKNOWN,
             0);
        return true;
    }
    case DW_CFA_val_expression:
        read_block(run);
        save(run, column, KT_SAVED_UNKNOWN, 0);
        return true;
    default:
        return false;
    }
}

static void define_cfa(struct run *run, uint8_t opcode)
{
    struct cfa *cfa = &run->now.plain;

    if (opcode != DW_CFA_def_cfa_offset && opcode != DW_CFA_def_cfa_offset_sf) {
        cfa->kind = KT_CFA_REGISTER;
        cfa->column = kt_cursor_leb128(&run->program, false);
        run->now.expression.kind = KT_CFA_NO_RULE;
    }
    if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_offset)
        cfa->offset = (int64_t)kt_cursor_leb128(&run->program, false);
    else if (opcode != DW_CFA_def_cfa_register)
        cfa->offset = read_factored(run, true);
}

static bool set_location(struct run *run)
{
    const struct kt_fde *fde = run->fde;
    const uint64_t address =
        kt_cfi_pointer(&run->program, fde->cie->pointer_encoding, fde->section->address);

    if (address < fde->address + run->done)
        return false;
    advance(run, address - fde->address - run->done);
    return true;
}

static bool step_extended(struct run *run, uint8_t opcode)
{
    switch (opcode) {
    case DW_CFA_nop:
    case DW_CFA_AARCH64_negate_ra_state: /* the walker always strips authentication bits */
        return true;
    case DW_CFA_GNU_args_size:
        kt_cursor_leb128(&run->program, false);
        return true;
    case DW_CFA_set_loc:
        return set_location(run);
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        advance(run, kt_cursor_unsigned(&run->program, 1U << (opcode - DW_CFA_advance_loc1)) *
                         run->fde->cie->code_alignment);
        return true;
    case DW_CFA_remember_state:
        if (run->remembered_count == MAX_REMEMBERED)
            return false;
        run->remembered[run->remembered_count++] = run->now;
        return true;
    case DW_CFA_restore_state:
        if (!run->remembered_count)
            return false;
        run->now = run->remembered[--run->remembered_count];
        return true;
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_register:
    case DW_CFA_def_cfa_offset:
    case DW_CFA_def_cfa_offset_sf:
        define_cfa(run, opcode);
        return true;
    case DW_CFA_def_cfa_expression:
        run->now.expression = read_cfa_expression(run, read_block(run));
        return true;
    default:
        return step_register(run, opcode);
    }
}

static bool execute(struct run *run, struct kt_cursor program)
{
    run->program = program;
    while (kt_cursor_left(&run->program)) {
        const uint8_t opcode = kt_cursor_unsigned(&run->program, 1), operand = opcode & 0x3f;
        switch (opcode & 0xc0) {
        case DW_CFA_advance_loc:
            advance(run, operand * run->fde->cie->code_alignment);
            break;
        case DW_CFA_offset:
            save(run, operand, KT_SAVED_AT_CFA, read_factored(run, false));
            break;
        case DW_CFA_restore:
            restore(run, operand);
            break;
        default:
            if (!step_extended(run, opcode))
                return false;
        }
    }
    return !run->program.failed;
}

static struct kt_fde_summary run_fde(const struct kt_machine *machine, const struct kt_fde *fde,
                                     const struct kt_cfi_range *range,
                                     struct kt_table_builder *builder)
{
    struct state remembered[MAX_REMEMBERED];
    struct run run = {
        machine, fde, range, builder, .summary.never_moves = true, .remembered = remembered};

    if (fde->cie->signal_frame) {
        const struct kt_unwind_rule signal = {.cfa_kind = KT_CFA_SIGNAL};
        /* The walker knows the layout of 64-bit signal frames only. */
        emit(&run, machine->word_size == 8 ? &signal : &unsupported, UINT64_MAX);
    } else if (execute(&run, fde->cie->program)) {
        run.initial = run.now;
        if (execute(&run, fde->program))
            advance(&run, UINT64_MAX);
    }
    emit(&run, &unsupported, UINT64_MAX);
    return run.summary;
}

void kt_interpret_fde(const struct kt_machine *machine, const struct kt_fde *fde,
                      const struct kt_cfi_range *range, struct kt_table_builder *builder)
{
    run_fde(machine, fde, range, builder);
}

struct kt_fde_summary kt_summarize_fde(const struct kt_machine *machine, const struct kt_fde *fde,
                                       const struct kt_cfi_range *range)
{
    return run_fde(machine, fde, range, NULL);
}
