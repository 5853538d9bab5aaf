/* Runs an FDE's program, and reduces each of its rows to a kt_unwind_rule. */
#ifndef KT_UNWIND_INTERPRET_H
#define KT_UNWIND_INTERPRET_H

#include "symbol/cfi.h"
#include "unwind/builder.h"
#include "unwind/machine.h"

/* Adds the rows of `range`. From an instruction that makes no sense on, they are unsupported. */
void kt_interpret_fde(const struct kt_machine *machine, const struct kt_fde *fde,
                      const struct kt_cfi_range *range, struct kt_table_builder *builder);

/* What an FDE's rows say as a whole. */
struct kt_fde_summary {
    bool never_moves;   /* the stack stays as the call left it */
    bool is_impossible; /* somewhere it puts the return address below the sp */
};

struct kt_fde_summary kt_summarize_fde(const struct kt_machine *machine, const struct kt_fde *fde,
                                       const struct kt_cfi_range *range);

#endif
