/* Reduces the instructions of x86-64 and 32-bit x86, which Zydis decodes, to kt_instruction. */
#include <Zydis/Zydis.h>

#include "base/util.h"
#include "unwind/instruction.h"

#define CLONE_64 56
#define CLONE_32 120
#define SYSTEM_CALL_VECTOR 0x80

struct decoding {
    const struct kt_machine *machine;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    struct kt_instruction *out;
};

/* The DWARF number of the general register that `name` is a part of, or KT_NO_REGISTER. */
static uint8_t number_of(ZydisRegister name)
{
    static const uint8_t numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};

    if (name < ZYDIS_REGISTER_AL || name > ZYDIS_REGISTER_R15)
        return KT_NO_REGISTER;
    const size_t index =
        ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name) - ZYDIS_REGISTER_RAX;
    return index < KT_COUNT_OF(numbers) ? numbers[index] : KT_NO_REGISTER;
}

/* The operand's number, if it is a whole general register. */
static uint8_t whole_register(const struct decoding *decoding, const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                   operand->size == 8 * decoding->machine->word_size
               ? number_of(operand->reg.value)
               : KT_NO_REGISTER;
}

/* The base's number, if the operand is memory at a constant distance from a register. */
static uint8_t plain_base(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && !operand->mem.index &&
                   operand->mem.segment != ZYDIS_REGISTER_FS &&
                   operand->mem.segment != ZYDIS_REGISTER_GS
               ? number_of(operand->mem.base)
               : KT_NO_REGISTER;
}

/* Returns false, and adds nothing, unless the registers that the move needs are known. */
static bool move(struct decoding *decoding, enum kt_move_kind kind, uint8_t subject, uint8_t base,
                 int64_t offset)
{
    if (base == KT_NO_REGISTER || (subject == KT_NO_REGISTER && kind != KT_MOVE_STORE))
        return false;
    kt_instruction_add(
        decoding->out,
        (struct kt_move){kind, subject, base, decoding->machine->word_size, (int32_t)offset});
    return true;
}

static bool push(struct decoding *decoding, uint8_t subject)
{
    const uint8_t sp = decoding->machine->sp;
    const int size = -(decoding->decoded.operand_width / 8);

    move(decoding, KT_MOVE_STORE, subject, sp, size);
    return move(decoding, KT_MOVE_ADD, sp, sp, size);
}

static bool pop(struct decoding *decoding, uint8_t subject)
{
    const uint8_t sp = decoding->machine->sp;

    move(decoding, KT_MOVE_LOAD, subject, sp, 0);
    return subject == sp ||
           move(decoding, KT_MOVE_ADD, sp, sp, decoding->decoded.operand_width / 8);
}

