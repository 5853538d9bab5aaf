/*
 * Reduces arm64 instructions to kt_instruction. They are all 4 bytes long, and their class says
 * where the destination is, so only the few that move the stack need decoding in full.
 */
#include <string.h>

#include "unwind/instruction.h"

#define SP 31 /* as a base, or in an addition; elsewhere this number is the zero register */
#define NOP 0xd503201f
#define SELECT_CLONE 0x52801b88 /* mov w8, #220; the top bit would make it x8 */

static uint32_t field(uint32_t word, unsigned low, unsigned width)
{
    return word >> low & ((1U << width) - 1);
}

static int32_t signed_field(uint32_t word, unsigned low, unsigned width)
{
    const int32_t sign = 1 << (width - 1);

    return ((int32_t)field(word, low, width) ^ sign) - sign;
}

/* Leaves out the zero register. */
static void spoil(struct kt_instruction *out, uint32_t number)
{
    out->spoiled |= number == SP ? 0 : 1U << number;
}

static void add(struct kt_instruction *out, uint32_t to, uint32_t from, int32_t offset)
{
    kt_instruction_add(out, (struct kt_move){KT_MOVE_ADD, to, from, 8, offset});
}

/* One register's part in a load or a store. */
struct access {
    bool loads, is_general;
    uint32_t base, size;
};

static void transfer(struct kt_instruction *out, struct access access, uint32_t number,
                     int32_t offset)
{
    const bool whole = access.is_general && access.size == 8 && number != SP;

    if (!access.loads)
        kt_instruction_add(out, (struct kt_move){KT_MOVE_STORE, whole ? number : KT_NO_REGISTER,
                                                 access.base, access.size, offset});
    else if (whole && number != access.base)
        kt_instruction_add(out, (struct kt_move){KT_MOVE_LOAD, number, access.base, 8, offset});
    else if (access.is_general)
        spoil(out, number);
}

/* Bits 23 and 24 of a pair, and bits 10 and 11 of a single register, say how the base moves. */
enum {
    POST_INDEX = 1,
    PRE_INDEX = 3,
};

static void decode_pair(uint32_t word, struct kt_instruction *out)
{
    const bool is_general = !field(word, 26, 1);
    const uint32_t width = field(word, 30, 2), mode = field(word, 23, 2);
    const struct access access = {field(word, 22, 1), is_general, field(word, 5, 5),
                                  4U << (is_general ? width >> 1 : width)};
    const int32_t distance = signed_field(word, 15, 7) * (int32_t)access.size;
    const int32_t offset = mode == POST_INDEX ? 0 : distance;

    transfer(out, access, field(word, 0, 5), offset);
    transfer(out, access, field(word, 10, 5), offset + (int32_t)access.size);
    if (mode == POST_INDEX || mode == PRE_INDEX)
        add(out, access.base, access.base, distance);
}

static void decode_single(uint32_t word, struct kt_instruction *out)
{
    const bool is_general = !field(word, 26, 1);
    const uint32_t operation = field(word, 22, 2), mode = field(word, 10, 2);
    const struct access access = {is_general ? operation : operation & 1, is_general,
                                  field(word, 5, 5),
                                  !is_general && operation > 1 ? 16 : 1U << field(word, 30, 2)};
    const int32_t distance = signed_field(word, 12, 9);

    if (is_general && access.size == 8 && operation == 2) /* a prefetch */
        return;
    if (field(word, 24, 1)) {
        transfer(out, access, field(word, 0, 5), (int32_t)(field(word, 10, 12) * access.size));
    } else if (field(word, 21, 1)) { /* with an index register, or atomic */
        if (is_general && (access.loads || mode != 2))
            spoil(out, field(word, 0, 5));
    } else {
        transfer(out, access, field(word, 0, 5), mode == POST_INDEX ? 0 : distance);
        if (mode == POST_INDEX || mode == PRE_INDEX)
            add(out, access.base, access.base, distance);
    }
}

static void decode_memory(uint32_t word, struct kt_instruction *out)
{
    if (field(word, 28, 2) == 2) {
        decode_pair(word, out);
    } else if (field(word, 28, 2) == 3) {
        decode_single(word, out);
    } else if ((word & 0xbe800000) == 0x0c800000) { /* vectors, and then the base moves */
        const uint32_t base = field(word, 5, 5);
        /* For ld1 and st1 of whole registers, the operation gives their number. */
        static const uint8_t counts[16] = {[2] = 4, [6] = 3, [7] = 1, [10] = 2};
        const int32_t count = field(word, 24, 1) ? 0 : counts[field(word, 12, 4)];
        if (count && field(word, 16, 5) == SP)
            add(out, base, base, count * (8 << field(word, 30, 1)));
        else
            out->spoiled |= 1U << base;
    } else if (!field(word, 26, 1)) { /* literal, exclusive or ordered */
        if (field(word, 28, 1) || field(word, 22, 1))
            spoil(out, field(word, 0, 5));
        if (!field(word, 28, 1))
            spoil(out, field(word, 16, 5));
    }
}

