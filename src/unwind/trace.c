/*
 * Follows the stack through the few stubs that every toolchain links in without an FDE. It knows
 * only the instructions that they use, and stops at any other, so each rule that it gives is true.
 */
#include "base/util.h"
#include "unwind/infer.h"

#define MAX_STEPS 96

enum action {
    PLAIN, /* leaves the stack, the frame pointer and rbx alone */
    GROW,  /* by `amount` bytes */
    PUSH_FP,
    POP_FP,
    SET_FP,
    BRANCH,
    JUMP,
    CALL,
    CALL_INDIRECT,
    LEAVE, /* a return or an indirect jump */
};

/* An instruction is known by its first four bytes, as a little-endian word. */
struct instruction {
    uint32_t mask, value;
    uint8_t length;
    uint8_t action;
    int8_t amount; /* for a direct transfer, the width of its displacement in bits */
};

static const struct instruction x86_instructions[] = {
    {0xffffffff, 0xfa1e0ff3, 4, PLAIN, 0}, /* endbr64 */
    {0xffffffff, 0x08ec8348, 4, GROW, 8},  /* sub $8, %rsp */
    {0xffffffff, 0x08c48348, 4, GROW, -8}, /* add $8, %rsp */
    {0xffffffff, 0x3feec148, 4, PLAIN, 0}, /* shr $63, %rsi */
    {0xffffffff, 0x03f8c148, 4, PLAIN, 0}, /* sar $3, %rax */
    {0xffffff, 0x058b48, 7, PLAIN, 0},     /* mov x(%rip), %rax */
    {0xffffff, 0x3d8b48, 7, PLAIN, 0},     /* mov x(%rip), %rdi */
    {0xffffff, 0x058d48, 7, PLAIN, 0},     /* lea x(%rip), %rax */
    {0xf7ffff, 0x358d48, 7, PLAIN, 0},     /* lea x(%rip), %rsi or %rdi */
    {0xffffff, 0xc0c748, 7, PLAIN, 0},     /* mov $x, %rax */
    {0xffffff, 0x3d8348, 8, PLAIN, 0},     /* cmpq $x, y(%rip) */
    {0xffffff, 0xee8148, 7, PLAIN, 0},     /* sub $x, %rsi */
    {0xffffff, 0xfe2948, 3, PLAIN, 0},     /* sub %rdi, %rsi */
    {0xffffff, 0xf08948, 3, PLAIN, 0},     /* mov %rsi, %rax */
    {0xffffff, 0xc60148, 3, PLAIN, 0},     /* add %rax, %rsi */
    {0xffffff, 0xfed148, 3, PLAIN, 0},     /* sar %rsi */
    {0xffffff, 0xf83948, 3, PLAIN, 0},     /* cmp %rdi, %rax */
    {0xffffff, 0xc08548, 3, PLAIN, 0},     /* test %rax, %rax */
    {0xffffff, 0xe58948, 3, SET_FP, 0},    /* mov %rsp, %rbp */
    {0xffffff, 0x25fff2, 7, LEAVE, 0},     /* bnd jmp *x(%rip) */
    {0xffff, 0x3d48, 6, PLAIN, 0},         /* cmp $x, %rax */
    {0xffff, 0x3d80, 7, PLAIN, 0},         /* cmpb $x, y(%rip) */
    {0xffff, 0x05c6, 7, PLAIN, 0},         /* movb $x, y(%rip) */
    {0xffff, 0x35ff, 6, GROW, 8},          /* push x(%rip) */
    {0xffff, 0x5341, 2, GROW, 8},          /* push %r11 */
    {0xffff, 0xd0ff, 2, CALL_INDIRECT, 0}, /* call *%rax */
    {0xffff, 0x15ff, 6, CALL_INDIRECT, 0}, /* call *x(%rip) */
    {0xffff, 0xe0ff, 2, LEAVE, 0},         /* jmp *%rax */
    {0xffff, 0x25ff, 6, LEAVE, 0},         /* jmp *x(%rip) */
    {0xffff, 0xc3f3, 2, LEAVE, 0},         /* rep ret */
    {0xff, 0xb8, 5, PLAIN, 0},             /* mov $x, %eax */
    {0xfe, 0xbe, 5, PLAIN, 0},             /* mov $x, %esi or %edi */
    {0xff, 0x50, 1, GROW, 8},              /* push %rax */
    {0xff, 0x58, 1, GROW, -8},             /* pop %rax */
    {0xff, 0x55, 1, PUSH_FP, 8},           /* push %rbp */
    {0xff, 0x5d, 1, POP_FP, -8},           /* pop %rbp */
    {0xf0, 0x70, 2, BRANCH, 8},            /* jcc */
    {0xff, 0xeb, 2, JUMP, 8},              /* jmp */
    {0xff, 0xe9, 5, JUMP, 32},             /* jmp */
    {0xff, 0xe8, 5, CALL, 32},             /* call */
    {0xff, 0xc3, 1, LEAVE, 0},             /* ret */
    {0},
};

