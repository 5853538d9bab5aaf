/* Filling in a kt_unwind_rule, for the parts of the table compiler. */
#ifndef KT_UNWIND_RULE_H
#define KT_UNWIND_RULE_H

#include <linux/types.h>

#include "unwind/machine.h"
#include "unwind_format.h"

/* Where the caller's value of a register is. */
struct kt_saved {
    uint8_t kind; /* a kt_saved_kind */
    int32_t offset;
};

/* Says where the caller's value of any register but the sp is, as well as a rule can hold that. */
static inline void kt_rule_save(struct kt_unwind_rule *rule, const struct kt_machine *machine,
                                unsigned number, struct kt_saved saved)
{
    if (number == machine->ra || number == machine->fp) {
        const int which = number == machine->ra ? KT_SAVED_RA : KT_SAVED_FP;
        rule->saved_kind[which] = saved.kind;
        rule->saved_offset[which] = saved.offset;
        return;
    }

    const unsigned shift = kt_kept_shift(number, kt_machine_is_arm64(machine));
    const int32_t words = saved.offset / -machine->word_size;
    const bool fits = saved.kind == KT_SAVED_AT_CFA && !(saved.offset % machine->word_size) &&
                      words > 0 && words < KT_KEPT_UNKNOWN && shift != KT_KEPT_OTHERS_SHIFT;
    /* The registers that share a field can only make it unknown. */
    if (saved.kind != KT_SAVED_SAME || shift != KT_KEPT_OTHERS_SHIFT)
        rule->kept &= ~((uint32_t)KT_KEPT_UNKNOWN << shift);
    if (saved.kind != KT_SAVED_SAME)
        rule->kept |= (uint32_t)(fits ? words : KT_KEPT_UNKNOWN) << shift;
}

/* The rule at a function's first instruction, once `pushed` more bytes are on the stack. */
static inline struct kt_unwind_rule kt_rule_at_entry(const struct kt_machine *machine,
                                                     int32_t pushed)
{
    return (struct kt_unwind_rule){.cfa_kind = KT_CFA_REGISTER,
                                   .cfa_register = machine->sp,
                                   .cfa_offset = machine->call_bytes + pushed,
                                   .saved_kind[KT_SAVED_RA] =
                                       machine->call_bytes ? KT_SAVED_AT_CFA : KT_SAVED_SAME,
                                   .saved_offset[KT_SAVED_RA] = -machine->call_bytes};
}

#endif