static void decode_immediate(uint32_t word, struct kt_instruction *out)
{
    const uint32_t to = field(word, 0, 5), group = field(word, 23, 3);
    const int32_t amount = (int32_t)(field(word, 10, 12) << 12 * field(word, 22, 1));

    if (group == 2 && field(word, 31, 1) && !field(word, 29, 1))
        add(out, to, field(word, 5, 5), field(word, 30, 1) ? -amount : amount);
    else if ((word & 0x7fe00000) == 0x52800000 && (to == 12 || to == 13 || to == 16)) /* mov */
        kt_instruction_add(out,
                           (struct kt_move){KT_MOVE_SET, to, SP, 8, (int32_t)field(word, 5, 16)});
    else if (group == 4 &&
             field(word, 29, 2) != 3) /* a logical operation, which may align the sp */
        out->spoiled |= 1U << to;
    else
        spoil(out, to);
    out->selects_clone = field(word, 0, 31) == SELECT_CLONE;
}

static void decode_registers(uint32_t word, struct kt_instruction *out)
{
    const uint32_t to = field(word, 0, 5), from = field(word, 16, 5);

    if ((word & 0xffe0ffe0) == 0xaa0003e0 && to != SP && from != SP) /* mov */
        add(out, to, from, 0);
    else if ((word & 0xbfe0ffff) == 0x8b2063ff &&
             from != SP) /* add or sub, of the sp and a register */
        kt_instruction_add(
            out, (struct kt_move){KT_MOVE_GROW, from, SP, 8, field(word, 30, 1) ? -1 : 1});
    else if ((word & 0x3fe00000) == 0x0b200000) /* add or sub of an extended register */
        out->spoiled |= 1U << to;
    else if ((word & 0xffff8000) == 0xdac10000) /* signing a pointer leaves its address */
        return;
    else if ((word & 0x1fe00000) != 0x1a400000) /* a conditional comparison has no destination */
        spoil(out, to);
}

static void go_to(struct kt_instruction *out, enum kt_flow flow, int32_t instructions)
{
    out->flow = flow;
    out->target = 4 * instructions;
}

static void decode_control(uint32_t word, struct kt_instruction *out)
{
    static const uint8_t indirect[] = {KT_FLOW_JUMP_INDIRECT, KT_FLOW_CALL_INDIRECT, KT_FLOW_RETURN,
                                       KT_FLOW_TRAP};

    if ((word & 0x7c000000) == 0x14000000)
        go_to(out, field(word, 31, 1) ? KT_FLOW_CALL : KT_FLOW_JUMP, signed_field(word, 0, 26));
    else if ((word & 0x7e000000) == 0x34000000 || (word & 0xff000000) == 0x54000000)
        go_to(out, KT_FLOW_BRANCH, signed_field(word, 5, 19));
    else if ((word & 0x7e000000) == 0x36000000)
        go_to(out, KT_FLOW_BRANCH, signed_field(word, 5, 14));
    else if ((word & 0xff000000) == 0xd4000000)
        out->flow = (word & 0xffe0001f) == 0xd4000001 ? KT_FLOW_SYSTEM_CALL : KT_FLOW_TRAP;
    else if ((word & 0xfe000000) == 0xd6000000)
        out->flow = indirect[field(word, 21, 2)];
    else if ((word & 0xfff00000) == 0xd5300000) /* mrs */
        spoil(out, field(word, 0, 5));
    /* A return through another register than the link is only a hint to the predictor. */
    if ((word & 0xfffffc1f) == 0xd65f0000 && field(word, 5, 5) != 30)
        out->flow = KT_FLOW_JUMP_INDIRECT;
}

static bool vector_writes_general(uint32_t word)
{
    const uint32_t conversion = field(word, 16, 3);

    return ((word & 0x5f20fc00) == 0x1e200000 && conversion != 2 && conversion != 3 &&
            conversion != 7) ||                 /* fmov, and conversions to integers */
           (word & 0xbfe0ec00) == 0x0e002c00 || /* umov, smov */
           (word & 0xffa0f800) == 0x04205000;   /* addvl, addpl */
}

bool kt_decode_arm64(const uint8_t *code, size_t size, struct kt_instruction *instruction)
{
    uint32_t word;

    if (size < sizeof(word))
        return false;
    memcpy(&word, code, sizeof(word));
    *instruction = (struct kt_instruction){.length = sizeof(word), .is_padding = word == NOP};
    if (word >> 16 == 0)
        instruction->flow = KT_FLOW_TRAP;
    else if (field(word, 26, 3) == 4)
        decode_immediate(word, instruction);
    else if (field(word, 26, 3) == 5)
        decode_control(word, instruction);
    else if ((word & 0x0a000000) == 0x08000000)
        decode_memory(word, instruction);
    else if (field(word, 25, 3) == 5)
        decode_registers(word, instruction);
    else if (vector_writes_general(word) && field(word, 25, 4) == 2)
        instruction->spoiled |= 1U << field(word, 0, 5);
    else if (vector_writes_general(word))
        spoil(instruction, field(word, 0, 5));
    return true;
}
