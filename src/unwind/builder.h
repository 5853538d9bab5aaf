/* Gathers rows in order of file offset, and lays them out as in unwind_format.h. */
#ifndef KT_UNWIND_BUILDER_H
#define KT_UNWIND_BUILDER_H

#include "base/intern.h"
#include "unwind/table.h"

/* A zeroed one is empty. Running out of memory or of rule numbers is reported at the finish. */
struct kt_table_builder {
    struct kt_intern rules;
    KT_VEC(uint32_t) rows;
    KT_VEC(uint32_t) index;
    uint32_t first_page;
    uint32_t last_rule;
    size_t unsupported_rows;
    bool out_of_memory;
};

/* The rule's number. That of KT_CFA_NO_RULE is KT_NO_RULE. */
#define KT_NO_RULE 0
uint32_t kt_table_builder_rule(struct kt_table_builder *builder, const struct kt_unwind_rule *rule);

/* The rule holds from `offset`, which is above that of the last call. */
void kt_table_builder_add(struct kt_table_builder *builder, uint32_t offset, uint32_t rule);

int kt_table_builder_finish(struct kt_table_builder *builder, struct kt_unwind_table *table,
                            struct kt_error *err);
void kt_table_builder_free(struct kt_table_builder *builder);

#endif
