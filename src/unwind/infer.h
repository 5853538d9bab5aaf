/*
 * Rules for code that toolchains leave without an FDE: entry points, PLTs, start-up and shut-down
 * stubs, sigreturn trampolines, and Go functions where they have no frame. Only what is certain.
 */
#ifndef KT_UNWIND_INFER_H
#define KT_UNWIND_INFER_H

#include "symbol/cfi.h"
#include "unwind/builder.h"
#include "unwind/machine.h"

struct kt_span {
    uint32_t start, end; /* file offsets */
    uint32_t rule;
};

/* Borrows all that it points to, but for the spans. */
struct kt_inference {
    const struct kt_elf *elf;
    const struct kt_machine *machine;
    const struct kt_cfi *cfi;
    struct kt_table_builder *builder; /* numbers the rules, and notes when memory runs out */
    KT_VEC(struct kt_span) spans;
};

/* Fills `spans`, in order of start. They may overlap each other and the FDEs. */
void kt_infer_rules(struct kt_inference *inference);

/* For the parts of the inference. */

void kt_infer_span(struct kt_inference *inference, uint64_t start, uint64_t end,
                   const struct kt_unwind_rule *rule);
bool kt_infer_has_fde(const struct kt_inference *inference, uint64_t offset);

/* The rule at a function's first instruction, once `pushed` more bytes are on the stack. */
struct kt_unwind_rule kt_infer_entry_rule(const struct kt_machine *machine, int32_t pushed);

/* Follows the code from `offset`, and what it calls, for as long as it knows each instruction. */
void kt_infer_by_tracing(struct kt_inference *inference, uint64_t offset, int32_t pushed);

#endif
