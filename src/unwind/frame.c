#include "unwind/frame.h"

#include <string.h>

#include "unwind/rule.h"

#define EACH_SLOT(slot, state)                                                                     \
    for (__typeof__((state)->slots + 0)(slot) = (state)->slots;                                    \
         (slot) < (state)->slots + KT_FRAME_SLOTS; (slot)++)

/* No real frame is this large, and it keeps sums of offsets from overflowing. */
#define MAX_OFFSET (1 << 28)

static const struct kt_value unknown;

static bool is_address(struct kt_value value)
{
    return value.base == KT_VALUE_CFA || value.base >= KT_VALUE_MOVED;
}

static struct kt_value callers(int number)
{
    return (struct kt_value){KT_VALUE_CALLERS, number};
}

static struct kt_value plus(struct kt_value value, int32_t offset)
{
    const int64_t sum = (int64_t)value.offset + offset;

    if (!offset)
        return value;
    return is_address(value) && sum > -MAX_OFFSET && sum < MAX_OFFSET
               ? (struct kt_value){value.base, (int32_t)sum}
               : unknown;
}

void kt_frame_state_enter(struct kt_frame_state *state, const struct kt_machine *machine,
                          int32_t pushed)
{
    *state = (struct kt_frame_state){0};
    for (int number = 0; number < machine->register_count; number++)
        if (machine->preserved >> number & 1)
            state->registers[number] = callers(number);
    state->registers[machine->sp] = (struct kt_value){KT_VALUE_CFA, -machine->call_bytes - pushed};
    if (machine->call_bytes) {
        state->slots[0].address = (struct kt_value){KT_VALUE_CFA, -machine->call_bytes};
        state->slots[0].content = callers(machine->ra);
    } else {
        state->registers[machine->ra] = callers(machine->ra);
    }
}

static struct kt_value load(const struct kt_frame_state *state, struct kt_value address)
{
    EACH_SLOT(slot, state)
    if (kt_value_equals(slot->address, address))
        return slot->content;
    return unknown;
}

/* Forgets the slots that start from `low` up to `high`. */
static void forget_slots(struct kt_frame_state *state, uint32_t base, int32_t low, int32_t high)
{
    EACH_SLOT(slot, state)
    if (slot->address.base == base && slot->address.offset >= low && slot->address.offset < high)
        slot->address = slot->content = unknown;
}

static void store(struct kt_frame_state *state, const struct kt_machine *machine,
                  struct kt_value address, struct kt_value content, int32_t size)
{
    if (!is_address(address))
        return;
    forget_slots(state, address.base, address.offset - machine->word_size + 1,
                 address.offset + size);
    /* A pointer into the frame is worth a slot only where it leads back from a moved sp. */
    if (content.base != KT_VALUE_CALLERS &&
        (content.base != KT_VALUE_CFA || address.base == KT_VALUE_CFA))
        return;
    EACH_SLOT(slot, state)
    {
        if (!slot->address.base) {
            slot->address = address;
            slot->content = content;
            return;
        }
    }
}

/* Gives the sp a base of its own. In a loop, the last turn's values with that base are stale. */
static void lose_sp(struct kt_frame_state *state, const struct kt_machine *machine, uint32_t at)
{
    const uint32_t base = KT_VALUE_MOVED + at;

    forget_slots(state, base, INT32_MIN, INT32_MAX);
    if (state->registers[machine->fp].base == base)
        state->registers[machine->fp] = unknown;
    state->registers[machine->sp] = (struct kt_value){base, 0};
}

static void set(struct kt_frame_state *state, const struct kt_machine *machine, uint8_t number,
                struct kt_value value, uint32_t at)
{
    const struct kt_value old = state->registers[number];

    if (number != machine->sp) {
        state->registers[number] =
            value.base < KT_VALUE_MOVED || number == machine->fp ? value : unknown;
    } else if (!is_address(value)) {
        lose_sp(state, machine, at);
    } else {
        state->registers[number] = value;
        if (value.base != old.base || value.offset > old.offset)
            forget_slots(state, value.base, INT32_MIN, value.offset);
    }
}

