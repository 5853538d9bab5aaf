/*
 * Go's function table gives the size of the frame at every instruction, except in the few functions
 * of the runtime that change stacks. Those are traced, and where one of them keeps no pointer to
 * the stack that it left, its rule has the walker ask the runtime's own structures (walk_go.h).
 */
#include "base/util.h"
#include "symbol/go_table.h"
#include "unwind/infer.h"
#include "unwind/rule.h"
#include "unwind/trace.h"

#define MAX_SWITCH_BYTES 2048
#define ARM64_CALLERS_LINK 3
#define ARM64_GOROUTINE 28

/* What a function's code shows about its switch to the system stack. */
struct switch_code {
    int32_t frame_size;     /* at the first call from the other stack */
    int32_t last_stored;    /* where, from the sp, the last word before that call was put */
    int32_t farthest_field; /* that is loaded from a structure */
    int32_t link_field;     /* of the goroutine, where morestack puts its caller's link register */
};

struct go {
    struct kt_code *code;
    struct kt_go_table *table;
    int32_t curg_at; /* where a thread's structure points to its goroutine; 0 until it is known */
};

/* On arm64 the return address is a frame's lowest word, and the frame pointer lies below that. */
static struct kt_unwind_rule rule_for_size(const struct kt_machine *machine, int32_t size)
{
    struct kt_unwind_rule rule = kt_rule_at_entry(machine, size);
    const int32_t return_at = kt_machine_is_arm64(machine) ? -size : -8;

    if (size) {
        kt_rule_save(&rule, machine, machine->ra, (struct kt_saved){KT_SAVED_AT_CFA, return_at});
        kt_rule_save(&rule, machine, machine->fp,
                     (struct kt_saved){KT_SAVED_AT_CFA, return_at - 8});
    }
    return rule;
}

static struct switch_code read_switch(struct go *go, uint32_t start, uint32_t end)
{
    const uint8_t sp = go->code->machine->sp;
    struct switch_code found = {0};
    struct kt_instruction instruction;
    bool switched = false, called = false;

    for (uint32_t at = start; at < end && kt_code_decode(go->code, at, &instruction);
         at += instruction.length) {
        called |= switched && kt_flow_is_call(instruction.flow);
        for (size_t i = 0; i < instruction.move_count; i++) {
            const struct kt_move *move = &instruction.moves[i];
            if (move->kind == KT_MOVE_LOAD && move->base != sp)
                found.farthest_field = KT_MAX(found.farthest_field, move->offset);
            if (move->kind == KT_MOVE_STORE && move->base == sp && !called)
                found.last_stored = move->offset;
            if (move->kind == KT_MOVE_STORE && move->base == ARM64_GOROUTINE &&
                move->subject == ARM64_CALLERS_LINK)
                found.link_field = move->offset;
            if (move->kind == KT_MOVE_STORE || move->subject != sp)
                continue;
            switched |= move->base != sp;
            if (!switched)
                found.frame_size = KT_MIN(KT_MAX(-(int64_t)move->offset, 0), INT8_MAX);
        }
    }
    return found;
}

static void infer_switch(struct go *go, const char *name, uint32_t start, uint32_t end)
{
    const struct switch_code code = read_switch(go, start, KT_MIN(end, start + MAX_SWITCH_BYTES));
    struct kt_unwind_rule lost = rule_for_size(go->code->machine, code.frame_size);
    struct kt_trace_options options = {.end = end, .when_lost = &lost};

    /* Of the fields that systemstack reads, the thread's goroutine is the farthest in its
     * structure. */
    if (!strcmp(name, "runtime.systemstack") && code.farthest_field < INT16_MAX)
        go->curg_at = code.farthest_field;
    if (!strcmp(name, "runtime.asmcgocall")) {
        lost.cfa_kind = KT_CFA_GO_C_CALL;
        lost.cfa_extra = (int16_t)lost.cfa_offset;
        lost.cfa_offset = code.last_stored;
        options.stack_may_move = true;
    } else if (!strcmp(name, "runtime.mcall")) {
        /* The scheduler runs from here, and belongs to no goroutine. */
        lost = (struct kt_unwind_rule){.cfa_kind = KT_CFA_ROOT};
        options.stack_may_move = true;
    } else if (!strcmp(name, "runtime.systemstack") && go->curg_at) {
        lost.cfa_kind = KT_CFA_GO_SYSTEM;
        lost.cfa_extra = (int16_t)go->curg_at;
    } else if (!strcmp(name, "runtime.morestack") && go->curg_at) {
        lost = (struct kt_unwind_rule){.cfa_kind = KT_CFA_GO_GROW,
                                       .cfa_offset = code.link_field,
                                       .cfa_extra = (int16_t)go->curg_at};
        options.stack_may_move = true;
    } else {
        lost = (struct kt_unwind_rule){.cfa_kind = KT_CFA_UNSUPPORTED};
    }
    kt_trace(go->code, start, &options);
    kt_code_add_rule(go->code, start, end, &(struct kt_unwind_rule){.cfa_kind = KT_CFA_NO_RULE});
}

static void infer_function(struct go *go, const struct kt_go_function *function)
{
    struct kt_go_series sizes = kt_go_series_start(go->table, function, function->frame_sizes);
    const uint64_t size = function->end - function->address;
    char name[32] = "";
    uint64_t offset;

    if (!kt_code_offset(go->code->elf, function->address, &offset) || offset >= go->code->end ||
        size > go->code->end - offset)
        return;
    if (function->flags & (KT_GO_TOP_FRAME | KT_GO_WRITES_SP))
        kt_elf_read_string(go->code->elf, function->name_offset, name, sizeof(name));
    /* Go's own tracebacks stop at the signal handler, but the kernel's signal frame leads on. */
    if ((function->flags & KT_GO_TOP_FRAME) && !strcasestr(name, "sigtramp")) {
        kt_code_add_rule(go->code, offset, offset + size,
                         &(struct kt_unwind_rule){.cfa_kind = KT_CFA_ROOT});
    } else if (function->flags & KT_GO_WRITES_SP) {
        infer_switch(go, name, offset, offset + size);
    } else {
        while (kt_go_series_next(go->table, &sizes) && sizes.end - function->address <= size &&
               sizes.value >= 0 && sizes.value < INT32_MAX / 2 && kt_code_spend(go->code, 1)) {
            const struct kt_unwind_rule rule = rule_for_size(go->code->machine, sizes.value);
            kt_code_add_rule(go->code, offset + (sizes.start - function->address),
                             offset + (sizes.end - function->address), &rule);
        }
    }
}

void kt_infer_go(struct kt_code *code)
{
    KT_AUTO_FREE struct kt_go_table *table = kt_go_table_open(code->elf);
    struct go go = {code, table, 0};
    struct kt_go_function function;

    for (uint64_t i = 0; table && kt_go_function_by_index(table, i, &function) &&
                         function.has_flags && kt_code_spend(code, 1);
         i++)
        infer_function(&go, &function);
}