static bool reduce_mov(struct decoding *decoding)
{
    const ZydisDecodedOperand *to = &decoding->operands[0], *from = &decoding->operands[1];
    const uint8_t target = whole_register(decoding, to), source = whole_register(decoding, from);

    if (to->type == ZYDIS_OPERAND_TYPE_REGISTER && !number_of(to->reg.value) &&
        from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        decoding->out->selects_clone =
            from->imm.value.u == (decoding->machine->word_size == 8 ? CLONE_64 : CLONE_32);
    return move(decoding, KT_MOVE_ADD, target, source, 0) ||
           move(decoding, KT_MOVE_LOAD, target, plain_base(from), from->mem.disp.value) ||
           (source != KT_NO_REGISTER &&
            move(decoding, KT_MOVE_STORE, source, plain_base(to), to->mem.disp.value));
}

/* True if moves describe all that the instruction does. */
static bool reduce_to_moves(struct decoding *decoding)
{
    const struct kt_machine *machine = decoding->machine;
    const ZydisDecodedOperand *second = &decoding->operands[1];
    const uint8_t first = decoding->decoded.operand_count_visible
                              ? whole_register(decoding, &decoding->operands[0])
                              : KT_NO_REGISTER;

    switch (decoding->decoded.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
        return reduce_mov(decoding);
    case ZYDIS_MNEMONIC_LEA:
        return move(decoding, KT_MOVE_ADD, first, plain_base(second), second->mem.disp.value);
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        return second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
               move(decoding, KT_MOVE_ADD, first, first,
                    decoding->decoded.mnemonic == ZYDIS_MNEMONIC_ADD ? second->imm.value.s
                                                                     : -second->imm.value.s);
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHFD:
    case ZYDIS_MNEMONIC_PUSHFQ:
        return push(decoding, first);
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_POPFD:
    case ZYDIS_MNEMONIC_POPFQ:
        return pop(decoding, first);
    case ZYDIS_MNEMONIC_LEAVE:
        return move(decoding, KT_MOVE_ADD, machine->sp, machine->fp, 0) &&
               pop(decoding, machine->fp);
    default:
        return false;
    }
}

static void note_writes(struct decoding *decoding)
{
    struct kt_instruction *out = decoding->out;

    for (size_t i = 0; i < decoding->decoded.operand_count; i++) {
        const ZydisDecodedOperand *operand = &decoding->operands[i];
        if (!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
            const uint8_t number = number_of(operand->reg.value);
            out->spoiled |= number == KT_NO_REGISTER ? 0 : 1U << number;
        } else if (!out->move_count && move(decoding, KT_MOVE_STORE, KT_NO_REGISTER,
                                            plain_base(operand), operand->mem.disp.value)) {
            out->moves[0].size = KT_MIN(operand->size / 8, UINT8_MAX);
        }
    }
}

static enum kt_flow flow_of(const struct decoding *decoding)
{
    const ZydisDecodedInstruction *decoded = &decoding->decoded;
    const bool direct = decoded->raw.imm[0].is_relative;

    switch (decoded->meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
        return direct ? KT_FLOW_BRANCH : KT_FLOW_NEXT;
    case ZYDIS_CATEGORY_UNCOND_BR:
        return direct                                       ? KT_FLOW_JUMP
               : decoded->mnemonic == ZYDIS_MNEMONIC_XABORT ? KT_FLOW_NEXT
                                                            : KT_FLOW_JUMP_INDIRECT;
    case ZYDIS_CATEGORY_CALL:
        return direct ? KT_FLOW_CALL : KT_FLOW_CALL_INDIRECT;
    case ZYDIS_CATEGORY_RET:
        return decoded->mnemonic == ZYDIS_MNEMONIC_RET ? KT_FLOW_RETURN : KT_FLOW_TRAP;
    case ZYDIS_CATEGORY_SYSCALL:
        return KT_FLOW_SYSTEM_CALL;
    case ZYDIS_CATEGORY_INTERRUPT:
        return decoded->raw.imm[0].size &&
                       (uint8_t)decoded->raw.imm[0].value.u == SYSTEM_CALL_VECTOR
                   ? KT_FLOW_SYSTEM_CALL
                   : KT_FLOW_TRAP;
    default:
        return decoded->mnemonic == ZYDIS_MNEMONIC_HLT || decoded->mnemonic == ZYDIS_MNEMONIC_UD2
                   ? KT_FLOW_TRAP
                   : KT_FLOW_NEXT;
    }
}

/* Assemblers for 32-bit code also pad with `lea 0(%esi), %esi`. */
static bool is_padding(const struct decoding *decoding)
{
    const ZydisMnemonic mnemonic = decoding->decoded.mnemonic;
    const struct kt_instruction *out = decoding->out;

    return mnemonic == ZYDIS_MNEMONIC_NOP || mnemonic == ZYDIS_MNEMONIC_INT3 ||
           (out->move_count == 1 && out->moves[0].kind == KT_MOVE_ADD && !out->moves[0].offset &&
            out->moves[0].subject == out->moves[0].base);
}

bool kt_decode_x86(const struct kt_machine *machine, const uint8_t *code, size_t size,
                   struct kt_instruction *instruction)
{
    const bool wide = machine->word_size == 8;
    struct decoding decoding;
    ZydisDecoderContext context;
    ZydisDecoder decoder;

    decoding.machine = machine;
    decoding.out = instruction;
    ZydisDecoderInit(&decoder,
                     wide ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LONG_COMPAT_32,
                     wide ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
    if (ZYAN_FAILED(
            ZydisDecoderDecodeInstruction(&decoder, &context, code, size, &decoding.decoded)) ||
        ZYAN_FAILED(ZydisDecoderDecodeOperands(&decoder, &context, &decoding.decoded,
                                               decoding.operands, decoding.decoded.operand_count)))
        return false;
    *instruction =
        (struct kt_instruction){.length = decoding.decoded.length, .flow = flow_of(&decoding)};
    if (decoding.decoded.raw.imm[0].is_relative)
        instruction->target = (int32_t)(decoding.decoded.raw.imm[0].value.u + instruction->length);

    if (instruction->flow == KT_FLOW_CALL && instruction->target == instruction->length && !wide) {
        /* Code calls its next instruction to learn its own address. */
        instruction->flow = KT_FLOW_NEXT;
        push(&decoding, KT_NO_REGISTER);
    } else if (instruction->flow == KT_FLOW_NEXT && !reduce_to_moves(&decoding)) {
        note_writes(&decoding);
    }
    instruction->is_padding = is_padding(&decoding);
    return true;
}