static void apply_move(struct kt_frame_state *state, const struct kt_machine *machine,
                       const struct kt_move *move, uint32_t at)
{
    const struct kt_value base = state->registers[move->base], sum = plus(base, move->offset);
    const struct kt_value subject =
        move->subject == KT_NO_REGISTER ? unknown : state->registers[move->subject];

    if (move->kind == KT_MOVE_STORE)
        store(state, machine, sum, subject, move->size);
    else if (move->kind == KT_MOVE_SET)
        set(state, machine, move->subject, (struct kt_value){KT_VALUE_NUMBER, move->offset}, at);
    else if (move->kind == KT_MOVE_GROW)
        set(state, machine, move->base,
            subject.base == KT_VALUE_NUMBER ? plus(base, subject.offset * move->offset) : unknown,
            at);
    else
        set(state, machine, move->subject, move->kind == KT_MOVE_ADD ? sum : load(state, sum), at);
}

bool kt_frame_state_is_touched(const struct kt_frame_state *state,
                               const struct kt_instruction *instruction)
{
    uint32_t involved = instruction->spoiled;

    for (size_t i = 0; i < instruction->move_count; i++) {
        const struct kt_move *move = &instruction->moves[i];
        involved |= 1U << move->base | (move->kind == KT_MOVE_STORE ? 0 : 1U << move->subject);
    }
    for (; involved; involved &= involved - 1)
        if (state->registers[__builtin_ctz(involved)].base != KT_VALUE_UNKNOWN)
            return true;
    return instruction->selects_clone;
}

bool kt_frame_state_saves_spent_link(const struct kt_frame_state *state,
                                     const struct kt_machine *machine,
                                     const struct kt_instruction *instruction)
{
    for (size_t i = 0; i < instruction->move_count; i++) {
        const struct kt_move *move = &instruction->moves[i];
        if (move->kind == KT_MOVE_STORE && move->subject == machine->ra &&
            move->base == machine->sp)
            return state->registers[machine->ra].base == KT_VALUE_SPENT;
    }
    return false;
}

void kt_frame_state_apply(struct kt_frame_state *state, const struct kt_machine *machine,
                          const struct kt_instruction *instruction, uint32_t at)
{
    uint32_t spoiled = instruction->spoiled;

    for (size_t i = 0; i < instruction->move_count; i++)
        apply_move(state, machine, &instruction->moves[i], at);
    /* Assembly keeps its frame's address across calls in registers that C code could spoil. */
    if (kt_flow_is_call(instruction->flow) || instruction->flow == KT_FLOW_SYSTEM_CALL)
        spoiled |= 1U << machine->result;
    for (; spoiled; spoiled &= spoiled - 1)
        set(state, machine, __builtin_ctz(spoiled), unknown, at);
    if (kt_flow_is_call(instruction->flow))
        state->registers[machine->ra] =
            machine->call_bytes ? unknown : (struct kt_value){KT_VALUE_SPENT, 0};

    if (instruction->selects_clone)
        state->cloning = KT_CLONING_SELECTED;
    else if (instruction->flow == KT_FLOW_SYSTEM_CALL && state->cloning)
        state->cloning = KT_CLONING_DONE;
}

static bool by_register(const struct kt_frame_state *state, int number, struct kt_unwind_rule *rule)
{
    if (state->registers[number].base != KT_VALUE_CFA)
        return false;
    rule->cfa_kind = KT_CFA_REGISTER;
    rule->cfa_register = number;
    rule->cfa_offset = -state->registers[number].offset;
    return true;
}

static bool by_slot(const struct kt_frame_state *state, int number, struct kt_unwind_rule *rule)
{
    const struct kt_value from = state->registers[number];

    EACH_SLOT(slot, state)
    {
        if (slot->content.base == KT_VALUE_CFA && slot->address.base == from.base &&
            slot->content.offset >= -INT16_MAX && slot->content.offset <= INT16_MAX) {
            rule->cfa_kind = KT_CFA_DEREF;
            rule->cfa_register = number;
            rule->cfa_offset = slot->address.offset - from.offset;
            rule->cfa_extra = (int16_t)-slot->content.offset;
            return true;
        }
    }
    return false;
}