static const struct instruction arm64_instructions[] = {
    {0xfffff01f, 0xd503201f, 4, PLAIN, 0},    /* nop, bti, paciasp, autiasp */
    {0xffffffff, 0xa9bf7bfd, 4, PUSH_FP, 16}, /* stp x29, x30, [sp, #-16]! */
    {0xffffffff, 0xa8c17bfd, 4, POP_FP, -16}, /* ldp x29, x30, [sp], #16 */
    {0xffffffff, 0xa9bf7bf0, 4, GROW, 16},    /* stp x16, x30, [sp, #-16]! */
    {0xffffffff, 0x910003fd, 4, SET_FP, 0},   /* mov x29, sp */
    {0x1f000008, 0x10000000, 4, PLAIN, 0},    /* adr or adrp, to x0-x7 or x16-x23 */
    {0xffc00008, 0xf9400000, 4, PLAIN, 0},    /* ldr, to the same */
    {0xffc00008, 0x91000000, 4, PLAIN, 0},    /* add, to the same */
    {0x7e000000, 0x34000000, 4, BRANCH, 19},  /* cbz, cbnz */
    {0xfc000000, 0x14000000, 4, JUMP, 26},    /* b */
    {0xfc000000, 0x94000000, 4, CALL, 26},    /* bl */
    {0xffbffc1f, 0xd61f0000, 4, LEAVE, 0},    /* br, ret */
    {0},
};

struct position {
    uint64_t offset;
    struct kt_unwind_rule rule;
};

struct trace {
    struct kt_inference *inference;
    /* Every instruction reached, in the order in which they are taken up. */
    struct position queue[MAX_STEPS];
    size_t count;
};

static void reach(struct trace *trace, uint64_t offset, const struct kt_unwind_rule *rule)
{
    for (size_t i = 0; i < trace->count; i++)
        if (trace->queue[i].offset == offset)
            return;
    if (trace->count < MAX_STEPS && !kt_infer_has_fde(trace->inference, offset))
        trace->queue[trace->count++] = (struct position){offset, *rule};
}

static uint64_t target_of(const struct instruction *instruction, const uint8_t *code,
                          uint64_t offset, bool is_x86)
{
    const unsigned bits = (uint8_t)instruction->amount;
    const uint64_t sign = 1ULL << (bits - 1);
    uint32_t field;

    memcpy(&field, code + is_x86, sizeof(field));
    if (!is_x86 && instruction->action == BRANCH)
        field >>= 5;
    const uint64_t displacement = ((field & (2 * sign - 1)) ^ sign) - sign;
    return is_x86 ? offset + instruction->length + displacement : offset + 4 * displacement;
}

/* Both machines keep the frame pointer just under the return address. */
static void move_frame_record(struct kt_unwind_rule *rule, bool pushed, bool is_x86)
{
    rule->saved_kind[KT_SAVED_FP] = pushed ? KT_SAVED_AT_CFA : KT_SAVED_SAME;
    rule->saved_offset[KT_SAVED_FP] = pushed ? -rule->cfa_offset : 0;
    if (!is_x86) {
        rule->saved_kind[KT_SAVED_RA] = rule->saved_kind[KT_SAVED_FP];
        rule->saved_offset[KT_SAVED_RA] = pushed ? 8 - rule->cfa_offset : 0;
    }
}

static void follow(struct trace *trace, struct position at, const struct instruction *instruction,
                   const uint8_t *code)
{
    const struct kt_unwind_rule entry = kt_infer_entry_rule(trace->inference->machine, 0);
    const bool is_x86 = trace->inference->elf->machine == EM_X86_64;
    const enum action action = instruction->action;
    const bool calls = action == CALL || action == CALL_INDIRECT;

    if (action == BRANCH || action == JUMP || action == CALL)
        reach(trace, target_of(instruction, code, at.offset, is_x86), calls ? &entry : &at.rule);
    if (action == GROW || action == PUSH_FP || action == POP_FP)
        at.rule.cfa_offset += instruction->amount;
    if (action == PUSH_FP || action == POP_FP)
        move_frame_record(&at.rule, action == PUSH_FP, is_x86);
    /* Overwriting a register that was not saved loses the caller. */
    if ((action == SET_FP && at.rule.saved_kind[KT_SAVED_FP] == KT_SAVED_SAME) ||
        (calls && at.rule.saved_kind[KT_SAVED_RA] == KT_SAVED_SAME))
        return;
    if (action != JUMP && action != LEAVE && at.rule.cfa_offset >= entry.cfa_offset)
        reach(trace, at.offset + instruction->length, &at.rule);
}

static const struct instruction *decode(const struct kt_elf *elf, const uint8_t *code)
{
    const struct instruction *known =
        elf->machine == EM_X86_64 ? x86_instructions : arm64_instructions;
    uint32_t word;

    memcpy(&word, code, sizeof(word));
    while (known->length && (word & known->mask) != known->value)
        known++;
    return known->length ? known : NULL;
}

static bool is_in_plt(const struct kt_elf *elf, uint64_t offset)
{
    KT_VEC_EACH (section, &elf->sections)
        if (offset - section->offset < section->size && strstr(section->name, "plt"))
            return true;
    return false;
}

void kt_infer_by_tracing(struct kt_inference *inference, uint64_t offset, int32_t pushed)
{
    const struct kt_unwind_rule entry = kt_infer_entry_rule(inference->machine, pushed);
    const bool from_plt = is_in_plt(inference->elf, offset);
    struct trace trace = {.inference = inference};

    reach(&trace, offset, &entry);
    for (size_t i = 0; i < trace.count; i++) {
        const struct position at = trace.queue[i];
        uint8_t code[8];
        if ((!from_plt && is_in_plt(inference->elf, at.offset)) ||
            !kt_elf_read_some(inference->elf, at.offset, code, sizeof(code)))
            continue;
        const struct instruction *instruction = decode(inference->elf, code);
        if (!instruction)
            continue;
        kt_infer_span(inference, at.offset, at.offset + instruction->length, &at.rule);
        follow(&trace, at, instruction, code);
    }
}