/* The surest ways come first: those that hold whatever a callee does with its registers. */
static bool find_cfa(const struct kt_frame_state *state, const struct kt_machine *machine,
                     struct kt_unwind_rule *rule)
{
    if (by_register(state, machine->sp, rule) || by_register(state, machine->fp, rule) ||
        by_slot(state, machine->sp, rule) || by_slot(state, machine->fp, rule))
        return true;
    for (int preserved = 1; preserved >= 0; preserved--)
        for (int number = 0; number < machine->register_count; number++)
            if ((int)(machine->preserved >> number & 1) == preserved &&
                by_register(state, number, rule))
                return true;
    return false;
}

bool kt_frame_state_join(struct kt_frame_state *state, const struct kt_frame_state *other,
                         const struct kt_machine *machine, uint32_t at)
{
    const struct kt_value sp = state->registers[machine->sp];
    struct kt_unwind_rule rule;

    for (size_t number = 0; number < machine->register_count; number++)
        if (!kt_value_equals(state->registers[number], other->registers[number]))
            state->registers[number] = unknown;
    EACH_SLOT(slot, state)
    if (slot->address.base && !kt_value_equals(load(other, slot->address), slot->content))
        slot->address = slot->content = unknown;
    if (kt_value_equals(sp, other->registers[machine->sp]))
        return true;
    lose_sp(state, machine, at);
    return find_cfa(state, machine, &rule);
}

bool kt_frame_state_can_return(const struct kt_frame_state *state, const struct kt_machine *machine)
{
    const struct kt_value sp = state->registers[machine->sp];

    return kt_value_equals(sp, (struct kt_value){KT_VALUE_CFA, -machine->call_bytes}) &&
           kt_value_equals(machine->call_bytes ? load(state, sp) : state->registers[machine->ra],
                           callers(machine->ra));
}

/* A copy on the stack is preferred, since it lasts through calls. */
static struct kt_saved find_saved(const struct kt_frame_state *state,
                                  const struct kt_machine *machine, int number)
{
    const struct kt_value sp = state->registers[machine->sp], fp = state->registers[machine->fp];

    EACH_SLOT(slot, state)
    {
        if (!kt_value_equals(slot->content, callers(number)))
            continue;
        if (slot->address.base == KT_VALUE_CFA)
            return (struct kt_saved){KT_SAVED_AT_CFA, slot->address.offset};
        if (slot->address.base == sp.base)
            return (struct kt_saved){KT_SAVED_AT_SP, slot->address.offset - sp.offset};
        if (slot->address.base == fp.base)
            return (struct kt_saved){KT_SAVED_AT_FP, slot->address.offset - fp.offset};
    }
    if (kt_value_equals(state->registers[number], callers(number)))
        return (struct kt_saved){KT_SAVED_SAME, 0};
    for (int holder = 0; holder < machine->register_count; holder++)
        if (kt_value_equals(state->registers[holder], callers(number)))
            return (struct kt_saved){KT_SAVED_IN_REGISTER, holder};
    return (struct kt_saved){KT_SAVED_UNKNOWN, 0};
}

struct kt_unwind_rule kt_frame_state_rule(const struct kt_frame_state *state,
                                          const struct kt_machine *machine)
{
    const struct kt_saved return_address = find_saved(state, machine, machine->ra);
    struct kt_unwind_rule rule = {.inferred = true};

    if (state->is_outermost)
        return (struct kt_unwind_rule){.cfa_kind = KT_CFA_ROOT};
    if (return_address.kind == KT_SAVED_UNKNOWN || !find_cfa(state, machine, &rule))
        return (struct kt_unwind_rule){.cfa_kind = KT_CFA_UNSUPPORTED};
    kt_rule_save(&rule, machine, machine->ra, return_address);
    for (uint32_t left = machine->preserved; left; left &= left - 1)
        kt_rule_save(&rule, machine, __builtin_ctz(left),
                     find_saved(state, machine, __builtin_ctz(left)));
    return rule;
}
